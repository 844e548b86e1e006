import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from affectscope.data.activations import label_activations, read_activations
from affectscope.errors import InputError
from affectscope.neurons import rsa as rsa_module
from affectscope.neurons.rsa import (
    attribute_rsa,
    neuron_rsa,
    neuron_taus,
    rdm_agreement,
    rsa_frame,
    rsa_tables,
    seed_agreement,
    top_neurons,
)
from affectscope.settings import Inference
from affectscope.stats.permutation import shuffles

QUICK = Inference(permutations=199)


def study(n_concepts=16, n_neurons=200, n_seeds=2, planted=0, seed=0):
    """The last `planted` neurons follow valence. `happy` is nearly valence; `tied` has 3 levels."""
    rng = np.random.default_rng(seed)
    concepts = [f"c{i}" for i in range(n_concepts)]
    valence, noise = rng.normal(size=(2, n_concepts))
    columns = {"valence": valence, "happy": valence + noise / 2, "tied": np.arange(n_concepts) % 3}
    values = rng.normal(size=(n_concepts, n_seeds, n_neurons))
    values[..., n_neurons - planted :] += 6 * valence[:, None, None]
    activations = label_activations(values.astype(np.float32), concepts, range(n_seeds), 2)
    return activations, pd.DataFrame(columns, index=concepts)


def plain_rdm(values):
    return np.mean([pdist(seed[:, None]) for seed in np.asarray(values).T], axis=0)


def test_taus_are_scipys_on_rdms_averaged_over_seeds():
    activations, scores = study(n_neurons=10, n_seeds=3)
    expected = [
        [stats.kendalltau(plain_rdm(activations[..., n]), pdist(scores[[a]]))[0] for n in range(10)]
        for a in scores
    ]
    np.testing.assert_allclose(neuron_taus(activations, scores), expected, atol=1e-12)


def test_p_is_a_plain_permutation_test_of_spearmans_rho():
    activations, scores = study(n_concepts=7, n_neurons=4)
    p = neuron_rsa(activations, scores, QUICK)["p"].sel(attribute="tied")
    orders = [np.arange(7), *shuffles(7, 199, QUICK.seed)]
    rdms = [pdist(scores[["tied"]].iloc[order]) for order in orders]
    for neuron in range(4):
        rho = stats.spearmanr([plain_rdm(activations[..., neuron]), *rdms], axis=1)[0][0, 1:]
        assert p[neuron] == pytest.approx(np.mean(rho >= rho[0] - 1e-9))


def test_planted_neurons_survive_fdr_with_few_permutations():
    activations, scores = study(n_neurons=2000, planted=10)
    q = neuron_rsa(activations, scores[["valence"]], QUICK)["q"].to_numpy()[0]
    assert (q[-10:] <= 0.05).all()
    assert (q[:-10] <= 0.05).sum() <= 2


@pytest.mark.parametrize("n_concepts", [5, 8, 27])
def test_skewed_and_sparse_neurons_with_no_effect_hold_the_level(n_concepts):
    results = []
    for seed in range(40):
        activations, scores = study(n_concepts, n_neurons=100, seed=seed)
        skewed = (np.exp(2 * activations) - 1).clip(min=0)
        results.append(neuron_rsa(skewed, scores, Inference(permutations=199, seed=seed)))
    p = np.array([result["p"] for result in results])
    assert np.mean(p <= 0.05) < 0.06
    assert np.mean(p <= 0.002) < 0.004
    assert sum(result["q"].min() <= 0.05 for result in results) <= 5


def test_results_do_not_depend_on_the_order_or_spelling_of_concepts():
    activations, scores = study()
    expected = neuron_rsa(activations, scores, QUICK)
    assert neuron_rsa(activations, scores[::-1].rename(index=str.upper), QUICK).equals(expected)
    assert neuron_rsa(activations[::-1].transpose(), scores, QUICK).equals(expected)


def test_results_do_not_depend_on_the_size_of_blocks(monkeypatch):
    activations, scores = study(planted=5)
    whole = rsa_frame(neuron_rsa(activations, scores, QUICK))
    monkeypatch.setattr(rsa_module, "CHUNK_VALUES", 1000)
    monkeypatch.setattr(rsa_module, "GROUP_VALUES", 1000)
    pd.testing.assert_frame_equal(rsa_frame(neuron_rsa(activations, scores, QUICK)), whole)


def test_unusable_neurons_are_not_tests_and_the_inputs_stay_as_they_were():
    activations, scores = study(planted=5)
    activations[..., 0], activations[3, 1, 1], activations[2, 0, 2] = 7, np.nan, np.inf
    before = activations.copy(), scores.copy()
    rsa = neuron_rsa(activations, scores, QUICK)
    tables = rsa_tables(rsa, activations, scores, [200], QUICK)
    assert rsa.isel(neuron=slice(3)).to_dataarray().isnull().all()
    assert rsa.isel(neuron=slice(3, None)).equals(neuron_rsa(activations[..., 3:], scores, QUICK))
    assert tables["top_neurons"]["neuron"].min() == 3
    assert not any(table.isna().any(axis=None) for table in tables.values())
    assert activations.equals(before[0])
    assert scores.equals(before[1])


def test_a_model_with_no_usable_neuron_has_no_findings():
    activations, scores = study(n_neurons=4)
    silent = activations * 0
    tables = rsa_tables(neuron_rsa(silent, scores, QUICK), silent, scores, [2], QUICK)
    assert tables["top_neurons"].empty
    assert (tables["attribute_rsa"]["p"] == 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s.drop("c3"), "'c3' is in the activations but not in the attribute scores"),
        (lambda s: s.reindex([*s.index, "awe"]), "'awe' is in the attribute scores but not"),
        (lambda s: pd.concat([s, s[:1]]), "'c0' is in the attribute scores twice"),
        (lambda s: s.assign(flat=0.1), "'flat' has the same score for every concept"),
        (lambda s: s.assign(gap=s["happy"].drop("c2")), "'gap' has no score for 'c2'"),
        (lambda s: s[[]], "no attributes"),
    ],
)
def test_unusable_scores_are_named(change, message):
    activations, scores = study()
    with pytest.raises(InputError, match=message):
        neuron_taus(activations, change(scores))


def test_three_concepts_are_too_few():
    with pytest.raises(InputError, match="there are 3"):
        neuron_taus(*study(n_concepts=3))


def test_top_neurons_skip_nan_and_favour_no_layer():
    assert top_neurons(np.array([0.1, np.nan, 0.5, -0.2]), 4).tolist() == [2, 0, 3]
    assert 400 < np.mean(top_neurons(np.zeros(1000), 100)) < 600


def test_frame_has_a_row_for_each_test():
    rsa = neuron_rsa(*study(), QUICK)
    frame = rsa_frame(rsa)
    assert list(frame) == ["neuron", "attribute", "tau", "p", "q"]
    row = frame.set_index(["attribute", "neuron"]).loc["happy", 17]
    assert row.tolist() == rsa.sel(attribute="happy", neuron=17).to_dataarray().to_numpy().tolist()


def test_summaries_find_the_planted_attribute_and_not_its_twin():
    activations, scores = study(planted=20)
    rsa = neuron_rsa(activations, scores, QUICK)
    tables = rsa_tables(rsa, activations, scores, [20, 50], QUICK)
    valence = {name: table[table["attribute"] == "valence"] for name, table in tables.items()}
    top = valence["top_neurons"]
    assert sorted(top["neuron"][:20]) == list(range(180, 200))
    assert top["rank"].tolist() == list(range(1, 51))
    assert valence["neuron_counts"].set_index("layer")["n_significant"][1] >= 20
    assert valence["neuron_counts"]["n_significant"].sum() == len(valence["significant_neurons"])
    assert valence["stability"][["overlap", "chance"]].iloc[0].tolist() == [1, 0.1]
    assert valence["attribute_rsa"]["mean_top_tau"].iloc[0] == pytest.approx(top["tau"][:20].mean())

    def found(table):
        return set(table.loc[table["q"] <= 0.05, "attribute"])

    assert found(tables["attribute_rsa"]) == found(attribute_rsa(activations, scores, 20, QUICK))
    assert found(tables["attribute_rsa"]) == {"valence", "happy"}
    unique = tables["unique_effects"].query("n_neurons == 20").set_index("attribute")
    above_chance = unique["mean_top_rho"] - unique["chance"]
    assert above_chance["valence"] > 0.1 > above_chance.drop("valence").max()
    shown = tables["top_neuron_values"].iloc[100]
    expected = activations.sel(concept=shown["concept"], neuron=shown["neuron"]).mean()
    assert shown["activation"] == pytest.approx(expected.item())


def test_top_sets_with_no_effect_hold_the_level():
    p = [
        attribute_rsa(*study(10, 40, seed=seed), 4, Inference(permutations=19, seed=seed))["p"]
        for seed in range(100)
    ]
    assert np.mean(np.array(p) <= 0.05) < 0.09


def test_one_seed_and_one_attribute_leave_out_what_needs_two():
    activations, scores = study(n_seeds=1)
    scores = scores[["valence"]]
    tables = rsa_tables(neuron_rsa(activations, scores, QUICK), activations, scores, [5], QUICK)
    assert not {"stability", "unique_effects"} & set(tables)
    assert seed_agreement(activations) is None


def test_agreement_compares_rdms_over_all_neurons_by_concept_name():
    activations, _ = study(planted=3)
    first, second = (pdist(activations[:, seed], "cityblock") for seed in (0, 1))
    expected = stats.kendalltau(first, second).statistic
    assert seed_agreement(activations) == pytest.approx(expected)
    tau, p = rdm_agreement(activations[:, :1], activations[::-1, 1:], QUICK)
    assert (tau, p) == pytest.approx((expected, 1 / 200))


def test_the_authors_top_sets_are_recovered(real_data):
    activations = read_activations(real_data / "li2023/activations.npz")
    scores = pd.read_csv(real_data / "li2023/attribute_scores.csv", index_col=0)
    ranks = pd.read_csv(real_data / "li2023/neuron_ranks.csv.gz")
    for attribute, taus in zip(scores, neuron_taus(activations, scores).to_numpy(), strict=True):
        assert np.mean(ranks[attribute][top_neurons(taus, 4000)] < 4001) >= 0.99
