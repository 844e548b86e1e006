"""The binary formats in which RSA toolboxes keep dissimilarity matrices."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError, mat_struct

from affectscope.data.names import as_setting, column_key, listed
from affectscope.data.record import read_bytes
from affectscope.errors import InputError
from affectscope.people.settings import RdmFile
from affectscope.stats.rdm import square

_DESCRIPTORS = {
    "region": "region|roi|area",
    "participant": "(sub|subj|subject|participant)s?(id|idx|index|n[or]|num|number|name)?",
    "run": "(ses|sess|session|run)s?",
}


@dataclass(frozen=True)
class Owner:
    region: str | None = None
    participant: str | None = None


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray
    emotions: Sequence[str]
    owner: Owner


def read_matlab(file: Path, source: RdmFile) -> Iterator[Matrix]:
    """Square arrays, stacks or vectors of them, or the toolbox's structs with a field `RDM`."""
    try:
        variables = loadmat(io.BytesIO(read_bytes(file)), simplify_cells=True)
    except (MatReadError, NotImplementedError, OSError, ValueError, IndexError):
        raise InputError(
            f"Cannot read {file} as a MATLAB file. Save it with save(..., '-v7')."
        ) from None
    variables = {name: value for name, value in variables.items() if not name.startswith("__")}
    emotions = source.emotions or _only_names(list(variables.values()), file)
    structs = [struct for value in variables.values() for struct in _structs(value, file)]
    arrays = [(_struct_name(struct), struct["RDM"]) for struct in structs]
    _refuse_unknown_fields([name for name, _ in arrays], file)
    stacks = [
        (name, stack)
        for name, value in arrays or variables.items()
        if (stack := _as_stack(value, len(emotions), file)) is not None
    ]
    if not stacks:
        raise InputError(
            f"{file} has no matrix of {len(emotions)} by {len(emotions)} emotions. Its variables "
            f"are {listed(variables)}."
        )
    for name, stack in stacks:
        owner = owner_of_matrix(name, str(file)) if structs or len(stacks) > 1 else Owner()
        yield from (Matrix(values, emotions, owner) for values in stack)


def _structs(value: Any, file: Path) -> list[dict[str, Any]]:
    if isinstance(value, list):
        return [struct for item in value for struct in _structs(item, file)]
    if isinstance(value, np.ndarray) and value.dtype == object:  # regions by subjects by sessions
        grid = _structs(list(value.flat), file)
        if len(set(map(_struct_name, grid))) < len(grid):
            raise InputError(
                f"{file} has a grid of structs whose names do not tell them apart. Name each as "
                "in 'V1 | P1 | Session: 1'."
            )
        return grid
    fields = vars(value) if isinstance(value, mat_struct) else value
    return [fields] if isinstance(fields, dict) and "RDM" in fields else []


def _struct_name(struct: dict[str, Any]) -> str:
    return name if isinstance(name := struct.get("name"), str) else ""


def _refuse_unknown_fields(names: Sequence[str], file: Path) -> None:
    """One person's matrices of one region are averaged, so they may differ in their run alone."""
    first: dict[Owner, str] = {}
    for name in names:
        other = first.setdefault(owner_of_matrix(name, str(file)), name)
        if _SESSION.sub("", other) != _SESSION.sub("", name):
            raise InputError(
                f"{file} has the matrices {other!r} and {name!r}, which differ in more than "
                "region, participant and run. Name each as in 'V1 | P1 | Session: 1', or keep one."
            )


def _as_stack(value: Any, n: int, file: Path) -> np.ndarray | None:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        return None
    if value.shape == (n, n, n):
        return _by_diagonals(value, file)
    is_square = (n, n) in (value.shape[:2], value.shape[-2:])
    if value.ndim > 2 + is_square and (is_square or value.shape[-1] == comb(n, 2)):
        raise InputError(
            f"{file} has an array of size {value.shape}, and does not say which dimension holds "
            "the participants. Save one array for each region, with a matrix for each participant."
        )
    if value.shape[:2] == (n, n):  # MATLAB's habit is to put participants last
        return np.moveaxis(value.reshape(n, n, -1), -1, 0)
    if value.shape[1:] == (n, n):
        return value
    return square(value.reshape(-1, comb(n, 2))) if value.shape[-1:] == (comb(n, 2),) else None


def _by_diagonals(cube: np.ndarray, file: Path) -> np.ndarray:
    """With as many matrices as emotions, only their empty diagonals show how they are stacked."""
    stacks = [
        stack
        for stack in (np.moveaxis(cube, -1, 0), cube)
        if np.allclose(np.nan_to_num(stack.diagonal(axis1=1, axis2=2)), 0, atol=1e-6)
    ]
    if len(stacks) != 1:
        raise InputError(
            f"{file} has as many matrices as emotions, so it is unclear which dimension holds the "
            "participants. Set each matrix's diagonal to 0."
        )
    return stacks[0]


def _only_names(values: Sequence[Any], file: Path) -> list[str]:
    lists = [
        [name.strip() for name in value]
        for value in values
        if isinstance(value, list | np.ndarray) and np.ndim(value) == 1 and len(value) > 1
        if all(isinstance(name, str) for name in value) and len(set(value)) == len(value)
    ]
    if len(lists) != 1:
        raise InputError(
            f"{file} has {'several lists' if lists else 'no list'} of names, so the order of its "
            'rows is unknown. Give it in the study file: { path = "...", emotions = ["...", ...] }.'
        )
    return lists[0]


def read_hdf5(file: Path, source: RdmFile) -> Iterator[Matrix]:
    """What rsatoolbox's `RDMs.save` writes."""
    try:
        with h5py.File(io.BytesIO(read_bytes(file)), "r") as saved:
            cells = np.atleast_2d(saved["dissimilarities"][()])
            patterns = _descriptors(saved["pattern_descriptors"])
            described = _descriptors(saved["rdm_descriptors"])
    except (OSError, KeyError):
        raise InputError(
            f"Cannot read {file} as RDMs in rsatoolbox's HDF5 format. Write it with RDMs.save."
        ) from None
    emotions = source.emotions or _only_names(list(patterns.values()), file)
    if cells.shape[1] != comb(len(emotions), 2):
        raise InputError(
            f"The matrices in {file} do not have {len(emotions)} rows: check emotions."
        )
    for values, owner in zip(
        square(cells), _owners(described, len(cells), file, source), strict=True
    ):
        yield Matrix(values, emotions, owner)


def _owners(described: dict[str, list], n: int, file: Path, source: RdmFile) -> list[Owner]:
    """Each matrix's region and person. No unknown descriptor is averaged over or taken for ids."""
    rest = {
        key: list(map(str, v)) for key, v in described.items() if key != "index" and len(v) == n
    }
    found: dict[str, list[Any]] = {}
    for role, name in source.columns.items():
        if role not in _DESCRIPTORS or column_key(name) not in rest:
            raise InputError(
                f"{file}: columns may give {listed(_DESCRIPTORS)} as one of the descriptors "
                f"{listed(rest)}, but has {role} = {as_setting(name)}."
            )
        found[role] = rest.pop(column_key(name))
    for role, spellings in _DESCRIPTORS.items():
        if role not in found and (key := next(filter(re.compile(spellings).fullmatch, rest), None)):
            found[role] = rest.pop(key)
    people = found.get("participant") or [str(file) if "run" in found else None] * n
    if "region" not in found and "participant" in found and not source.region:
        # The toolboxes' `name` starts with the region. It does so here if people share names.
        names = rest.get("name", [])
        if 1 < len(set(names)) < n and len(set(zip(names, people, strict=True))) > len(set(people)):
            found["region"] = rest.pop("name")
    if n > 1 and not (found or source.region):
        raise InputError(
            f"{file} does not say whether its {n} matrices are regions or participants. Name its "
            'descriptors, as in columns = { region = "...", participant = "..." }; or, for '
            "participants, set region in the study."
        )
    owners = list(map(Owner, found.get("region") or [None] * n, people))
    cases = list(zip(owners, found.get("run") or [None] * n, strict=True))
    if source.region and len(set(found.get("region", []))) > 1:
        raise InputError(f"{file} holds several regions, which region would mix. Unset it.")
    for key, values in rest.items():
        if len(set(zip(cases, values, strict=True))) > len(set(cases)):
            raise InputError(
                f"{file}: its matrices also differ in the descriptor {key!r} "
                f"({listed(dict.fromkeys(values))}). Save those of one value alone; or say what it "
                f'is: columns = {{ region = "{key}" }} to compare each apart, participant for '
                "people, or run for repeats to be averaged."
            )
    return owners


def _descriptors(group: h5py.Group) -> dict[str, list]:
    def values(item: Any) -> list:
        if isinstance(item, h5py.Group):  # how rsatoolbox keeps a list that is not of one type
            entries = {**item.attrs, **{key: item[key][()] for key in item}}
            item = [entries[key] for key in sorted(entries, key=int)]
        return [x.decode() if isinstance(x, bytes) else x for x in np.ravel(item).tolist()]

    return {column_key(name): values(item) for name, item in {**group.attrs, **group}.items()}


def hdf5_bytes(rdms: Mapping[str, np.ndarray], emotions: Sequence[str]) -> bytes:
    """Named Euclidean RDMs, each as its cells above the diagonal, for rsatoolbox's `load_rdm`."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as saved:
        saved.attrs["dissimilarity_measure"] = "euclidean"
        saved["dissimilarities"] = np.stack(list(rdms.values()))
        saved.create_group("descriptors")
        for group, key, names in (("rdm", "features", rdms), ("pattern", "emotion", emotions)):
            descriptors = saved.create_group(f"{group}_descriptors")
            descriptors["index"] = np.arange(len(names))
            # rsatoolbox reads only ASCII from a dataset, but any text from an attribute.
            descriptors.attrs[key] = list(names)
    return buffer.getvalue()


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


_PARTICIPANT = _word(r"sub-[a-z0-9]+|(?:sub|subj|subject|participant)[-_ :]*\d+")
_SESSION = _word(r"ses-[a-z0-9]+|(?:ses|sess|session|run)[-_ :]*\d+")
# S1 and p32 are regions too, so such a name is an id only if every file has one.
_SHORT = r"(?<![^/])(?:s|pp?|vp)?[-_]?\d+(?![^/])|(?:s|pp?|vp)\d{2,}"
_SHORT_IN_FILE, _SHORT_IN_FOLDER = _word(rf"(?:{_SHORT})(?!.*/)"), _word(rf"(?:{_SHORT})(?=.*/)")


def owners_of_paths(paths: Sequence[str]) -> list[Owner]:
    """Each path lies within one folder and has no suffix, as `V1` or `sub-01/run-2/V1`."""
    short = [form for form in (_SHORT_IN_FILE, _SHORT_IN_FOLDER) if all(map(form.search, paths))]
    if len(paths) == 1 or any(map(_PARTICIPANT.search, paths)) or not short:
        return [_owner_of_path(path, _PARTICIPANT) for path in paths]
    return [_owner_of_path(path, short[0]) if len(short) == 1 else Owner() for path in paths]


def _owner_of_path(path: str, id_form: re.Pattern[str]) -> Owner:
    if not (found := id_form.search(path)):
        # Of a folder and its file, either might be the person.
        return Owner(None if "/" in path else path)
    rest = _SESSION.sub("/", id_form.sub("/", path))
    parts = dict.fromkeys(part.strip("-_ .") for part in rest.split("/"))
    return Owner(" ".join(filter(None, parts)) or None, found[0])


def owner_of_matrix(name: str, file: str) -> Owner:
    """For the MATLAB toolbox's `region | subject | session`, of which any may be absent."""
    fields = [field.strip() for field in name.split("|")]
    named = [field for field in fields if not _SESSION.fullmatch(field)]
    if named and _PARTICIPANT.search(named[0]):
        return _owner_of_path("/".join(named[:2]), _PARTICIPANT)
    region, participant, *_ = [*named, "", ""]
    # Sessions without a subject are those of the file's one person, or of its group mean.
    return Owner(region or None, participant or (file if named != fields else None))
