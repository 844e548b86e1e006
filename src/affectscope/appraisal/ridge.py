"""Kernel ridge regression that chooses its own penalty, and scores its training stories unseen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from affectscope.appraisal.space import Blocks, Space

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
BANDWIDTH = 0.4
"""Two typical stories are a squared distance of 2 apart, which gives a similarity of 0.45."""
INTERCEPT = 10.0
"""A constant in the kernel acts as a hardly penalised intercept."""


class Kernel:
    """The Gaussian similarity of any stories to the training stories."""

    def __init__(self, training: Blocks, *groups: Sequence[str]) -> None:
        self._space = Space(training, *groups)
        self._points = self._space(training)
        self._norms = np.square(self._points).sum(axis=1)

    def __call__(self, blocks: Blocks) -> np.ndarray:
        points = self._space(blocks)
        similarity = points @ self._points.T
        similarity *= 2
        similarity -= self._norms
        similarity -= np.square(points).sum(axis=1)[:, None]
        similarity *= BANDWIDTH
        np.exp(similarity, out=similarity)
        similarity += INTERCEPT
        return similarity


@dataclass(frozen=True)
class Fit:
    coefficients: np.ndarray
    """[training story, target]. A kernel's output times this is the prediction."""
    held_out: np.ndarray
    """Each training story's prediction by a model fitted without its fold."""


def fit_ridge(kernel: np.ndarray, targets: Sequence[np.ndarray], folds: np.ndarray) -> list[Fit]:
    """A fit for each set of targets, with the penalty that predicts held-out folds best.

    A target that is NaN for some stories is fitted to the other stories alone.
    """
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    fits: list[list[Fit]] = [[] for _ in targets]
    for penalty in PENALTIES:
        inverse = _penalised_inverse(kernel, penalty)
        for target, candidates in zip(targets, fits, strict=True):
            fit = Fit(np.empty(target.shape), np.empty(target.shape))
            for columns in _with_equal_gaps(target):
                part = _fit(inverse, target[:, columns], members)
                fit.coefficients[:, columns], fit.held_out[:, columns] = part
            candidates.append(fit)
        del inverse  # or two would be held while the next is computed
    return [
        min(candidates, key=lambda fit: np.nansum(np.square(fit.held_out - target)))
        for target, candidates in zip(targets, fits, strict=True)
    ]


def _with_equal_gaps(target: np.ndarray) -> list[list[int]]:
    columns: dict[bytes, list[int]] = {}
    for number, gaps in enumerate(np.isnan(target).T):
        columns.setdefault(gaps.tobytes(), []).append(number)
    return list(columns.values())


def _fit(
    inverse: np.ndarray, target: np.ndarray, members: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and held-out predictions, for columns with the same gaps. Nothing is refitted.

    A fold's residuals are the inverse of its own block of (K + penalty)^-1, times its coefficients.
    A gap takes the value that the other stories predict for it, which makes its coefficient 0: the
    story then has no part in the fit.
    """
    is_gap = np.isnan(target[:, 0])
    gaps = np.flatnonzero(is_gap)
    of_gaps = inverse[gaps] + inverse[:, gaps].T
    of_gaps[np.arange(len(gaps)), gaps] /= 2
    predict_gaps = -_solve(of_gaps[:, gaps], of_gaps)
    held_out = np.nan_to_num(target.astype(np.float64))
    held_out[gaps] = predict_gaps @ held_out
    coefficients = linalg.blas.dsymm(1.0, inverse, held_out)
    for fold in members:
        rows, own_gaps = fold[~is_gap[fold]], np.flatnonzero(np.isin(gaps, fold))
        block = inverse[np.ix_(rows, rows)] + of_gaps[:, rows].T @ predict_gaps[:, rows]
        residuals = _solve(block, coefficients[rows])
        held_out[rows] -= residuals
        held_out[gaps[own_gaps]] -= predict_gaps[np.ix_(own_gaps, rows)] @ residuals
    return coefficients, held_out


def _solve(upper: np.ndarray, values: np.ndarray) -> np.ndarray:
    return linalg.cho_solve(linalg.cho_factor(upper), values)


def _penalised_inverse(kernel: np.ndarray, penalty: float) -> np.ndarray:
    """The upper triangle, with zeros below it."""
    matrix = kernel.copy().T  # symmetric, and now in the order that LAPACK works on in place
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = linalg.cholesky(matrix, overwrite_a=True, check_finite=False)
    return linalg.lapack.dpotri(factor, overwrite_c=True)[0]
