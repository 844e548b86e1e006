from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from affectscope.data.activations import label_activations
from affectscope.neurons.effects import lesion_effects
from affectscope.neurons.human import HumanData
from affectscope.neurons.link import compute_lesion_link
from affectscope.neurons.published.claims import claims
from affectscope.neurons.published.procedures import (
    fisher_z_test,
    normal_tau_p,
    paired_runs,
    paired_test,
    rank_scaled,
)
from affectscope.neurons.published.tables import published_tables
from affectscope.neurons.rsa import neuron_rsa, rsa_tables
from affectscope.neurons.weights import attribute_weights
from affectscope.settings import Inference
from affectscope.stats.judgments import Judgments

QUICK = Inference(permutations=199, bootstraps=49)


def test_the_procedures_are_scipys():
    rng = np.random.default_rng(0)
    x, y, tied = *rng.normal(size=(2, 60)), rng.integers(5, size=60)
    tau = stats.kendalltau(x, tied, alternative="greater")
    assert normal_tau_p(tau.statistic, 60, np.bincount(tied)) == pytest.approx(tau.pvalue)
    paired = stats.ttest_rel(x, y, alternative="greater")
    assert paired_test(x - y)[3:] == pytest.approx((paired.statistic, paired.pvalue))
    z = stats.ttest_1samp(x / 3, 0)
    expected = (*np.tanh([x.mean() / 3, *z.confidence_interval()]), z.statistic, z.pvalue)
    assert fisher_z_test(np.tanh(x / 3)) == pytest.approx(expected)
    p = np.array([0.04, 0.01, 0.04, 0.5])
    assert rank_scaled(p) == pytest.approx(p * 4 / stats.rankdata(p))


def lesion_scores(concepts, costs, n_controls, rng, noise=0.01):
    masks = [(name, "selective", name, cost) for name, cost in costs.items()]
    masks += [(f"control {i}", "control", "", 0) for i in range(n_controls)]
    rows = [
        (mask, condition, attribute, 10, concept, seed, 0.8 - cost + rng.normal(0, noise))
        for (mask, condition, attribute, cost), concept, seed in product(masks, concepts, [1, 2])
    ]
    columns = ["mask", "condition", "attribute", "n_neurons", "concept", "seed", "accuracy"]
    return pd.DataFrame(rows, columns=columns)


def test_controls_that_are_not_paired_are_pooled():
    scores = lesion_scores(["joy"], {"valence": 0.1}, 3, np.random.default_rng(0))
    controls = scores[scores["condition"] == "control"].groupby("seed")["accuracy"].mean()
    assert paired_runs(scores)["random"].tolist() == pytest.approx(controls.tolist())


def fresh_study(effect, n_controls=39, noise=0.01):
    """People, neurons and lesions follow six attributes, each more than the last, or none."""
    rng = np.random.default_rng(0)
    concepts = pd.Index([f"concept {i}" for i in range(30)], name="concept")
    scores = pd.DataFrame(rng.normal(size=(30, 6)), concepts).add_prefix("attribute ")
    strength = np.linspace(1, 2, 6)
    truth = effect * pdist(scores * strength, "cityblock")
    participants = pd.DataFrame(columns=["table", "kept", "excluded"])
    tables = {"attribute_scores": scores.reset_index(), "participants": participants}
    human = HumanData(scores, Judgments.of(truth + rng.normal(size=(5, len(truth)))), tables)
    values = effect * np.tile(scores, 10)[:, None] + 0.3 * rng.normal(size=(30, 2, 60))
    activations = label_activations(values, list(concepts), [1, 2], 2)
    rsa = neuron_rsa(activations, scores, QUICK)
    valid = attribute_weights(human, QUICK) | rsa_tables(rsa, activations, scores, [10], QUICK)
    weights = valid["attribute_weights"]
    costs = effect * (0.1 + weights.set_index("attribute")["tau"])
    lesions = lesion_scores(concepts, costs, n_controls, rng, noise)
    valid |= lesion_effects(lesions, None, QUICK, scores)
    valid |= compute_lesion_link(valid["attribute_effects"], weights, scores, QUICK)
    return published_tables(human, activations, rsa, None, lesions, valid, QUICK)


def verdict(table, words):
    return table.set_index("claim")["survives"].filter(like=words).item()


@pytest.mark.parametrize(("effect", "survives"), [(1, "yes"), (0, "no")])
def test_claims_follow_the_data_of_a_fresh_study(effect, survives):
    tables = fresh_study(effect)
    for words in ("mirror it", "most emotions", "needs the neurons", "the more its lesion"):
        assert verdict(tables["claims"], words) == survives, words
    assert verdict(tables["claims"], "peaks") == "untested"
    assert verdict(tables["claims"], "alike") == "untested"
    quantities = tables["reproduction"]["quantity"]
    assert quantities.str.contains("10 neurons against the paper's 4,000").any()
    assert not quantities.str.contains("all sizes|their top").any()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_lesions_that_change_no_answer_get_no_asterisk():
    tables = fresh_study(0, noise=0)
    assert not tables["published_concept_effects"]["significant"].any()
    assert tables["published_weight_effect"]["r"].isna().all()
    assert "yes" not in tables["claims"]["survives"].tolist()


def test_too_few_controls_leave_a_claim_untested_rather_than_refuted():
    table = fresh_study(1, n_controls=10)["claims"]
    assert verdict(table, "needs the neurons") == "untested"
    said = table.set_index("claim")["valid_test"].filter(like="needs the neurons").item()
    assert "cannot tell" in said and "It would take 19 control masks" in said


def test_no_claim_fails_a_test_that_it_could_not_have_passed():
    few = fresh_study(0, n_controls=2)
    assert verdict(few["claims"], "most emotions") == "untested"
    strict = Inference(permutations=199, alpha=0.001)
    rows = pd.DataFrame({"attribute": [*"abcd"], "n_neurons": 10, "q": 0.005})
    tables = {
        "attribute_scores": pd.DataFrame(index=range(30)),
        "attribute_rsa": rows,
        "attribute_weights": rows,
        "agreement_correlation": pd.DataFrame({"r": [0.9], "p": 0.005, "n": 30}),
    }
    table = claims(tables, strict)
    assert table["survives"].tolist() == ["untested"] * 3
    assert table["valid_test"].str.contains("It would take 999 shuffles").all()


@pytest.mark.parametrize(("n_passing", "survives"), [(12, "yes"), (11, "partly"), (0, "no")])
def test_a_claim_survives_whole_only_for_the_papers_share(n_passing, survives):
    q = np.where(np.arange(14) < n_passing, 0.01, 0.5)
    weights = pd.DataFrame({"attribute": [*"abcdefghijklmn"], "q": q})
    tables = {"attribute_weights": weights, "attribute_scores": pd.DataFrame(index=range(27))}
    assert claims(tables, QUICK)["survives"].item() == survives


@pytest.mark.parametrize(
    ("r", "survives"), [([0, 0.8, 0.1], "yes"), ([0, 0.8, 0.7], "no"), ([0, 0.4, 0.8], "no")]
)
def test_a_peak_must_stand_clear_of_both_ends(r, survives):
    effect = pd.DataFrame(
        {"n_neurons": [10, 20, 30], "r": r, "p": 0.5, "p_any_size": 0.5, "n_attributes": 14}
    )
    effect = effect.assign(ci_low=effect["r"] - 0.1, ci_high=effect["r"] + 0.1)
    assert verdict(claims({"weight_effect": effect}, QUICK), "peaks") == survives
