"""The names task's controls, carrier sentences and dev-only mode, on tiny models."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_study import run_without_report, toy_texts, write_toy_study

import affectscope
from affectscope import InputError
from affectscope.lm.loading import load_stock_model
from affectscope.lm.source import open_model
from affectscope.neurons.inputs import read_inputs
from affectscope.neurons.text_controls import shuffle_words

CONCEPTS = [f"w{index}" for index in range(9)]
"""Each concept's name is the word that marks its texts."""


@pytest.fixture
def study(tmp_path):
    return write_toy_study(tmp_path, "llama")


def build_overrides(**changes):
    rng = np.random.default_rng(0)
    ratings = pd.DataFrame(rng.normal(size=(9, 2)), pd.Index(CONCEPTS, name="concept"), ["a", "b"])
    return {
        "task": {"ask": "names", "template": "{text} . it is"},
        "data": {"texts": toy_texts(CONCEPTS), "ratings": ratings.assign(b=ratings.sum(axis=1))},
        "interventions.controls": 5,
    } | {key.replace("__", "."): value for key, value in changes.items()}


def test_default_study_runs_primary_method_and_all_controls(study, tmp_path):
    run = affectscope.run(study, tmp_path / "run", build_overrides(), progress=False)
    results = run.results()

    assert set(results.interventions["method"]) == {"erase"}
    assert list(results.conditional_interventions["attribute"]) == ["b"]
    assert set(results.baseline_gains["baseline"]) == {
        "name embeddings",
        "bag of words",
        "hidden names",
        "shuffled words",
        "untrained model",
    }
    assert (results.baseline_gains["gain"] != 0).all()
    assert (results.hidden_words["n_changed"] == results.hidden_words["n"]).all()
    beyond_words = results.findings.query("scope == 'beyond_words'").set_index("attribute")
    baselines = results.baseline_gains.query("baseline != 'hidden names'")
    assert (beyond_words["p"] >= baselines.groupby("attribute")["p"].max()).all()
    assert 'id="figure-baseline_gains"' in (run.path / "report.html").read_text()


def test_naming_scores_do_not_depend_on_interventions(study, tmp_path):
    reused, direct = (
        run_without_report(
            study,
            tmp_path / "run",
            build_overrides(samples__lesions=1, interventions__methods=methods),
        ).results()
        for methods in (["erase"], [])
    )
    pd.testing.assert_frame_equal(reused.naming, direct.naming)


def test_hidden_names_control_equals_study_of_hidden_texts(study, tmp_path):
    overrides = build_overrides(interventions__methods=[])
    texts = overrides["data"]["texts"].assign(
        split=np.resize(["train", "train", "dev", "test"], 108)
    )
    hidden = texts.assign(text=texts["text"].str.replace(r"\bw[0-8]\w*", "...", regex=True))
    texts["text"] += [f" w9 {'is ' * index}" for index in range(108)]
    hidden["text"] += [f" w9 {'is ' * index}" for index in range(108)]
    hidden_test = texts.mask(texts["split"] == "test", hidden)
    original, reference, test_reference = (
        run_without_report(study, tmp_path / name, overrides | {"data.texts": table}).results()
        for name, table in {"original": texts, "reference": hidden, "test": hidden_test}.items()
    )
    np.testing.assert_allclose(original.hidden_words["hidden_auc"], test_reference.naming["auc"])
    actual, expected = (
        r.baseline_gains.query("baseline == 'hidden names'") for r in (original, reference)
    )
    np.testing.assert_allclose(actual["baseline_r"], expected["r"], atol=1e-4)


def test_controls_use_same_sample_on_both_sides(study, tmp_path):
    overrides = build_overrides(interventions__methods=[])
    sampled, small = (
        run_without_report(study, tmp_path / key, overrides | {f"samples.{key}": 4})
        .results()
        .baseline_gains.query("baseline in ['shuffled words', 'untrained model']")
        for key in ("controls", "train")
    )
    pd.testing.assert_frame_equal(sampled, small, atol=1e-4)


@given(st.text("ab 喜怒哀楽\n", max_size=30), st.integers(0, 9))
def test_shuffle_words_keeps_characters_and_is_deterministic(text, seed):
    shuffled = shuffle_words(text, seed)
    assert Counter(shuffled) == Counter(text)
    assert shuffled == shuffle_words(text, seed)


@pytest.mark.parametrize("text", ["one two three four five six", "今日はとても嬉しかった"])
def test_shuffle_words_changes_order(text):
    assert shuffle_words(text, 0) != text


def test_study_without_texts_shares_sentences_and_withholds_needed(study, tmp_path):
    sentences = [f"w{30 + index} {{name}}" for index in range(20)]
    overrides = build_overrides(data__texts="none", task__sentences=sentences, samples__train=4)
    naming = read_inputs(affectscope.load_study(study, overrides).settings).naming
    carriers = {tuple(text.split()[0] for text in naming.get_texts(own)) for own in naming.training}
    run = affectscope.run(study, tmp_path / "run", overrides, progress=False)

    assert len(carriers) == 1
    assert "Texts: 36 train, 18 dev, 54 test" in str(affectscope.check(study, overrides))
    assert "in the same 12 sentences" in (run.path / "report.html").read_text()
    assert set(run.results().findings.query("question == 'needed'")["verdict"]) == {"cannot_tell"}


def test_dev_only_shows_dev_auc_and_no_test_result(study, tmp_path):
    trial = affectscope.run(
        study, tmp_path / "run", build_overrides(task__dev_only=True), progress=False
    )
    results = trial.results()
    page = (trial.path / "report.html").read_text()

    assert set(results) == {
        "template_scores",
        "texts",
        "attribute_scores",
        "reliability",
        "participants",
    }
    assert trial.stage_names() == ["states", "answers"]
    assert "mean AUC on the dev texts" in page
    other_template = build_overrides(task__dev_only=True, task__template="{text} is")
    other = run_without_report(study, tmp_path / "other", other_template)
    comparison = affectscope.compare([trial, other], tmp_path / "comparison").read_text()
    assert comparison.count("mean AUC on the dev texts") == 2
    full = run_without_report(study, tmp_path / "run", build_overrides()).results()
    np.testing.assert_allclose(results.template_scores["dev_auc"], full.naming["dev_auc"])


def test_text_ratings_exclude_texts_that_give_vectors(study):
    texts = toy_texts(CONCEPTS).rename_axis("id").reset_index()
    texts["split"] = np.resize(["train", "train", "dev", "test"], len(texts))
    rated = pd.DataFrame({"id": texts["id"], "warmth": texts["text"].str.len()})

    def read_scores(table):
        overrides = build_overrides(data__texts=texts, data__text_ratings=table)
        return read_inputs(affectscope.load_study(study, overrides).settings).human.scores["warmth"]

    held_out = texts["split"] != "train"
    expected = rated["warmth"][held_out].groupby(texts["label"]).mean()
    assert read_scores(rated).to_dict() == pytest.approx(expected.to_dict())
    with pytest.raises(InputError, match="rates no dev or test text of 'w0'"):
        read_scores(rated[~held_out | (texts["label"] != "w0")])


def test_embeddings_baseline_uses_task_names(study, tmp_path):
    names = {concept: f"w{20 + index}" for index, concept in enumerate(CONCEPTS)}
    overrides = build_overrides(task__names=names, interventions__methods=[])
    run = run_without_report(study, tmp_path / "run", overrides)
    source = open_model(str(tmp_path / "model"))
    tokens = source.tokenizer.convert_tokens_to_ids(list(names.values()))
    expected = load_stock_model(source).get_input_embeddings().weight[tokens].detach()
    np.testing.assert_allclose(run.shards("embeddings").load("names")["vectors"], expected)
