"""Activations as a labelled array, and the NPZ file that brings them from elsewhere."""

import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from affectscope.data.locate import locate
from affectscope.data.names import clean_name, listed, name_key
from affectscope.data.record import read_bytes
from affectscope.errors import InputError

MAX_BYTES = 8_000_000_000
_LAYOUT = (
    "Save it with numpy.savez(file, activations=A, concepts=names, seeds=numbers), where A has the "
    "shape (concepts, seeds, neurons) and names is a list of strings."
)


def label_activations(
    array: np.ndarray, concepts: Sequence[str], seeds: Sequence[int], n_layers: int
) -> xr.DataArray:
    """Label an array [concept, seed, neuron] whose neurons run through the layers in order."""
    neuron = np.arange(array.shape[2])
    layer, unit = np.divmod(neuron, len(neuron) // n_layers)
    return xr.DataArray(
        np.asarray(array, np.float32),
        dims=("concept", "seed", "neuron"),
        coords={
            "concept": list(concepts),
            "seed": list(seeds),
            "neuron": neuron,
            "layer": ("neuron", layer),
            "unit": ("neuron", unit),
        },
        name="activations",
    )


def read_activations(location: str | Path, layers: int | None = None) -> xr.DataArray:
    """Read an NPZ with `activations`, `concepts` (or `emotions`) and, optionally, `seeds`.

    The array is [concept, neuron], [concept, seed, neuron] or [concept, seed, layer, unit]. Unless
    it has layers, or the file or the caller gives their number as `layers`, there is one.
    """
    path = locate(location)
    arrays = _load(path)
    names = arrays.get("concepts", arrays.get("emotions"))
    if "activations" not in arrays or names is None:
        raise InputError(f"{path} needs the arrays 'activations' and 'concepts'. {_LAYOUT}")
    values = arrays["activations"]
    if values.ndim not in (2, 3, 4) or values.dtype.kind not in "fiu" or not values.size:
        raise InputError(f"{path}: activations is {values.dtype} {values.shape}. {_LAYOUT}")
    if values.ndim == 4:
        layers = layers or values.shape[2]
    values = values.reshape(len(values), values.shape[1] if values.ndim > 2 else 1, -1)
    concepts = [clean_name(name) for name in names.astype(str).ravel().tolist()]
    seeds = arrays.get("seeds", np.arange(1, values.shape[1] + 1)).ravel().tolist()
    _check_labels(path, "concepts", [name_key(name) for name in concepts], values.shape, 0)
    _check_labels(path, "seeds", [str(seed) for seed in seeds], values.shape, 1)
    if np.isinf(values).any():
        raise InputError(f"{path}: some activations are infinite. Use NaN for an unknown value.")
    n_layers = np.ravel(layers or arrays.get("layers", arrays.get("n_layers", 1)))
    whole = n_layers.size == 1 and n_layers.dtype.kind in "iu"
    if not whole or n_layers[0] < 1 or values.shape[2] % n_layers[0]:
        raise InputError(f"{path}: layers must be one count that divides {values.shape[2]:,}.")
    return label_activations(values, concepts, seeds, int(n_layers[0]))


def _load(path: Path) -> dict[str, np.ndarray]:
    wanted = ("activations", "concepts", "emotions", "seeds", "layers", "n_layers")
    try:
        with zipfile.ZipFile(path) as archive:
            n_bytes = sum(part.file_size for part in archive.infolist())
        if n_bytes <= MAX_BYTES:
            with np.load(io.BytesIO(read_bytes(path)), allow_pickle=False) as file:
                return {name: file[name] for name in wanted if name in file}
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError) as error:
        raise InputError(f"{path} cannot be read as NPZ ({error}). {_LAYOUT}") from None
    raise InputError(f"{path} holds {n_bytes / 1e9:.1f} GB; the limit is {MAX_BYTES / 1e9:.0f} GB.")


def _check_labels(
    path: Path, kind: str, labels: list[str], shape: tuple[int, ...], axis: int
) -> None:
    if len(labels) != shape[axis]:
        raise InputError(
            f"{path} names {len(labels)} {kind}, but activations has the shape {shape}. {_LAYOUT}"
        )
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{path}: {kind} lists {listed(repeated)} more than once.")
