import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_study import CONCEPTS, toy_texts, write_toy_study

import affectscope
from affectscope import InputError
from affectscope.neurons.corpus import LabelledTexts, balanced_sample
from affectscope.neurons.prompts import tuning
from affectscope.neurons.prompts.learners import EPSILON, AdamW
from affectscope.neurons.prompts.recipe import read_recipe
from affectscope.neurons.text_controls import hide_words


@given(st.integers(0, 1000), st.none() | st.integers(1, 30))
def test_samples_are_balanced_with_true_negatives_from_their_own_split(seed, limit):
    generator = np.random.default_rng(seed)
    present = generator.random((200, 3)) < [0.1, 0.4, 0.8]
    present[:2] = [[True], [False]]
    split = np.array(["test", "test", *generator.choice(["train", "test"], 198)])
    texts = LabelledTexts(["a", "b", "c"], [""] * 200, present, split, 0, ~present.any(axis=1))

    sample = balanced_sample(texts, "test", limit, seed)

    assert set(split[sample.pairs.texts]) == {"test"}
    for concept in range(3):
        chosen = sample.pairs.texts[sample.pairs.concepts == concept]
        labels = present[split == "test", concept]
        assert (
            len(set(chosen)) == len(chosen) == 2 * min(labels.sum(), (~labels).sum(), limit or 200)
        )
        assert present[chosen, concept].mean() == 0.5


def test_an_epoch_shows_each_positive_once(tmp_path):
    overrides = {"prompts.shared": False, "tuning": {"epochs": 2, "batch": 4}}
    settings = affectscope.load_study(write_toy_study(tmp_path), overrides).settings
    recipe = read_recipe(settings, CONCEPTS)

    for group in recipe.groups().values():
        draws = recipe.draws(group)
        present = recipe.corpus.present[draws, group.concepts[0]]
        assert (present == [True, True, False, False]).all()
        assert set(recipe.corpus.split[draws].flat) == {"train"}
        assert set(np.unique(draws[:, 0, :2], return_counts=True)[1]) == {2}
        assert (draws[:, 0] != draws[:, 1]).any()


def test_adamw_matches_torch():
    generator = torch.Generator().manual_seed(0)
    value = torch.zeros(3, 4)
    ours = AdamW(value, 0.1, 0.3, bias_correction=True)
    theirs = torch.optim.AdamW([value], lr=0.1, weight_decay=0.3, eps=EPSILON)
    for _ in range(5):
        value.grad = torch.randn(3, 4, generator=generator)
        ours.step(value.grad, 1)
        theirs.step()
    torch.testing.assert_close(ours.value, value)


def test_without_bias_correction_the_first_update_is_larger():
    ours = AdamW(torch.zeros(1), 0.1, 0, bias_correction=False)
    ours.step(torch.ones(1), 1)
    assert ours.value.item() == pytest.approx(-0.1 * 0.1 / 0.001**0.5, rel=1e-3)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
def test_prompts_learn_the_labels_and_only_real_ones(tmp_path, shuffled, shared):
    study = write_toy_study(tmp_path, "llama")
    texts = toy_texts(CONCEPTS[:2], each=400)
    if shuffled:
        texts["label"] = np.random.default_rng(0).permutation(texts["label"])
    texts.to_csv(tmp_path / "texts.csv", index=False)
    overrides = {
        "data.concepts": CONCEPTS[:2],
        "prompts": {"shared": shared, "seeds": [1]},
        "tuning": {"steps": 120, "batch": 16, "learning_rate": 0.05},
        "samples.lesions": "all",
    }

    accuracy = affectscope.lesion(study, tmp_path / "run", {}, overrides)["accuracy"].mean()

    assert abs(accuracy - 0.5) < 0.1 if shuffled else accuracy > 0.8


def stored_start(out, seed):
    return np.load(next(out.glob(f"stages/prompts-*/seed-{seed}.npz")))["start"]


def test_a_neutral_start_is_one_prompt_and_only_its_slot_comes_to_differ(tmp_path):
    study, out = write_toy_study(tmp_path), tmp_path / "run"
    prompts = affectscope.tune(study, out, progress=False)["prompts"].to_numpy()
    start, other_seed = stored_start(out, 1), stored_start(out, 2)

    assert (start == start[0]).all()
    assert not np.allclose(start, other_seed)
    assert np.ptp(prompts, axis=0).any(axis=(0, 2)).tolist() == [False, True, False]


def test_the_neutral_start_is_the_mean_of_prompts_tuned_from_the_data(tmp_path):
    study = write_toy_study(tmp_path)
    affectscope.tune(study, tmp_path / "neutral", {"tuning.steps": 8}, progress=False)
    practice = {"prompts.start": "data", "tuning": {"steps": 4, "checkpoints": 1}}
    expected = affectscope.tune(study, tmp_path / "data", practice, progress=False)["prompts"]

    start = stored_start(tmp_path / "neutral", 1)
    np.testing.assert_allclose(start[0, 0], expected.sel(seed=1).mean("concept"), atol=1e-6)


def test_seeds_are_tuned_side_by_side_with_the_same_result(tmp_path, monkeypatch):
    study = write_toy_study(tmp_path)
    alone = affectscope.tune(study, tmp_path / "one", {"execution.cores": 2}, progress=False)
    meeting, tune = threading.Barrier(2, timeout=60), tuning.tune
    monkeypatch.setattr(tuning, "tune", lambda *given: (meeting.wait(), tune(*given))[1])

    together = affectscope.tune(study, tmp_path / "two", {"execution.cores": 4}, progress=False)

    assert together.equals(alone)


def test_a_seed_that_fails_stops_the_others(tmp_path, monkeypatch):
    meeting, stopped = threading.Barrier(2, timeout=60), []

    def tune(engine, recipe, group, cache, worker):
        meeting.wait()
        if group.seeds == [2]:
            raise InputError("Tuning diverged.")
        with pytest.raises(CancelledError):
            for _ in range(6000):
                worker.advance(0)
                time.sleep(0.01)
        stopped.append(group.seeds)
        return {}

    monkeypatch.setattr(tuning, "tune", tune)
    with pytest.raises(InputError, match="diverged"):
        affectscope.tune(write_toy_study(tmp_path), tmp_path / "run", {"execution.cores": 4})
    assert stopped == [[1]]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"prompts": {"start": "neutral", "shared": False}}, "needs shared"),
        ({"tuning.steps": 0}, "all alike"),
    ],
)
def test_a_neutral_start_needs_a_base_and_some_tuning(tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        affectscope.load_study(write_toy_study(tmp_path), overrides)


def test_hidden_words_take_their_endings_with_them():
    texts = ["Joyful, but I enjoy no joy.", "我很高兴啊", "c++ (x)"]
    assert hide_words(texts, ["joy", "高兴", "c++"]) == [
        "..., but I enjoy no ....",
        "我很...啊",
        "... (x)",
    ]
