import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import kendalltau, pearsonr
from sklearn.metrics import f1_score

from affectscope.appraisal.brain import brain_tables
from affectscope.appraisal.judgments import Readers
from affectscope.appraisal.scores import Outcome, appraisal_table, prediction_table, reader_outcomes
from affectscope.settings import Inference

QUICK = Inference(permutations=39, bootstraps=19)


def rdm(rng, n=10):
    return squareform(pdist(rng.normal(size=(n, 3))))


def outcome(answers, role="default"):
    return Outcome(role, "text", role, np.eye(5)[answers])


def test_tau_equals_scipy_on_the_off_diagonal_cells_of_an_asymmetric_matrix():
    rng = np.random.default_rng(0)
    spaces = {"true": rdm(rng, 14), "other": rdm(rng, 14)}
    region = (spaces["true"] + rng.normal(0, 0.5, (14, 14))).round(1)
    tables = brain_tables(spaces, {"V1": region[None]}, Inference(permutations=99, bootstraps=99))
    off = ~np.eye(14, dtype=bool)
    expected = [kendalltau(space[off], region[off]).statistic for space in spaces.values()]
    np.testing.assert_allclose(tables["brain_rsa"]["tau"], expected)
    assert tables["brain_rsa"]["p"][0] == 0.01
    assert tables["brain_differences"]["ci_low"].item() > 0
    assert "brain_participants" not in tables


def test_unrelated_spaces_and_regions_are_rarely_found_alike():
    rng = np.random.default_rng(1)
    spaces = {f"space{i}": rdm(rng) for i in range(8)}
    brain = {f"region{i}": np.stack([rdm(rng) for _ in range(8)]) for i in range(60)}
    means = {region: people.mean(axis=0, keepdims=True) for region, people in brain.items()}
    tables = brain_tables(spaces, means, Inference(permutations=99, bootstraps=199))
    differences = tables["brain_differences"]
    assert 0.02 < (tables["brain_rsa"]["p"] <= 0.05).mean() < 0.075
    assert ((differences["ci_low"] > 0) | (differences["ci_high"] < 0)).mean() < 0.05


def test_the_true_model_lies_within_the_noise_ceiling():
    rng = np.random.default_rng(2)
    truth = rdm(rng, 16)
    people = np.stack([truth + squareform(rng.normal(0, 2, 120)) for _ in range(12)])
    spaces = {"true": truth, "other": rdm(rng, 16)}
    row = brain_tables(spaces, {"V1": people}, QUICK)["brain_participants"].iloc[0]
    assert row["ceiling_lower"] < row["tau"] < row["ceiling_upper"]
    assert row["p"] == pytest.approx(0, abs=0.001)
    assert 0 < row["ci_low"] < row["tau"] < row["ci_high"]


def test_scores_equal_scikit_learn():
    rng = np.random.default_rng(3)
    labels = rng.integers(4, size=80)
    answers = np.where(rng.random(80) < 0.5, labels, rng.integers(5, size=80))
    row = prediction_table([outcome(answers)], labels, np.arange(80), QUICK).iloc[0]
    assert row["accuracy"] == pytest.approx((answers == labels).mean())
    assert row["macro_f1"] == pytest.approx(
        f1_score(labels, answers, labels=range(4), average="macro")
    )


def test_intervals_cover_chance_and_no_difference_for_models_that_guess():
    rng, inference = np.random.default_rng(4), Inference(bootstraps=199)
    misses = []
    for _ in range(150):
        labels, first, second = rng.integers(4, size=(3, 120))
        outcomes = [outcome(first), outcome(second, "svm")]
        row = prediction_table(outcomes, labels, np.arange(120), inference).iloc[1]
        covers = row["ci_low"] <= 0.25 <= row["ci_high"]
        misses.append([not covers, not row["difference_low"] <= 0 <= row["difference_high"]])
    assert (np.mean(misses, axis=0) < 0.1).all()


def test_intervals_cover_with_few_writers_who_differ():
    rng, inference, writers = (
        np.random.default_rng(5),
        Inference(bootstraps=199),
        np.arange(160) % 8,
    )
    labels, misses = np.zeros(160, int), []
    for _ in range(200):
        wrong = rng.random(160) < rng.uniform(0.1, 0.9, 8)[writers]
        row = prediction_table([outcome(wrong.astype(int))], labels, writers, inference).iloc[0]
        misses.append(not row["ci_low"] <= 0.5 <= row["ci_high"])
    assert np.mean(misses) < 0.08


def test_held_out_r_equals_scipy_on_the_rated_stories_and_covers_zero_for_guesses():
    rng = np.random.default_rng(6)
    predicted, rated = rng.normal(50, 1, size=(2, 120, 300))
    rated[rng.random(rated.shape) < 0.3] = np.nan
    shares = np.eye(5)[np.zeros(120, int)]
    guesses = Outcome("default", "text", "default", shares, (predicted - rated) ** 2, predicted)
    table = appraisal_table([guesses], pd.DataFrame(rated), np.arange(120), Inference())
    for row, x, y in zip(table[:5].itertuples(), predicted.T, rated.T, strict=False):
        known = ~np.isnan(y)
        assert (row.r, row.n) == pytest.approx((pearsonr(x[known], y[known])[0], known.sum()))
    assert 0.02 < ((table["ci_low"] > 0) | (table["ci_high"] < 0)).mean() < 0.08


def test_readers_share_ties_and_untested_stories_do_not_count():
    votes = np.array([[2.0, 2, 1], [0, 3, 1], [5, 0, 0]])
    readers = Readers(votes, ["neutral"], np.array([0, 0, 1, 2]), np.array([[1.0], [3], [5], [9]]))
    one, together = reader_outcomes(readers, np.array([True, True, False]), np.full((3, 1), 2.0))
    np.testing.assert_allclose(one.shares, [[0.4, 0.4, 0.2], [0, 0.75, 0.25], [0, 0, 0]])
    np.testing.assert_allclose(together.shares, [[0.5, 0.5, 0], [0, 1, 0], [0, 0, 0]])
    np.testing.assert_allclose(one.squared_errors[:, 0], [1, 9, np.nan])
    np.testing.assert_allclose(together.squared_errors[:, 0], [0, 9, np.nan])
