import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import kendalltau

from affectscope.neurons.human import HumanData
from affectscope.neurons.weights import attribute_weights
from affectscope.settings import Inference
from affectscope.stats.judgments import Judgments, tau_test
from affectscope.stats.rdm import score_rdms

QUICK = Inference(permutations=199, bootstraps=99)


def people(n_people=10, share=1.0, n_concepts=20):
    """They judge by valence alone. `echo` is correlated with valence and `noise` is not."""
    rng = np.random.default_rng(0)
    valence, own, noise = rng.normal(size=(3, n_concepts))
    scores = pd.DataFrame({"valence": valence, "echo": valence + 0.4 * own, "noise": noise})
    truth = pdist(valence[:, None])
    judgments = pd.DataFrame(truth + 0.5 * rng.normal(size=(n_people, len(truth))))
    return HumanData(scores, Judgments.of(judgments.where(rng.random(judgments.shape) < share)), {})


@pytest.mark.parametrize("share", [1, 0.15])
def test_a_planted_weight_is_found_and_has_the_largest_unique_part(share):
    human = people(share=share)
    before = human.scores.copy(), human.distances.copy()
    tables = attribute_weights(human, QUICK)
    weights = tables["attribute_weights"]
    expected = [
        kendalltau(human.distances.mean(), pdist(human.scores[[name]]), nan_policy="omit").statistic
        for name in human.scores
    ]
    assert weights["tau"].tolist() == pytest.approx(expected)
    assert (weights["q"] <= 0.05).tolist() == [True, True, False]
    assert weights["unique"][0] > 0.5 > 0.2 > weights["unique"][1:].abs().max()
    assert weights["tau"].between(weights["ci_low"], weights["ci_high"]).all()
    ceiling = tables["noise_ceiling"].iloc[0]
    assert ceiling["upper"] == pytest.approx(weights["tau"][0], abs=0.07)
    assert ceiling["n_unjudged_pairs"] == human.distances.mean().isna().sum()
    assert human.scores.equals(before[0]) and human.distances.equals(before[1])


def test_one_matrix_has_weights_but_no_ceiling():
    tables = attribute_weights(people(n_people=1), QUICK)
    assert tables["attribute_weights"]["ci_low"][0] > 0
    assert tables["noise_ceiling"][["lower", "upper"]].isna().all(axis=None)


def test_the_fewest_concepts_give_no_evidence_rather_than_an_error():
    weights = attribute_weights(people(n_concepts=4), QUICK)["attribute_weights"]
    assert weights["tau"].notna().all() and (weights["p"] > 0.02).all()


def test_without_similarities_there_are_no_weights():
    assert attribute_weights(HumanData(people().scores, None, {}), QUICK) == {}


@pytest.mark.parametrize("share", [1, 0.6])
def test_the_weight_test_holds_its_level_with_no_effect(share):
    rng = np.random.default_rng(1)
    p = []
    for seed in range(400):
        mean = np.where(rng.random(28) < share, pdist(rng.lognormal(size=(8, 2))), np.nan)
        models = score_rdms(rng.integers(1, 6, size=(8, 5)))
        p.append(tau_test(mean, models, Inference(permutations=99, seed=seed))[1])
    assert 0.025 <= np.mean(np.array(p) <= 0.05) <= 0.065
