"""From a file to one answer for each person and question: what ratings and similarities share."""

from collections.abc import Callable

import pandas as pd

from affectscope.data.names import matching, rows_named
from affectscope.data.origin import origin, place, where
from affectscope.data.table import read_table
from affectscope.errors import InputError
from affectscope.people.attributes import named_by
from affectscope.people.exclusions import apply_exclusions
from affectscope.people.exports import as_plain, first_attempts
from affectscope.people.participants import with_participants
from affectscope.people.settings import AnswersTable


def read_answers(source: AnswersTable, question: list[str], answers: list[str]) -> pd.DataFrame:
    """The plain table of one kind of answers, from files that may also hold the other kind."""
    of_pairs = "similarity" in answers
    kind, other = ("similarity judgments", "attribute") if of_pairs else ("ratings", "similarity")

    def is_other_kind(columns: list[str]) -> bool:
        return question[0] not in columns and bool(matching(other, columns))

    roles = ["participant", *question, "excluded", "task", *answers]
    frame = first_attempts(read_table(source, optional=roles, skip_file=is_other_kind))
    tasks = frame.get("task", pd.Series())
    if task := getattr(source, "task", None):
        frame = frame[tasks.isin(named_by("task", task, tasks.unique(), frame))]
    elif (pairs := rows_named(tasks, "similarity")).any():
        frame = frame[pairs == of_pairs]
    if len(tasks) and question[0] in frame and (frame[question[0]] == "").all():
        raise InputError(f"{where(frame)} holds other tasks' answers, but no {kind}.")
    return as_plain(frame, question[1], answers[-1])


def kept_rows(
    frame: pd.DataFrame, question: list[str], lengthen: Callable[[pd.DataFrame], pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """The kept participants' rows, who is excluded, and whether there are participants.

    A wide table is made long last, since its checks are columns, unless its columns are the people.
    """
    first = origin(frame).settings.has_raters_in_columns
    frame = lengthen(frame) if first else frame
    frame, has_participants = with_participants(frame, [c for c in question if c in frame])
    frame, excluded = apply_exclusions(frame)
    return frame if first else lengthen(frame), excluded, has_participants


def one_answer_each(frame: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """One row for each participant and question, with those who answered numbered from 1.

    `answers` has the index labels of `frame`, and the answer last. Copies of a row count once.
    """
    *keys, column = answers
    answered = answers["participant"][answers[column].notna().to_numpy()].unique()
    answers = answers[answers["participant"].isin(answered).to_numpy()]
    if answers.duplicated(keys).any():
        if not (average := origin(frame).settings.average_repeats):
            _refuse_conflicts(frame, answers.dropna().drop_duplicates()[keys])
        groups = answers.groupby(keys, sort=False)
        answers = groups.agg("mean" if average else "first").reset_index()
    numbered = answers.assign(participant=pd.factorize(answers["participant"], sort=True)[0] + 1)
    numbered.attrs = {}
    return numbered.reset_index(drop=True)


def _refuse_conflicts(frame: pd.DataFrame, asked: pd.DataFrame) -> None:
    if (later := asked.duplicated()).any():
        second = asked.iloc[later.argmax()]
        first = (asked == second).all(axis=1).idxmax()
        raise InputError(
            f"{place(frame, first)} and {place(frame, second.name)} give different answers for "
            f"{' and '.join(map(repr, second.drop('participant')))}. Delete one; or, for two "
            'people, name the column of their ids: columns = { participant = "..." }; or, only if '
            "one person was asked twice, set average_repeats = true."
        )
