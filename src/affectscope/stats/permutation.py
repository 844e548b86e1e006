"""Shuffles of the concepts, and the p-values and q-values that follow from them.

Among very many tests, `pooled_p` is finer than 1 / permutations. A test keeps its own exact p
unless its statistic is among the few highest of its own shuffles. Only then is it compared with the
few highest of every other test, by how far it rises above the rest of its own shuffles. So a skewed
neuron is judged by its own null at ordinary levels, and the smallest p is 1 / (draws * tests).
"""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from affectscope.settings import Inference
from affectscope.stats.rdm import cell_orders, count_concepts

MIN_CONCEPTS = 4
"""Three concepts have six orders, so no p-value could be below 1/6."""
MAX_CONCEPTS = 500
FLOAT32_TOLERANCE = 1e-5
"""Single-precision correlations this close count as tied."""
REFINEMENT_FACTOR = 20
MAX_REFINED_DRAWS = 100_000


def shuffles(n: int, count: int, seed: int | np.random.Generator) -> np.ndarray:
    """`count` random orders of `n` things, as [count, n]."""
    return np.random.default_rng(seed).permuted(np.tile(np.arange(n), (count, 1)), axis=1)


def concept_shuffles(n: int, count: int, seed: int | np.random.Generator) -> np.ndarray:
    """Orders [1 + count, n]: first as they are, then shuffled."""
    return np.vstack([np.arange(n), shuffles(n, count, seed)])


def cell_shuffles(n_cells: int, count: int, seed: int | np.random.Generator) -> np.ndarray:
    """Indices [1 + count, cell] into an RDM: first as it is, then with its concepts shuffled."""
    return cell_orders(concept_shuffles(count_concepts(n_cells), count, seed))


def p_value(observed: ArrayLike, null: ArrayLike, tolerance: float = 1e-9) -> np.ndarray:
    """The one-sided p of `observed` [...] against `null` [draw, ...].

    The observed value counts as a draw and ties count against it, which makes the test exact.
    """
    observed, null = np.asarray(observed), np.asarray(null)
    smaller = (null < observed - tolerance).sum(axis=0)
    return np.where(np.isnan(observed), np.nan, (len(null) + 1 - smaller) / (len(null) + 1))


def count_refined_draws(inference: Inference) -> int:
    return min(REFINEMENT_FACTOR * inference.permutations, MAX_REFINED_DRAWS)


def refine_p_values(
    compute_p: Callable[[int, np.ndarray], np.ndarray],
    test_count: int,
    inference: Inference,
    familywise: bool = False,
) -> np.ndarray:
    """Return Monte Carlo p-values, with more draws where the seed could decide a verdict.

    `compute_p` takes a draw count and the indices of the tests. A p is recomputed if it is within
    three standard errors of a possible threshold: anywhere from alpha / `test_count` to alpha under
    false discovery rate control, and alpha alone if the p-values are `familywise`.
    """
    draw_count = inference.permutations
    p = compute_p(draw_count, np.arange(test_count))
    max_threshold = inference.alpha
    min_threshold = max_threshold if familywise else max_threshold / test_count
    # On the square-root scale, a proportion's standard error does not depend on its value.
    margin = 3 / (2 * np.sqrt(draw_count))
    root = np.sqrt(p)
    borderline = (root > np.sqrt(min_threshold) - margin) & (root < np.sqrt(max_threshold) + margin)
    if borderline.any():
        p[borderline] = compute_p(count_refined_draws(inference), np.flatnonzero(borderline))
    return p


def interval(draws: ArrayLike, alpha: float) -> dict[str, np.ndarray]:
    """The percentile interval of `draws` [draw, ...]. Undefined draws are left out."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.nanquantile(np.asarray(draws), [alpha / 2, 1 - alpha / 2], axis=0)
    return {"ci_low": low, "ci_high": high}


def fdr(p: ArrayLike) -> np.ndarray:
    """Benjamini-Hochberg q-values over all of `p`, in its shape. NaN stays, and is not a test."""
    p = np.asarray(p, dtype=np.float64)
    tested = ~np.isnan(p)
    values = p[tested]
    order = np.argsort(values)
    scaled = values[order] * len(values) / np.arange(1, len(values) + 1)
    # Rank p-values often give a q of exactly .05, which rounding must not push above the level.
    rounded = scaled.round(6)
    scaled = np.where(np.abs(scaled - rounded) < 1e-15 * scaled, rounded, scaled)
    values[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    q = np.full(p.shape, np.nan)
    q[tested] = values
    return q


def simes(p: ArrayLike) -> float:
    """One p-value for "none of these has an effect", valid for positively dependent tests."""
    return float(np.fmin.reduce(fdr(p), axis=None))


LONGEST_TAIL = 10


class Tails(NamedTuple):
    """What pooling needs to know of each test."""

    own_p: np.ndarray
    height: np.ndarray
    """Of the observed value above the tail's foot, in null standard deviations; 0 if below it."""
    null_heights: np.ndarray
    """The same for each draw in the tail, in one flat array."""
    n_draws: int


def measure_tails(draws: np.ndarray) -> Tails:
    """From float32 correlations [test, draw], the observed one first. `draws` is overwritten."""
    n_draws = draws.shape[1]
    observed = draws[:, 0] - np.float32(FLOAT32_TOLERANCE)
    at_least = (draws >= observed[:, None]).sum(axis=1, dtype=np.uint32)
    spread = np.sqrt(np.einsum("ij,ij->i", draws, draws) / n_draws) + FLOAT32_TOLERANCE

    foot_at = n_draws - 1 - min(max(n_draws // 100, 1), LONGEST_TAIL)
    draws.partition(foot_at, axis=1)
    foot = draws[:, foot_at]
    null_heights = (draws[:, foot_at + 1 :] - foot[:, None]) / spread[:, None]
    height = np.maximum(observed - foot, 0) / spread
    return Tails(at_least / n_draws, height, null_heights.ravel(), n_draws)


def pooled_p(blocks: Sequence[Tails]) -> np.ndarray:
    """One p-value for each test in the blocks, in order."""
    p = np.concatenate([block.own_p for block in blocks])
    height = np.concatenate([block.height for block in blocks])
    pool = np.sort(np.concatenate([block.null_heights for block in blocks]))
    in_tail = height > 0
    at_least = len(pool) - np.searchsorted(pool, height[in_tail])
    p[in_tail] = at_least / (len(p) * blocks[0].n_draws)
    return p
