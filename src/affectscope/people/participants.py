"""Who gave which answer. Ids go in; only running numbers come out."""

import numpy as np
import pandas as pd

from affectscope.data.names import as_setting, listed, matching, one_spelling
from affectscope.data.numbers import holds_numbers
from affectscope.data.origin import file_numbers, origin, where
from affectscope.data.record import note
from affectscope.data.table import names
from affectscope.errors import InputError
from affectscope.people.attributes import holds_ids
from affectscope.people.exports import own_columns

_NO_IDS = ("participant", "value", "similarity", "distance", "excluded", "task")


def with_participants(frame: pd.DataFrame, question: list[str]) -> tuple[pd.DataFrame, bool]:
    """The frame with a number in `participant`, and whether it tells participants apart.

    `question` are the columns that say what a row answers; none if a row holds all of one
    participant's answers.
    """
    if "participant" in frame and (frame["participant"] != "").any():
        people = _by_id(frame, one_row_each=not question)
        written = origin(frame).written.get("participant")
        by = f"the column {written!r}" if written else "the table's layout"
    elif question:
        people, by = _without_ids(frame, question)
    else:
        people, by = np.arange(len(frame)), "row"
    no_ids = "no column has ids, so it is read as means or as one person's answers"
    note(where(frame), f"participants are told apart by {by}" if by else no_ids)
    return frame.assign(participant=pd.factorize(people)[0]), bool(by)


def _without_ids(frame: pd.DataFrame, question: list[str]) -> tuple[np.ndarray, str]:
    """Who answered each row, and what shows it. In a table of means, nothing does."""
    rows = frame[frame[question[0]] != ""]
    asked = _questions(rows, question)
    if len(origin(frame).files) > 1:
        _refuse_ids_across_files(rows, question, asked)
        return file_numbers(frame), "file"
    if asked[~rows.duplicated().to_numpy()].value_counts().gt(1).mean() > 0.5:
        suspects = _possible_ids(rows, question, asked)
        if len(named := [c for c, fits in suspects.items() if fits and holds_ids(c)]) == 1:
            return frame[named[0]].to_numpy(), f"the column {named[0]!r}"
        if suspects:
            raise _unclear_ids(frame, suspects)
        if "concept" in question:
            asked, concept = _questions(frame, question), _questions(frame, ["concept"])
            people = asked.groupby(asked).cumcount() * len(frame) + concept
            return people.to_numpy(), "row: no column has ids, so each concept has other raters"
    return np.zeros(len(frame)), ""


def _questions(frame: pd.DataFrame, question: list[str]) -> pd.Series:
    return frame.groupby([one_spelling(frame[column]).to_numpy() for column in question]).ngroup()


def _free_columns(frame: pd.DataFrame, question: list[str]) -> list[str]:
    """The columns that are always filled, and to which nothing has given a role."""
    settings = origin(frame).settings
    named = [p for key in ("ignore", "attributes") for p in getattr(settings, key, [])]
    taken = {*question, *_NO_IDS, *(c for pattern in named for c in matching(pattern, frame))}
    taken |= {column for column in own_columns(frame) if not holds_ids(column)}
    return [column for column in frame if column not in taken and (frame[column] != "").all()]


def _possible_ids(frame: pd.DataFrame, question: list[str], asked: pd.Series) -> dict[str, bool]:
    """Columns that may name the raters, and whether each value answers a question only once."""
    suspects, most_repeats = {}, asked.value_counts().max()
    for column in _free_columns(frame, question):
        ids, distinct = pd.factorize(frame[column])
        pairs = pd.Series(ids * len(frame) + asked.to_numpy())
        fits = pairs.duplicated().mean() < 0.02
        if not 1 < len(distinct) < len(frame) or pairs.nunique() == asked.nunique():
            continue  # the same for everyone, another in every row, or a fact about the question
        if holds_numbers(frame, column) and not holds_ids(column):
            in_blocks = 1 + np.count_nonzero(np.diff(ids)) == len(distinct) <= len(frame) / 2
            rated = len(frame) / len(distinct) < 2 or frame[column].str.contains("[.,]").any()
            crossed = len(distinct) <= most_repeats and asked.nunique() > 2
            if not fits or rated or not (in_blocks or crossed or len(frame) >= 100):
                continue
        if fits or len(distinct) > 2 or holds_ids(column):
            suspects[column] = bool(fits)
    return suspects


def _refuse_ids_across_files(frame: pd.DataFrame, question: list[str], asked: pd.Series) -> None:
    """Files may also be a concept's or a session's, with the same people in several."""
    files = file_numbers(frame)
    for column, fits in _possible_ids(frame, question, asked).items():
        ids, is_code = frame[column], holds_ids(column) or not holds_numbers(frame, column)
        if fits and is_code and ids.value_counts().median() > 1:
            is_file = ids.groupby(files).nunique().sum() == ids.nunique() == len(set(files))
            if not is_file:
                raise _unclear_ids(frame, {column: True})


def _unclear_ids(frame: pd.DataFrame, suspects: dict[str, bool]) -> InputError:
    fitting = [column for column, fits in suspects.items() if fits]
    column = as_setting(fitting[0] if len(fitting) == 1 else "...")
    can_ignore = hasattr(origin(frame).settings, "ignore")
    otherwise = f"set ignore = {as_setting(suspects)}" if can_ignore else "delete them"
    return InputError(
        f"{where(frame)} has no column 'participant', but {listed(suspects)} may say who answered. "
        f"Name the column of ids: columns = {{ participant = {column} }}. Only if none of these "
        f"holds ids, {otherwise}."
    )


def _by_id(frame: pd.DataFrame, one_row_each: bool) -> np.ndarray:
    has_id = (frame["participant"] != "").to_numpy()
    fallback = np.arange(len(frame)) if one_row_each else file_numbers(frame)
    needs_id = np.isin(fallback, fallback[has_id])
    people = -1 - fallback
    people[needs_id] = pd.factorize(names(frame[needs_id], "participant"))[0]
    return people
