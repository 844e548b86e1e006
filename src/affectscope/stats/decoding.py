"""Cross-validated kernel ridge regression beyond covariates, with a sign-flip test.

The penalty is fixed, so cross-validation is one linear map of the ratings, which serves every draw
of the null distribution. Each draw is scored in every layer, and its maximum is kept.
"""

import numpy as np

from affectscope.settings import Inference
from affectscope.stats.chunks import map_chunks
from affectscope.stats.covariates import (
    MIN_RESIDUAL_FRACTION,
    build_residual_maker,
    compute_residual_fraction,
    count_residual_dimensions,
    draw_signs,
    flip_residuals,
    power_within_groups,
    standardize,
)
from affectscope.stats.permutation import FLOAT32_TOLERANCE, p_value, refine_p_values

PENALTY = 0.1
"""Of the ridge, as a fraction of a concept vector's mean squared norm. It is never tuned."""
MIN_RESIDUAL_DIMENSIONS = 5
MAX_CORRELATION = 1 - 1e-12
CHUNK_SIZE = 2**19
MIN_CHUNK_ROWS = 256


def compute_gram_matrices(vectors: np.ndarray) -> np.ndarray:
    """Return [..., concept, concept] from vectors [..., concept, unit], centered over concepts."""
    centered = vectors - vectors.mean(axis=-2, keepdims=True, dtype=float)
    return centered @ centered.mT


def pool_upper_layers(kernels: np.ndarray) -> np.ndarray:
    """Return the mean of the upper half of `kernels` [layer, concept, concept], at unit trace."""
    upper = kernels[len(kernels) // 2 :]
    traces = np.trace(upper, axis1=1, axis2=2)
    return (upper / np.where(traces > 0, traces, np.inf)[:, None, None]).mean(axis=0)


def build_ridge_residual_makers(kernels: np.ndarray, residual_maker: np.ndarray) -> np.ndarray:
    """Return the maps [..., concept, concept] from ratings to the ridge's training residuals.

    The covariates that `residual_maker` removes are fitted without a penalty.
    """
    concept_count = len(residual_maker)
    adjusted = residual_maker @ kernels @ residual_maker
    trace = np.trace(adjusted, axis1=-2, axis2=-1)[..., None, None]
    total = np.trace(kernels, axis1=-2, axis2=-1)[..., None, None]
    penalty = np.where(
        trace > MIN_RESIDUAL_FRACTION * total, PENALTY * trace / concept_count, np.inf
    )
    return residual_maker @ np.linalg.inv(adjusted / penalty + np.eye(concept_count))


def correlate_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r along the last axis, or 0 where a row is constant."""
    first = first - first.mean(axis=-1, keepdims=True)
    second = second - second.mean(axis=-1, keepdims=True)
    norms = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return np.vecdot(first, second) / norms.clip(min=1e-9)


def compute_fisher_z(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arctanh(correlate_rows(first, second).clip(-MAX_CORRELATION, MAX_CORRELATION))


class RidgeDecoder:
    """Predicts held-out concepts' ratings from each of `kernels` [layer, concept, concept].

    Concepts with the same label in `groups` are held out together.
    """

    def __init__(self, kernels: np.ndarray, residual_maker: np.ndarray, groups: np.ndarray) -> None:
        def cross_validate(residual_makers: np.ndarray) -> np.ndarray:
            return power_within_groups(residual_makers, groups, -1) @ residual_makers

        self._to_targets = cross_validate(residual_maker)
        to_errors = cross_validate(build_ridge_residual_makers(kernels, residual_maker))
        self._to_predictions = (self._to_targets - to_errors).reshape(-1, len(groups))

    def score(self, ratings: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """Return r [row, layer] between predictions and what the covariates miss of `ratings`."""
        targets = (ratings @ self._to_targets.T).astype(dtype)
        predictions = ratings.astype(dtype) @ self._to_predictions.T.astype(dtype, copy=False)
        predictions = predictions.reshape(len(ratings), -1, ratings.shape[1])
        return correlate_rows(predictions, targets[:, None])

    def score_best_layer(self, ratings: np.ndarray) -> np.ndarray:
        """Return the largest r of each row of `ratings` [draw, concept], in single precision."""

        def score_chunk(rows: slice) -> np.ndarray:
            return self.score(ratings[rows], np.float32).max(axis=1)

        chunk_size = max(CHUNK_SIZE // len(self._to_predictions), MIN_CHUNK_ROWS)
        return np.concatenate(map_chunks(score_chunk, len(ratings), chunk_size))


class DecodingTest:
    """Tests whether `kernels` [layer, concept, concept] predict ratings beyond `covariates`.

    `scores` is [concept, attribute] and `covariates` is [concept, k]. Concepts with the same label
    in `groups` are held out together and share their sign. Attributes that cannot be tested get
    NaN.
    """

    r: np.ndarray
    """[attribute, layer]: the correlation of held-out predictions with what the covariates miss."""

    def __init__(
        self,
        kernels: np.ndarray,
        scores: np.ndarray,
        covariates: np.ndarray,
        inference: Inference,
        groups: np.ndarray | None = None,
    ) -> None:
        self._inference = inference
        self._scores = standardize(scores)
        self._groups = np.arange(len(scores)) if groups is None else groups
        self._residual_maker = build_residual_maker(covariates)
        self._decoder = RidgeDecoder(kernels, self._residual_maker, self._groups)

        testable = compute_residual_fraction(scores, self._residual_maker) > MIN_RESIDUAL_FRACTION
        testable &= count_residual_dimensions(self._residual_maker) >= MIN_RESIDUAL_DIMENSIONS
        self.r = np.where(testable[:, None], self._decoder.score(self._scores.T), np.nan)

    def compute_p_values(self) -> np.ndarray:
        """Return each attribute's p, corrected for the choice of layer."""
        return refine_p_values(self._test_attributes, len(self.r), self._inference)

    def compute_familywise_p_values(self) -> np.ndarray:
        """Return each attribute's p, corrected for the choice of both attribute and layer."""
        return refine_p_values(self._test_family, len(self.r), self._inference, familywise=True)

    def _test_attributes(self, draw_count: int, attributes: np.ndarray) -> np.ndarray:
        null = self._draw_null(draw_count, attributes)
        return p_value(self.r[attributes].max(axis=1), null, FLOAT32_TOLERANCE)

    def _test_family(self, draw_count: int, attributes: np.ndarray) -> np.ndarray:
        family = np.flatnonzero(~np.isnan(self.r[:, 0]))
        null = self._draw_null(draw_count, family).max(axis=1, keepdims=True, initial=-1)
        return p_value(self.r[attributes].max(axis=1), null, FLOAT32_TOLERANCE)

    def _draw_null(self, draw_count: int, attributes: np.ndarray) -> np.ndarray:
        """Return the best layer's r [draw, attribute]. All attributes share the signs."""
        signs = draw_signs(draw_count, int(self._groups.max()) + 1, self._inference.seed)
        null = np.empty((draw_count, len(attributes)))
        for column, ratings in enumerate(self._scores.T[attributes]):
            flipped = flip_residuals(ratings, self._residual_maker, signs, self._groups)
            null[:, column] = self._decoder.score_best_layer(flipped)
        return null
