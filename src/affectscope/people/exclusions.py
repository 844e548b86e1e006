"""Attention checks and other reasons to leave a participant out."""

import numpy as np
import pandas as pd

from affectscope.data.names import matching, rows_named
from affectscope.data.numbers import is_code
from affectscope.data.origin import origin, refuse, where
from affectscope.errors import InputError
from affectscope.people.attributes import named_by, sort_columns
from affectscope.people.exports import Marks, qualtrics_trials
from affectscope.people.settings import SimilarityTable

_NAME_COLUMNS = ["concept", "attribute", "concept_a", "concept_b"]
_ANSWER_COLUMNS = ["value", "similarity", "distance"]
_KEPT = ("", "0", "n", "f", "na", "keep", "kept", "include", "included")
_EXCLUDED = ("1", "y", "t", "x", "exclude", "excluded", "attention_check")


def apply_exclusions(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table without checks and excluded participants, and who is excluded from which `task`.

    One failed row excludes all of a participant's rows, or all in that task.
    """
    marks = [*_excluding_columns(frame), *qualtrics_trials(frame)]
    check_rows = np.zeros(len(frame), bool)
    for pattern, answers in origin(frame).settings.checks.items():
        if (rows := _check_rows(frame, pattern)).any():
            check_rows |= rows
            marks.append((None, rows & ~_answered_rightly(frame, answers)))
            continue
        for column in named_by("checks", pattern, frame.columns.drop("participant"), frame):
            marks.append((column, ~is_code(frame[column], answers) & _was_asked(frame, column)))
    failed = np.any([np.zeros(len(frame), bool), *(rows for _, rows in marks)], axis=0)
    who = [key for key in ("participant", "task") if key in frame]
    sessions = frame.groupby(who).ngroup()
    excluded = sessions.isin(sessions[failed].unique()).to_numpy()
    if excluded.all():
        raise InputError(
            f"{where(frame)}: every participant is excluded. Look at the column 'excluded', at "
            "Qualtrics' Status (previews, tests and spam are left out), and at any settings checks "
            "and exclude."
        )
    used = {column for column, _ in marks if column} - {*_NAME_COLUMNS, *_ANSWER_COLUMNS}
    rest = frame.drop(columns=list(used))[~excluded & ~check_rows]
    return rest, frame.loc[failed, who].drop_duplicates()


def _excluding_columns(frame: pd.DataFrame) -> Marks:
    """Those that the setting `exclude` names, and the column `excluded`."""
    for pattern, answers in origin(frame).settings.exclude.items():
        ids = ["participant", origin(frame).written.get("participant", "participant")]
        if matching(pattern, ids):
            raise InputError(
                "The setting exclude may not list participants' ids. Mark them in a column "
                f"'excluded' of {where(frame)}."
            )
        for column in named_by("exclude", pattern, frame.columns, frame):
            yield column, is_code(frame[column], answers)
    if "excluded" in frame:
        marked = is_code(frame["excluded"], _EXCLUDED)
        fault = "is unclear. Write 1 to exclude the participant, and 0 or nothing to keep them"
        refuse(frame, ~marked & ~is_code(frame["excluded"], _KEPT), fault, "excluded")
        yield "excluded", marked


def _check_rows(frame: pd.DataFrame, pattern: str) -> np.ndarray:
    rows = np.zeros(len(frame), bool)
    for column in frame.columns.intersection(_NAME_COLUMNS):
        rows |= rows_named(frame[column], pattern)
    return rows


def _answered_rightly(frame: pd.DataFrame, answers: list[str]) -> np.ndarray:
    """Rows that hold a right answer and no wrong one."""
    columns = list(frame.columns.intersection(_ANSWER_COLUMNS))
    if not columns and isinstance(origin(frame).settings, SimilarityTable):
        raise InputError(f"{where(frame)}: a check cannot be a row of a matrix. List the pairs.")
    columns = columns or sort_columns(frame)[0]
    right = np.array([is_code(frame[column], answers) for column in columns])
    return right.any(axis=0) & (right | (frame[columns] == "").to_numpy().T).all(axis=0)


def _was_asked(frame: pd.DataFrame, column: str) -> np.ndarray:
    """A check may fill only one of a participant's rows. To fill none is to fail it."""
    filled = frame[column] != ""
    return (filled | ~filled.groupby(frame["participant"]).transform("any")).to_numpy()
