"""Raters who each give several answers: their offsets, and parallel analysis."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import mixedlm

import affectscope
from affectscope.people.distances import judged_distances
from affectscope.stats import components
from affectscope.stats.judgments import mean_rdm


def simulate_ratings(answer_count, offset_sd=1.5):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.normal(5, 1, 20), [f"c{index:02}" for index in range(20)])
    rows = []
    for rater in range(40):
        offset = rng.normal(0, offset_sd)
        for concept in rng.choice(truth.index, answer_count, replace=False):
            rows.append((f"p{rater}", concept, truth[concept] + offset + rng.normal(0, 0.4)))
    return pd.DataFrame(rows, columns=["participant", "concept", "valence"]), truth


def test_ratings_incomplete_design_matches_mixed_model():
    table, truth = simulate_ratings(answer_count=5)
    scored = affectscope.ratings(table)
    actual = scored.scores["valence"].sort_index()

    fit = mixedlm("valence ~ 0 + concept", table, groups=table["participant"]).fit()
    plain = table.groupby("concept")["valence"].mean()
    np.testing.assert_allclose(actual, fit.fe_params, atol=0.01)
    assert (actual - truth).std() < 0.5 * (plain - truth).std()
    assert any("offsets" in note for note in scored.notes)


@pytest.mark.parametrize(
    ("answer_count", "offset_sd", "enabled"),
    [(20, 1.5, True), (19, 1.5, True), (1, 1.5, True), (10, 0, True), (5, 1.5, False)],
)
def test_ratings_without_estimable_offsets_are_plain_means(answer_count, offset_sd, enabled):
    table, _ = simulate_ratings(answer_count, offset_sd)
    actual = affectscope.ratings({"path": table, "rater_offsets": enabled}).scores["valence"]
    np.testing.assert_allclose(actual.sort_index(), table.groupby("concept")["valence"].mean())


def test_judged_distances_incomplete_design_removes_offsets():
    rng = np.random.default_rng(0)
    concepts = list("abcdefgh")
    pairs = list(combinations(concepts, 2))
    truth = rng.uniform(3, 7, len(pairs))
    rows = [
        (rater, *pairs[cell], truth[cell] + offset + rng.normal(0, 0.1))
        for rater, offset in enumerate(rng.normal(0, 2, 30))
        for cell in rng.choice(len(pairs), 8, replace=False)
    ]
    table = pd.DataFrame(rows, columns=["participant", "concept_a", "concept_b", "similarity"])
    adjusted, plain = (
        np.corrcoef(-truth, mean_rdm(judged_distances(table, concepts, "pairs", enabled)))[0, 1]
        for enabled in (True, False)
    )
    assert plain < 0.95 < 0.99 < adjusted


@pytest.mark.parametrize("factor_sd", [0, 1.5])
def test_parallel_analysis_repeated_raters_keeps_only_real_components(factor_sd):
    raters = np.arange(20).repeat(15)
    counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        answers = rng.normal(size=(20, 8))[raters] + rng.normal(size=(300, 8))
        answers += factor_sd * rng.normal(size=(300, 1))
        chance = components.chance_eigenvalues(answers, raters)
        counts.append(components.count_above_chance(components.eigenvalues(answers), chance))
    assert counts.count(int(factor_sd > 0)) >= 8
