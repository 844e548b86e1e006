"""Shards: the arrays of one unit of work, in one NPZ file that is whole or counts as absent."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from affectscope.data.writing import atomic_file
from affectscope.errors import InputError

STAGES = "stages"
IDENTITY = "identity.json"
RECORD = "__record__"
"""The array that says which unit a shard holds, what computed it and how long that took."""
Arrays = Mapping[str, np.ndarray]
KEY_LENGTH = 16


@dataclass(frozen=True)
class Shards:
    """The stored output of one stage."""

    run: Path
    name: str
    key: str
    units: Sequence[str]
    files: Mapping[str, str] = field(default_factory=dict)
    """Where a unit is stored under its content, and not under its name."""

    @property
    def folder(self) -> Path:
        return self.run / STAGES / f"{self.name}-{self.key}"

    def path(self, unit: str) -> Path:
        return self.folder / f"{self.files.get(unit, unit)}.npz"

    def identity(self) -> dict[str, Any]:
        path = self.folder / IDENTITY
        return json.loads(path.read_bytes()) if path.exists() else {}

    def checkpoint(self, unit: str) -> Path:
        return self.path(unit).with_suffix(".checkpoint.npz")

    def save(self, unit: str, arrays: Arrays, /, **how: Any) -> None:
        record = {**how, "key": self.key, "unit": self.path(unit).stem}
        write_arrays(self.path(unit), {**arrays, RECORD: _as_array(json_bytes(record))})

    def load(self, unit: str) -> dict[str, np.ndarray]:
        arrays = read_arrays(self.path(unit))
        del arrays[RECORD]
        return arrays

    def record(self, unit: str) -> dict[str, Any] | None:
        """How the unit was computed. None unless its shard is there and passes its checksums."""
        try:
            record = json.loads(read_arrays(self.path(unit))[RECORD].tobytes())
        except (InputError, KeyError):
            return None
        own = (record["key"], record["unit"]) == (self.key, self.path(unit).stem)
        return record if own else None

    def records(self) -> dict[str, dict[str, Any]]:
        """The record of each unit that is done."""
        return {unit: record for unit in self.units if (record := self.record(unit))}


def write_arrays(path: Path, arrays: Arrays) -> None:
    # np.savez would take an array named "file" for its own argument.
    with atomic_file(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        archive.comment = _contents(archive)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment != _contents(archive):
                raise zipfile.BadZipFile("its list of arrays has changed")
            return {
                name.removesuffix(".npy"): _read_member(archive, name)
                for name in archive.namelist()
            }
    except MemoryError:
        raise
    except Exception as error:  # damaged bytes can fail the ZIP and NPY parsers in many ways
        raise InputError(
            f"{path} is missing or damaged ({error}). Run the study again with the same --out, "
            "which redoes only what is lost."
        ) from error


def _contents(archive: zipfile.ZipFile) -> bytes:
    """ZIP has a checksum for each member, but none for the list of members."""
    return f"{len(archive.namelist())} arrays".encode()


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Reading the member whole checks its CRC-32 before any of it is parsed.
    return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)


def pack_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    """Each table as the bytes of a Parquet file, which keeps its types and its text exactly."""
    return {name: _as_array(table.to_parquet()) for name, table in tables.items()}


def unpack_tables(arrays: Arrays) -> dict[str, pd.DataFrame]:
    return {name: pd.read_parquet(io.BytesIO(array.tobytes())) for name, array in arrays.items()}


def _as_array(data: bytes) -> np.ndarray:
    return np.frombuffer(data, dtype=np.uint8)


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, default=_plain, indent=2).encode() + b"\n"


def as_json(value: Any) -> Any:
    """The value as it will be once written and read back."""
    return json.loads(json_bytes(value))


def key_of(value: Any) -> str:
    """The same for equal values, in any process on any machine."""
    return hashlib.sha256(json_bytes(value)).hexdigest()[:KEY_LENGTH]


def _plain(value: Any) -> Any:
    match value:
        case BaseModel():
            return value.model_dump(mode="json")
        case np.ndarray() | np.generic():
            return value.tolist()
        case PurePath():
            return value.as_posix()
        case set() | frozenset():
            return sorted(value)
        case Mapping():
            return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be stored as JSON.")


def digest(*arrays: np.ndarray) -> str:
    hashes = (hashlib.sha256(array.tobytes()).digest() for array in arrays)
    return hashlib.sha256(b"".join(hashes)).hexdigest()
