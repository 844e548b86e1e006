"""Linear adjustment for covariates, with concepts or attributes as the cases."""

import numpy as np

MIN_RESIDUAL_FRACTION = 1e-8
"""A residual with less of the original variance is rounding error."""


def standardize(values: np.ndarray) -> np.ndarray:
    """Return z-scores of the columns of `values` [case, variable]. A constant column becomes 0."""
    centered = values - values.mean(axis=0)
    std = centered.std(axis=0)
    return centered / np.where(std > 1e-12 * np.abs(values).max(axis=0, initial=0), std, np.inf)


def build_residual_maker(covariates: np.ndarray) -> np.ndarray:
    """Return the projection [case, case] that removes an intercept and `covariates` [case, k]."""
    design = np.column_stack([np.ones(len(covariates)), standardize(covariates)])
    return np.eye(len(design)) - design @ np.linalg.pinv(design, rtol=1e-8)


def count_residual_dimensions(residual_maker: np.ndarray) -> int:
    return round(float(np.trace(residual_maker)))


def compute_residual_fraction(values: np.ndarray, residual_maker: np.ndarray) -> np.ndarray:
    """Return the fraction of each column's variance that the covariates do not explain."""
    return np.square(residual_maker @ standardize(values)).mean(axis=0)


def compute_redundancy(scores: np.ndarray) -> np.ndarray:
    """Return each attribute's sum of squared correlations with all attributes, itself included.

    `scores` is [concept, attribute].
    """
    z_scores = standardize(scores)
    return np.square(z_scores.T @ z_scores / len(scores)).sum(axis=0)


def power_within_groups(matrices: np.ndarray, groups: np.ndarray, exponent: float) -> np.ndarray:
    """Raise the diagonal blocks of symmetric `matrices` [..., case, case] to a negative power.

    `groups` labels each case's block. Entries outside the blocks, and null spaces, become 0.
    """
    result = np.zeros_like(matrices)
    labels, sizes = np.unique(groups, return_counts=True)
    for size in np.unique(sizes):
        members = np.array([np.flatnonzero(groups == label) for label in labels[sizes == size]])
        blocks = (..., members[:, :, None], members[:, None, :])
        eigenvalues, eigenvectors = np.linalg.eigh(matrices[blocks])
        powers = np.where(eigenvalues > 1e-10, eigenvalues, np.inf) ** exponent
        result[blocks] = (eigenvectors * powers[..., None, :]) @ eigenvectors.mT
    return result


def flip_residuals(
    values: np.ndarray, residual_maker: np.ndarray, signs: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return wild-bootstrap copies [draw, case] of the residual of `values` [case].

    `signs` is [draw, group]. Residuals are first corrected for leverage. Unlike permuting, flipping
    signs keeps each case's own variance.
    """
    corrected = power_within_groups(residual_maker, groups, -0.5) @ residual_maker @ values
    return (signs[:, groups] * corrected) @ residual_maker


def draw_signs(draw_count: int, size: int, seed: int | list[int]) -> np.ndarray:
    """Return random signs [draw, size]."""
    return np.random.default_rng(seed).choice([-1.0, 1.0], (draw_count, size))
