"""What people said of the stories: rated appraisals, and readers' guesses of the emotion."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from affectscope.appraisal.settings import AppraisalsTable, ReadersTable
from affectscope.appraisal.stories import ID_COLUMNS, Stories, check_appraisals
from affectscope.data.header import UNNAMED
from affectscope.data.names import match_names, name_key
from affectscope.data.numbers import holds_numbers, is_code, numbers
from affectscope.data.origin import file_numbers, note_left_out, refuse, where
from affectscope.data.record import note
from affectscope.data.table import names, read_table
from affectscope.data.writers import WRITER_COLUMNS
from affectscope.people.attributes import (
    attribute_columns,
    chosen_attributes,
    holds_answers,
    is_about_session,
    is_running_number,
)
from affectscope.people.exclusions import apply_exclusions
from affectscope.people.participants import with_participants
from affectscope.people.scale import check_scale
from affectscope.people.settings import RatingsTable

_ABOUT_STORIES = ["text", "emotion", "label", "split", "participant", *ID_COLUMNS, *WRITER_COLUMNS]
_TALLY = re.compile(r"(n|num|number|total|sum|count)([ _.].*)?|accuracy|agreement")


def read_appraisals(source: AppraisalsTable | None, stories: Stories) -> pd.DataFrame:
    """Each story's mean rating of each appraisal. Without a source there are no columns."""
    if source is None:
        return pd.DataFrame(index=stories.table.index)
    frame = _kept_rows(source, stories, "attribute", "value")
    ours, theirs = stories.keys_with(frame)
    if "attribute" in frame and "value" in frame:
        means = _long_means(frame, theirs)
    else:
        values = {c: _ratings(frame, c) for c in _rating_columns(frame, source)}
        means = pd.DataFrame(values).groupby(theirs).mean()
    means = means.reindex(ours).set_axis(stories.table.index).rename_axis(columns=None)
    means.attrs = {}
    check_appraisals(means, stories, where(frame), named=bool(source.attributes))
    note(where(frame), f"appraisals: {', '.join(map(repr, means))}")
    note_left_out(frame, [*_ABOUT_STORIES, "excluded", "attribute", "value", *means])
    return means


def _kept_rows(
    source: AppraisalsTable | ReadersTable, stories: Stories, *columns: str
) -> pd.DataFrame:
    """The table without excluded people. Without ids, a person is a file or else a row."""
    settings = RatingsTable.model_validate(source.model_dump())
    frame = read_table(settings, [], [*_ABOUT_STORIES, "excluded", *columns])
    story = stories.join_column(frame)
    files_of_story = pd.Series(file_numbers(frame), frame.index).groupby(frame[story]).nunique()
    frame, _ = with_participants(frame, [story] if files_of_story.median() > 1 else [])
    return apply_exclusions(frame)[0]


def _ratings(frame: pd.DataFrame, column: str) -> pd.Series:
    values = numbers(frame, column)
    check_scale(frame, column, values)
    return values


def _long_means(frame: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    frame = frame.assign(attribute=names(frame, "attribute"))
    frame = frame[frame["attribute"].isin(chosen_attributes(frame["attribute"].unique(), frame))]
    values = _ratings(frame, "value")
    return values.groupby([keys[frame.index], frame["attribute"]]).mean().unstack()


def _rating_columns(frame: pd.DataFrame, source: AppraisalsTable) -> list[str]:
    """As in any table of ratings, except that `attention` is an appraisal and no check."""
    writers = [column for column in frame if name_key(column) in ("writer", "author")]
    ratings = frame.drop(columns=[*_ABOUT_STORIES, *writers], errors="ignore")
    ratings.insert(0, "concept", "")
    ratings["participant"] = np.arange(len(ratings)).astype(str)
    chosen = attribute_columns(ratings)
    if source.attributes or "attention" in map(name_key, source.ignore):
        return chosen
    return [
        column
        for column in ratings
        if column in chosen or (name_key(column) == "attention" and holds_numbers(frame, column))
    ]


@dataclass(frozen=True)
class Readers:
    votes: np.ndarray
    """[story, emotion + 1]; the last column counts answers that are none of the emotions."""
    other_answers: list[str]
    stories: np.ndarray
    """The story behind each row of `appraisals`."""
    appraisals: np.ndarray | None
    """[guess, appraisal], if the readers also rated every appraisal."""


def read_readers(source: ReadersTable, stories: Stories, appraisals: list[str]) -> Readers:
    frame = _kept_rows(source, stories)
    ours, theirs = stories.keys_with(frame)
    label = next((column for column in ("emotion", "label") if column in frame), None)
    columns = {name_key(column): column for column in frame}
    emotions = [name_key(emotion) for emotion in stories.emotions]
    if label and not all(emotion in columns for emotion in emotions):
        guesses = names(frame, label)
        votes = pd.get_dummies(guesses.mask(is_code(guesses, source.missing)))
    else:
        votes = _vote_columns(frame, emotions)
    others = [answer for answer in votes if name_key(answer) not in emotions]
    if not label or len(others) == votes.shape[1]:
        match_names(stories.emotions, votes, where="the stories", reference_where=where(frame))
    counts = votes.rename(columns=name_key).reindex(columns=emotions, fill_value=0)
    counts = counts.assign(**{" other": votes[others].sum(axis=1)}).groupby(theirs).sum()
    pairs = pd.merge(
        pd.DataFrame({"key": ours.to_numpy(), "story": np.arange(len(ours))}),
        pd.DataFrame({"key": theirs.to_numpy(), "row": np.arange(len(theirs))}),
    )
    rated = None
    if appraisals and all(name_key(name) in columns for name in appraisals):
        values = [_ratings(frame, columns[name_key(name)]) for name in appraisals]
        rated = np.column_stack(values)[pairs["row"]]
    by_story = counts.reindex(ours, fill_value=0).to_numpy(float)
    return Readers(by_story, others, pairs["story"].to_numpy(), rated)


def _vote_columns(frame: pd.DataFrame, emotions: list[str]) -> pd.DataFrame:
    answers = chosen_attributes(frame.columns.drop(_ABOUT_STORIES, errors="ignore"), frame)
    counted = [c for c in answers if name_key(c) in emotions or _may_be_answer(frame, c)]
    votes = pd.DataFrame({c: numbers(frame, c) for c in counted}, frame.index).fillna(0)
    is_emotion = np.array([name_key(column) in emotions for column in votes], bool)
    # A total goes by many names, but is never below the votes for the emotions.
    is_total = votes.ge(votes.loc[:, is_emotion].sum(axis=1), axis=0).all() & is_emotion.any()
    votes = votes.loc[:, is_emotion | ~is_total]
    fault = "there is a negative number of votes. Correct it, or list it under missing"
    refuse(frame, (votes < 0).any(axis=1), fault)
    return votes


def _may_be_answer(frame: pd.DataFrame, column: str) -> bool:
    """A column of numbers that describes neither the row nor the readers."""
    if column.startswith(UNNAMED) or is_about_session(column) or _TALLY.fullmatch(name_key(column)):
        return False
    return holds_answers(frame, column) and not is_running_number(frame, column)
