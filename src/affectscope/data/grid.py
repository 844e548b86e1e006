"""From a sheet's rows to a rectangle of cells with named columns."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from affectscope.data.cells import Rows
from affectscope.data.formats import Sheet
from affectscope.data.header import (
    SUMMARIES,
    UNNAMED,
    Expected,
    Row,
    column_names,
    find_header,
    n_filled,
    n_numbers,
)
from affectscope.data.names import name_key
from affectscope.errors import InputError

MAX_COLUMNS = 20_000
_NOTE = re.compile(r"\s*(#|\*|(notes?|sources?)\s*[:.]|END OF FILE)", re.IGNORECASE)
_HOLDS_NAMES = re.compile(r"(concept(_[ab])?|attribute|label|emotion|split|task|region)[ _]?\d*")


def to_grid(
    sheet: Sheet, expected: Expected, path: Path, every_row: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """The cells by row number, as a spreadsheet shows it, and the file's names for the columns."""
    header, at, start = find_header(sheet.rows, expected.count_known)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(header):,} columns; a table may have {MAX_COLUMNS:,}.")
    kept = [
        i
        for i, row in enumerate(sheet.rows[start : _end_of_data(sheet.rows, at)], start)
        if "".join(row).strip() and row != sheet.rows[at]  # pasted exports repeat their header
    ]
    if every_row:  # an empty line is a row only where a row has one cell
        kept = [i for i in range(start, len(sheet.rows)) if sheet.rows[i] or len(header) == 1]
    body, rows = [sheet.rows[i] for i in kept], np.array(kept, int) + 1
    lengths = np.fromiter(map(len, body), int, len(body))
    if not sheet.delimiter:
        header = header + ("",) * (int(lengths.max(initial=0)) - len(header))
    elif _has_r_row_numbers(body, lengths, len(header)):
        header = ("", *header)
    cells = _rectangle(body, lengths, len(header))
    for row in _uneven_rows(body, lengths, header, cells) if sheet.delimiter else ():
        raise InputError(
            f"{path}, row {rows[row]} has {lengths[row]} cells, but the header has {len(header)}. "
            "Put quotation marks around a cell that holds the delimiter, name every column, and "
            "give every row all its cells, empty where there is no answer."
        )
    lost_rows = at > 0 and not expected.count_known(header)
    if every_row and sheet.delimiter and (lost_rows or (lengths[lengths > 0] < len(header)).any()):
        raise InputError(f"{path} is no table with a header and as many cells in every row.")
    if not every_row:
        _refuse_summary_row(cells, header, rows, path)
    written, cells = _without_copies(column_names(header), cells, path)
    columns = expected.rename(written)
    _name_row_labels(columns, cells, expected)
    for i, column in enumerate(columns):
        if sheet.coded and _HOLDS_NAMES.fullmatch(name_key(column)):
            cells[:, i] = [cell.split(" = ", 1)[-1] for cell in cells[:, i]]
    return pd.DataFrame(cells, rows, pd.Index(columns, object), object), written


def _end_of_data(rows: Rows, header: int) -> int:
    """Where the notes below a table begin: lone cells after an empty row, or marked as notes."""
    end = len(rows)
    if n_filled(rows[header]) > 1:
        for i in range(len(rows) - 1, header + 1, -1):
            if n_filled(rows[i]) > 1:
                break
            if not n_filled(rows[i]) or _NOTE.match("".join(rows[i])):
                end = i
    return end


def _has_r_row_numbers(body: Rows, lengths: np.ndarray, width: int) -> bool:
    """`write.table` starts each row with its number, for which the header has no cell."""
    if len(body) < 3 or (lengths != width + 1).any() or not all(row[0].isdecimal() for row in body):
        return False
    return any(row[-1] for row in body) and len({row[0] for row in body}) == len(body)


def _rectangle(body: Rows, lengths: np.ndarray, width: int) -> np.ndarray:
    even = body.copy()
    for i in np.flatnonzero(lengths != width):
        even[i] = body[i][:width] + ("",) * (width - len(body[i]))
    return np.array(even, object).reshape(len(body), width)


def _uneven_rows(
    body: Rows, lengths: np.ndarray, header: Row, cells: np.ndarray
) -> Iterator[np.intp]:
    """Rows with cells past the header, or that end before a column of numbers: any may be lost."""
    named = max((i for i, name in enumerate(header, 1) if name.strip()), default=len(header))
    yield from (i for i in np.flatnonzero(lengths > len(header)) if n_filled(body[i][named:]))
    is_triangle = len(lengths) > 2 and (np.diff(lengths) == 1).all()
    for column in reversed(range(lengths.min(initial=len(header)), len(header))):
        if not is_triangle and 2 * n_numbers(cells[:, column]) > n_filled(cells[:, column]):
            yield from np.flatnonzero(lengths <= column)


def _refuse_summary_row(cells: np.ndarray, header: Row, rows: np.ndarray, path: Path) -> None:
    """A last row called Total or Mean would pass for one more concept or participant."""
    last = cells[-1].tolist() if len(cells) > 2 else []
    for column, cell in enumerate(last if 0 < n_numbers(last) == n_filled(last) - 1 else []):
        word = name_key(cell).rstrip(":")
        if (
            word in SUMMARIES
            and cell not in cells[:-1, column]
            and word not in map(name_key, header)
        ):
            raise InputError(
                f"{path}, row {rows[-1]}: {cell!r} looks like a summary of the rows above. Delete "
                "the row or, if it is data, move it up."
            )


def _without_copies(
    columns: list[str], cells: np.ndarray, path: Path
) -> tuple[list[str], np.ndarray]:
    first: dict[str, int] = {}
    for i, column in enumerate(columns):
        j = first.setdefault(name_key(column), i)
        if j != i and (cells[:, i] != cells[:, j]).any():
            raise InputError(
                f"{path}: columns {j + 1} and {i + 1} are both called {column!r}, but differ. "
                "Rename or delete one."
            )
    return [columns[i] for i in first.values()], cells[:, list(first.values())]


def _name_row_labels(columns: list[str], cells: np.ndarray, expected: Expected) -> None:
    """R and pandas leave the column of row names without a header."""
    sought = "concept" in expected.spellings and "concept" not in expected.given
    if sought and not {"concept", "concept_a"} & set(columns):
        first = next((i for i in range(len(columns)) if any(cells[:, i])), 0)
        if columns[first].startswith(UNNAMED) and n_numbers(cells[:, first]) < len(cells):
            columns[first] = "concept"
