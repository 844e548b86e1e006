"""Rank tests of treated units against control units, adjusted for covariates.

A gap is the amount that would have to be added to a treated unit's outcome for its residual to
equal one control's, in a regression over that unit and all controls. The regression treats its
units alike, so with no effect the treated residual is equally likely to have any rank, whatever
the outcomes' distribution. The signs of the gaps give the test and their order the interval.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from affectscope.stats.ranks import rank_rows
from affectscope.stats.rdm import score_rdms, square

RIDGE = 0.1
"""Keeps the fit defined when a covariate is constant, or singles out one unit."""


class Comparison(NamedTuple):
    """Control minus treated. Each field has a value for every outcome."""

    drop: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    ci_level: np.ndarray
    p: np.ndarray


def adjusted_gaps(
    treated: np.ndarray, controls: np.ndarray, treated_at: np.ndarray, controls_at: np.ndarray
) -> np.ndarray:
    """Gaps [control, outcome], from [outcome], [control, outcome] and the units' covariates,
    [covariate] and [control, covariate]. With no covariates they are plain differences."""
    outcomes = np.vstack([treated, controls])
    # The residuals of an outcome that is 1 for the treated unit say how fast each gap closes.
    treated_alone = np.eye(len(outcomes), 1)
    both = _studentised(np.hstack([treated_alone, outcomes]), np.vstack([treated_at, controls_at]))
    closing_rate, residuals = both[0, 0] - both[1:, :1], both[:, 1:]
    # Equal accuracies must give a gap of exactly 0, which counts against the effect.
    return ((residuals[1:] - residuals[0]) / closing_rate).round(10)


def _studentised(outcomes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Residuals [unit, outcome] of equal variance.

    Plain residuals shrink for a unit with unusual covariates, which a treated unit often has.
    """
    n_units, n_covariates = covariates.shape
    x = (covariates - covariates.mean(axis=0)) / (covariates.std(axis=0) + 1e-9)
    gram = x.T @ x
    to_slopes = np.linalg.solve(gram + RIDGE * np.eye(n_covariates), x.T)
    centred = outcomes - outcomes.mean(axis=0)
    variance = 1 - 1 / n_units - np.sum(to_slopes * (2 * x.T - gram @ to_slopes), axis=0)
    return (centred - x @ (to_slopes @ centred)) / np.sqrt(variance)[:, None]


def single_null(n_controls: int) -> np.ndarray:
    """The chance that at most 0, 1, ... of one treated unit's gaps are not positive."""
    return np.arange(1, n_controls + 2) / (n_controls + 1)


def group_null(likeness: np.ndarray, n_controls: int, draws: int, seed: int) -> np.ndarray:
    """The same over several treated units, as correlated as `likeness`, by simulation.

    Independent units give Mann and Whitney's test, and identical ones give `single_null`.
    """
    rng = np.random.default_rng(seed)
    places = np.sort(ndtr(correlated_normals(likeness, draws, rng)), axis=1)
    # The controls are independent, so those between each two treated units are multinomial.
    between = rng.multinomial(n_controls, np.diff(places, axis=1, prepend=0, append=1))
    not_positive = between[:, :-1].cumsum(axis=1).sum(axis=1)
    counts = np.bincount(not_positive, minlength=len(likeness) * n_controls + 1)
    return (1 + counts.cumsum()) / (1 + draws)


def compare(gaps: np.ndarray, null: np.ndarray, alpha: float) -> Comparison:
    """The median of `gaps` [gap, outcome], its one-sided p, and the interval that matches.

    The interval lies above 0 exactly when p <= alpha. If the controls are too few for that, it is
    the whole range of the gaps. `ci_level` is its coverage either way.
    """
    ascending = np.sort(gaps, axis=0)
    cut = np.clip(np.searchsorted(null, alpha, side="right") - 1, 0, (len(gaps) - 1) // 2)
    known = np.where(np.isnan(gaps).any(axis=0), np.nan, 1)
    return Comparison(
        drop=np.median(ascending, axis=0),
        ci_low=known * ascending[cut],
        ci_high=known * ascending[-1 - cut],
        ci_level=known * (1 - 2 * null[cut]),
        p=known * null[(gaps <= 0).sum(axis=0)],
    )


def attribute_likeness(scores: ArrayLike) -> np.ndarray:
    """A correlation matrix [attribute, attribute] from scores [concept, attribute].

    Under shuffles, a neuron's correlations with two RDMs covary through the RDMs' cells and
    through their row sums, in a mix that depends on the neuron. The larger of the two is taken.
    """
    ranks = rank_rows(score_rdms(scores)).unit()
    row_sums = square(ranks).sum(axis=-1)
    row_sums /= np.linalg.norm(row_sums, axis=1, keepdims=True) + 1e-9
    likeness = np.maximum(ranks @ ranks.T, row_sums @ row_sums.T).clip(min=0)
    np.fill_diagonal(likeness, 1)
    return likeness


def correlated_normals(likeness: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal draws [count, attribute], correlated as nearly like `likeness` as can be."""
    variances, axes = np.linalg.eigh(likeness)
    root = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
    root /= np.linalg.norm(root, axis=0)
    return rng.standard_normal((count, len(root))) @ root
