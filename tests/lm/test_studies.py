"""Families that the packed engine does not know, from a study file to its report."""

import os

import numpy as np
import pytest
from scipy.special import softmax
from stock import plain_model, stock_names
from tiny import STOCK_CONFIGS
from toy_study import CONCEPTS, run_without_report, write_toy_study

import affectscope
from affectscope import InputError
from affectscope.neurons.inputs import read_inputs

NAMES = {
    "task": {
        "ask": "names",
        "template": "{text} . it is",
        "names": {concept: f"w1{number}" for number, concept in enumerate(CONCEPTS)},
    },
    "interventions": {
        "methods": ["erase", "steer", "lesion"],
        "controls": 2,
        "deals": 1,
        "doses": [2],
    },
    "samples": {"train": 4, "dev": 1, "test": 2},
}
REAL = ["EleutherAI/pythia-160m", "answerdotai/ModernBERT-base"]


def section_ids(run):
    """The whole report, but for drawing its figures."""
    return {section.id for section in run.kind.sections(run.results())}


def assert_predicts_as_hooks(run, study, text, tolerance=1e-4):
    naming = read_inputs(study.settings).naming
    (question,), _ = naming.answers.template.questions([text], 50)
    scores = stock_names(plain_model(naming.source), question, naming.answers.names.spellings)
    expected = softmax(scores - run.results().facts["name_means"])
    predicted = affectscope.predict(run, [text]).filter(like="p_").iloc[0]
    np.testing.assert_allclose(predicted, expected, atol=tolerance)


@pytest.mark.parametrize("model_type", [name for name in STOCK_CONFIGS if name != "mixtral"])
def test_a_study_of_names_reaches_its_report(tmp_path, model_type):
    study = affectscope.load_study(write_toy_study(tmp_path, model_type), NAMES)
    run = run_without_report(study, tmp_path / "run")

    assert {"layers", "interventions", "explorer", "methods"} <= section_ids(run)
    assert set(run.results().interventions["method"]) == {"erase", "steer", "lesion"}
    assert run.results().facts["n_neurons"] == 3 * (128 if model_type == "bloom" else 96)
    assert_predicts_as_hooks(run, study, "w1 w40 w41 w42 w43")


def test_a_mixture_of_experts_has_layers_and_directions_and_says_what_it_lacks(tmp_path):
    path = write_toy_study(tmp_path, "mixtral")
    study = affectscope.load_study(path, NAMES)
    run = affectscope.run(study, tmp_path / "run", progress=False)

    assert set(run.results().interventions["method"]) == {"erase", "steer"}
    assert set(run.results().layer_rsa["layer"]) == {0, 1, 2}
    page = (run.path / "report.html").read_text()
    assert "the neuron explorer are left out" in page
    assert "A lesion held" not in page
    assert_predicts_as_hooks(run, study, "w1 w40 w41")
    for overrides in ({}, NAMES | {"geometry.site": "neurons"}):
        with pytest.raises(InputError, match="needs plain feed-forward neurons"):
            affectscope.check(path, overrides)


@pytest.mark.parametrize("model_type", ["gemma2", "deberta-v2"])
def test_a_study_of_prompts_reaches_its_report(tmp_path, model_type):
    extras = {"untrained_model": True, "hide_words": True}
    overrides = {"size": "smoke", "extras": extras, "model.precision": "bf16"}
    run = run_without_report(write_toy_study(tmp_path, model_type), tmp_path / "run", overrides)

    assert {"lesions", "representations", "methods"} <= section_ids(run)
    assert run.results().attribute_effects["drop"].notna().all()


@pytest.mark.skipif(not os.environ.get("AFFECTSCOPE_TEST_MODELS"), reason="downloads models")
@pytest.mark.parametrize("name", REAL)
def test_real_weights_reach_their_report(tmp_path, name):
    overrides = NAMES | {"model.name": name, "task": {"ask": "names"}}
    study = affectscope.load_study(write_toy_study(tmp_path), overrides)
    run = affectscope.run(study, tmp_path / "run", progress=False)

    assert 'id="interventions"' in (run.path / "report.html").read_text()
    assert_predicts_as_hooks(run, study, "We won!", 1e-3)
