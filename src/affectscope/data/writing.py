"""Writing files that are whole or absent, and CSV whose text stays text in a spreadsheet."""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO
from uuid import uuid4

import pandas as pd

from affectscope.errors import InputError

PARTIAL = ".partial"
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names the place."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Check that the disk has room, that "
            "you may write there and that no other program has it open. Then run the same command "
            "again: finished work is kept."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes appear at `path` only once all of them are on the disk."""
    partial = path.with_name(f".{uuid4().hex}{PARTIAL}")
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as stream:
        stream.write(data)


def remove_partial_files(folder: Path) -> None:
    """Clear away what killed writers left in a folder."""
    for path in folder.glob(f".*{PARTIAL}"):
        path.unlink(missing_ok=True)


def write_csv(frame: pd.DataFrame, target: str | Path | TextIO, header: bool = True) -> None:
    """Write UTF-8, without the index. Text that would start a formula gets a leading apostrophe."""
    text = csv_text(frame, header)
    if isinstance(target, str | Path):
        write_bytes(Path(target), text.encode())
    else:
        target.write(text)


def csv_text(frame: pd.DataFrame, header: bool = True) -> str:
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            column = safe.iloc[:, position].astype(object)
            changed = {value: _as_text(value) for value in column.unique() if _is_formula(value)}
            if changed:
                safe.isetitem(position, column.replace(changed))
    render = partial(safe.to_csv, index=False, header=header, lineterminator="\n")
    text = render()
    # Python's writer leaves a lone carriage return unquoted, and readers take it for a new row.
    return render(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text


def _is_formula(value: Any) -> bool:
    return isinstance(value, str) and bool(FORMULA.match(value)) and not NUMBER.fullmatch(value)


def _as_text(value: Any) -> Any:
    return f"'{value}" if _is_formula(value) else value
