"""The tests of interventions, on simulated answers."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.interventions import INTACT, Design
from affectscope.neurons.settings import Interventions
from affectscope.settings import Inference

TEXT_COUNT = 6
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def build_design(rng, concept_count=18, controls=99):
    concepts = [f"c{index:02}" for index in range(concept_count)]
    scores = pd.DataFrame(rng.normal(size=(concept_count, 2)), concepts, ["a", "b"])
    scores["b"] += scores["a"]
    texts = list(np.arange(concept_count * TEXT_COUNT).reshape(concept_count, -1))
    return Design.of(scores, concepts, texts, Interventions(controls=controls), 0.05)


def simulate_answers(design, rng, erase_first):
    """Only the first attribute's erasure changes the logits, through `erase_first`."""
    answers = {INTACT: [], "erase": []}
    for fold in design.folds:
        ratings = design.ratings[0, fold.concepts]
        by_rating = -np.square(ratings[fold.truth, None] - ratings)
        by_identity = 2 * np.eye(len(ratings))[fold.truth] + rng.normal(size=by_rating.shape)
        intact = (by_rating + by_identity)[:, None]
        erased = intact.repeat(len(design.ratings), axis=1)
        erased[:, 0] = erase_first(by_rating, by_identity, fold)
        answers[INTACT].append(intact)
        answers["erase"].append(erased)
    return answers


def compute_first_row(design, answers):
    (table, *_) = compute_intervention_tables(design, answers, Inference()).values()
    return table.iloc[0]


def test_specificity_passes_targeted_erasure_and_rejects_blur():
    rng = np.random.default_rng(0)
    design = build_design(rng)
    targeted = simulate_answers(design, rng, lambda by_rating, by_identity, _: by_identity)
    blurred = simulate_answers(design, rng, lambda first, second, _: 0.3 * (first + second))

    assert compute_first_row(design, targeted)["p"] <= 0.05
    row = compute_first_row(design, blurred)
    assert max(row["p_shuffled"], row["p_damage"]) <= 0.05
    assert row["p"] == row["p_specific"] > 0.3
    assert row["effect"] > 0.1
    assert row["accuracy_change"] == 0


def test_accuracy_change_matches_direct_count():
    rng = np.random.default_rng(0)
    design = build_design(rng)
    answers = simulate_answers(design, rng, lambda by_rating, by_identity, _: by_identity)
    truth = np.concatenate([fold.truth for fold in design.folds])
    before, after = (
        np.mean(np.concatenate(folds)[:, 0].argmax(1) == truth) for folds in answers.values()
    )
    row = compute_first_row(design, answers)
    assert row["accuracy"] == pytest.approx(before)
    assert row["accuracy_change"] == pytest.approx(after - before)
    assert row["accuracy_ci_low"] < after - before < row["accuracy_ci_high"]


def test_effect_interval_covers_mean_over_new_concepts():
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(150):
        design = build_design(rng, concept_count=24, controls=2)
        retained = rng.uniform(0, 1, 24)

        def erase_first(by_rating, by_identity, fold, retained=retained):
            return by_identity + retained[fold.concepts[fold.truth], None] * by_rating

        rows.append(compute_first_row(design, simulate_answers(design, rng, erase_first)))
    table = pd.DataFrame(rows)
    mean = table["effect"].mean()
    assert ((table["ci_low"] < mean) & (mean < table["ci_high"])).mean() >= 0.88


def test_conditional_tracking_is_slope_beyond_covariate():
    rng = np.random.default_rng(0)
    marginal = build_design(rng)
    design = marginal.condition_on(["a"], 0.05)
    answers = simulate_answers(design, rng, lambda by_rating, by_identity, _: by_identity)

    implied, true, fixed = [], [], []
    for index, (fold, scores) in enumerate(zip(design.folds, answers[INTACT], strict=True)):
        covariate, ratings = marginal.ratings[:2, fold.concepts]
        line = np.polynomial.Polynomial.fit(covariate, ratings, 1)
        implied.append(softmax(scores[:, 0], axis=1) @ (ratings - line(covariate)))
        true.append(ratings[fold.truth])
        terms = np.column_stack([np.ones(len(fold.truth)), covariate[fold.truth]])
        fixed.append(np.kron(np.eye(len(design.folds))[index], terms))
        fitting = design.get_fitting_ratings(fold)[:, fold.others]
        np.testing.assert_allclose(fitting @ marginal.ratings[0, fold.others], 0, atol=1e-9)
    predictors = np.column_stack([np.concatenate(true), np.vstack(fixed)])
    expected = np.linalg.lstsq(predictors, np.concatenate(implied))[0][0]

    assert design.attributes == ["b"]
    assert compute_first_row(design, answers)["tracking"] == pytest.approx(expected)


def test_conditional_design_needs_three_concepts_in_each_fold():
    rng = np.random.default_rng(0)
    assert build_design(rng, concept_count=8).condition_on(["a"], 0.05) is None
    assert build_design(rng, concept_count=9).condition_on(["a"], 0.05) is not None


def test_short_calibration_against_rivals_has_no_failure(real_data, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    script = runpy.run_path(str(BENCHMARKS / "calibration_findings.py"))
    rates = script["compute_rates"](scale=0.03, seed=0)

    assert script["find_failures"](rates).empty
    unadjusted = rates[rates["table"] == script["COMPARISON"]].assign(table=script["FALSE"])
    assert len(script["find_failures"](unadjusted)) >= 5
