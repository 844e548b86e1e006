"""Reading Python 2 pickles of arrays and data frames without running any of their code."""

import io
import pickle
from typing import Any

import numpy as np
import pandas as pd

EXPECTED = {
    "__builtin__.slice",
    "numpy.core.multiarray._reconstruct",
    "numpy.dtype",
    "numpy.ndarray",
    "pandas.core.frame.DataFrame",
    "pandas.core.index.Index",
    "pandas.core.index.Int64Index",
    "pandas.core.internals.BlockManager",
}


class Inert:
    """Stands in for every class and function that a pickle names, and keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        if f"{module}.{name}" not in EXPECTED:
            raise pickle.UnpicklingError(f"The pickle asks for {module}.{name}, which is refused.")
        return Inert


def load(data: bytes) -> Any:
    return _Reader(io.BytesIO(data), encoding="latin-1").load()


def to_array(array: Inert) -> np.ndarray:
    _, shape, dtype, fortran_order, data = array.state
    values = np.frombuffer(data.encode("latin-1"), dtype.state[1] + dtype.arguments[0])
    return values.reshape(shape, order="F" if fortran_order else "C")


def to_frame(frame: Inert) -> pd.DataFrame:
    """A frame with text labels and one block of numbers."""
    (columns, rows), (block,), (block_columns,) = frame.state.state[:3]
    table = pd.DataFrame(to_array(block).T, index=_labels(rows), columns=_labels(block_columns))
    return table[_labels(columns)]


def _labels(index: Inert) -> list[str]:
    return index.state[0][4]
