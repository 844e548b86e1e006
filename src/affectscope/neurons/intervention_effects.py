"""The effects of interventions on the answers, tested against control interventions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax, stdtrit

from affectscope.neurons.interventions import DOSES, INTACT, Design, Fold, require_finite
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.covariates import count_residual_dimensions
from affectscope.stats.gain import compute_jackknife_se
from affectscope.stats.permutation import fdr, p_value

MIN_RELATIVE_TRACKING = 0.25
"""A fraction of an attribute's intact tracking. In the specificity test, a control's tracking
counts as at least this, which keeps its relative loss finite. If the answers track other ratings
less than this, they hold nothing that an intervention could spare, and the test is omitted."""


class Ratio(NamedTuple):
    """A statistic that is a ratio of sums over concepts. Both terms are [concept, condition]."""

    numerator: np.ndarray
    denominator: np.ndarray

    @property
    def value(self) -> np.ndarray:
        return self.numerator.sum(axis=0) / self.denominator.sum(axis=0).clip(min=1e-12)

    def compute_interval(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the 1 - `alpha` interval, by a delete-one-concept jackknife."""
        numerators, denominators = (terms.sum(axis=0) - terms for terms in self)
        se = compute_jackknife_se(numerators / denominators.clip(min=1e-12))
        margin = stdtrit(len(numerators) - 1, 1 - alpha / 2) * se
        return self.value - margin, self.value + margin


def _average_by_concept(fold: Fold, values: np.ndarray) -> np.ndarray:
    """Return [condition, true concept, ...] from `values` [text, condition, ...]."""
    means = [values[fold.truth == concept].mean(axis=0) for concept in range(len(fold.concepts))]
    return np.stack(means, axis=1)


def _compute_confusions(design: Design, scores: list[np.ndarray]) -> list[np.ndarray]:
    """Return each fold's mean probabilities [condition, true concept, answer]."""
    return [
        _average_by_concept(fold, softmax(fold_scores, axis=2))
        for fold, fold_scores in zip(design.folds, scores, strict=True)
    ]


def _score_ratings(
    design: Design, confusions: list[np.ndarray], ratings: np.ndarray, shift: bool
) -> Ratio:
    """Return the slope of implied on true rating or, with `shift`, the mean implied rating.

    `ratings` is [condition, concept]. It or `confusions` may have one condition, which broadcasts.
    """
    shape = ratings.shape[1], max(len(ratings), len(confusions[0]))
    numerator = np.zeros(shape)
    denominator = np.zeros(shape)
    for fold, confusion in zip(design.folds, confusions, strict=True):
        residuals = design.residualize(ratings, fold.concepts)
        implied = np.matvec(confusion, residuals)
        numerator[fold.concepts] += (implied if shift else implied * residuals).T
        denominator[fold.concepts] += 1 if shift else np.square(residuals).T
    return Ratio(numerator, denominator)


def _compute_other_tracking(design: Design, intact: list[np.ndarray]) -> np.ndarray:
    """Return the mean tracking of ratings orthogonal to each attribute; inf if there are none."""
    identity = np.eye(design.ratings.shape[1])
    total = np.zeros(len(design.attributes))
    dimensions = 0
    for fold, (confusion,) in zip(design.folds, intact, strict=True):
        residual_maker = design.residualize(identity[fold.concepts], fold.concepts)
        ratings = design.residualize(design.ratings[: len(total)], fold.concepts)
        own = np.vecdot(ratings @ confusion, ratings) / np.vecdot(ratings, ratings).clip(min=1e-12)
        total += np.trace(confusion @ residual_maker) - own
        dimensions += count_residual_dimensions(residual_maker) - 1
    return total / dimensions if dimensions else np.full_like(total, np.inf)


def _score_accuracy(design: Design, scores: list[np.ndarray]) -> Ratio:
    """Return the balanced accuracy among a fold's concepts, for the attributes' conditions."""
    attribute_count = len(design.attributes)
    numerator = np.zeros((design.ratings.shape[1], attribute_count))
    denominator = np.zeros_like(numerator)
    for fold, fold_scores in zip(design.folds, scores, strict=True):
        correct = fold_scores[:, :attribute_count].argmax(axis=2) == fold.truth[:, None]
        numerator[fold.concepts] += _average_by_concept(fold, correct).T
        denominator[fold.concepts] += 1
    return Ratio(numerator, denominator)


def compute_intervention_tables(
    design: Design, answers: Mapping[str, list[np.ndarray]], inference: Inference
) -> Tables:
    """`answers` has each fold's scores [text, condition, concept]: `intact`, by method, `doses`."""
    require_finite(*(scores for folds in answers.values() for scores in folds))
    intact = _compute_confusions(design, answers[INTACT])

    def compute_changes(name: str) -> list[np.ndarray]:
        sign = -1 if name in ("erase", "lesion") else 1
        confusions = _compute_confusions(design, answers[name])
        return [sign * (after - before) for after, before in zip(confusions, intact, strict=True)]

    changes = {method: compute_changes(method) for method in design.settings.methods}
    tests = []
    dissociations = []
    for method, change in changes.items():
        test, dissociation = _test_method(design, method, intact, change, inference.alpha)
        accuracy = _compare_accuracy(design, answers[INTACT], answers[method], inference.alpha)
        tests.append(test.assign(**accuracy))
        dissociations.append(dissociation)
    effects = pd.concat(tests, ignore_index=True)
    if design.covariates is not None:
        return {R.conditional_interventions: effects}
    tables: Tables = {
        R.interventions: effects,
        R.dissociation: pd.concat(dissociations, ignore_index=True),
    }
    if design.doses:
        tables[R.steering_doses] = _compute_dose_curves(
            design, changes["steer"], compute_changes(DOSES), inference.alpha
        )
    return tables


def _test_method(
    design: Design, method: str, intact: list[np.ndarray], changes: list[np.ndarray], alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return one method's rows of the tables `interventions` and `dissociation`."""
    count = len(design.attributes)
    shift = method == "steer"
    real_ratings, control_ratings = np.split(design.ratings, [count])
    real_changes = [change[:count] for change in changes]
    control_changes = [change[count:] for change in changes]

    def score(confusions: list[np.ndarray], ratings: np.ndarray) -> np.ndarray:
        return _score_ratings(design, confusions, ratings, shift).value

    effect = _score_ratings(design, real_changes, real_ratings, shift)
    tracking, control_tracking = np.split(
        _score_ratings(design, intact, design.ratings, shift=False).value, [count]
    )
    on_real_ratings = np.column_stack([score(changes, ratings[None]) for ratings in real_ratings])
    on_control_ratings = np.column_stack(
        [score([change[[index]] for change in changes], control_ratings) for index in range(count)]
    )
    is_testable = np.full(count, True)
    if not shift:
        is_testable = _compute_other_tracking(design, intact) >= MIN_RELATIVE_TRACKING * tracking
        is_testable |= tracking <= 0
        # Rescale each loss to what the same relative loss would be for the attribute.
        min_tracking = MIN_RELATIVE_TRACKING * tracking.clip(min=1e-12)
        on_control_ratings *= tracking / np.maximum(control_tracking[:, None], min_tracking)
    nulls = {
        "p_shuffled": score(control_changes, control_ratings)[:, None],
        "p_damage": on_real_ratings[count:],
        "p_specific": np.where(is_testable, on_control_ratings, -np.inf),
    }
    p_values = {name: p_value(effect.value, null) for name, null in nulls.items()}
    p = np.max(list(p_values.values()), axis=0)
    p_values["p_specific"] = np.where(is_testable, p_values["p_specific"], np.nan)
    ci_low, ci_high = effect.compute_interval(alpha)
    test = pd.DataFrame(
        {
            "attribute": design.attributes,
            "method": method,
            "effect": effect.value,
            "ci_low": ci_low,
            "ci_high": ci_high,
            "p": p,
            "q": fdr(p),
            **p_values,
            "n_controls": design.n_controls,
            "control_effect": on_real_ratings[count:].mean(axis=0),
            "detectable": _find_detectable_effect(list(nulls.values()), alpha / count),
            "tracking": tracking,
        }
    )
    cells = pd.MultiIndex.from_product([[method], design.attributes, design.attributes])
    dissociation = cells.to_frame(index=False, name=["method", "attribute", "outcome"])
    return test, dissociation.assign(effect=on_real_ratings[:count].ravel())


def _compare_accuracy(
    design: Design, intact: list[np.ndarray], changed: list[np.ndarray], alpha: float
) -> dict[str, np.ndarray]:
    before = _score_accuracy(design, intact)
    after = _score_accuracy(design, changed)
    change = Ratio(after.numerator - before.numerator, before.denominator)
    ci_low, ci_high = change.compute_interval(alpha)
    return {
        "accuracy": before.value,
        "accuracy_change": change.value,
        "accuracy_ci_low": ci_low,
        "accuracy_ci_high": ci_high,
    }


def _find_detectable_effect(nulls: list[np.ndarray], level: float) -> np.ndarray:
    """Return the effect above which an attribute would pass by itself, or NaN if none could."""
    rank = int(level * (len(nulls[0]) + 1) + 1e-9)
    thresholds = [np.sort(null, axis=0)[-rank] if rank else null[0] * np.nan for null in nulls]
    return np.max(np.broadcast_arrays(*thresholds), axis=0)


def _compute_dose_curves(
    design: Design, unit_changes: list[np.ndarray], dose_changes: list[np.ndarray], alpha: float
) -> pd.DataFrame:
    count = len(design.attributes)
    doses = [0.0, 1.0, *design.doses]
    changes = [
        np.concatenate([np.zeros_like(unit[:count]), unit[:count], others])
        for unit, others in zip(unit_changes, dose_changes, strict=True)
    ]
    ratings = np.tile(design.ratings[:count], (len(doses), 1))
    effect = _score_ratings(design, changes, ratings, shift=True)
    ci_low, ci_high = effect.compute_interval(alpha)
    rows = pd.MultiIndex.from_product([doses, design.attributes], names=["dose", "attribute"])
    curves = rows.to_frame(index=False).assign(effect=effect.value, ci_low=ci_low, ci_high=ci_high)
    return curves.sort_values(["attribute", "dose"], ignore_index=True)
