"""Dissimilarity matrices (RDMs) from labelled tables, MATLAB files and rsatoolbox's HDF5."""

from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from affectscope.data.cells import TABLE_FILES
from affectscope.data.locate import locate
from affectscope.data.names import listed, match_names, name_key
from affectscope.data.numbers import numbers
from affectscope.data.table import files_to_read, names, read_table
from affectscope.errors import InputError
from affectscope.people.rdm_files import Matrix, Owner, owners_of_paths, read_hdf5, read_matlab
from affectscope.people.settings import RdmFile
from affectscope.stats.permutation import MIN_CONCEPTS

_BINARY_READERS = {".mat": read_matlab, ".h5": read_hdf5, ".hdf5": read_hdf5}


def read_rdms(sources: Sequence[RdmFile], emotions: Sequence[str]) -> dict[str, np.ndarray]:
    """For each region, [participant, emotion, emotion] in the order of `emotions`.

    A matrix need not be symmetric. One triangle stands for both, and the diagonal is set to 0.
    A participant's several matrices of a region, such as runs, are averaged.
    """
    regions: dict[str, dict[Hashable, list[np.ndarray]]] = {}
    spellings: dict[str, str] = {}
    for file, region, ids, matrix in _matrices(sources):
        people = regions.setdefault(spellings.setdefault(name_key(region), region), {})
        own = people.setdefault(ids if any(ids) else len(people), [])
        own.append(_aligned(matrix, emotions, file))
    return {region: _stacked(list(people.values()), region) for region, people in regions.items()}


def shared_emotions(sources: Sequence[RdmFile], emotions: Sequence[str]) -> list[str]:
    """Those of `emotions` that every matrix has. Too few to compare are an error."""
    shared = list(emotions)
    for file, *_, matrix in _matrices(sources):
        keys = set(map(name_key, matrix.emotions))
        shared = [name for name in shared if name_key(name) in keys]
        if len(shared) < MIN_CONCEPTS:
            raise InputError(
                f"Comparing RDMs takes {MIN_CONCEPTS} emotions that the stories and every matrix "
                f"have, and {file} leaves {len(shared)}. It has {listed(matrix.emotions)}; the "
                f"stories have {listed(emotions)}."
            )
    return shared


def _matrices(sources: Sequence[RdmFile]) -> Iterator[tuple[Path, str, tuple[str, ...], Matrix]]:
    """Each matrix after its file, its region, and the ids that its path and the file give it."""
    for source in sources:
        for file, by_path in _files(locate(source.path)):
            for matrix in _BINARY_READERS.get(file.suffix.lower(), _read_tables)(file, source):
                if not (region := source.region or matrix.owner.region or by_path.region):
                    raise _unknown_region(file)
                ids = tuple(name_key(one.participant or "") for one in (by_path, matrix.owner))
                yield file, region, ids, matrix


def _files(path: Path) -> list[tuple[Path, Owner]]:
    """Each file, and what its path says of its region and participant."""
    folder = path if path.is_dir() else path.parent
    files = files_to_read(path, (*TABLE_FILES, *_BINARY_READERS))
    paths = [file.relative_to(folder).with_suffix("").as_posix() for file in files]
    return list(zip(files, owners_of_paths(paths), strict=True))


def _unknown_region(file: Path) -> InputError:
    return InputError(
        f"It is unclear which brain region {file} holds. Name the files as in V1.csv, "
        "V1/sub-01.csv or sub-01/V1.csv; or list each region's file or folder in the study file: "
        'brain = [{ path = "...", region = "V1" }].'
    )


def _read_tables(file: Path, source: RdmFile) -> Iterator[Matrix]:
    table = source.model_copy(update={"path": str(file)})
    frame = read_table(table, ["concept"], ["participant", "region"])
    keys = [names(frame, key).rename(key) for key in ("region", "participant") if key in frame]
    rows = names(frame, "concept")
    columns = match_names(
        rows, frame.columns, where=f"the rows of {file}", reference_where="its header"
    )
    values = np.column_stack([numbers(frame, column) for column in columns.values()])
    groups = rows.groupby(keys or np.zeros(len(rows)), sort=False).ngroup().to_numpy()
    for group in np.unique(groups):
        at = np.flatnonzero(groups == group)
        own = rows.iloc[at].tolist()
        owner = Owner(**{str(key.name): key.iloc[at[0]] for key in keys})
        yield Matrix(values[at][:, [list(columns).index(name) for name in own]], own, owner)


def _aligned(matrix: Matrix, emotions: Sequence[str], file: Path) -> np.ndarray:
    keys = [name_key(name) for name in matrix.emotions]
    if twice := sorted({name for name in keys if keys.count(name) > 1}):
        raise InputError(
            f"{file} has two rows for {listed(twice)}. Delete one or, to stack several matrices in "
            "a table, add a column 'participant' or 'region'."
        )
    match_names(emotions, matrix.emotions, where="the study", reference_where=str(file))
    order = [keys.index(name_key(name)) for name in emotions]
    values = _both_triangles(matrix.values.astype(float))[np.ix_(order, order)]
    off_diagonal = ~np.eye(len(order), dtype=bool)
    if len(gaps := np.argwhere(~np.isfinite(values) & off_diagonal)):
        first, second = (emotions[i] for i in gaps[0])
        raise InputError(f"{file} has no value for {first!r} and {second!r}. Fill it in.")
    if np.ptp(values[off_diagonal]) == 0:
        raise InputError(f"{file} has a matrix whose values are all equal. Leave it out.")
    if (np.diag(values) > values[off_diagonal].max()).all() and np.diag(values).all():
        raise InputError(
            f"{file} holds similarities: its diagonal is higher than all else. Give "
            "dissimilarities, such as 1 minus the correlation."
        )
    return np.where(off_diagonal, values, 0.0)


def _both_triangles(values: np.ndarray) -> np.ndarray:
    for triangle in (np.triu, np.tril):
        unused = triangle(~np.eye(len(values), dtype=bool))
        if not values[unused].any():
            return np.where(unused, values.T, values)
    return np.where(np.isnan(values), values.T, values)


def _stacked(people: list[list[np.ndarray]], region: str) -> np.ndarray:
    matrices = [matrix.tobytes() for own in people for matrix in own]
    if len(set(matrices)) < len(matrices):
        raise InputError(
            f"Two matrices of the region {region!r} are identical, and would count twice. Remove "
            "the copy from data.brain."
        )
    return np.stack([np.mean(own, axis=0) for own in people])
