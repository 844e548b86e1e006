"""Prediction beyond covariates, stepwise selection and gains, against explicit refits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t as t_distribution

from affectscope.settings import Inference
from affectscope.stats.covariates import compute_redundancy, standardize
from affectscope.stats.decoding import PENALTY, DecodingTest, compute_gram_matrices
from affectscope.stats.gain import compare_kernels
from affectscope.stats.permutation import refine_p_values
from affectscope.stats.stepwise import select_distinct_attributes
from affectscope.stats.synonyms import group_near_synonyms

INFERENCE = Inference(permutations=199)


def predict_held_out(vectors, ratings, covariates, groups, penalty):
    """Return the held-out errors of the covariates alone, and of the covariates with a ridge."""
    fixed = np.column_stack([np.ones(len(ratings)), covariates])
    errors = np.empty((2, len(ratings)))
    for row, design in enumerate([fixed, np.hstack([fixed, vectors])]):
        penalties = np.diag(np.arange(design.shape[1]) >= fixed.shape[1]) * penalty
        for group in np.unique(groups):
            train = groups != group
            gram = design[train].T @ design[train] + penalties
            weights = np.linalg.solve(gram, design[train].T @ ratings[train])
            errors[row, ~train] = ratings[~train] - design[~train] @ weights
    return errors


def compute_reference_r(vectors, ratings, covariates, groups, penalty):
    targets, errors = predict_held_out(vectors, ratings, covariates, groups, penalty)
    return np.corrcoef(targets - errors, targets)[0, 1]


def simulate_kernels(rng, signals, concept_count=24):
    vectors = signals @ rng.normal(size=(signals.shape[1], 60))
    return compute_gram_matrices(vectors + rng.normal(size=(3, concept_count, 60)))


@given(st.integers(0, 1000), st.integers(0, 2), st.integers(1, 3))
def test_decoding_r_matches_refitted_ridge(seed, covariate_count, group_size):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(14, 20))
    ratings = rng.normal(size=14)
    covariates = rng.normal(size=(14, covariate_count))
    groups = rng.permutation(14) // group_size
    fixed = np.column_stack([np.ones(14), covariates])
    residuals = vectors - fixed @ np.linalg.lstsq(fixed, vectors)[0]
    penalty = PENALTY * np.square(residuals).sum() / 14

    kernels = compute_gram_matrices(vectors[None])
    test = DecodingTest(kernels, ratings[:, None], covariates, INFERENCE, groups)

    expected = compute_reference_r(vectors, ratings, covariates, groups, penalty)
    assert test.r.item() == pytest.approx(expected)


def test_decoding_decoys_pass_alone_but_not_beyond_covariate():
    rates = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        valence = rng.normal(size=(24, 1))
        decoys = 0.8 * valence + 0.6 * rng.normal(size=(24, 30))
        kernels = simulate_kernels(rng, valence)
        tests = (
            DecodingTest(kernels, decoys, given, INFERENCE) for given in (valence[:, :0], valence)
        )
        rates.append([np.mean(test.compute_p_values() <= 0.05) for test in tests])
    marginal, conditional = np.mean(rates, axis=0)
    assert marginal > 0.8
    assert 0.01 < conditional < 0.09


def test_decoding_determined_attribute_or_few_concepts_gives_nan():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(24, 2))
    kernels = simulate_kernels(rng, scores)
    p = DecodingTest(kernels, scores, 3 * scores[:, :1] + 1, INFERENCE).compute_p_values()
    assert np.isnan(p[0])
    assert p[1] <= 0.05
    few = DecodingTest(kernels[:, :6, :6], scores[:6], scores[:6, :1], INFERENCE)
    assert np.isnan(few.compute_p_values()).all()


def test_stepwise_selects_every_uncorrelated_attribute_that_is_held():
    rng = np.random.default_rng(0)
    scores = np.linalg.qr(rng.normal(size=(24, 6))).Q * 24**0.5
    selection = select_distinct_attributes(
        simulate_kernels(rng, scores[:, :4]), scores, [], INFERENCE
    )
    assert sorted(selection.selected) == [0, 1, 2, 3]


def test_stepwise_removes_preferred_correlate_of_true_attribute():
    rng = np.random.default_rng(0)
    held = rng.normal(size=(24, 1))
    scores = np.hstack([0.8 * held + 0.6 * rng.normal(size=(24, 1)), held])
    kernels = simulate_kernels(rng, held)
    assert DecodingTest(kernels, scores, scores[:, :0], INFERENCE).compute_p_values()[0] <= 0.05
    assert select_distinct_attributes(kernels, scores, [0], INFERENCE).selected == [1]


def test_compare_kernels_matches_explicit_jackknife():
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=10)
    spaces = [rng.normal(size=(10, 15)) + gain * ratings[:, None] for gain in (0.7, 0.2)]
    penalties = [PENALTY * np.square(x - x.mean(axis=0)).sum() / 10 for x in spaces]

    def compute_gain(rows):
        r = [
            compute_reference_r(x[rows], ratings[rows], np.empty((len(rows), 0)), rows, penalty)
            for x, penalty in zip(spaces, penalties, strict=True)
        ]
        return np.arctanh(r[0]) - np.arctanh(r[1])

    gain = compute_gain(np.arange(10))
    replicates = [compute_gain(np.delete(np.arange(10), concept)) for concept in range(10)]
    actual = compare_kernels(*map(compute_gram_matrices, spaces), ratings[:, None], 0.05)

    assert actual["gain"].item() == pytest.approx(gain)
    assert actual["p"].item() == pytest.approx(t_distribution.sf(gain / np.std(replicates) / 3, 9))


def test_compare_kernels_identical_kernels_show_no_gain():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(24, 3))
    kernel = simulate_kernels(rng, scores)[0]
    assert list(compare_kernels(kernel, 2 * kernel, scores, 0.05)["p"]) == [0.5] * 3


def test_group_near_synonyms_recovers_planted_groups():
    rng = np.random.default_rng(0)
    expected = rng.permutation(24) % 10
    vectors = rng.normal(size=(10, 60))[expected] + 0.3 * rng.normal(size=(24, 60))
    actual = group_near_synonyms(compute_gram_matrices(vectors))
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def test_refine_p_values_recomputes_only_borderline_values():
    calls = []

    def compute_p(draw_count, indices):
        calls.append((draw_count, list(indices)))
        return np.array([0.001, 0.045, 0.6])[indices] + (0.01 if draw_count > 1000 else 0)

    p = refine_p_values(compute_p, 3, Inference())

    assert calls == [(1000, [0, 1, 2]), (20_000, [1])]
    assert list(p) == pytest.approx([0.001, 0.055, 0.6])


@given(st.integers(0, 1000))
def test_redundancy_is_sum_of_squared_correlations_at_any_scale(seed):
    scores = np.random.default_rng(seed).normal(size=(12, 4))
    expected = np.square(np.corrcoef(scores.T)).sum(axis=0)
    np.testing.assert_allclose(compute_redundancy(scores * [1, -3, 1e-6, 1e6] + 5), expected)
    assert not standardize(np.full((12, 1), 0.1)).any()
