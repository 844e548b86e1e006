"""The one reader of tables: a file or a folder in, a frame of text cells out."""

import filecmp
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from affectscope.data.cells import TABLE_FILES, check_size, ending, read_sheets
from affectscope.data.formats import Sheet
from affectscope.data.grid import to_grid
from affectscope.data.header import UNNAMED, Expected, find_header, n_filled
from affectscope.data.locate import files_in, is_own_output, locate
from affectscope.data.names import listed, name_key, one_spelling
from affectscope.data.origin import ROWS_PER_FILE, Origin, refuse
from affectscope.data.record import note
from affectscope.data.settings import Table
from affectscope.errors import InputError

MAX_FILES = 100_000
NO_TEXT = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "#NULL!")
"""What programs write for a missing text. `None` and `-` may be what someone typed."""


def read_table(
    source: Table | str | Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    skip_file: Callable[[list[str]], bool] | None = None,
    every_row: bool = False,
) -> pd.DataFrame:
    """Read a table as text cells without outer spaces; an empty cell is "".

    The `required` and `optional` columns get those names however the file spells them. Keep the
    index: with it, `origin.place` names a row. `skip_file` is shown the columns of each file in a
    folder. `every_row` keeps empty rows and notes, and every text as it is written.
    """
    settings = source if isinstance(source, Table) else Table.model_validate(source)
    path = locate(settings.path)
    expected = Expected(required, optional, settings.columns)
    grids, left_out, delimiters = {}, {}, set()
    written: dict[str, str] = {}
    for file in files_to_read(path, TABLE_FILES):
        sheets = read_sheets(file, settings, expected.count_known)
        if not (sheets := [sheet for sheet in sheets if any(map(n_filled, sheet.rows))]):
            left_out[file] = "empty"  # as an abandoned session leaves it
            continue
        grid, header = to_grid(_choose_sheet(sheets, expected, file), expected, file, every_row)
        if path.is_dir() and skip_file and skip_file(list(grid)):
            left_out[file] = "tables of another kind"
            continue
        expected.check(list(grid), str(file))
        grids[file] = grid
        written.update(zip(grid, header, strict=True))
        delimiters.add(sheets[0].delimiter)
    _note_files(path, left_out)
    if not any(map(len, grids.values())):
        raise InputError(f"{path} is empty: it has no rows of data below a header.")
    frame = _stack(list(grids.values()))
    if "text" in frame and not every_row:
        frame["text"] = frame["text"].mask(frame["text"].isin([*NO_TEXT, *settings.missing]), "")
    written = {column: name for column, name in written.items() if column in frame}
    frame.attrs["origin"] = Origin(settings, path, tuple(grids), frozenset(delimiters), written)
    return frame


def names(frame: pd.DataFrame, column: str) -> pd.Series:
    """A column of names, each in one spelling. An empty cell is an error."""
    spelled = one_spelling(frame[column])
    remedy = "Fill it in (merged cells count as empty), or delete the row"
    refuse(frame, spelled == "", f"the cell in the column {column!r} is empty. {remedy}")
    return spelled


def files_to_read(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The file itself, or a folder's files of these kinds. The rest are noted."""
    if not path.is_dir():
        return [path]
    own = {file: is_own_output(file, path) for file in files_in(path)}
    if shown := listed(sorted({file.relative_to(path).parts[0] for file in own if own[file]})):
        # Not stored, so that a second run has the same record as the first.
        note(path, f"left out as affectscope's own output: {shown}", stored="")
    files = [file for file in own if not own[file]]
    ends = {file: ending(file) for file in files if file.stem.lower() != "readme"}
    # Beside tables, JSON files are about the study.
    tables = {f for f in ends if ends[f] in suffixes} or {f for f in ends if ends[f] == ".json"}
    left_out = {file: "second downloads" for file in files if file in tables and _is_copy(file)}
    left_out |= {file: "not tables" for file in files if file not in tables}
    _note_files(path, left_out)
    files = [file for file in files if file not in left_out]
    if not files:
        raise InputError(f"The folder {path} holds no file that ends in {', '.join(suffixes)}.")
    if len(files) > MAX_FILES:
        raise InputError(f"{path} holds {len(files):,} tables; a folder may hold {MAX_FILES:,}.")
    check_size(path, sum(file.stat().st_size for file in files))
    return files


def _note_files(folder: Path, reasons: dict[Path, str]) -> None:
    for reason in sorted(set(reasons.values())):
        files = [file.relative_to(folder) for file in reasons if reasons[file] == reason]
        # A file may be named after a participant, and a last full stop need not start an ending.
        ends = (end if re.fullmatch(r"\.[a-z]+\d?", end) else "" for end in map(ending, files))
        counts = ", ".join(f"{n} *{end}" for end, n in Counter(ends).items())
        start = f"files left out ({reason})"
        note(folder, f"{start}: {listed(map(Path.as_posix, files))}", f"{start}: {counts}")


def _is_copy(file: Path) -> bool:
    """A second download: `a (1).csv` with the contents of `a.csv`."""
    first = file.with_name(re.sub(r"( ?\(\d+\)|( -)? [Cc]opy)$", "", file.stem) + file.suffix)
    return first != file and first.is_file() and filecmp.cmp(first, file, shallow=False)


def _choose_sheet(sheets: list[Sheet], expected: Expected, path: Path) -> Sheet:
    if len(sheets) == 1:
        return sheets[0]
    headers = [find_header(sheet.rows, expected.count_known)[0] for sheet in sheets]
    merits = [(expected.count_known(header) > 0, n_filled(header) > 1) for header in headers]
    best = [sheet for sheet, merit in zip(sheets, merits, strict=True) if merit == max(merits)]
    if len(best) > 1:
        raise InputError(
            f"{path} has tables on the sheets {listed(sheet.name for sheet in best)}. "
            f'Name one in the study file: sheet = "{best[0].name}".'
        )
    others = listed(sheet.name for sheet in sheets if sheet is not best[0])
    note(path, f"sheets left out: {others}", stored="")
    return best[0]


def _stack(grids: list[pd.DataFrame]) -> pd.DataFrame:
    """The files' rows below each other, with columns matched by name."""
    spellings: dict[str, str] = {}
    for i, grid in enumerate(grids):
        grid.columns = pd.Index([spellings.setdefault(name_key(c), c) for c in grid], object)
        grid.index += i * ROWS_PER_FILE
    joined = pd.concat(grids).astype(str).fillna("")
    frame = pd.DataFrame({name: cells.str.strip() for name, cells in joined.items()})
    return frame.drop(columns=[c for c in frame if c.startswith(UNNAMED) and not any(frame[c])])
