"""Checks lesion scores, and arranges them by size and mask."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from affectscope.errors import InputError
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.controls import (
    Comparison,
    adjusted_gaps,
    attribute_likeness,
    compare,
    group_null,
    single_null,
)
from affectscope.stats.permutation import fdr, simes

MEASURES = ("accuracy", "auc", "answer_rate")
COVARIATES = ("log_magnitude", "depth", "early_share")
"""In the order in which they enter the adjustment."""
CONTROLS_PER_COVARIATE = 7
MASK = ["n_neurons", "condition", "attribute", "mask"]
MIN_GROUP_DRAWS = 10_000


class Size(NamedTuple):
    """The masks of one size."""

    n_neurons: int
    masks: pd.DataFrame
    """A row for each: its names, mean measures and covariates."""
    by_concept: pd.DataFrame
    """Accuracy, with the same rows and a column for each concept."""
    selective: np.ndarray
    """Which rows are selective masks. The rest are controls."""
    covariates: list[str]
    """Those to adjust for."""


def arrange(scores: pd.DataFrame, masks: pd.DataFrame | None) -> list[Size]:
    scores = scores.assign(attribute=scores["attribute"].fillna(""))
    sizes = sorted(scores.loc[scores["condition"] == "selective", "n_neurons"].unique())
    if not sizes:
        raise InputError("The lesion results have no selective mask. Add one for an attribute.")
    return [_size(int(n), scores[scores["n_neurons"] == n], masks) for n in sizes]


def _size(n_neurons: int, scores: pd.DataFrame, covariates: pd.DataFrame | None) -> Size:
    groups = scores.groupby(MASK, sort=False, observed=True)
    masks = groups[[name for name in MEASURES if name in scores]].mean().reset_index()
    accuracy = _accuracy_grid(scores, groups.ngroup().to_numpy(), masks["mask"])
    if covariates is not None:
        masks = masks.join(covariates.set_index("mask").filter(COVARIATES), on="mask")
    selective = (masks["condition"] == "selective").to_numpy()
    if selective.all():
        raise InputError(f"The lesions of {n_neurons} neurons have no control masks. Add some.")
    attributes = masks.loc[selective, "attribute"]
    if repeated := attributes[attributes.duplicated()].tolist():
        raise InputError(
            f"{repeated[0]!r} has several selective masks of {n_neurons} neurons. Keep one."
        )
    return Size(n_neurons, masks, accuracy, selective, _usable_covariates(masks, selective))


def _accuracy_grid(scores: pd.DataFrame, mask_of_row: np.ndarray, names: pd.Series) -> pd.DataFrame:
    """Masks can be compared only if all were scored on the same concepts and seeds."""
    task_of_row, tasks = pd.MultiIndex.from_frame(scores[["concept", "seed"]]).factorize()
    counts = np.zeros((len(names), len(tasks)), dtype=int)
    np.add.at(counts, (mask_of_row, task_of_row), scores["accuracy"].notna().to_numpy())
    if (counts != 1).any():
        mask, task = np.argwhere(counts != 1)[0]
        concept, seed = tasks[task]
        raise InputError(
            f"The mask {names[mask]!r} has {counts[mask, task]} accuracies for {concept!r}, seed"
            f" {seed}. Every mask of a size needs one for each concept and seed."
        )
    grid = np.empty(counts.shape)
    grid[mask_of_row, task_of_row] = scores["accuracy"]
    return pd.DataFrame(grid.T).groupby(tasks.get_level_values(0), sort=False).mean().T


def _usable_covariates(masks: pd.DataFrame, selective: np.ndarray) -> list[str]:
    controls = masks[~selective]
    # Uniform controls all have the same depth and magnitude, so they say nothing about either.
    if (controls["attribute"] == "").all():
        return []
    known = [name for name in COVARIATES if name in masks and np.isfinite(masks[name]).all()]
    varying = [name for name in known if masks[name].nunique() > 1]
    return varying[: len(controls) // CONTROLS_PER_COVARIATE]


def lesion_effects(
    scores: pd.DataFrame,
    masks: pd.DataFrame | None,
    inference: Inference,
    attribute_scores: pd.DataFrame | None = None,
) -> Tables:
    """Each selective mask against all the controls of its size.

    `scores` has a row for each mask, concept and seed, and `masks` has each mask's covariates.
    `attribute_scores` says how alike the selective masks are. Without it, the test for each
    concept has to assume that they are all the same mask.
    """
    sizes = arrange(scores, masks)
    by_attribute = [_attribute_effects(size, inference.alpha) for size in sizes]
    by_concept = [_concept_effects(size, attribute_scores, inference) for size in sizes]
    return {
        R.attribute_effects: _over_sizes(by_attribute, "attribute"),
        R.concept_effects: _over_sizes(by_concept, "concept"),
        R.concept_attribute_effects: pd.concat(map(_drops, sizes), ignore_index=True),
        R.mask_scores: pd.concat([size.masks for size in sizes], ignore_index=True),
    }


def _gaps(size: Size, outcomes: pd.DataFrame) -> np.ndarray:
    """[control, selective mask, outcome]"""
    values, at = outcomes.to_numpy(float), size.masks[size.covariates].to_numpy(float)
    controls = ~size.selective
    gaps = [
        adjusted_gaps(values[mask], values[controls], at[mask], at[controls])
        for mask in np.flatnonzero(size.selective)
    ]
    return np.stack(gaps, axis=1).clip(-1, 1)


def _attribute_effects(size: Size, alpha: float) -> pd.DataFrame:
    selective, controls = size.masks[size.selective], size.masks[~size.selective]
    null = single_null(len(controls))

    def test(measure: str) -> Comparison:
        return compare(_gaps(size, size.masks[[measure]])[..., 0], null, alpha)

    table = selective[["attribute", "n_neurons"]].assign(
        **_effect_columns(test("accuracy"), selective["accuracy"], controls["accuracy"].mean()),
        n_controls=len(controls),
        smallest_p=null[0],
        adjusted_for=", ".join(size.covariates) or "none",
    )
    if "auc" in size.masks:
        auc = test("auc")
        table = table.assign(
            auc_drop=auc.drop,
            auc_p=auc.p,
            selective_auc=selective["auc"],
            control_auc=controls["auc"].mean(),
        )
    if "answer_rate" in size.masks:
        table["answer_rate"] = selective["answer_rate"]
        table["control_answer_rate"] = controls["answer_rate"].mean()
    return table


def _concept_effects(
    size: Size, attribute_scores: pd.DataFrame | None, inference: Inference
) -> pd.DataFrame:
    """All the selective masks together against the controls."""
    attributes = size.masks.loc[size.selective, "attribute"]
    n_controls = int((~size.selective).sum())
    if attribute_scores is None or len(attributes) == 1:
        null = single_null(n_controls).repeat(len(attributes))[: n_controls * len(attributes) + 1]
    else:
        likeness = attribute_likeness(attribute_scores[attributes])
        draws = max(inference.permutations, MIN_GROUP_DRAWS)
        null = group_null(likeness, n_controls, draws, inference.seed)
    accuracy = size.by_concept
    gaps = _gaps(size, accuracy).reshape(-1, accuracy.shape[1])
    columns = _effect_columns(
        compare(gaps, null, inference.alpha),
        accuracy[size.selective].mean(),
        accuracy[~size.selective].mean(),
    )
    table = pd.DataFrame({"concept": accuracy.columns, "n_neurons": size.n_neurons, **columns})
    return table.reset_index(drop=True).assign(n_controls=n_controls, smallest_p=null[0])


def _effect_columns(
    comparison: Comparison, selective: pd.Series, control: pd.Series | float
) -> dict[str, np.ndarray | pd.Series | float]:
    return {
        **comparison._asdict(),
        "q": fdr(comparison.p),
        "raw_drop": control - selective,
        "selective_accuracy": selective,
        "control_accuracy": control,
    }


def _drops(size: Size) -> pd.DataFrame:
    drops = np.median(_gaps(size, size.by_concept), axis=0)
    rows = pd.MultiIndex.from_product(
        [size.by_concept.columns, size.masks.loc[size.selective, "attribute"]],
        names=["concept", "attribute"],
    )
    return rows.to_frame(index=False).assign(n_neurons=size.n_neurons, drop=drops.T.ravel())


def _over_sizes(tables: list[pd.DataFrame], unit: str) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    return table.assign(p_any_size=table.groupby(unit, observed=True)["p"].transform(simes))
