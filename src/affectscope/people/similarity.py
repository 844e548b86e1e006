"""Similarity judgments, from a list of pairs or a matrix to one long table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from affectscope.data.header import missing_column
from affectscope.data.names import name_key, one_spelling, with_aliases
from affectscope.data.numbers import numbers
from affectscope.data.origin import as_written, note_left_out, origin, renamed, where
from affectscope.data.table import names
from affectscope.errors import InputError
from affectscope.people.answers import kept_rows, one_answer_each, read_answers
from affectscope.people.attributes import holds_answers
from affectscope.people.exports import asking_rows
from affectscope.people.scale import check_scale
from affectscope.people.settings import SimilarityTable
from affectscope.people.wide import lengthen, pattern_fields

PAIR = ["concept_a", "concept_b"]
_STRUCTURE = ["participant", *PAIR, "excluded", "task"]


@dataclass(frozen=True)
class Similarity:
    pairs: pd.DataFrame
    """`participant` (from 1), `concept_a`, `concept_b`, `similarity` (higher is more alike; NaN for
    none). A participant has each pair once, and no concept is paired with itself."""
    n_kept: int
    n_excluded: int


def read_similarity(
    source: SimilarityTable | str | Path, aliases: Mapping[str, Sequence[str]] | None = None
) -> Similarity:
    """Read judgments, leave out excluded participants and average a pair's two orders."""
    source = SimilarityTable.model_validate(source)
    frame = read_answers(source, PAIR, ["distance", "similarity"])
    is_matrix = not source.pattern and not set(PAIR) <= set(frame)
    if is_matrix or source.pattern:  # a wide table's columns of these names are concepts
        frame = as_written(frame, ["similarity", "distance"])
    frame = _as_matrix(frame) if is_matrix else frame
    frame, excluded, _ = kept_rows(frame, PAIR, _from_matrix if is_matrix else _as_pairs)
    column = "similarity" if "similarity" in frame else "distance"
    frame = asking_rows(frame, "concept_a")
    note_left_out(frame, [*_STRUCTURE, column])
    sides = pd.concat([names(frame, side) for side in PAIR])
    both = one_spelling(with_aliases(sides, aliases or {})).array
    answers = frame[["participant"]].assign(
        concept_a=both[: len(frame)],
        concept_b=both[len(frame) :],
        similarity=numbers(frame, column).to_numpy(),
    )
    distances = column == "distance" if source.distances is None else source.distances
    on_diagonal = (answers["concept_a"] == answers["concept_b"]).to_numpy()
    diagonal, answers = answers["similarity"][on_diagonal].median(), answers[~on_diagonal]
    if answers["similarity"].isna().all():
        raise InputError(f"{where(frame)} holds no judgment of two different concepts.")
    check_scale(frame[~on_diagonal], column, answers["similarity"])
    if source.distances is None and not distances and diagonal < answers["similarity"].median():
        raise InputError(
            f"{where(frame)}: a concept is less like itself ({diagonal:g}) than like the others, "
            "so these look like distances. Set distances = true in the study file, or "
            "distances = false if a higher number does mean more alike."
        )
    pairs = _unordered(one_answer_each(frame, answers))
    if distances:
        ends = source.scale or (answers["similarity"].min(), answers["similarity"].max())
        pairs["similarity"] = sum(ends) - pairs["similarity"]
    return Similarity(pairs, int(pairs["participant"].max()), excluded["participant"].nunique())


def _as_pairs(frame: pd.DataFrame) -> pd.DataFrame:
    if origin(frame).settings.pattern:
        frame = lengthen(frame, pattern_fields(frame, PAIR), "similarity")
    for name in (*PAIR, "distance" if "distance" in frame else "similarity"):
        if name not in frame:
            raise missing_column(name, name, list(frame), where(frame))
    return frame


def _as_matrix(frame: pd.DataFrame) -> pd.DataFrame:
    """With `concept_a` for the column whose cells are the names of other columns."""
    header = set(map(name_key, frame.columns))
    for column in frame.columns.drop(["participant", "excluded"], errors="ignore"):
        cells = set(map(name_key, frame[column].unique()[:100]))
        if len(cells & header) > max(len(cells) / 2, 1):
            return renamed(frame, {column: "concept_a"})
    side = next(side for side in PAIR if side not in frame)
    raise InputError(
        f"{missing_column(side, side, list(frame), where(frame))} A matrix needs the same concepts "
        "on its rows and its columns, and any other wide table needs a pattern."
    )


def _from_matrix(frame: pd.DataFrame) -> pd.DataFrame:
    rows = [name_key(name) for name in names(frame, "concept_a").unique()]
    columns = {
        name_key(column): column
        for column in frame.columns.difference(_STRUCTURE, sort=False)
        if name_key(column) in rows or holds_answers(frame, column)
    }
    # A triangle without its diagonal lacks one concept's row and another's column.
    no_row = [columns[key] for key in columns if key not in rows]
    no_column = [key for key in rows if key not in columns]
    if (no_row or no_column) and (frame[list(columns.values())] != "").to_numpy().mean() > 0.75:
        raise InputError(
            f"{where(frame)}: {[*no_row, *no_column][0]!r} is not both a row and a column of the "
            "matrix. Give both the same concepts, spelled alike."
        )
    fields = {column: {"concept_b": column} for column in columns.values()}
    long = lengthen(frame, fields, "similarity")
    order = {key: i for i, key in enumerate(dict.fromkeys([*columns, *rows]))}
    a, b = (long[side].map({n: order[name_key(n)] for n in long[side].unique()}) for side in PAIR)
    return long[~_padding(numbers(long, "similarity").to_numpy(), a.to_numpy(), b.to_numpy())]


def _padding(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The unused half of a triangular matrix, if it is filled with zeros."""
    for half, other in ((a < b, a > b), (a > b, a < b)):
        if half.sum() > 1 and (values[half] == 0).all() and np.nan_to_num(values[other]).any():
            return half
    return np.zeros(len(values), bool)


def _unordered(pairs: pd.DataFrame) -> pd.DataFrame:
    a, b = (pairs[side] for side in PAIR)
    rank = {name: i for i, name in enumerate(sorted({*a.unique(), *b.unique()}, key=name_key))}
    swap = a.map(rank) > b.map(rank)
    ordered = pairs.assign(concept_a=a.mask(swap, b), concept_b=b.mask(swap, a))
    return ordered.groupby(["participant", *PAIR], sort=False).mean().reset_index()
