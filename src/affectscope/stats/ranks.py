"""Ranks of many rows at once, with ties."""

from typing import NamedTuple

import numpy as np
from numba import njit, uint64
from numpy.typing import ArrayLike


class Ranks(NamedTuple):
    """Each array is [row, cell]. A row with a missing or infinite value counts as constant."""

    order: np.ndarray
    """The cells from least to greatest."""
    below: np.ndarray
    """How many cells are less than this one."""
    up_to: np.ndarray
    """How many cells are less than this one or equal to it."""

    def unit(self) -> np.ndarray:
        """Centred ranks of length 1, whose dot products are Spearman's rho. 0 if constant."""
        centred = (self.below + self.up_to - self.order.shape[1]).astype(np.float64)
        length = np.sqrt(np.einsum("ij,ij->i", centred, centred))
        centred /= np.maximum(length, 1)[:, None]
        return centred

    def varies(self) -> np.ndarray:
        return self.below.max(axis=1) > 0

    def at(self, cells: np.ndarray) -> "Ranks":
        """The ranks of `values[:, cells]`, found without sorting again. Cells may recur.

        With `cells` [selection, cell], the result has all the rows for each selection in turn.
        """
        cells = np.atleast_2d(cells)
        ranks = Ranks(*np.empty((3, len(cells) * len(self.order), cells.shape[1]), np.int32))
        _rank_selections(self.below, cells, ranks)
        return ranks


def rank_rows(values: ArrayLike) -> Ranks:
    rows = np.ascontiguousarray(np.atleast_2d(values), dtype=np.float64)
    usable = np.isfinite(rows).all(axis=1, keepdims=True)
    if not usable.all():
        rows = np.where(usable, rows, 0.0)
    ranks = Ranks(*np.empty((3, *rows.shape), np.int32))
    # Sorting numbers is much quicker than finding their order, so each carries its cell's number.
    n_bits = rows.shape[1].bit_length()
    keys = _sort_keys(rows.view(np.int64), n_bits)
    keys.sort()
    _fill_ranks(rows, keys, n_bits, ranks)
    return ranks


@njit(cache=True, nogil=True)
def _sort_keys(bits: np.ndarray, n_bits: int) -> np.ndarray:
    """Integers in the order of the floats, with the cell in place of their last `n_bits`."""
    keys = np.empty_like(bits)
    for row in range(len(bits)):
        for cell in range(bits.shape[1]):
            size = bits[row, cell] & (2**63 - 1)
            value = -size if bits[row, cell] < 0 else size
            keys[row, cell] = value >> n_bits << n_bits | cell
    return keys


@njit(cache=True, nogil=True)
def _fill_ranks(rows: np.ndarray, keys: np.ndarray, n_bits: int, ranks: Ranks) -> None:
    n_cells = rows.shape[1]
    lower = np.empty(n_cells, np.int32)
    for row in range(len(rows)):
        cells, below, up_to = ranks.order[row].view(np.uint32), ranks.below[row], ranks.up_to[row]
        _order_by_keys(rows[row], keys[row], n_bits, cells, lower)
        end = n_cells
        for k in range(n_cells - 1, -1, -1):
            below[cells[uint64(k)]], up_to[cells[uint64(k)]] = lower[uint64(k)], end
            end = k if lower[uint64(k)] == k else end


@njit(cache=True, nogil=True)
def _order_by_keys(
    values: np.ndarray, keys: np.ndarray, n_bits: int, cells: np.ndarray, lower: np.ndarray
) -> None:
    """Fill in the cells from least to greatest, and how many are less than each."""
    start, differ = 0, False
    for k in range(len(keys)):
        cells[k], lower[k] = keys[k] & ((1 << n_bits) - 1), start
        if k + 1 < len(keys) and not (keys[k] ^ keys[k + 1]) >> n_bits:
            differ |= values[cells[k]] != values[uint64(keys[k + 1] & ((1 << n_bits) - 1))]
            continue
        if differ:  # only in the bits that their keys gave up
            close = cells[start : k + 1]
            close[:] = close[np.argsort(values[close], kind="mergesort")]
            for i in range(start + 1, k + 1):
                lower[i] = lower[i - 1] if values[cells[i]] == values[cells[i - 1]] else i
        start, differ = k + 1, False


@njit(cache=True, nogil=True)
def _rank_selections(levels: np.ndarray, selections: np.ndarray, ranks: Ranks) -> None:
    for index, cells in enumerate(selections):
        rows = slice(index * len(levels), (index + 1) * len(levels))
        _rank_by_counting(levels, cells, ranks.order[rows], ranks.below[rows], ranks.up_to[rows])


@njit(cache=True, nogil=True)
def _rank_by_counting(
    levels: np.ndarray, cells: np.ndarray, order: np.ndarray, below: np.ndarray, up_to: np.ndarray
) -> None:
    for row in range(len(levels)):
        chosen = np.empty(len(cells), np.uint32)
        starts = np.zeros(levels.shape[1] + 1, np.int32)
        for i in range(len(cells)):
            chosen[i] = levels[row, cells[i]]
            up_to[row, i] = starts[chosen[i] + 1]  # for now, its place among its equals
            starts[chosen[i] + 1] += 1
        total = 0
        for level in range(len(starts)):
            total += starts[level]
            starts[level] = total
        for i in range(len(cells)):
            below[row, i] = starts[chosen[i]]
            order[row, below[row, i] + up_to[row, i]] = i
            up_to[row, i] = starts[chosen[i] + 1]
