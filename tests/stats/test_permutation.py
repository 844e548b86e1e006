import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from affectscope.settings import Inference
from affectscope.stats.judgments import tau_test
from affectscope.stats.partial import partial_rho, redrawn_rdms
from affectscope.stats.permutation import fdr, measure_tails, p_value, pooled_p, simes
from affectscope.stats.rdm import score_rdms


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_fdr_is_scipys_and_skips_nan(p):
    q = fdr([np.nan, *p])
    assert np.isnan(q[0])
    np.testing.assert_allclose(q[1:], stats.false_discovery_control(p), atol=1e-15)


def test_a_q_that_is_exactly_the_level_is_not_rounded_above_it():
    for n_tests in range(2, 60, 2):
        assert fdr([1 / 40, 1] * (n_tests // 2))[0] == 0.05


def test_simes_lies_between_the_smallest_p_and_bonferroni():
    assert simes([0.02, 0.02, 0.02]) == pytest.approx(0.02)
    assert simes([0.01, 0.9, np.nan]) == pytest.approx(0.02)
    assert np.isnan(simes([np.nan]))


def test_p_counts_the_observed_value_and_ties():
    null = np.array([[1.0, 1, 1], [2, 2, 2], [3, 3, 3]])
    np.testing.assert_array_equal(p_value([9, 2 + 1e-13, np.nan], null), [1 / 4, 3 / 4, np.nan])


def test_tau_test_holds_its_level_and_finds_an_effect():
    rng = np.random.default_rng(0)
    targets, models = (score_rdms(rng.exponential(size=(10, n))) for n in (40, 100))
    assert (
        0.03
        < np.mean([tau_test(t, models, Inference(permutations=99))[1] <= 0.05 for t in targets])
        < 0.065
    )
    assert tau_test(models[0], models[0], Inference(permutations=99)) == ([1], [0.01])


def pooled(draws):
    return pooled_p([measure_tails(block.astype(np.float32)) for block in np.split(draws, 4)])


def test_pooling_keeps_each_tests_own_p_outside_its_tail():
    draws = np.random.default_rng(0).integers(-40, 40, size=(400, 200)) / 100
    own, p = p_value(draws[:, 0], draws[:, 1:].T), pooled(draws)
    np.testing.assert_array_equal(p[own > 0.01], own[own > 0.01])
    assert (p[own <= 0.01] <= 0.01).all()


def test_pooled_p_is_exact_when_each_draw_takes_its_turn_as_the_observed_one():
    rng = np.random.default_rng(0)
    draws = 0.05 * rng.gamma(np.linspace(0.2, 9, 40)[:, None], size=(40, 200))
    p = np.array([pooled(np.roll(draws, turn, axis=1)) for turn in range(200)])
    assert p.min() == 1 / p.size
    for level in (0.0005, 0.002, 0.01, 0.05):
        assert 0.95 * level <= np.mean(p <= level) <= level


def correlated_models(rng, n_concepts=15):
    scores = rng.normal(size=(n_concepts, 3))
    scores[:, 1] = scores[:, 0] + 0.33 * scores[:, 1]
    return scores, score_rdms(scores)


def test_partial_rho_is_pingouins():
    rng = np.random.default_rng(0)
    scores, models = correlated_models(rng)
    target = (models[0] + rng.normal(size=models.shape[1])).round()
    frame = pd.DataFrame(models.T, columns=list("abc")).assign(y=target)
    expected = [
        pingouin.partial_corr(frame, x, "y", sorted({*"abc"} - {x}), method="spearman")["r"].item()
        for x in "abc"
    ]
    np.testing.assert_allclose(partial_rho(target, scores), expected)


def test_partial_rho_leaves_out_the_pairs_that_nobody_judged():
    rng = np.random.default_rng(0)
    scores, models = correlated_models(rng)
    target = np.where(rng.random(models.shape[1]) < 0.3, np.nan, models[0] + models[2])
    frame = pd.DataFrame(models.T, columns=list("abc")).assign(y=target).dropna()
    expected = pingouin.partial_corr(frame, "a", "y", ["b", "c"], method="spearman")["r"].item()
    assert partial_rho(target, scores)[0] == pytest.approx(expected)


def test_a_model_that_others_determine_has_no_unique_effect():
    scores, models = correlated_models(np.random.default_rng(0))
    assert np.isnan(partial_rho(models[1], scores[:, [0, 0, 2]])).tolist() == [True, True, False]


def test_attributes_that_outnumber_the_concepts_have_no_unique_effects():
    scores = np.random.default_rng(0).normal(size=(8, 8))
    assert np.isnan(partial_rho(score_rdms(scores)[0], scores)).all()


def test_stand_ins_are_as_close_to_the_other_attributes_as_the_attribute_is():
    scores, models = correlated_models(np.random.default_rng(0))
    observed, *stand_ins = stats.spearmanr([models[0], *redrawn_rdms(scores, 1, 50, 0)], axis=1)[0][
        0, 1:
    ]
    assert min(stand_ins) < observed < max(stand_ins)
    assert min(stand_ins) > 0.6
