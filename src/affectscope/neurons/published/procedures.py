"""The tests of Li et al. as they ran them. They are kept for comparison, and are not valid."""

from typing import NamedTuple

import diptest
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtr, stdtrit

from affectscope.neurons.results import NeuronResults as R

ALPHA = 0.05
MIN_ATTRIBUTES = 3
TASK = ["concept", "seed", "n_neurons"]


class MeanTest(NamedTuple):
    mean: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    t: np.ndarray
    p: np.ndarray


def rank_scaled(p: np.ndarray) -> np.ndarray:
    """The paper's FDR, p x m / rank: Benjamini and Hochberg's without the step-up minimum."""
    flat = np.ravel(p)
    ordered = np.sort(flat[~np.isnan(flat)])
    ranks = (ordered.searchsorted(flat, "left") + ordered.searchsorted(flat, "right") + 1) / 2
    return (flat * len(ordered) / ranks).reshape(np.shape(p))


def normal_tau_p(tau: np.ndarray, n_cells: int, ties: ArrayLike = ()) -> np.ndarray:
    """The one-sided p of tau-b, as if the cells of an RDM were independent.

    `ties` are the sizes of the groups of equal cells in the attribute's RDM.
    """
    n, t = float(n_cells), np.asarray(ties, dtype=float)
    pairs = n * (n - 1) / 2
    balance = tau * np.sqrt(pairs * (pairs - np.sum(t * (t - 1) / 2)))
    variance = (n * (n - 1) * (2 * n + 5) - np.sum(t * (t - 1) * (2 * t + 5))) / 18
    return ndtr(-balance / np.sqrt(variance))


def paired_test(differences: np.ndarray) -> MeanTest:
    """A one-sided t-test that the mean along the last axis is above 0, with a 95% interval."""
    n = differences.shape[-1]
    mean, error = differences.mean(axis=-1), differences.std(axis=-1, ddof=1) / np.sqrt(n)
    margin = stdtrit(n - 1, 0.975) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        t = mean / error
    return MeanTest(mean, mean - margin, mean + margin, t, stdtr(n - 1, -t))


def concept_correlations(drops: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each concept's Pearson r between `drops[concept, attribute]` and the attributes' weights."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.corrcoef(weights, drops)[0, 1:]


def fisher_z_test(correlations: np.ndarray) -> MeanTest:
    """Figure 4c's two-sided t-test, which takes the concepts' correlations as independent."""
    z = paired_test(np.arctanh(correlations))
    r, low, high = np.tanh([z.mean, z.ci_low, z.ci_high])
    return MeanTest(r, low, high, z.t, 2 * np.minimum(z.p, 1 - z.p))


def paired_runs(scores: pd.DataFrame) -> pd.DataFrame:
    """Each selective run with its `random` baseline and the `drop` from it.

    The paper has one random mask for each attribute and size. Where the controls are not paired
    in that way, their mean stands in for it.
    """
    runs = scores.loc[scores["condition"] == "selective", [*TASK, "attribute", "accuracy"]]
    controls = scores[scores["condition"] == "control"]
    paired = [*TASK, "attribute"]
    has_partner = pd.MultiIndex.from_frame(runs[paired]).isin(
        pd.MultiIndex.from_frame(controls[paired])
    )
    keys = paired if has_partner.all() and not controls.duplicated(paired).any() else TASK
    runs = runs.rename(columns={"accuracy": "selective"}).join(
        controls.groupby(keys)["accuracy"].mean().rename("random"), on=keys
    )
    return runs.assign(drop=runs["random"] - runs["selective"])


def concept_accuracy(runs: pd.DataFrame, intact: pd.DataFrame | None) -> pd.DataFrame:
    """Mean accuracy over seeds and attributes, with a whole standard error."""
    parts = [runs.melt(TASK, ["random", "selective"], "condition", "accuracy")]
    if intact is not None:
        parts.insert(0, intact.assign(condition="intact", n_neurons=0))
    groups = pd.concat(parts).groupby(["concept", "condition", "n_neurons"], sort=False)
    return groups["accuracy"].agg(accuracy="mean", se="sem").reset_index()


def drop_tests(runs: pd.DataFrame, unit: str) -> pd.DataFrame:
    """A paired t-test for each `unit` and size, which takes every run as independent."""
    table = pd.DataFrame(
        {unit: name, "n_neurons": size} | paired_test(drops.to_numpy())._asdict()
        for (name, size), drops in runs.groupby([unit, "n_neurons"], sort=False)["drop"]
    ).rename(columns={"mean": "drop"})
    q = rank_scaled(table["p"].to_numpy())
    return table.assign(q=q, significant=q < ALPHA)


def mean_drops(runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs.groupby(["concept", "attribute", "n_neurons"], sort=False)
    return groups["drop"].mean().reset_index()


def dips(drops: pd.DataFrame) -> pd.DataFrame:
    """Hartigan's test that the concepts' drops have a single mode."""
    groups = drops.groupby(["attribute", "n_neurons"], sort=False)["drop"]
    rows = [(*key, *diptest.diptest(values.to_numpy())) for key, values in groups]
    return pd.DataFrame(rows, columns=["attribute", "n_neurons", "dip", "p"])


def dip_power(n_concepts: int, gap: float, seed: int, draws: int = 2000) -> float:
    """How often the dip test finds two equally likely modes that lie `gap` SDs apart."""
    rng = np.random.default_rng(seed)
    shape = (draws, n_concepts)
    samples = rng.normal(size=shape) + gap * rng.integers(2, size=shape)
    return float(np.mean([diptest.diptest(sample)[1] <= ALPHA for sample in samples]))


def weight_tables(drops: pd.DataFrame, weights: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Drop against weight for each concept, and the t-test over the concepts' correlations."""
    if len(weights) < MIN_ATTRIBUTES:
        return {}
    weight = weights.set_index("attribute")["tau"]
    x = weight.to_numpy()
    fits, tests = [], []
    for size, rows in drops.groupby("n_neurons"):
        grid = rows.pivot(index="concept", columns="attribute", values="drop")[weight.index]
        r = concept_correlations(grid.to_numpy(), x)
        slope, intercept = np.polyfit(x, grid.to_numpy().T, 1)
        columns = {"n_neurons": size, "r": r, "slope": slope, "intercept": intercept}
        fits.append(pd.DataFrame(columns, index=grid.index).reset_index())
        usable = r[np.abs(r) < 1]  # a concept whose drops are all equal has no correlation
        test = fisher_z_test(usable) if len(usable) > 1 else MeanTest(*np.full(5, np.nan))
        tests.append({"n_neurons": size, **test._asdict(), "df": max(len(usable) - 1, 0)})
    return {
        R.published_drops: drops.join(weight.rename("weight"), on="attribute"),
        R.published_concept_fits: pd.concat(fits, ignore_index=True),
        R.published_weight_effect: pd.DataFrame(tests).rename(columns={"mean": "r"}),
    }
