"""Principal components of questionnaire items, as psychologists report them."""

import math

import numpy as np
from numba import njit

from affectscope.errors import InputError

SHUFFLES = 200
CHANCE_QUANTILE = 0.95
MAX_ROTATIONS = 5000
STARTS = 100
"""With three components or more, the criterion can have several peaks."""
SETTLED = 1e-14
SHORTFALL_PER_TOLERANCE = 30
"""R's iteration creeps, so it stops several of its last gains below the top."""
LARGEST_SHORTFALL = 3e-4
"""The share of the criterion's maximum that an early stop may leave, whatever the tolerance."""


def eigenvalues(answers: np.ndarray) -> np.ndarray:
    """Those of the correlations among the items of `answers[case, item]`, largest first."""
    return np.linalg.eigvalsh(np.corrcoef(answers, rowvar=False))[::-1]


def chance_eigenvalues(answers: np.ndarray, raters: np.ndarray) -> np.ndarray:
    """Parallel analysis: each eigenvalue's 95th percentile when every item is shuffled.

    `raters` indexes each case's rater from 0. One rater's cases are not independent, so each item's
    rater means are shuffled among the raters, and the deviations from them among all cases.
    """
    case_counts = np.bincount(raters)
    means = np.column_stack([np.bincount(raters, item) / case_counts for item in answers.T])
    # Sorted, so that the order of the cases plays no part.
    deviations = np.sort(answers - means[raters], axis=0)
    means = np.sort(means, axis=0)
    case_counts = np.sort(case_counts)
    mean_rng = np.random.default_rng(0)
    deviation_rng = np.random.default_rng(1)
    shuffled = [
        eigenvalues(
            mean_rng.permuted(means, axis=0).repeat(case_counts, axis=0)
            + deviation_rng.permuted(deviations, axis=0)
        )
        for _ in range(SHUFFLES)
    ]
    return np.quantile(shuffled, CHANCE_QUANTILE, axis=0)


def count_above_chance(observed: np.ndarray, chance: np.ndarray) -> int:
    """The number of eigenvalues before the first that chance can match."""
    return int(np.cumprod(observed > chance).sum())


def rotated_loadings(answers: np.ndarray, n_components: int, tolerance: float) -> np.ndarray:
    """Varimax loadings [item, component], each signed to a positive sum, the strongest first."""
    values, vectors = np.linalg.eigh(np.corrcoef(answers, rowvar=False))
    kept = np.argsort(values)[::-1][:n_components]
    loadings = varimax(vectors[:, kept] * np.sqrt(values[kept]), tolerance)
    loadings = loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)
    return loadings[:, np.argsort(-np.sum(loadings**2, axis=0), kind="stable")]


def varimax(loadings: np.ndarray, tolerance: float) -> np.ndarray:
    """The rotation that maximises the varimax criterion, with Kaiser's normalisation.

    R's iteration, stopped at `tolerance`, gives published loadings to the last digit. But it can
    swing between two rotations or settle on a lesser peak, so it counts only if it is at the top.
    """
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    unit = loadings / np.where(lengths > 0, lengths, 1)
    as_in_r, best = _rotation_as_in_r(unit, tolerance), _best_rotation(unit)
    allowed = min(SHORTFALL_PER_TOLERANCE * tolerance, LARGEST_SHORTFALL)
    at_the_top = criterion(unit @ as_in_r) >= (1 - allowed) * criterion(unit @ best)
    return loadings @ (as_in_r if at_the_top else best)


def criterion(loadings: np.ndarray) -> np.ndarray:
    """The variances of the squared loadings [..., item, component], summed over components."""
    return np.var(loadings**2, axis=-2).sum(axis=-1)


def _rotation_as_in_r(unit: np.ndarray, tolerance: float) -> np.ndarray:
    rotation, reached = np.eye(unit.shape[1]), 0.0
    for _ in range(MAX_ROTATIONS):
        turned = unit @ rotation
        gradient = unit.T @ (turned**3 - turned * np.mean(turned**2, axis=0))
        left, singular, right = np.linalg.svd(gradient)
        rotation = left @ right
        if singular.sum() <= reached * (1 + tolerance):
            break
        reached = singular.sum()
    return rotation


def _best_rotation(unit: np.ndarray) -> np.ndarray:
    """Kaiser's method from many starts: each pair of components in turn goes to its best angle,
    which can never lower the criterion."""
    n_components = unit.shape[1]
    shape = STARTS, n_components, n_components
    rotations = np.linalg.qr(np.random.default_rng(0).standard_normal(shape)).Q
    for rotation in rotations:
        turned = np.ascontiguousarray((unit @ rotation).T)
        if not _climb(turned, rotation.T, MAX_ROTATIONS):
            raise InputError(
                f"The varimax rotation of {n_components} components does not settle, so the items "
                "have no clear structure of that many. Lower components."
            )
    return rotations[np.argmax(criterion(unit @ rotations))]


@njit(cache=True)
def _climb(loadings: np.ndarray, axes: np.ndarray, most_rounds: int) -> bool:
    """Turns the rows of both arrays, [component, ...], in place. False if they do not settle."""
    n_components, n_items = loadings.shape
    for _ in range(most_rounds):
        gain = 0.0
        for first in range(n_components):
            for second in range(first):
                # Turning a pair by an angle turns this number by four times as much, and the
                # pair's criterion is a constant plus a quarter of its real part.
                squares = fourths = 0j
                for item in range(n_items):
                    point = complex(loadings[first, item], loadings[second, item])
                    squared = point * point
                    squares += squared
                    fourths += squared * squared
                moment = (fourths - squares * squares / n_items) / n_items
                gain += (abs(moment) - moment.real) / 4
                angle = math.atan2(moment.imag, moment.real) / 4
                _turn(loadings[first], loadings[second], angle)
                _turn(axes[first], axes[second], angle)
        if gain < SETTLED:
            return True
    return False


@njit(inline="always")
def _turn(x: np.ndarray, y: np.ndarray, angle: float) -> None:
    cos, sin = math.cos(angle), math.sin(angle)
    for i in range(len(x)):
        x[i], y[i] = cos * x[i] + sin * y[i], cos * y[i] - sin * x[i]


def score_weights(loadings: np.ndarray) -> np.ndarray:
    """Regression weights [item, component] that turn standardised answers into scores."""
    return np.linalg.pinv(loadings).T
