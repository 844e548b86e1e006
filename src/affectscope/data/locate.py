"""From a location in a study file to a path on this machine, and to the files there."""

import hashlib
import io
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.writing import write_bytes
from affectscope.errors import InputError, did_you_mean
from affectscope.settings import BUILTIN, BUILTIN_FOLDER, GIVEN, PUBLIC

MATLAB_HEADER = 128
"""Bytes, which hold the time of writing."""
_RUN_PARTS = (
    *("run.json", "provenance.json", "tables.npz", "report.html"),
    *("results", "figures", "stages", "earlier"),
)


def locate(location: str | Path) -> Path:
    """The file or folder meant by a path, `builtin:FILE` or `public:SET/FILE`. It exists."""
    path = resolve(str(location))
    if not path.exists():
        neighbours = [other.name for other in path.parent.glob("*")]
        raise InputError(f"There is no file {path}.{did_you_mean(path.name, neighbours)}")
    return path


def resolve(location: str) -> Path:
    if location.startswith(PUBLIC):
        from affectscope.data.public import prepared

        name, _, file = location.removeprefix(PUBLIC).partition("/")
        return prepared(name, file) / file
    if location.startswith(BUILTIN):
        return BUILTIN_FOLDER / location.removeprefix(BUILTIN)
    if location.startswith(GIVEN):
        return Path(_given_folder().name, location.removeprefix(GIVEN))
    return Path(location).expanduser()


@cache
def _given_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="affectscope-")


def has_row_numbers(frame: pd.DataFrame) -> bool:
    """Whether the index only numbers the rows, in any order."""
    return frame.index.names == [None] and frame.index.dtype.kind in "iu"


def as_location(value: Any) -> Any:
    """A data frame or array becomes a private file for this process, named after its content.

    It then meets the same readers and checks as a file, and identifies a run in the same way.
    """
    file = io.BytesIO()
    if isinstance(value, pd.DataFrame):
        numbered = has_row_numbers(value)
        value.to_csv(
            file, index=not numbered, index_label=[n or "concept" for n in value.index.names]
        )
        content, suffix = file.getvalue(), "csv"
    elif isinstance(value, np.ndarray):
        from scipy.io import savemat

        savemat(file, {"RDM": value})
        content, suffix = file.getvalue()[MATLAB_HEADER:], "mat"
    elif isinstance(value, Mapping) or hasattr(value, "coords"):
        np.savez(file, **(value if isinstance(value, Mapping) else _activation_arrays(value)))
        content, suffix = file.getvalue(), "npz"
    else:
        return value
    location = f"{GIVEN}{hashlib.sha256(content).hexdigest()[:16]}/data.{suffix}"
    write_bytes(resolve(location), file.getvalue())
    return location


def _activation_arrays(array: Any) -> dict[str, Any]:
    if "concept" not in array.coords:
        raise InputError("An array of activations needs a coordinate called 'concept'.")
    array = array if "seed" in array.dims else array.expand_dims(seed=[1])
    leading = ["concept", "seed", *(["layer"] if "layer" in array.dims else [])]
    if array.ndim != len(leading) + 1:
        raise InputError(
            f"The activations have the dimensions {array.dims}. Give them 'concept', optionally "
            "'seed' and 'layer', and one dimension of neurons."
        )
    layers = {"layers": len(np.unique(array["layer"]))} if "layer" in array.coords else {}
    names = {"concepts": np.array(array["concept"], str), "seeds": array["seed"].to_numpy()}
    return {"activations": array.transpose(*leading, ...).to_numpy(), **names, **layers}


def folder_checksum(folder: Path, files: Mapping[Path, str]) -> str:
    within = sorted(file for file in files if file.is_relative_to(folder))
    listing = [(file.relative_to(folder).as_posix(), files[file]) for file in within]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def files_in(folder: Path) -> list[Path]:
    """The files in and below a folder, by name, without hidden files and Office's lock files."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )


def is_own_output(file: Path, folder: Path) -> bool:
    """Whether affectscope wrote a file that lies among the inputs in `folder`."""
    path = file.relative_to(folder)
    runs = [run for run in path.parents if (folder / run / "run.json").exists()]
    in_run = any(run.parts or path.parts[0] in _RUN_PARTS for run in runs)
    return in_run or output_mark(file).exists()


def output_mark(file: Path) -> Path:
    return file.with_name(f".{file.name}.affectscope")


def checksum(location: str | Path) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's files."""
    path = locate(location)
    if path.is_dir():
        return folder_checksum(path, {file: checksum(file) for file in files_in(path)})
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
