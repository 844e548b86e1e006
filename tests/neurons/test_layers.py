"""The tests of layers and interventions, against plain twins and with nothing to find."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.special import softmax
from scipy.stats import false_discovery_control, kendalltau, spearmanr
from sklearn.linear_model import Ridge

from affectscope.neurons.geometry import States, geometry_tables
from affectscope.neurons.human import HumanData
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.interventions import INTACT, Design
from affectscope.neurons.link import link_test
from affectscope.neurons.settings import Interventions
from affectscope.settings import Inference
from affectscope.stats.decoding import PENALTY
from affectscope.stats.judgments import Judgments
from affectscope.stats.layers import family_q, held_out_r, layer_rsa_p, vector_rdms
from affectscope.stats.permutation import shuffles
from affectscope.stats.rdm import cells, square

QUICK = Inference(permutations=99, bootstraps=49)
NAMES = [f"c{number}" for number in range(9)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_held_out_r_is_that_of_a_refitted_ridge(rng):
    vectors, ratings = rng.normal(size=(1, 9, 20)), rng.normal(size=9)
    x = vectors[0] - vectors[0].mean(axis=0)
    predicted = []
    for left in range(9):
        rest = np.arange(9) != left
        ridge = Ridge(PENALTY * np.square(x).sum() / 9).fit(x[rest], ratings[rest])
        predicted.append(ridge.predict(x[[left]])[0] - ratings[rest].mean())
    assert held_out_r(vectors, ratings[:, None], QUICK)[0] == pytest.approx(
        np.corrcoef(predicted, ratings)[0, 1]
    )


def test_a_layer_is_tested_against_the_best_layer_of_each_shuffle(rng):
    vectors = rng.normal(size=(3, 9, 20))
    layers = vector_rdms(vectors)
    target = layers[1] + rng.normal(size=36) / 2
    shuffled = [cells(square(target)[np.ix_(order, order)]) for order in shuffles(9, 99, 0)]
    best = np.array([max(spearmanr(one, layer)[0] for layer in layers) for one in shuffled])
    expected = [(1 + np.sum(best >= spearmanr(target, layer)[0])) / 100 for layer in layers]

    np.testing.assert_allclose(
        layers[0], pdist(vectors[0] - vectors[0].mean(axis=0), "correlation")
    )
    np.testing.assert_allclose(layer_rsa_p(layers, target, QUICK), expected)


@given(st.integers(0, 10_000), st.integers(1, 8))
def test_a_target_counts_once_by_its_best_layer(seed, n_targets):
    p = np.random.default_rng(seed).integers(1, 40, (5, n_targets)) / 100
    q = family_q(p)
    np.testing.assert_allclose(q.min(axis=0), false_discovery_control(p.min(axis=0)))
    assert (q >= p - 1e-12).all()


def test_targets_are_joined_by_name(rng):
    vectors = rng.normal(size=(2, 2, 9, 20))
    states = States(NAMES, vectors, np.zeros((2, 20)), np.ones((2, 20)))
    own, order = square(vector_rdms(vectors.mean(axis=0))[1]), rng.permutation(9)
    scores = pd.DataFrame({"a": rng.normal(size=9)}, np.array(NAMES)[order])
    judged = cells(own[np.ix_(order, order)])
    human = HumanData(scores, Judgments.of([np.where(np.arange(36) == 3, np.nan, judged)]), {})
    table = geometry_tables(states, {}, human, {"V1": square(judged)[None]}, QUICK)["layer_rsa"]
    taus = table.query("layer == 1").set_index("target")["tau"]

    assert list(taus[["similarity", "V1"]]) == pytest.approx([1, 1])
    assert taus["a"] == pytest.approx(kendalltau(pdist(scores), judged)[0])


def small_design(rng, texts=4, **settings):
    scores = pd.DataFrame(rng.normal(size=(9, 2)), NAMES, ["a", "b"])
    own = list(np.arange(9 * texts).reshape(9, texts))
    return Design.of(scores, NAMES, own, Interventions(methods="erase", **settings), 0.05)


def test_tracking_is_the_slope_within_folds(rng):
    design = small_design(rng, deals=2)
    scores = [rng.normal(size=(len(fold.texts), 1, 3)) for fold in design.folds]
    flat = [np.zeros((len(fold.texts), len(design.ratings), 3)) for fold in design.folds]
    row = compute_intervention_tables(design, {INTACT: scores, "erase": flat}, QUICK)[
        "interventions"
    ].iloc[0]

    ratings = [design.ratings[0, fold.concepts] for fold in design.folds]
    implied = np.concatenate(
        [softmax(s[:, 0], axis=1) @ r for s, r in zip(scores, ratings, strict=True)]
    )
    true = np.concatenate([r[fold.truth] for r, fold in zip(ratings, design.folds, strict=True)])
    slope = np.linalg.lstsq(np.column_stack([true, np.eye(6).repeat(6, axis=0)]), implied)[0][0]
    assert row["tracking"] == pytest.approx(slope)
    assert row["effect"] == pytest.approx(slope)  # answers that are all alike track nothing


def test_each_text_is_used_once_and_never_with_its_own_concepts_vector(rng):
    design = small_design(rng, texts=5)
    assert sorted(np.concatenate([fold.texts for fold in design.folds])) == list(range(45))
    for fold in design.folds:
        assert list(fold.concepts[fold.truth]) == list(fold.texts // 5)
        assert sorted([*fold.concepts, *fold.others]) == list(range(9))


def test_design_concept_with_one_text_keeps_all_deals(rng):
    scores = pd.DataFrame(rng.normal(size=(9, 2)), NAMES, ["a", "b"])
    texts = [np.array([0]), *np.arange(1, 49).reshape(8, 6)]
    design = Design.of(scores, NAMES, texts, Interventions(), 0.05)
    uses = np.bincount(np.concatenate([fold.texts for fold in design.folds]))
    assert list(uses) == [3] + [1] * 48
    assert (len(design.folds), design.n_texts) == (9, 49)


def test_the_link_is_a_partial_correlation(rng):
    import pingouin

    frame = pd.DataFrame(rng.normal(size=(10, 4)), columns=["x", "y", "z", "w"])
    found = link_test(
        frame.x.to_numpy(), frame.y.to_numpy(), np.eye(10), QUICK, frame[["z", "w"]].to_numpy()
    )
    assert found["r"] == pytest.approx(
        pingouin.partial_corr(frame, "x", "y", ["z", "w"])["r"].item()
    )


@pytest.mark.parametrize(("n_concepts", "correlation"), [(8, 0.7), (15, 0.0)])
def test_a_short_calibration(n_concepts, correlation):
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration_layers.py"))
    rates = script["simulated_rates"](40, n_concepts, correlation)
    assert max(rates.values()) <= 0.1, rates  # .05, and the sampling error of so few studies
    assert max(rates.values()) > 0
