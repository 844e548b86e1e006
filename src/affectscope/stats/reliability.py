"""How far raters agree: intraclass correlations (McGraw and Wong, 1996) and Cohen's kappa."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri


@dataclass(frozen=True)
class Reliability:
    icc: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    icc_type: str = ""
    n_raters: float = np.nan
    """The mean number of ratings of a target."""


def mean_reliability(ratings: np.ndarray, alpha: float = 0.05) -> Reliability:
    """The ICC that suits `ratings[target, rater]`, in which NaN is a rating not given.

    It is ICC(2,k) when every rater rated every target and ICC(1,k) otherwise. There is none when
    no target was rated twice or the targets' means are all equal.
    """
    given = ~np.isnan(ratings)
    ratings = ratings[np.ix_(given.any(axis=1), given.any(axis=0))]
    counts = np.sum(~np.isnan(ratings), axis=1)
    if len(ratings) < 2 or counts.max() < 2:
        return Reliability()
    if np.ptp(np.nanmean(ratings, axis=1)) <= 1e-12 * np.nanmax(np.abs(ratings)):
        return Reliability(n_raters=float(counts.mean()))
    if np.isnan(ratings).any():
        return Reliability(*_one_way(ratings, alpha), "ICC(1,k)", float(counts.mean()))
    return Reliability(*_two_way(ratings, alpha), "ICC(2,k)", float(counts.mean()))


def _one_way(ratings: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """One-way analysis of variance, with any number of ratings for each target."""
    counts, means = np.sum(~np.isnan(ratings), axis=1), np.nanmean(ratings, axis=1)
    df_between, df_within = len(counts) - 1, counts.sum() - len(counts)
    between = counts @ (means - np.nanmean(ratings)) ** 2 / df_between
    within = np.nansum((ratings - means[:, None]) ** 2) / df_within
    noise = within / between
    return (
        float(1 - noise),
        float(1 - noise * fdtri(df_between, df_within, 1 - alpha / 2)),
        float(1 - noise / fdtri(df_within, df_between, 1 - alpha / 2)),
    )


def _two_way(ratings: np.ndarray, alpha: float) -> tuple[float, float, float]:
    """Absolute agreement of random raters, so a rater's constant offset counts as error."""
    n, k = ratings.shape
    centred = ratings - ratings.mean()
    by_target, by_rater = centred.mean(axis=1), centred.mean(axis=0)
    targets = k * np.sum(by_target**2) / (n - 1)
    raters = n * np.sum(by_rater**2) / (k - 1)
    error = np.sum((centred - by_target[:, None] - by_rater) ** 2) / ((n - 1) * (k - 1))
    if raters + error <= 1e-12 * targets:
        return 1.0, 1.0, 1.0

    def icc(target_variance: float) -> float:
        total = target_variance + (raters - error) / n
        # Past this pole the formula changes sign and would call noise reliable.
        return float((target_variance - error) / total) if total > 0 else -np.inf

    # Satterthwaite's degrees of freedom, in a form that holds when the error is zero.
    from_raters = (targets - error) * raters
    from_error = (raters + (n - 1) * targets) * error
    df = (from_raters + from_error) ** 2 / (
        from_raters**2 / (k - 1) + from_error**2 / ((n - 1) * (k - 1))
    )
    low, high = targets / fdtri(n - 1, df, 1 - alpha / 2), targets * fdtri(df, n - 1, 1 - alpha / 2)
    return icc(targets), icc(low), icc(high)


def cohen_kappa(texts: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Each label's kappa, from `ticks[judgment, label]` and the text that each judgment is of.

    Every pair of a text's judgments counts, the earlier as the first rater's, and a text's pairs
    share one unit of weight. With two judgments a text this is Cohen's kappa as usually given.
    NaN if no text was judged twice, or if a label was given always or never.
    """
    order = np.argsort(texts, kind="stable")
    ticks = ticks[order].astype(np.float64)
    _, starts, counts = np.unique(texts[order], return_index=True, return_counts=True)
    judges = np.repeat(counts, counts)
    earlier = np.arange(len(ticks)) - np.repeat(starts, counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        pair_weight = np.where(counts > 1, 2 / (counts * (counts - 1)), 0) / np.sum(counts > 1)
        weight = np.repeat(pair_weight, counts)
        first, second = (weight * (judges - 1 - earlier)) @ ticks, (weight * earlier) @ ticks
        ticked = np.add.reduceat(ticks, starts)
        disagreement = pair_weight @ (ticked * (counts[:, None] - ticked))
        by_chance = first * (1 - second) + second * (1 - first)
        return np.where(by_chance > 1e-12, 1 - disagreement / by_chance, np.nan)
