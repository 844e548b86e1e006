import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from affectscope.stats.kendall import tau_b
from affectscope.stats.ranks import rank_rows


def scipy_taus(a, b):
    return np.array([[stats.kendalltau(x, y).statistic for y in b] for x in a])


@given(
    n_cells=st.sampled_from([2, 6, 63, 64, 65, 128, 351, 700, 1501, 2048]),
    levels=st.tuples(*[st.sampled_from([2, 9, 10**9])] * 2),
    seed=st.integers(0, 1000),
)
def test_tau_is_scipys_with_and_without_ties(n_cells, levels, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(k, size=(rng.integers(1, 5), n_cells)) for k in levels)
    np.testing.assert_allclose(tau_b(a, b), scipy_taus(a, b), atol=1e-14)


@pytest.mark.parametrize("n_cells", [16_383, 16_384, 16_385, 124_750, 270_000])
def test_tau_is_scipys_at_every_depth_of_the_tree(n_cells):
    rng = np.random.default_rng(n_cells)
    smooth = rng.normal(size=n_cells) + rng.normal(size=(2, n_cells))
    rows = np.vstack([smooth, smooth.round(1)])
    np.testing.assert_allclose(tau_b(rows[::2], rows[1::2]), scipy_taus(rows[::2], rows[1::2]))


@given(seed=st.integers(0, 1000), n_cells=st.sampled_from([1, 2, 7, 64, 500]))
def test_ranks_are_scipys_even_for_values_that_differ_in_their_last_bits(seed, n_cells):
    rng = np.random.default_rng(seed)
    rows = rng.choice([-1e300, -1.0, -5e-324, -0.0, 0.0, 0.1, 1.0], (3, n_cells))
    rows += np.spacing(rows) * rng.choice([0, 0, 1, 2, 700], rows.shape)
    rows[:, ::5] *= -1
    ranks = rank_rows(rows)
    np.testing.assert_array_equal(ranks.below + 1, stats.rankdata(rows, "min", axis=1))
    np.testing.assert_array_equal(ranks.up_to, stats.rankdata(rows, "max", axis=1))
    np.testing.assert_array_equal(np.take_along_axis(rows, ranks.order, 1), np.sort(rows))


@given(seed=st.integers(0, 1000), n_chosen=st.integers(1, 80))
def test_the_ranks_of_chosen_cells_are_those_found_by_sorting_them(seed, n_chosen):
    rng = np.random.default_rng(seed)
    rows, cells = rng.integers(20, size=(3, 40)), rng.integers(40, size=n_chosen)
    fast, plain = rank_rows(rows).at(cells), rank_rows(rows[:, cells])
    np.testing.assert_array_equal(fast[1:], plain[1:])
    np.testing.assert_array_equal(np.sort(fast.order), np.sort(plain.order))
    np.testing.assert_array_equal(
        np.take_along_axis(rows[:, cells], fast.order, 1), np.sort(rows[:, cells])
    )


def test_rows_keep_their_places_across_blocks():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(900, 351)), rng.normal(size=(2, 351)).round(1)
    a[::2] = a[::2].round(1)
    np.testing.assert_allclose(tau_b(a, b)[::37], scipy_taus(a[::37], b), atol=1e-14)


def test_constant_and_missing_rows_give_nan_and_are_left_as_they_were():
    a = np.array([[1, 1, 1], [1, np.nan, 3], [1, np.inf, 3], [3, 2, 1]])
    before = a.copy()
    np.testing.assert_array_equal(tau_b(a, [1, 2, 3])[:, 0], [np.nan, np.nan, np.nan, -1])
    np.testing.assert_array_equal(tau_b(a, a[:1]), np.full((4, 1), np.nan))
    np.testing.assert_array_equal(a, before)


def test_rows_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="3 and of 2 cells"):
        tau_b([1, 2, 3], [1, 2])


def test_unit_ranks_give_spearmans_rho():
    rows = np.random.default_rng(0).integers(5, size=(4, 30))
    unit = rank_rows(rows).unit()
    np.testing.assert_allclose(unit @ unit.T, stats.spearmanr(rows, axis=1).statistic, atol=1e-14)
