"""Dissimilarity matrices (RDMs), kept as their cells above the diagonal, row by row.

That is the order of `numpy.triu_indices(n, 1)` and of SciPy's `pdist`.
"""

from math import comb, isqrt

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

ROUNDING_NOISE = 1e-10
"""Values closer than this share of the largest one differ only through rounding."""


def count_concepts(n_cells: int) -> int:
    return (1 + isqrt(1 + 8 * n_cells)) // 2


def cells(matrix: ArrayLike) -> np.ndarray:
    """[..., concept, concept] gives [..., cell]."""
    matrix = np.asarray(matrix)
    return matrix[..., *np.triu_indices(matrix.shape[-1], 1)]


def triangles(matrix: np.ndarray) -> np.ndarray:
    """[..., concept, concept] gives [..., triangle, cell]."""
    return np.stack([cells(matrix), cells(matrix.mT)], axis=-2)


def square(rdm: ArrayLike, diagonal: float = 0) -> np.ndarray:
    """[..., cell] gives the symmetric [..., concept, concept]."""
    rdm = np.asarray(rdm)
    n = count_concepts(rdm.shape[-1])
    first, second = np.triu_indices(n, 1)
    matrix = np.full((*rdm.shape[:-1], n, n), diagonal, np.result_type(rdm, diagonal))
    matrix[..., first, second] = matrix[..., second, first] = rdm
    return matrix


def cell_orders(concept_orders: ArrayLike) -> np.ndarray:
    """Indices such that `rdm[indices]` is the RDM of the concepts in a new order.

    [..., concept] gives [..., cell]. Where a resample pairs a concept with itself the index is -1.
    """
    n = np.shape(concept_orders)[-1]
    return reordered(np.arange(n * (n - 1) // 2, dtype=np.int32), concept_orders, diagonal=-1)


def reordered(rdm: np.ndarray, concept_orders: ArrayLike, diagonal: int = 0) -> np.ndarray:
    """One RDM with its concepts in each new order: [cell] and [..., concept] give [..., cell]."""
    orders = np.asarray(concept_orders)
    if len(rdm) != comb(orders.shape[-1], 2):
        raise ValueError(f"an RDM of {len(rdm)} cells does not have {orders.shape[-1]} concepts")
    rdms = _reorder(rdm, orders.reshape(-1, orders.shape[-1]).astype(np.int64), diagonal)
    return rdms.reshape(*orders.shape[:-1], len(rdm))


@njit(cache=True, nogil=True)
def _reorder(rdm: np.ndarray, orders: np.ndarray, diagonal: int) -> np.ndarray:
    n = orders.shape[1]
    matrix = np.full((n, n), diagonal, rdm.dtype)
    cell = 0
    for first in range(n):
        for second in range(first + 1, n):
            matrix[first, second] = matrix[second, first] = rdm[cell]
            cell += 1
    rdms = np.empty((len(orders), len(rdm)), rdm.dtype)
    for draw, order in enumerate(orders):
        cell = 0
        for first in range(n):
            for second in range(first + 1, n):
                rdms[draw, cell] = matrix[order[first], order[second]]
                cell += 1
    return rdms


def differences(values: np.ndarray) -> np.ndarray:
    """Absolute differences between concepts: [..., concept] gives [..., cell]."""
    first, second = np.triu_indices(values.shape[-1], 1)
    return np.abs(values.take(first, axis=-1) - values.take(second, axis=-1))


def score_rdms(scores: ArrayLike) -> np.ndarray:
    """Each attribute's RDM: [concept, attribute] gives [attribute, cell]."""
    return restore_ties(differences(np.asarray(scores, dtype=np.float64).T))


def restore_ties(rdms: ArrayLike) -> np.ndarray:
    """Make values equal, along the last axis, that differ only through rounding.

    0.3 - 0.2 and 0.2 - 0.1 are different floats, and a rank statistic would order them.
    """
    rdms = np.asarray(rdms, dtype=np.float64)
    order = np.argsort(rdms, axis=-1)
    ascending = np.take_along_axis(rdms, order, axis=-1)
    noise = ROUNDING_NOISE * np.fmax.reduce(np.abs(rdms), axis=-1, keepdims=True)
    tied = np.diff(ascending, axis=-1, prepend=-np.inf) <= noise
    group_start = np.maximum.accumulate(np.where(tied, 0, np.arange(rdms.shape[-1])), axis=-1)
    restored = np.empty_like(rdms)
    np.put_along_axis(restored, order, np.take_along_axis(ascending, group_start, -1), axis=-1)
    return restored


def neuron_rdms(activations: np.ndarray) -> np.ndarray:
    """Each seed's absolute differences, averaged: [concept, seed, neuron] gives [neuron, cell]."""
    values = np.ascontiguousarray(activations, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        rows = [np.abs(values[i + 1 :] - values[i]).mean(axis=1) for i in range(len(values) - 1)]
    return np.ascontiguousarray(np.concatenate(rows).T)


def compute_distance_kernel(distances: np.ndarray) -> np.ndarray:
    """Return the positive part of the double-centered squared `distances` [cell].

    A missing distance takes the mean of the others.
    """
    squared = square(np.where(np.isnan(distances), np.nanmean(distances), distances) ** 2)
    centering = np.eye(len(squared)) - 1 / len(squared)
    eigenvalues, eigenvectors = np.linalg.eigh(-centering @ squared @ centering / 2)
    return (eigenvectors * eigenvalues.clip(min=0)) @ eigenvectors.T
