"""Names and interventions at the answer position, against stock transformers with hooks."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from stock import ROUNDING, plain_model, stock_names, stock_pass
from tiny import BACKENDS, save_tiny_model, tiny_tokenizer

from affectscope import InputError
from affectscope.lm.answers import Hold, Reading, Shift
from affectscope.lm.loading import load_network
from affectscope.lm.questions import Template
from affectscope.lm.source import open_model

TEXTS = ["w1 w2 w3 w4 w5 w6", "w7", "w8 w9 w10"]
WORDS = ["w20", "w21 w22", "w21 w23 w24", "w25 w26", "w21"]
REAL = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/roberta-base",
    "EleutherAI/pythia-160m",
    "answerdotai/ModernBERT-base",
]
CASES = [(*case, {}) for case in BACKENDS] + [("deberta-v2", "padded", {"conv_kernel_size": 3})]


def assert_matches_hooks(source, template, texts, words, tolerance=1e-4):
    model, rng = plain_model(source), np.random.default_rng(0)
    questions, network = template.questions(texts, 50)[0], load_network(source)
    names, reading = template.names(words), Reading(network, questions, pooled=True)
    _, n_layers, size = reading.states["residual"].shape
    write, read = rng.normal(size=(2, 2, n_layers, size)).astype(np.float32) / size**0.5
    width = source.layer_width
    values = rng.normal(size=(n_layers, width)).astype(np.float32) / 4
    held = np.stack([rng.permutation(n_layers * width)[: n_layers * 9] for _ in range(2)])

    def erase(k, layers):
        def change(layer, x):
            along = (x - torch.tensor(read[0, layer])) @ torch.tensor(read[k, layer])
            return x + along * torch.tensor(write[k, layer]) if layer in layers else x

        return change, None

    def steer(k, layers):
        return lambda layer, x: x + torch.tensor(write[k, layer]) * (layer in layers), None

    def hold(k, layers):
        def change(layer, x):
            chosen = np.isin(layer * width + np.arange(width), held[k]) & (layer in layers)
            return torch.where(torch.tensor(chosen), torch.tensor(values[layer]), x)

        return None, change

    cases = [(None, lambda k, layers: (), None)]
    for layers in (range(2), range(n_layers - 1, n_layers)):
        cases += [
            (Shift(layers, write[:, layers], read[:, layers], read[0, layers]), erase, layers),
            (Shift(layers, write[:, layers]), steer, layers),
            *[(Hold(layers, held, values), hold, layers)] * bool(width),
        ]
    for change, hooks, layers in cases:
        found = reading.scores(names, change)
        for (text, k), _ in np.ndenumerate(found[..., 0]):
            expected = stock_names(model, questions[text], names.spellings, *hooks(k, layers))
            np.testing.assert_allclose(
                found[text, k] - found[text, k].mean(), expected, atol=tolerance
            )
    narrow = Reading(network, questions)
    for text, question in enumerate(questions):
        _, *states = stock_pass(model, question.tokens, question.answer)
        for site, expected in zip(("residual", "neurons"), states, strict=True):
            if expected is None:
                assert site not in narrow.states
                continue
            close = {"atol": 1e-4 * float(expected.abs().max()), "rtol": 0}
            torch.testing.assert_close(
                narrow.states[site][text], expected[:, question.answer], **close
            )
            pooled = expected[:, question.text].mean(1)
            torch.testing.assert_close(reading.states[f"pooled {site}"][text], pooled, **close)


@pytest.mark.parametrize(("model_type", "backend", "settings"), CASES, ids=str)
def test_every_family_matches_hooks(tmp_path, model_type, backend, settings):
    source = open_model(save_tiny_model(tmp_path, model_type, **settings), backend=backend)
    source = replace(source, tokenizer=tiny_tokenizer())
    template = Template.of(source, "w30 : {text} . it is", False)
    assert_matches_hooks(source, template, TEXTS[:2], WORDS)


@pytest.mark.skipif(not os.environ.get("AFFECTSCOPE_TEST_MODELS"), reason="downloads a model")
@pytest.mark.parametrize("name", REAL)
def test_real_weights_match_hooks(name):
    source = open_model(name)
    template = Template.of(source, 'Comment: "{text}"\nThe writer feels', "Instruct" in name)
    assert_matches_hooks(
        source, template, ["We won!"], ["joy", "Schadenfreude"], ROUNDING.get(name, 2e-4)
    )
    names = template.names(["喜悦", "喜欢", "joy"])
    spelt = [source.tokenizer.decode(list(tokens)).strip() for tokens in names.spellings]
    assert spelt == ["喜悦", "喜欢", "joy"]


def test_only_the_tokens_that_tell_names_apart_are_changed(tmp_path):
    source = open_model(save_tiny_model(tmp_path, "llama"))
    names = Template.of(source, "{text} is", False).names(WORDS)
    assert [len(name) for name in names.choice([0, 1, 2, 3]).spellings] == [1, 2, 2, 1]
    assert names.choice([0, 2, 3]).nodes == [()]


def test_a_typed_mask_stays_text_and_a_long_text_is_cut(tmp_path):
    source = open_model(save_tiny_model(tmp_path))
    questions, cut = Template.of(source, "{text} is {name} ?", False).questions(
        ["w1 <mask>", "w2 " * 99], 9
    )
    assert [list(one.tokens).count(source.tokenizer.mask_token_id) for one in questions] == [1, 1]
    assert list(cut) == [False, True]
    assert (questions[1].answer, questions[1].text) == (10, slice(0, 9))


@pytest.mark.parametrize(
    ("words", "message"), [(["w1", "W1"], "tell it from"), (["zzz"], "spell it")]
)
def test_names_that_cannot_be_answers_are_refused(tmp_path, words, message):
    source = open_model(save_tiny_model(tmp_path, "gpt2"))
    with pytest.raises(InputError, match=message):
        Template.of(source, "{text} is", False).names(words)
    with pytest.raises(InputError, match="chat template"):
        Template.of(source, "{text}\nis", True)
