"""Ratings of concepts on attributes, from any layout to one long table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from affectscope.data.header import missing_column
from affectscope.data.names import (
    listed,
    match_names,
    matching,
    name_key,
    one_spelling,
    with_aliases,
)
from affectscope.data.numbers import holds_numbers, is_answered, is_code, numbers
from affectscope.data.origin import as_written, note_left_out, origin, where
from affectscope.data.record import note
from affectscope.data.table import names
from affectscope.errors import InputError
from affectscope.people.answers import kept_rows, one_answer_each, read_answers
from affectscope.people.attributes import STRUCTURE, attribute_columns, chosen_attributes
from affectscope.people.exports import asking_rows, logs_every_screen
from affectscope.people.scale import check_scale
from affectscope.people.settings import RatingsTable
from affectscope.people.wide import lengthen, loop_columns, loop_fields, pattern_fields

Counts = tuple[int, int, int]
_QUESTION = ["concept", "attribute"]


@dataclass(frozen=True)
class Studied:
    """What a study wants of a table. Where it lists nothing, it wants all."""

    concepts: Sequence[str] = ()
    attributes: Sequence[str] = ()
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Ratings:
    values: pd.DataFrame
    """`participant` (from 1), `concept`, `attribute`, `value` (NaN for none); one row for each."""
    n_kept: int
    n_excluded: int
    has_participants: bool
    """False for a table of means, whose rows all have participant 1."""
    n_not_applicable: int
    other_concepts: tuple[str, ...]
    """Those of the rows that the study has no use for."""
    by_task: dict[str, Counts]
    """With several tasks, each one's counts of kept, excluded and "not applicable". One person may
    have had another id in each task, so their sum is no count of people."""


def read_ratings(source: RatingsTable | str | Path, studied: Studied | None = None) -> Ratings:
    """Read ratings, leave out excluded participants and fill in `not_applicable_value`."""
    source, studied = RatingsTable.model_validate(source), studied or Studied()
    frame = _resolve_layout(read_answers(source, _QUESTION, ["value"]), source)
    asked = [] if source.loop else _QUESTION  # a loop holds all of one person's answers in a row
    frame, excluded, has_participants = kept_rows(frame, asked, _lengthen)
    frame = asking_rows(frame, "concept")
    columns = ["value"] if "value" in frame else _wide_columns(frame, source, studied)
    frame, others = _studied_rows(_with_content(frame, columns), studied, has_participants)
    rows = _long_rows(frame, source) if "value" in frame else frame
    rows = rows.assign(concept=names(rows, "concept").array)
    answers = pd.concat([_answers(rows, column, source) for column in columns])
    values = one_answer_each(frame, answers.drop(columns="not_applicable"))
    if values.empty:
        raise InputError(f"{where(frame)} holds no ratings: every answer is missing.")
    note(where(frame), f"attributes: {', '.join(map(repr, values['attribute'].unique()))}")
    note_left_out(frame, [*frame.columns.intersection(STRUCTURE), "excluded", *columns])
    coded = answers[answers["not_applicable"].to_numpy()].drop_duplicates()
    counts = int(values["participant"].max()), excluded["participant"].nunique(), has_participants
    return Ratings(values, *counts, len(coded), others, _by_task(frame, excluded, coded))


def _by_task(kept: pd.DataFrame, excluded: pd.DataFrame, coded: pd.DataFrame) -> dict[str, Counts]:
    if "task" not in kept or len({*kept["task"].unique(), *excluded["task"]} - {""}) < 2:
        return {}
    counted = excluded["task"], kept["task"].loc[coded.index]
    return {
        str(task): (rows["participant"].nunique(), *((tasks == task).sum() for tasks in counted))
        for task, rows in kept.groupby("task", sort=False)
    }


def _studied_rows(
    frame: pd.DataFrame, studied: Studied, has_participants: bool
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The rows of the study's concepts, under its names for them, and the other concepts."""
    written = frame["concept"]
    frame = frame.assign(concept=with_aliases(written, studied.aliases))
    keys = frame["concept"].map({name: name_key(name) for name in frame["concept"].unique()})
    wanted = keys.isin(set(map(name_key, studied.concepts))).to_numpy()
    if not wanted.any():
        return frame, ()
    if not has_participants:
        # A lexicon may have both act and ACT, or both a name and the alias that was set for it.
        aliases = [alias for others in studied.aliases.values() for alias in others]
        is_alias = written.map(name_key).isin(set(map(name_key, aliases)))
        merit = 2 * is_alias + written.isin([*aliases, *studied.concepts])
        wanted = wanted & (merit == merit.groupby(keys.to_numpy()).transform("max")).to_numpy()
    if others := tuple(written[~wanted].unique()):
        count = f"{(~wanted).sum():,} ({listed(others)})"
        note(where(frame), f"rows of other concepts left out: {count}")
    return frame[wanted], others


def _resolve_layout(frame: pd.DataFrame, source: RatingsTable) -> pd.DataFrame:
    """Keep the names `attribute` and `value` only where they have those roles."""
    from_names = source.loop or "{concept}" in (source.pattern or "")
    if "concept" not in frame and not from_names:
        raise _no_concepts(frame)
    if "attribute" in frame and not (source.loop or source.pattern):
        pairs = frame.loc[frame["concept"] != "", _QUESTION].drop_duplicates()
        pairs = pairs.apply(one_spelling).drop_duplicates()
        if "value" in frame and not _numbers_concepts(pairs):
            return frame
        if _lists_attributes(pairs) and not holds_numbers(frame, "attribute"):
            raise missing_column("value", "value", list(frame), where(frame))
    return as_written(frame, ["value"] if source.pattern else ["attribute", "value"])


def _numbers_concepts(pairs: pd.DataFrame) -> bool:
    """A column `item` with another value for each concept names no attributes."""
    return len(pairs) > 2 and pairs["concept"].is_unique and pairs["attribute"].is_unique


def _lists_attributes(pairs: pd.DataFrame) -> bool:
    per_concept = pairs["concept"].value_counts().median()
    return bool(per_concept > 1 and pairs["attribute"].nunique() < 2 * per_concept)


def _no_concepts(frame: pd.DataFrame) -> InputError:
    error = missing_column("concept", "concept", list(frame), where(frame))
    if looped := listed(list(loop_columns(frame))[:3]):
        return InputError(
            f"{error} For its numbered loop columns ({looped}), list the concepts in the survey's "
            'order: loop = ["joy", "fear", ...].'
        )
    return InputError(f'{error} If columns name the concepts, set pattern = "{{concept}}_..." too.')


def _lengthen(frame: pd.DataFrame) -> pd.DataFrame:
    if not ((source := origin(frame).settings).loop or source.pattern):
        return frame
    frame = frame.drop(columns=[c for pattern in source.ignore for c in matching(pattern, frame)])
    fields = pattern_fields(frame, _QUESTION) if source.pattern else loop_fields(frame, source.loop)
    long = lengthen(frame, fields, "value")
    return long if "attribute" in long else long.assign(attribute=origin(frame).path.stem)


def _renamed_attributes(source: RatingsTable) -> dict[str, str]:
    expected = (*STRUCTURE, "value", "emotion")
    return {new: old for new, old in source.columns.items() if name_key(new) not in expected}


def _with_content(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Without the rows of instruction screens and drop-outs, which have no concept or answer."""
    if logs_every_screen(frame):
        return frame[np.any([is_answered(frame, column) for column in columns], axis=0)]
    return frame[(frame[["concept", *columns]] != "").any(axis=1).to_numpy()]


def _long_rows(frame: pd.DataFrame, source: RatingsTable) -> pd.DataFrame:
    """The rows of the chosen attributes, under the study's names for them."""
    attributes, given = names(frame, "attribute"), _renamed_attributes(source)
    places = {"where": "the setting columns", "reference_where": where(frame)}
    found = match_names(given.values(), attributes.unique(), **places)
    attributes = attributes.replace({found[theirs]: ours for ours, theirs in given.items()})
    rows = attributes.isin(chosen_attributes(attributes.unique(), frame)).to_numpy()
    return frame.assign(attribute=attributes.array)[rows]


def _wide_columns(frame: pd.DataFrame, source: RatingsTable, studied: Studied) -> list[str]:
    for ours, theirs in _renamed_attributes(source).items():
        if ours not in frame:
            raise missing_column(ours, theirs, list(frame), where(frame))
    return attribute_columns(frame, studied.attributes)


def _answers(frame: pd.DataFrame, column: str, source: RatingsTable) -> pd.DataFrame:
    """One column's numbers, and which of them stand for "not applicable"."""
    rows = frame if column == "value" else frame.assign(attribute=column.strip())
    coded = is_code(frame[column], ["N/A", "not applicable", *source.not_applicable])
    coded &= ~is_code(frame[column], source.missing)
    values = numbers(frame.assign(**{column: frame[column].mask(coded, "")}), column)
    check_scale(rows, column, values)
    fill = np.nan if source.not_applicable_value is None else source.not_applicable_value
    keys = rows[["participant", "concept", "attribute"]]
    return keys.assign(value=np.where(coded, fill, values), not_applicable=coded)
