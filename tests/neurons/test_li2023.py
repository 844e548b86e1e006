"""The paper's numbers, from the authors' released data."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from affectscope.config.load import load_study
from affectscope.data.activations import read_activations
from affectscope.neurons.agreement import agreement_tables, read_kappas
from affectscope.neurons.human import load_human_data
from affectscope.neurons.imported import read_accuracy, read_lesions
from affectscope.neurons.published.tables import published_tables
from affectscope.neurons.rsa import neuron_taus
from affectscope.neurons.weights import attribute_weights


@pytest.fixture(scope="module")
def expected(real_data):
    path = real_data / "li2023" / "expected.json"
    if not path.is_file():
        pytest.skip("needs the reference values")
    return SimpleNamespace(**json.loads(path.read_text()))


@pytest.fixture(scope="module")
def tables(expected):
    study = load_study("li2023-released").settings
    data, inference = study.data, study.inference
    human = load_human_data(data)
    concepts = list(human.scores.index)
    activations = read_activations(data.activations, 12)
    rsa = neuron_taus(activations, human.scores).to_dataset()
    accuracy = read_accuracy(data.accuracy, concepts)
    lesions = read_lesions(data.lesions, concepts, list(human.scores))
    valid = attribute_weights(human, inference)
    valid |= agreement_tables(
        read_kappas(data.agreement, list(human.scores.index)), accuracy, inference
    )
    published = published_tables(human, activations, rsa, accuracy, lesions, valid, inference)
    return human.tables | valid | published


def by_attribute(table, column):
    return table.set_index("attribute")[column].to_dict()


def test_attribute_scores(tables, real_data):
    theirs = pd.read_csv(real_data / "li2023" / "attribute_scores.csv", index_col=0)
    ours = tables["attribute_scores"].set_index("concept")
    np.testing.assert_allclose(ours, theirs.loc[ours.index, ours.columns], atol=1e-12)
    assert ours.shape == (27, 14)


def test_participants_components_and_iccs(tables, expected):
    assert tables["participants"].to_numpy().tolist() == [
        ["core affect", 30, 5, 0],
        ["face", 30, 6, 0],
        ["appraisal", 299, 30, 552],
        ["similarity", 61, 0, 0],
    ]
    eigenvalues = expected.rederived["appraisal_pca"]["first_eigenvalues"]
    assert tables["components"]["eigenvalue"][:9].tolist() == pytest.approx(eigenvalues, abs=1e-5)
    assert tables["loadings"].set_index("item").shape == (38, 6)
    iccs = by_attribute(tables["reliability"], "icc")
    assert iccs == pytest.approx(expected.rederived["icc"], abs=1e-6)


def test_weights(tables, expected):
    ours = tables["attribute_weights"]
    taus = expected.rederived["human_weight_tau_b"]
    assert by_attribute(ours, "tau") == pytest.approx(taus, abs=0.001)
    p = expected.robustness["human_weight_p_emotion_permutation"]
    assert by_attribute(ours, "p") == pytest.approx(p, abs=0.05)
    intervals = expected.robustness["human_weight_ci95_participant_and_emotion_bootstrap"]
    theirs = [intervals[name] for name in ours["attribute"]]
    np.testing.assert_allclose(ours[["ci_low", "ci_high"]], theirs, atol=0.03)
    published = tables["published_weights"]
    figure = expected.authors_figures["fig4b_tau"]
    assert by_attribute(published, "tau") == pytest.approx(figure, abs=0.002)
    without = published.loc[~published["significant"], "attribute"].tolist()
    assert without == expected.paper["attributes_without_human_weight"]


def test_top_neurons_and_their_counts(tables, expected):
    ours = tables["reproduction"].set_index("quantity")["ours"]
    shares = ours.filter(like="Share of their top 4,000")
    assert len(shares) == 14 and shares.min() >= 0.99
    counts = tables["published_neuron_counts"].groupby("attribute")["n_significant"].agg(list)
    for name, theirs in expected.rederived["neuron_rsa"]["significant_q01_by_layer"].items():
        # Their RDMs split some tied ratings, which moves neurons that lie at the threshold.
        np.testing.assert_allclose(counts[name], theirs, rtol=0.03)
        assert sum(counts[name]) == pytest.approx(sum(theirs), rel=0.005)
    assert len(tables["published_neurons"]) == counts.map(sum).sum()


def test_accuracy_against_kappa(tables, expected):
    assert tables["agreement_correlation"]["r"][0] == pytest.approx(0.797, abs=0.0005)
    for row in tables["agreement"].itertuples():
        theirs = expected.paper["table_s1"][row.concept]
        assert row.kappa == pytest.approx(theirs["kappa"], abs=0.0006)
        assert 100 * row.accuracy == pytest.approx(theirs["accuracy_mean_pct"], abs=0.06)
        assert 100 * row.accuracy_sd == pytest.approx(theirs["accuracy_sd_pct"], abs=0.06)


def test_all_98_dips(tables, expected):
    dips = tables["published_dips"]
    assert len(dips) == 98 and round(dips["p"].min(), 3) == 0.127
    for row in dips.itertuples():
        theirs = expected.rederived["table_s2"][str(row.n_neurons)][row.attribute]
        assert {"dip": row.dip, "p": row.p} == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    ("unit", "key", "counts"),
    [
        ("concept", "significant_emotions", (20, 109)),
        ("attribute", "significant_attributes", (7, 53)),
    ],
)
def test_asterisks(tables, expected, unit, key, counts):
    starred = tables[f"published_{unit}_effects"].query("significant")
    assert ((starred["n_neurons"] == 4000).sum(), len(starred)) == counts
    theirs = {int(size): set(names) for size, names in expected.rederived["lesion"][key].items()}
    assert starred.groupby("n_neurons")[unit].agg(set).to_dict() == theirs


def test_drop_against_weight(tables, expected):
    ours = tables["published_weight_effect"].set_index("n_neurons")
    assert ours["r"][4000] == pytest.approx(0.473, abs=0.001)
    interval = expected.authors_figures["fig4d_4000"]["ci95"]
    assert ours.loc[4000, ["ci_low", "ci_high"]].tolist() == pytest.approx(interval, abs=0.001)
    for size, theirs in expected.rederived["fig4d"].items():
        assert ours["r"][int(size)] == pytest.approx(theirs["r"], abs=0.003)
        assert ours["t"][int(size)] == pytest.approx(theirs["t"], abs=0.15)


def test_only_two_printed_numbers_do_not_reproduce(tables):
    rows = tables["reproduction"].set_index("quantity")
    differing = rows.index[~((rows["paper"] - rows["ours"]).abs() < 0.005)]
    assert differing.tolist() == ["Selective lesion runs", "Size of its t, 4,000 neurons (Fig 4c)"]
