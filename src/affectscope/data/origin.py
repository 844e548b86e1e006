"""Where a table's rows came from, so that a message can name the file and the row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from affectscope.data.record import note
from affectscope.errors import InputError

ROWS_PER_FILE = 10**8
"""A row's index label is its file's number times this, plus its row as a spreadsheet shows it."""
WIDE_COLUMN = "column of the wide table"
"""Where a table that was made long remembers each cell's column."""


@dataclass(frozen=True, eq=False)
class Origin:
    settings: Any
    """The `Table` that it was read with, of the reader's own kind."""
    path: Path
    files: tuple[Path, ...]
    delimiters: frozenset[str]
    written: Mapping[str, str]
    """Each column's name as the file has it."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # pandas deep-copies a frame's attrs at every step


def origin(frame: pd.DataFrame) -> Origin:
    return frame.attrs["origin"]


def renamed(frame: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """The frame with other names for some columns, which still knows how the file wrote them."""
    written = {names.get(column, column): name for column, name in origin(frame).written.items()}
    frame = frame.rename(columns=names)
    frame.attrs["origin"] = replace(origin(frame), written=written)
    return frame


def as_written(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Give columns that have no role the file's names, with a space after one that is ours too."""
    names = {column: origin(frame).written[column] for column in columns if column in frame}
    return renamed(frame, {ours: name + " " * (name == ours) for ours, name in names.items()})


def note_left_out(frame: pd.DataFrame, used: Iterable[str]) -> None:
    """Note the file's other columns, as it writes them."""
    used = set(used)
    if WIDE_COLUMN in frame:
        used = used - {"value", "similarity"} | set(frame[WIDE_COLUMN].unique())
    if left_out := [name for column, name in origin(frame).written.items() if column not in used]:
        may_be_ids = getattr(origin(frame).settings, "has_raters_in_columns", False)
        shown = f"columns left out: {', '.join(map(repr, left_out))}"
        note(where(frame), shown, f"columns left out: {len(left_out)}" if may_be_ids else None)


def where(frame: pd.DataFrame) -> str:
    """The table's file or folder."""
    return str(origin(frame).path)


def place(frame: pd.DataFrame, label: Any) -> str:
    """The file and row behind an index label."""
    file, row = divmod(int(label), ROWS_PER_FILE)
    return f"{origin(frame).files[file]}, row {row}"


def refuse(frame: pd.DataFrame, wrong: ArrayLike, fault: str, column: str = "") -> None:
    """Stop at the first row that is `wrong`, if any. Its cell in `column` leads the sentence."""
    if np.any(wrong):
        row = frame.iloc[int(np.argmax(wrong))]
        if column:
            cell = f"column {row.get(WIDE_COLUMN, column)!r}: {row[column][:60]!r}"
            raise InputError(f"{place(frame, row.name)}, {cell} {fault}.")
        raise InputError(f"{place(frame, row.name)}: {fault}.")


def file_numbers(frame: pd.DataFrame) -> np.ndarray:
    return frame.index.to_numpy() // ROWS_PER_FILE
