"""From a file to rows of text cells."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from affectscope.data.formats import READERS, Sheet, read_json
from affectscope.data.header import SEARCHED_ROWS, Row
from affectscope.data.record import read_bytes
from affectscope.data.settings import Table
from affectscope.errors import InputError

TABLE_FILES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", *READERS)
OTHER_FORMATS = (".numbers", ".rds", ".rdata", ".rda", ".sas7bdat", ".psydat")
MAX_BYTES = 500_000_000
DELIMITERS = "\t;,|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MOST_CHAOS = 0.2
"""Nearly any bytes decode as Windows-1252, but those of other scripts then look like a mess."""

Rows = list[Row]
CountKnown = Callable[[Sequence[str]], int]
"""How many cells of a row are column names that the reader expects."""


def read_sheets(path: Path, settings: Table, count_known: CountKnown) -> list[Sheet]:
    """The one table of a file, or the visible sheets of a workbook."""
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise InputError(f"{path}: {path.suffix} files cannot be read. Save it as CSV or xlsx.")
    if suffix == ".zip":
        raise InputError(f"{path} is an archive. Unpack it and give the folder.")
    if suffix in READERS:
        return _binary_sheets(path, settings.sheet)
    text = read_text(path, settings.encoding)
    if ending(path) in (".json", ".jsonl", ".ndjson") or re.match(r'\s*\[?\s*\{\s*"', text):
        return read_json(text, path)
    delimiter = _delimiter(text, count_known)
    return [Sheet(split_rows(text, delimiter, path), delimiter)]


def ending(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _binary_sheets(path: Path, sheet: str | None) -> list[Sheet]:
    check_size(path, path.stat().st_size)
    data = read_bytes(path)
    try:
        if zipfile.is_zipfile(file := io.BytesIO(data)):
            check_size(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
        return READERS[path.suffix.lower()](data, path, sheet)
    except InputError:
        raise
    except Exception as error:  # each library has its own kinds for a damaged file
        raise InputError(
            f"{path} cannot be read as a {path.suffix} file ({error}). Save it again without a "
            "password, or give it the ending .csv if it is text."
        ) from None


def check_size(path: Path, n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{path} holds more than the {MAX_BYTES / 1e6:,.0f} MB that a table may hold. "
            "Leave out the rows and columns that the study does not use."
        )


def read_text(path: Path, encoding: str | None) -> str:
    remedy = 'Save it as "CSV UTF-8" or xlsx, or set its encoding, such as encoding = "cp1251".'
    try:
        check_size(path, path.stat().st_size)
        data = read_bytes(path)
        if path.suffix == ".gz":
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
            check_size(path, len(data))
        encoding = encoding or _encoding(data)
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} text ({error}). {remedy}") from None
    except LookupError:
        raise InputError(f"{path}: there is no encoding {encoding!r}. {remedy}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not {encoding} text (it holds null bytes). {remedy}")
    return text.removeprefix("\ufeff")


def _encoding(data: bytes) -> str:
    """Windows-1252 only for bytes that are not Unicode, however odd their text."""
    fits = from_bytes(data, cp_isolation=ENCODINGS, threshold=99, preemptive_behaviour=False)
    found = [fit.encoding for fit in fits if fit.encoding != "cp1252" or fit.chaos < MOST_CHAOS]
    return next((encoding for encoding in ENCODINGS if encoding in found), "utf-8")


def _delimiter(text: str, count_known: CountKnown) -> str:
    """The delimiter that finds the most expected names, and then the most even rows."""
    if declared := re.match(r"sep=(.)\n", text):
        return declared[1]
    start = text[:100_000]

    def merit(delimiter: str) -> tuple[int, int]:
        reader = csv.reader(io.StringIO(start), delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in islice(filter(any, reader), SEARCHED_ROWS) if len(row) > 1]
        widths = Counter(map(len, rows))
        return max(map(count_known, rows), default=0), max(widths.values(), default=0)

    best = max([mark for mark in DELIMITERS if mark in start] or [","], key=merit)
    has_one_column = not merit(best)[0] and count_known(start.split("\n", 1)[:1])
    return "," if has_one_column else best


def split_rows(text: str, delimiter: str, path: Path) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    rows: Rows = []
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows.extend(map(tuple, reader))
    except csv.Error:
        if delimiter != "\t":
            raise InputError(
                f"{path}, row {len(rows) + 1}: a quotation mark opens a cell but does not end it. "
                'Inside a quoted cell, write each quotation mark twice ("").'
            ) from None
    else:
        if delimiter != "\t" or not _swallowed_rows(rows):
            return rows
    # Many programs write TSV without quoting, and then a quotation mark is only a character.
    return [tuple(line.split("\t")) for line in text.split("\n")]


def _swallowed_rows(rows: Rows) -> bool:
    return any("\n" in cell and "\t" in cell for row in rows for cell in row)
