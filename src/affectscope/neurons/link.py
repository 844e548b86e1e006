"""Whether attributes with more weight in similarity judgments have larger intervention effects.

An attribute that correlates with many others gets both a high weight and a large effect, whatever
the model holds. Every test here therefore holds that redundancy constant.
"""

import numpy as np
import pandas as pd

from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.page.wording import percent
from affectscope.settings import Inference
from affectscope.stats.controls import attribute_likeness, correlated_normals
from affectscope.stats.covariates import (
    build_residual_maker,
    compute_redundancy,
    compute_residual_fraction,
    count_residual_dimensions,
)
from affectscope.stats.decoding import compute_fisher_z, correlate_rows
from affectscope.stats.permutation import fdr, p_value, simes

MIN_RESIDUAL_DIMENSIONS = 3
MIN_WEIGHT_FRACTION = 0.1
"""Of the weights' variance, that the covariates must leave: a variance inflation factor of 10."""
TEST_COLUMNS = ["r", "ci_low", "ci_high", "ci_level", "p"]


def compute_intervention_link(
    effects: pd.DataFrame, weights: pd.DataFrame, scores: pd.DataFrame, inference: Inference
) -> pd.DataFrame:
    """Return each method's partial correlation of effect with weight.

    The intact tracking is held constant too: an attribute that is tracked better has more to lose.
    """
    points = _join_weights(effects, weights, scores)
    rows = [
        {"method": method, **_test_link(own, "effect", ["tracking"], scores, inference)}
        for method, own in points.groupby("method", sort=False)
    ]
    table = pd.DataFrame(rows)
    return table.assign(q=fdr(table["p"]))


def compute_lesion_link(
    effects: pd.DataFrame, weights: pd.DataFrame, scores: pd.DataFrame, inference: Inference
) -> Tables:
    """Return the partial correlation of drop in accuracy with weight, for each lesion size."""
    points = _join_weights(effects[["attribute", "n_neurons", "drop"]], weights, scores)
    rows = []
    for n_neurons, own in points.groupby("n_neurons"):
        own = own.dropna(subset=["drop", "tau"])
        test = _test_link(own, "drop", [], scores, inference)
        best_case = own.assign(drop=_align_with_weights(own))
        min_p = np.fmin(test["p"], _test_link(best_case, "drop", [], scores, inference)["p"])
        rows.append({"n_neurons": n_neurons, **test, "smallest_p": min_p})
    table = pd.DataFrame(rows)
    return {R.weight_effect: table.assign(p_any_size=simes(table["p"]))}


def explain_untested_link(table: pd.DataFrame) -> str:
    """Return why a table of links has no p-value."""
    if "weight_fraction" not in table:
        return (
            "The version that made this run did not hold the attributes' redundancy constant, so "
            "its test is withheld. Run the study again into the same folder."
        )
    fraction = table["weight_fraction"].max()
    if fraction < MIN_WEIGHT_FRACTION:
        return (
            f"What the test holds constant accounts for {percent(1 - fraction, 0)} of the "
            "variation in the weights, which leaves too little to test."
        )
    return "It takes more attributes, which must differ both in weight and in effect."


def _join_weights(
    effects: pd.DataFrame, weights: pd.DataFrame, scores: pd.DataFrame
) -> pd.DataFrame:
    redundancy = pd.Series(compute_redundancy(scores.to_numpy(float)), scores.columns)
    points = effects.merge(weights[["attribute", "tau"]], on="attribute", how="left")
    return points.assign(redundancy=points["attribute"].map(redundancy).astype(float))


def _align_with_weights(points: pd.DataFrame) -> np.ndarray:
    """Return the drops, rearranged into the rank order of the weights beyond redundancy."""
    if points.empty:
        return points["drop"].to_numpy()
    residuals = build_residual_maker(points[["redundancy"]].to_numpy()) @ points["tau"].to_numpy()
    return np.sort(points["drop"])[residuals.argsort().argsort()]


def _test_link(
    points: pd.DataFrame, effect: str, given: list[str], scores: pd.DataFrame, inference: Inference
) -> dict[str, float]:
    points = points.dropna(subset=["tau", effect])
    result = dict.fromkeys([*TEST_COLUMNS, "raw_r", "redundancy_r", "weight_fraction"], np.nan)
    result["n_attributes"] = len(points)
    if len(points) <= MIN_RESIDUAL_DIMENSIONS or points["tau"].nunique() < 2:
        return result
    weights = points["tau"].to_numpy(float)
    effects = points[effect].to_numpy(float)
    covariates = points[["redundancy", *given]].to_numpy(float)
    result["raw_r"] = float(correlate_rows(weights, effects))
    result["redundancy_r"] = float(correlate_rows(weights, covariates[:, 0]))
    residual_maker = build_residual_maker(covariates)
    if count_residual_dimensions(residual_maker) < MIN_RESIDUAL_DIMENSIONS:
        return result
    result["weight_fraction"] = float(compute_residual_fraction(weights, residual_maker))
    if result["weight_fraction"] < MIN_WEIGHT_FRACTION:
        return result
    likeness = attribute_likeness(scores[points["attribute"]])
    return result | link_test(weights, effects, likeness, inference, covariates)


def link_test(
    weights: np.ndarray,
    drops: np.ndarray,
    likeness: np.ndarray,
    inference: Inference,
    given: np.ndarray | None = None,
) -> dict[str, float]:
    """r, its one-sided p, and the interval that matches.

    The drops are dealt out to the attributes again, once freely and once so that like attributes
    get like drops. The truth lies between the two, so the less favourable one is reported.
    With `given` [attribute, k], r is partial, and what that leaves of the drops is permuted
    (Freedman and Lane).
    """
    rest = build_residual_maker(np.empty((len(drops), 0)) if given is None else given)
    weights = (weights @ rest).round(12)
    drops = (drops @ rest).round(12)
    too_few = count_residual_dimensions(rest) < MIN_RESIDUAL_DIMENSIONS
    if too_few or not np.ptp(drops) or not np.ptp(weights):
        return dict.fromkeys(TEST_COLUMNS, np.nan)
    rng = np.random.default_rng(inference.seed)
    observed = compute_fisher_z(weights, drops)
    nulls = [
        np.sort(compute_fisher_z(weights, _dealt(drops, alike, inference.permutations, rng) @ rest))
        for alike in (np.eye(len(drops)), likeness)
    ]
    n_draws = inference.permutations + 1
    tail = int(np.clip(inference.alpha * n_draws + 1e-9, 1, n_draws // 2))
    return {
        "r": float(np.tanh(observed)),
        "ci_low": float(np.tanh(observed - max(null[-tail] for null in nulls))),
        "ci_high": float(np.tanh(observed - min(null[tail - 1] for null in nulls))),
        "ci_level": 1 - 2 * tail / n_draws,
        "p": max(float(p_value(observed, null)) for null in nulls),
    }


def _dealt(
    values: np.ndarray, likeness: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` rearrangements of the values, in the rank order of correlated normal draws."""
    ranks = correlated_normals(likeness, count, rng).argsort(axis=1).argsort(axis=1)
    return np.sort(values)[ranks]
