"""The lesions of the prompts' answer position, from the texts to the stored answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from stock import plain_model, stock_answer, stock_held_margin
from toy_study import run_without_report, write_toy_study

import affectscope
from affectscope.neurons.inputs import read_inputs
from affectscope.neurons.prompts.tracking import build_prompt_designs
from affectscope.neurons.prompts.tuning import gather

FEW = {"interventions.controls": 5, "samples.train": 2}


@pytest.mark.parametrize("layout", ["readout", "joint"])
def test_the_stored_answers_match_hooks(tmp_path, layout):
    study = affectscope.load_study(write_toy_study(tmp_path), FEW | {"prompts.layout": layout})
    run, inputs = run_without_report(study, tmp_path / "run"), read_inputs(study.settings)
    recipe, shards = inputs.recipe, run.shards("interventions")
    fold = build_prompt_designs(study.settings, recipe, inputs.human.scores)[0].folds[0]
    prompts = torch.tensor(gather(run.shards("prompts"), [2], "prompts")[:, 0])
    stock, tokens = (
        (plain_model(recipe.source), recipe.source.tokenizer, recipe.prompts),
        recipe.corpus.tokens,
    )

    pairs = zip(recipe.output_sample.pairs.concepts, recipe.output_sample.pairs.texts, strict=True)
    means = torch.stack([stock_answer(*stock, prompts[c], tokens[t])[2] for c, t in pairs]).mean(0)
    held = torch.tensor(
        np.isin(np.arange(288), run.shards("masks").load("0")["neurons"][1])
    ).float()
    lesion = (1 - held).view(3, 96), (held * means).view(3, 96)
    second_text = tokens[fold.texts[1]]  # which falls to the second seed
    expected = [stock_held_margin(*stock, prompts[c], second_text, lesion) for c in fold.concepts]

    found = shards.load(next(unit for unit in shards.units if unit.startswith("0-1-")))["margins"]
    np.testing.assert_allclose(found[0, 2], expected, atol=1e-4)
    assert np.abs(found[0, 2] - found[0, 0]).max() > 1e-3


def test_cores_change_no_effect_and_the_test_can_be_left_out(tmp_path):
    study = write_toy_study(tmp_path)
    one, three = (
        run_without_report(study, tmp_path / f"{n}", FEW | {"execution.cores": n}).results()
        for n in (1, 3)
    )
    pd.testing.assert_frame_equal(one.interventions, three.interventions, check_exact=True)
    assert set(one.interventions["method"]) == {"lesion"}

    without = run_without_report(study, tmp_path / "1", FEW | {"interventions.methods": []})
    assert set(one) - set(without.results()) == {
        "interventions",
        "dissociation",
        "intervention_link",
    }
