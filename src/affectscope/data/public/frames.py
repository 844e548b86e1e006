"""Tables to and from bytes. Cells stay text, so published numbers keep every digit."""

import gzip
import io
from typing import Any

import pandas as pd


def read_cells(data: bytes, **options: Any) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(data), dtype=str, keep_default_na=False, **options)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    return frame.to_csv(index=False, lineterminator="\n").encode()


def gzipped(data: bytes) -> bytes:
    """With no time stamp, so that its checksum is the same each time."""
    return gzip.compress(data, compresslevel=6, mtime=0)


def sorted_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Sorted by every column, which leaves no trace of which rows were one person's."""
    return frame.sort_values(list(frame.columns))
