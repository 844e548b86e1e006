import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS, add_constant

from affectscope.stats import controls
from affectscope.stats.controls import (
    adjusted_gaps,
    attribute_likeness,
    compare,
    correlated_normals,
    group_null,
    single_null,
)


def gaps_of(unit, outcomes, covariates):
    others = np.arange(len(outcomes)) != unit
    return adjusted_gaps(outcomes[unit], outcomes[others], covariates[unit], covariates[others])


@given(n_units=st.integers(8, 30), n_covariates=st.integers(0, 3), seed=st.integers(0, 1000))
def test_each_p_occurs_once_as_each_unit_takes_its_turn(n_units, n_covariates, seed):
    rng = np.random.default_rng(seed)
    outcomes, covariates = (
        rng.standard_cauchy((n_units, 1)),
        rng.lognormal(size=(n_units, n_covariates)),
    )
    null = single_null(n_units - 1)
    p = [compare(gaps_of(unit, outcomes, covariates), null, 0.05).p[0] for unit in range(n_units)]
    assert sorted(p) == null.tolist()


def test_p_is_the_rank_of_the_studentised_residual(monkeypatch):
    monkeypatch.setattr(controls, "RIDGE", 0)
    rng = np.random.default_rng(0)
    outcomes, covariates = rng.normal(size=(20, 1)), rng.lognormal(size=(20, 3))
    fit = OLS(outcomes, add_constant(covariates)).fit()
    ranks = stats.rankdata(fit.get_influence().resid_studentized_internal)
    assert [1 + (gaps_of(unit, outcomes, covariates) <= 0).sum() for unit in range(20)] == [*ranks]


def test_gaps_are_those_of_the_whole_residual_matrix():
    rng = np.random.default_rng(0)
    outcomes, covariates = rng.normal(size=(12, 2)), rng.lognormal(size=(12, 3))
    x = stats.zscore(covariates)
    matrix = np.eye(12) - 1 / 12 - x @ np.linalg.inv(x.T @ x + controls.RIDGE * np.eye(3)) @ x.T
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    for control, gap in enumerate(gaps_of(0, outcomes, covariates), 1):
        residuals = matrix @ (outcomes + np.eye(12, 1) * gap)
        np.testing.assert_allclose(residuals[0], residuals[control], atol=1e-7)


def test_memory_is_linear_in_the_controls():
    values = np.random.default_rng(0).normal(size=(8001, 4))
    tracemalloc.start()
    gaps_of(0, values[:, :1], values[:, 1:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * values.nbytes


@given(n_controls=st.integers(19, 120), seed=st.integers(0, 1000))
def test_the_interval_agrees_with_the_test(n_controls, seed):
    gaps = np.random.default_rng(seed).normal(np.linspace(0, 3, 50), size=(n_controls, 50)).round(1)
    result = compare(gaps, single_null(n_controls), 0.05)
    np.testing.assert_array_equal(result.ci_low > 0, result.p <= 0.05)
    assert (result.ci_level >= 0.9).all()


def test_too_few_controls_give_their_range_and_its_coverage():
    result = compare(np.arange(1.0, 7)[:, None], single_null(6), 0.05)
    assert np.ravel(result) == pytest.approx([3.5, 1, 6, 5 / 7, 1 / 7])


def test_the_interval_covers_a_true_drop_behind_a_confound():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        covariates = rng.normal(size=(40, 1))
        covariates[0] += 3
        outcomes = rng.normal(-2 * covariates)
        outcomes[0] -= 5
        result = compare(gaps_of(0, outcomes, covariates), single_null(39), 0.05)
        covered.append(result.ci_low <= 5 <= result.ci_high)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_independent_units_give_mann_and_whitneys_p():
    rng = np.random.default_rng(0)
    treated, untreated = rng.normal(-0.7, size=6), rng.normal(size=12)
    gaps = np.subtract.outer(untreated, treated).reshape(-1, 1)
    expected = stats.mannwhitneyu(untreated, treated, alternative="greater", method="exact").pvalue
    p = compare(gaps, group_null(np.eye(6), 12, 40_000, 0), 0.05).p
    assert p == pytest.approx(expected, abs=0.006)


def test_identical_units_count_as_one():
    null = group_null(np.ones((3, 3)), 9, 40_000, 0)
    np.testing.assert_allclose(null[::3], single_null(9), atol=0.01)


def test_opposite_attributes_are_alike_and_draws_follow_the_likeness():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 3))
    scores[:, 1] = -scores[:, 0]
    likeness = attribute_likeness(scores)
    assert likeness[0, 1] == pytest.approx(1)
    assert likeness[0, 2] < 0.2
    draws = correlated_normals(likeness, 20_000, rng)
    np.testing.assert_allclose(np.cov(draws.T), likeness, atol=0.04)
