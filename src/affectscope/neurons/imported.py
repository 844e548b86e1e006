"""Accuracies and lesion results that were measured elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from affectscope.data.names import match_names, name_key
from affectscope.data.numbers import numbers
from affectscope.data.origin import refuse, where
from affectscope.data.settings import Table
from affectscope.data.table import names, read_table

SHARES = ("accuracy", "auc", "answer_rate")
CONDITIONS = {"selective": "selective", "control": "control", "random": "control"}


def read_accuracy(source: Table | str | Path, concepts: Sequence[str]) -> pd.DataFrame:
    """The intact model's `concept`, `seed` and `accuracy`, and any `auc` or `answer_rate`."""
    frame = rows_of(read_table(source, ["concept", "seed", "accuracy"], SHARES[1:]), concepts)
    table = _measurements(frame)
    refuse(frame, table.duplicated(["concept", "seed"]), "this concept and seed came before")
    return table.reset_index(drop=True)


def read_lesions(
    source: Table | str | Path, concepts: Sequence[str], attributes: Sequence[str]
) -> pd.DataFrame:
    """A row for each mask, concept and seed, as `lesion_effects` takes them.

    Without a `mask` column, a mask is known by its condition, attribute and size. Selective masks
    of other attributes than the study's are left out, and so are sizes that then have none.
    """
    required = ["condition", "concept", "seed", "attribute", "n_neurons", "accuracy"]
    frame = rows_of(read_table(source, required, ["mask", *SHARES[1:]]), concepts)
    condition = frame["condition"].str.lower().map(CONDITIONS)
    refuse(frame, condition.isna(), "condition must be selective, control or random")
    selective = condition == "selective"
    lesioned = names(frame[selective], "attribute").unique()
    match_names(attributes, lesioned, where="the ratings", reference_where=where(frame))
    attribute = _respelt(frame["attribute"], attributes).fillna(frame["attribute"])
    size = _whole_numbers(frame, "n_neurons")
    mask = condition + "/" + frame.get("mask", attribute)
    masks = {"mask": mask + "/" + size.astype(str), "condition": condition, "attribute": attribute}
    table = pd.DataFrame(masks | {"n_neurons": size}).join(_measurements(frame))
    refuse(
        frame,
        table.duplicated(["mask", "concept", "seed"]),
        "this mask, concept and seed came before. If it is another mask, add a column `mask`",
    )
    studied = selective & attribute.isin(attributes)
    return table[studied | (~selective & size.isin(size[studied]))].reset_index(drop=True)


def rows_of(frame: pd.DataFrame, concepts: Sequence[str]) -> pd.DataFrame:
    """The rows of the study's concepts, spelt as the study does. Each concept must have some."""
    written = names(frame, "concept")
    match_names(concepts, written.unique(), where="the ratings", reference_where=where(frame))
    spelt = _respelt(written, concepts)
    return frame.assign(concept=spelt)[spelt.notna()]


def _respelt(written: pd.Series, reference: Sequence[str]) -> pd.Series:
    spellings = {name_key(name): name for name in reference}
    return written.map({name: spellings.get(name_key(name)) for name in written.unique()})


def _measurements(frame: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"concept": frame["concept"], "seed": _whole_numbers(frame, "seed")})
    for column in (name for name in SHARES if name in frame):
        table[column] = numbers(frame, column)
        refuse(frame, ~table[column].between(0, 1), f"{column} must be a share from 0 to 1")
    return table


def _whole_numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    values = numbers(frame, column)
    whole = values.between(0, 2**53) & (values % 1 == 0)
    refuse(frame, ~whole, f"{column} must be a whole number, 0 or more")
    return values.astype(int)
