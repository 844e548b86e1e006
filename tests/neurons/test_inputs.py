"""Faults in a neuron study's inputs stop it before weights load, with a message that names them."""

import pandas as pd
import pytest
import transformers
from toy_study import CONCEPTS, run_without_report, write_toy_study

import affectscope


@pytest.fixture
def study(tmp_path):
    return write_toy_study(tmp_path)


def refusal(study, overrides=None):
    (study.parent / "model" / "model.safetensors").unlink()
    with pytest.raises(affectscope.InputError) as error:
        affectscope.run(study, study.parent / "run", overrides)
    assert not (study.parent / "run").exists()
    return str(error.value)


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


@pytest.mark.parametrize(
    "overrides, expected",
    [
        ({"data.texts": "nowhere.csv"}, "nowhere.csv"),
        ({"lesions.contrls": 3}, "Did you mean 'controls'?"),
        ({"tuning.steps": "many"}, "tuning.steps is 'many'"),
        ({"tuning.epochs": 2}, "prompts.shared"),
        ({"prompts.seeds": [1, 1]}, "listed twice"),
        ({"prompts.answers": ["no", "it is"]}, "'it is' is not one token"),
        ({"prompts.answers": ["no", "ja"]}, "'ja' is not one token"),
        ({"prompts.answers": ["no", "NO"]}, "the same token"),
        ({"prompts.length": 126}, "no room"),
        ({"lesions.sizes": [4000]}, "the model has 288"),
        ({"data.attributes": ["valance"]}, "valence"),
        ({"extras.words": {"joi": ["w0"]}}, "joi"),
        ({"model.name": "/no/such/model"}, "'/no/such/model'"),
        ({"execution.memory_gb": 0.1}, "execution.memory_gb allows 0.1"),
        ({"kind": "neuron"}, "neurons, appraisal"),
    ],
)
def test_a_wrong_setting_is_named(study, overrides, expected):
    assert expected in refusal(study, overrides)


@pytest.mark.parametrize(
    "file, change, expected",
    [
        ("texts.csv", lambda t: t.drop(index=range(7)), "too few texts for 'joy'"),
        ("texts.csv", lambda t: t.assign(label=t["label"] + ",joy"), "every train text"),
        ("texts.csv", lambda t: t.assign(label=["envy", *t["label"][1:]]), "'envy'"),
        ("ratings.csv", lambda t: t[t["concept"] != "fear"], "fear"),
        ("similarity.csv", lambda t: t[~t.eq("fear").any(axis=1)], "fear"),
    ],
)
def test_a_concept_that_a_table_lacks_is_named(study, file, change, expected):
    edit(study.parent / file, change)
    assert expected in refusal(study)


def test_a_rated_concept_without_texts_is_left_out_unless_it_is_listed(study):
    edit(study.parent / "texts.csv", lambda texts: texts[texts["label"] != "fear"])
    assert "other concepts left out: 1 ('fear')" in str(affectscope.check(study))
    assert "no text labelled 'fear'" in refusal(study, {"data.concepts": CONCEPTS})


def test_an_unsupported_family_is_named(study):
    transformers.T5Config().save_pretrained(study.parent / "model")
    assert "'t5' model" in refusal(study)


def test_a_model_without_its_head_is_refused(study, tmp_path):
    transformers.AutoModel.from_pretrained(tmp_path / "model").save_pretrained(tmp_path / "model")
    with pytest.raises(affectscope.InputError, match="language-model head"):
        affectscope.tune(study, tmp_path / "run")


def test_empty_and_overlong_texts_are_scored_and_counted(study, tmp_path):
    def change(texts):
        texts["split"] = ["train", "train", "dev", "test"] * (len(texts) // 4)
        texts.loc[[3, 7], "text"] = ["", "w0 w31 " * 5000]
        return texts

    edit(tmp_path / "texts.csv", change)
    results = run_without_report(study, tmp_path / "run").results()

    assert results["texts"].set_index("split").loc["test"].tolist() == [18, 1, 1]
    assert (results["accuracy"]["n"] == 6).all()


def test_check_needs_no_weights_and_warns_of_days(study):
    (study.parent / "model" / "model.safetensors").unlink()

    short = affectscope.check(study)
    long = affectscope.check(
        study, {"tuning": {"steps": 10**6, "batch": 1024}, "prompts.length": 99}
    )

    assert "12 prompts of 3 vectors" in str(short)
    assert "more than a day" in str(long)
    assert "more than a day" not in str(short)
