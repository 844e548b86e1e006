"""Whether one representation predicts ratings better than another, over concepts."""

import numpy as np
from scipy.special import stdtr, stdtrit

from affectscope.stats.covariates import build_residual_maker, standardize
from affectscope.stats.decoding import (
    build_ridge_residual_makers,
    compute_fisher_z,
)


def compute_jackknife_se(replicates: np.ndarray) -> np.ndarray:
    """Return the standard error from delete-one `replicates` [case, ...]."""
    return np.sqrt((len(replicates) - 1) * replicates.var(axis=0))


def compare_kernels(
    kernel: np.ndarray, baseline_kernel: np.ndarray, scores: np.ndarray, alpha: float
) -> dict[str, np.ndarray]:
    """Test each attribute's gain in held-out r, in Fisher's z, by a jackknife over concepts.

    The kernels are [concept, concept], and `scores` is [concept, attribute].
    """
    z, replicates = _jackknife_fisher_z(kernel, scores)
    baseline_z, baseline_replicates = _jackknife_fisher_z(baseline_kernel, scores)
    gain = (z - baseline_z).round(10)
    se = compute_jackknife_se(replicates - baseline_replicates).clip(min=1e-10)
    degrees_of_freedom = len(scores) - 1
    margin = stdtrit(degrees_of_freedom, 1 - alpha / 2) * se
    return {
        "r": np.tanh(z),
        "baseline_r": np.tanh(baseline_z),
        "gain": gain,
        "ci_low": gain - margin,
        "ci_high": gain + margin,
        "p": stdtr(degrees_of_freedom, -gain / se),
    }


def _jackknife_fisher_z(kernel: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return z of the held-out r [attribute], and its delete-one replicates [concept, attribute].

    Each replicate refits the ridge without one concept, at the full sample's penalty.
    """
    ratings = standardize(scores).T
    centering = build_residual_maker(scores[:, :0])
    makers = centering, build_ridge_residual_makers(kernel, centering)

    def compute_z(residual_makers: tuple[np.ndarray, ...], values: np.ndarray) -> np.ndarray:
        targets, errors = (values @ maker / np.diag(maker) for maker in residual_makers)
        return compute_fisher_z(targets - errors, targets)

    replicates = [
        compute_z(
            tuple(_delete_case(maker, concept) for maker in makers),
            np.delete(ratings, concept, axis=1),
        )
        for concept in range(len(scores))
    ]
    return compute_z(makers, ratings), np.array(replicates)


def _delete_case(residual_maker: np.ndarray, case: int) -> np.ndarray:
    """Return the residual maker of the same fit without `case`: a Schur complement."""
    column = residual_maker[case]
    updated = residual_maker - np.outer(column, column) / column[case]
    return np.delete(np.delete(updated, case, axis=0), case, axis=1)
