import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import f_oneway

from affectscope.stats.reliability import mean_reliability


def simulate(rng, targets, raters, offsets=0.7):
    shape = (targets, raters)
    return (
        rng.normal(size=(targets, 1)) + offsets * rng.normal(size=raters) + rng.normal(size=shape)
    )


@pytest.mark.parametrize(("targets", "raters"), [(6, 4), (27, 30), (12, 3)])
def test_complete_ratings_give_pingouins_two_way_icc(targets, raters, monkeypatch):
    monkeypatch.setitem(pingouin.options, "round.column.CI95", None)
    ratings = simulate(np.random.default_rng(targets), targets, raters)
    long = pd.DataFrame(ratings).stack().rename_axis(["target", "rater"]).reset_index(name="value")
    theirs = pingouin.intraclass_corr(long, "target", "rater", "value").iloc[4]
    ours = mean_reliability(ratings)
    assert (ours.icc_type, ours.n_raters) == ("ICC(2,k)", raters)
    assert [ours.icc, ours.ci_low, ours.ci_high] == pytest.approx([theirs["ICC"], *theirs["CI95"]])


def test_gaps_give_the_one_way_icc_of_the_ratings_there_are():
    rng = np.random.default_rng(0)
    ratings = simulate(rng, 10, 8)
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    before = ratings.copy()
    f = f_oneway(*(row[~np.isnan(row)] for row in ratings)).statistic
    ours = mean_reliability(ratings)
    assert (ours.icc_type, ours.icc) == ("ICC(1,k)", pytest.approx(1 - 1 / f))
    np.testing.assert_array_equal(ratings, before)


def test_a_rater_who_is_another_plus_two_does_not_agree_with_them():
    first = np.array([1.0, 2, 4, 5, 7])
    ours = mean_reliability(np.column_stack([first, first + 2]))
    # The two offsets have variance 2, which the mean of two raters halves.
    assert ours.icc == pytest.approx(first.var(ddof=1) / (first.var(ddof=1) + 1))
    assert 0 < ours.ci_low < ours.icc < ours.ci_high < 1


def test_identical_raters_agree_perfectly():
    ours = mean_reliability(np.tile([[1.1], [2.3], [4.7]], 3))
    assert (ours.icc, ours.ci_low, ours.ci_high) == (1, 1, 1)


def test_a_rater_who_gave_nothing_does_not_change_the_design():
    ratings = simulate(np.random.default_rng(1), 6, 4)
    assert mean_reliability(np.insert(ratings, 2, np.nan, axis=1)) == mean_reliability(ratings)


@pytest.mark.parametrize("ratings", [[[1], [2], [3]], [[4, 4], [4, 4]], [[1, 2]], [[1, 2], [2, 1]]])
def test_there_is_no_icc_without_two_ratings_and_differing_targets(ratings):
    assert np.isnan(mean_reliability(np.array(ratings, float)).icc)


@pytest.mark.parametrize("between", [0, 1])
def test_the_unbalanced_interval_covers_the_truth(between):
    rng = np.random.default_rng(2)
    counts = rng.integers(8, 15, size=20)
    truth = between / (between + 1 / counts.mean())
    covered = []
    for _ in range(600):
        ratings = between * rng.normal(size=(20, 1)) + rng.normal(size=(20, 14))
        ours = mean_reliability(np.where(np.arange(14) < counts[:, None], ratings, np.nan))
        covered.append(ours.ci_low <= truth <= ours.ci_high)
    assert 0.92 <= np.mean(covered) <= 0.98


@given(st.integers(0, 10_000), st.integers(3, 9), st.integers(2, 6))
def test_icc_is_at_most_one_and_ignores_order_and_scale(seed, targets, raters):
    rng = np.random.default_rng(seed)
    ratings = simulate(rng, targets, raters)
    ours = mean_reliability(ratings)
    assert ours.ci_low <= ours.icc <= ours.ci_high <= 1
    assert mean_reliability(3 * ratings[::-1, ::-1] + 10).icc == pytest.approx(ours.icc)
