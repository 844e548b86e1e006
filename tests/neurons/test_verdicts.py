"""The table `findings` of whole studies, on imported activations with known contents."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from toy_study import run_without_report

import affectscope
from affectscope import InputError
from affectscope.neurons.covariates import select_covariates
from affectscope.neurons.report import sections
from affectscope.neurons.settings import NeuronInference
from affectscope.page.blocks import Finding

CONCEPTS = pd.Index([f"c{index:02}" for index in range(24)], name="concept")
FAST = {"inference.permutations": 299, "inference.bootstraps": 19}


def build_scores(correlated):
    axes = np.random.default_rng(0).normal(size=(24, 5))
    axes = np.linalg.qr(axes - axes.mean(axis=0)).Q * 24**0.5
    scores = pd.DataFrame(axes, CONCEPTS, ["valence", "happy", "fair", "arousal", "novelty"])
    if correlated:
        for name in ("happy", "fair"):
            scores[name] = 0.85 * scores["valence"] + 0.5 * scores[name]
    return scores


def run_study(directory, scores, held, noise=0.5, overrides=None):
    rng = np.random.default_rng(1)
    centers = scores[held].to_numpy() @ rng.normal(size=(len(held), 120))
    centers += rng.normal(size=centers.shape)
    activations = centers[:, None] + noise * rng.normal(size=(24, 2, 120))
    np.savez(directory / "activations.npz", activations=activations, concepts=list(CONCEPTS))
    first, second = np.triu_indices(24, 1)
    distances = pdist(np.hstack([scores[held], 0.3 * rng.normal(size=(24, 3))]))
    pairs = {"concept_a": CONCEPTS[first], "concept_b": CONCEPTS[second], "distance": distances}
    (directory / "study.toml").write_text('[data]\nactivations = "activations.npz"\nlayers = 2')
    data = {"data.ratings": scores, "data.similarity": pd.DataFrame(pairs)}
    return run_without_report(
        directory, directory / "run", FAST | data | (overrides or {})
    ).results()


def get_verdicts(results, question, scope):
    rows = results.findings.query("question == @question and scope == @scope")
    return rows.groupby("verdict")["attribute"].agg(set).to_dict()


def get_summary(results):
    blocks = sections(results)[0].blocks
    return {block.topic: block.text for block in blocks if isinstance(block, Finding)}


def test_findings_correlates_pass_only_marginally(tmp_path):
    results = run_study(tmp_path, build_scores(correlated=True), ["valence", "arousal"])

    assert results.facts["covariates"] == ["valence"]
    for question in ("represented", "weighty"):
        assert get_verdicts(results, question, "marginal")["supported"] >= {"happy", "fair"}
        assert get_verdicts(results, question, "conditional")["supported"] == {"valence", "arousal"}
    assert get_verdicts(results, "represented", "distinct")["supported"] == {"valence", "arousal"}
    assert list(get_verdicts(results, "represented", "beyond_words")) == ["cannot_tell"]
    assert get_summary(results)["Represented"].startswith(
        "The model represents 2 distinct attributes: valence and arousal. With valence go happy "
        "and fair."
    )
    assert "hold valence constant" in " ".join(map(str, sections(results)[0].blocks))


def test_findings_uncorrelated_attributes_lose_nothing(tmp_path):
    held = ["valence", "happy", "arousal"]
    results = run_study(tmp_path, build_scores(correlated=False), held)

    assert results.facts["covariates"] == []
    for scope in ("marginal", "conditional", "distinct"):
        assert get_verdicts(results, "represented", scope) == {
            "supported": set(held),
            "no_evidence": {"fair", "novelty"},
        }


def test_findings_unreliable_vectors_turn_null_into_cannot_tell(tmp_path):
    results = run_study(tmp_path, build_scores(correlated=True), [], noise=30)
    represented = results.findings.query("question == 'represented' and scope == 'marginal'")
    assert set(represented["verdict"]) == {"cannot_tell"}
    assert "vectors of the concepts are unreliable" in get_summary(results)["Represented"]


def test_findings_several_covariates_are_not_tested_beyond_themselves(tmp_path):
    overrides = {"inference.covariates": ["Happy", "valence"]}
    results = run_study(tmp_path, build_scores(True), ["valence", "arousal"], overrides=overrides)
    verdicts = get_verdicts(results, "represented", "conditional")
    assert verdicts["cannot_tell"] == {"happy", "valence"}
    assert verdicts["supported"] == {"arousal"}


def test_summary_depends_on_findings_table_alone(tmp_path):
    results = run_study(tmp_path, build_scores(correlated=True), ["valence", "arousal"])
    expected = get_summary(results)
    for name in ("layer_decoding", "decoding_tests", "attribute_weights", "conditional_weights"):
        results[name] = results[name].assign(p=0.9, q=0.9)
    assert get_summary(results) == expected
    results["findings"] = results.findings.assign(verdict="no_evidence")
    assert get_summary(results)["Represented"].startswith("There is no evidence")


def test_brain_test_counts_participants_as_cases(tmp_path):
    """One participant's strong match drives the group mean, and the others show nothing."""
    scores = build_scores(correlated=False)
    rng = np.random.default_rng(0)
    matching = squareform(pdist(scores[["valence"]]))
    noise = np.array([squareform(rng.uniform(size=276)) for _ in range(8)])
    groups = {
        "one": noise + 20 * matching * (np.arange(8) == 0)[:, None, None],
        "all": noise + matching,
    }
    brain = [
        {"path": rdms, "region": name, "emotions": list(CONCEPTS)} for name, rdms in groups.items()
    ]
    results = run_study(tmp_path, scores, ["valence"], overrides={"data.brain": brain})
    best = (
        results.layer_rsa.query("kind == 'brain'").groupby("target").agg({"tau": "max", "p": "min"})
    )
    assert best["tau"].min() > 0.4
    assert best.loc["all", "p"] < 0.01
    assert best.loc["one", "p"] > 0.05


def test_select_covariates_ignores_column_order_and_rejects_unknown_names():
    scores = build_scores(correlated=True)[["happy", "valence"]]
    for table in (scores, scores.iloc[::-1, ::-1]):
        assert select_covariates(table, NeuronInference()) == ["happy"]
    with pytest.raises(InputError, match="Did you mean 'valence'"):
        select_covariates(scores, NeuronInference(covariates="valance"))


def test_li2023_link_cannot_be_told_and_novelty_is_explained(real_data, tmp_path):
    results = run_without_report("li2023-released", tmp_path, FAST).results()
    by_id = {section.id: " ".join(map(str, section.blocks)) for section in sections(results)}

    assert results.facts["covariates"] == ["valence"]
    assert results.weight_effect["p"].isna().all()
    assert results.weight_effect["redundancy_r"].min() > 0.99
    assert "This run cannot tell whether attributes with more weight" in by_id["link"]
    assert "means familiar" in by_id["summary"]


def test_check_names_default_covariate(tmp_path):
    (tmp_path / "study.toml").write_text("")
    plan = affectscope.check(tmp_path, {"data.ratings": build_scores(correlated=True)})
    assert "Covariates (inference.covariates): valence." in str(plan)
