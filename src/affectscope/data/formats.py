"""Files that are not delimited text, each read by a library into rows of text cells."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.header import Row
from affectscope.data.names import match_names
from affectscope.errors import InputError

MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    delimiter: str = ""
    name: str = ""
    coded: bool = False
    """A cell whose number has a label is written `1 = joy`."""


def read_workbook(data: bytes, path: Path, wanted: str | None) -> list[Sheet]:
    """The wanted sheet, or all that are visible."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(io.BytesIO(data)):
        _check_extents(zipfile.ZipFile(io.BytesIO(data)), path)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        places = {"where": "the setting sheet", "reference_where": str(path)}
        names = [match_names([wanted], book.sheet_names, **places)[wanted]]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    return [Sheet(_rows(s.to_python(skip_empty_area=False)), name=s.name) for s in sheets]


def _check_extents(archive: zipfile.ZipFile, path: Path) -> None:
    """The library holds a sheet as one rectangle, so a stray cell far away would exhaust memory."""
    for part in archive.namelist():
        start = archive.open(part).read(4000)
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', start):
            width = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
            _check_cells(width * int(corner[2]), path)


def _check_cells(n_cells: int, path: Path) -> None:
    if n_cells > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_CELLS:,} cells. Save the table alone as CSV.")


def read_statistics_file(data: bytes, path: Path, wanted: str | None) -> list[Sheet]:
    """SPSS or Stata. Codes that the file declares missing become empty cells."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame, about = read(io.BytesIO(data))
    for column, labels in about.variable_value_labels.items():
        named = {code: f"{cell_text(code)} = {label}" for code, label in labels.items()}
        frame[column] = [named.get(code, code) for code in frame[column]]
    return [Sheet(_frame_rows(frame), coded=True)]


def read_parquet(data: bytes, path: Path, wanted: str | None) -> list[Sheet]:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(data))
    _check_cells(file.metadata.num_rows * file.metadata.num_columns, path)
    frame = file.read().to_pandas()
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    return [Sheet(_frame_rows(frame))]


def read_json(text: str, path: Path) -> list[Sheet]:
    """An object for each row, one after another (JSON Lines) or in lists, as jsPsych saves them."""
    try:
        records = list(_json_values(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}.") from None
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{path} must hold an object for each row: {{"concept": "joy", ...}}.')
    return [Sheet(_frame_rows(pd.DataFrame(records, dtype=object)))]


def _json_values(text: str) -> Iterator[Any]:
    decoder, visible, at = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := visible.search(text, at):
        value, at = decoder.raw_decode(text, start.start())
        yield from value if isinstance(value, list) else [value]


def _frame_rows(frame: pd.DataFrame) -> list[Row]:
    return _rows([frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()])


def _rows(rows: Iterable[Iterable[Any]]) -> list[Row]:
    return [tuple(map(cell_text, row)) for row in rows]


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        text = repr(float(value)).removesuffix(".0")
        # A fourth decimal keeps a true number from ever being read as 1.234 thousand.
        return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    if isinstance(value, list | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=lambda x: np.asarray(x).tolist())
    return "" if value is None else str(value)


READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".sav", ".zsav", ".dta"], read_statistics_file),
    ".parquet": read_parquet,
}
