import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from affectscope.stats.rdm import cell_orders, cells, neuron_rdms, restore_ties, score_rdms, square


@given(n=st.integers(2, 12), seed=st.integers(0, 1000))
def test_cells_follow_scipys_order_through_a_shuffle(n, seed):
    rng = np.random.default_rng(seed)
    scores, order = rng.normal(size=(n, 1)), rng.permutation(n)
    (rdm,) = score_rdms(scores)
    np.testing.assert_allclose(rdm, pdist(scores))
    np.testing.assert_array_equal(square(rdm), squareform(rdm))
    np.testing.assert_array_equal(cells(square(rdm)), rdm)
    np.testing.assert_allclose(rdm[cell_orders(order)], pdist(scores[order]))


def test_a_concept_drawn_twice_is_marked():
    assert cell_orders([0, 0, 2]).tolist() == [-1, 1, 1]


def test_rescaling_a_rating_keeps_its_ties():
    ratings = np.arange(1, 10)[:, None]
    assert len(np.unique(pdist(ratings / 10))) > 8
    assert len(np.unique(score_rdms(ratings / 10))) == 8


def test_restoring_ties_keeps_gaps_and_real_differences():
    restored = restore_ties([0.1 + 0.2, np.nan, 0.3, 0.3000001])
    np.testing.assert_array_equal(restored, [0.3, np.nan, 0.3, 0.3000001])


def test_neuron_rdms_average_each_seeds_differences():
    values = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
    expected = [np.mean([pdist(values[:, s, n, None]) for s in range(3)], 0) for n in range(4)]
    np.testing.assert_allclose(neuron_rdms(values), expected)
