"""The engine against stock transformers."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from stock import ROUNDING, plain_model, stock_answer, stock_held_margin
from tiny import BACKENDS, save_tiny_model, tiny_tokenizer

from affectscope.lm.answers import Hold
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.layouts import Layout
from affectscope.lm.loading import load_network
from affectscope.lm.prompt_answers import PromptReading
from affectscope.lm.recording import prompt_activations
from affectscope.lm.source import open_model
from affectscope.neurons.settings import Prompts

REAL = [
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M",
    "EleutherAI/pythia-160m",
    "answerdotai/ModernBERT-base",
]
needs_hub = pytest.mark.skipif(
    not os.environ.get("AFFECTSCOPE_TEST_MODELS"), reason="downloads models"
)
TEXTS = ["w1 w2 w3 , I am so glad", "", "w4 thank you", "w5 w6 oh", "w7 what a long day it was"]
PAIRS = Pairs(np.array([0, 1, 1, 0, 1, 0, 0]), np.array([0, 0, 1, 2, 3, 3, 4]))


@pytest.fixture(
    scope="module",
    params=[
        *(case for case in BACKENDS if case[0] != "mixtral"),
        *(pytest.param((name, None), marks=needs_hub) for name in REAL),
    ],
    ids=str,
)
def loaded(request, tmp_path_factory):
    name, backend = request.param
    source = open_model(
        name if name in REAL else save_tiny_model(tmp_path_factory.mktemp("m"), name)
    )
    source = source if name in REAL else replace(source, tokenizer=tiny_tokenizer())
    return source, plain_model(source), load_network(replace(source, backend=backend))


@pytest.fixture(params=[("readout", "model"), ("joint", "model"), ("joint", "zero")], ids="-".join)
def case(request, loaded):
    source, model, network = loaded
    if source.name == "FacebookAI/xlm-roberta-base" and request.param[1] == "zero":
        pytest.skip("no reference to 1e-4: here stock fp32 is itself 0.002 from stock fp64")
    settings = Prompts(layout=request.param[0], positions=request.param[1])
    shape = 2, 2, 3, source.config.hidden_size
    prompts = np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)

    def stock(prompt, text, lesion=None, twin=stock_answer):
        return twin(model, source.tokenizer, settings, torch.as_tensor(prompt), text, lesion)

    engine = Engine(network, Layout.of(source, settings))
    return source, engine, prompts, source.encode(TEXTS, 20)[0], stock


@pytest.mark.parametrize("dose, centred", [(1, False), (0, False), (0, True), (1.5, True)])
def test_answers_match_under_any_lesion(case, dose, centred):
    source, engine, prompts, texts, stock = case
    if source.name in REAL and centred:
        pytest.skip("the tiny models cover this")
    generator = np.random.default_rng(1)
    neurons = generator.choice(source.n_neurons, source.n_neurons // 9, replace=False)
    if source.name not in REAL:  # one layer loses most of its width
        neurons = np.union1d(neurons, np.arange(100, 170))
    baseline = generator.normal(size=source.n_neurons) if centred else None
    gains = torch.ones(source.n_neurons)
    gains[neurons] = dose
    constants = (1 - gains) * torch.tensor(baseline if centred else 0.0).float()
    lesion = gains.view(source.n_layers, -1), constants.view(source.n_layers, -1)

    ours = engine.lesioned(neurons, dose, baseline).margins(prompts, texts, PAIRS)

    for row, (concept, text) in enumerate(zip(PAIRS.concepts, PAIRS.texts, strict=True)):
        logits, _, _ = stock(prompts[concept, row % 2], texts[text], lesion)
        assert ours[row, row % 2] == pytest.approx(
            logits.diff().item(), abs=ROUNDING.get(source.name, 1e-4)
        )


@pytest.mark.parametrize("first", [0, 1])
def test_answers_match_with_the_answer_position_alone_lesioned(case, first):
    source, engine, prompts, texts, stock = case
    if source.name in REAL and not first:
        pytest.skip("the tiny models cover this")
    generator, shape = np.random.default_rng(1), (source.n_layers, source.layer_width)
    allowed = np.arange(first * source.layer_width, source.n_neurons)
    masks = np.array([generator.choice(allowed, len(allowed) // 9, replace=False) for _ in "ab"])
    values = generator.normal(0, 0.2, shape).astype(np.float32)
    held = torch.tensor(np.isin(np.arange(source.n_neurons), masks[1]).reshape(shape)).float()
    pairs, close = PAIRS[np.array([4, 0, 1])], {"abs": ROUNDING.get(source.name, 1e-4)}

    reading = PromptReading(engine, prompts[:, 0], texts, pairs)
    ours = reading.lesioned(Hold(range(first, source.n_layers), masks, values))

    for row, (concept, text) in enumerate(zip(pairs.concepts, pairs.texts, strict=True)):
        asked = prompts[concept, 0], texts[text]
        logits, _, neurons = stock(*asked)
        assert reading.margins[row] == pytest.approx(logits.diff().item(), **close)
        assert (reading.neurons[row].flatten() - neurons).abs().max() < 1e-3 * neurons.abs().max()
        lesion = 1 - held, held * torch.tensor(values)
        assert ours[row, 1] == pytest.approx(stock(*asked, lesion, stock_held_margin), **close)
    assert np.abs(ours[:, 1] - reading.margins).max() > 10 * close["abs"]


def test_prompt_gradients_match(case):
    source, engine, prompts, texts, stock = case
    chosen, present = np.array([[0, 1], [2, 4]]), np.array([[True, False], [False, True]])
    vectors = torch.tensor(prompts[:, 0])

    ours = prompt_gradients(engine, vectors, texts, chosen, present)

    for number, prompt in enumerate(vectors.clone()):
        prompt = prompt.clone().requires_grad_()
        logits = torch.stack([stock(prompt, texts[text])[0] for text in chosen[number]])
        torch.nn.functional.cross_entropy(logits, torch.tensor(present[number]).long()).backward()
        assert (ours[number] - prompt.grad).abs().max() <= ROUNDING.get(source.name, 1e-4) * max(
            1, prompt.grad.abs().max()
        )
        assert prompt.grad.abs().max() > 1e-3


def test_recorded_neurons_match(case):
    source, engine, prompts, _, stock = case
    before = prompt_activations(engine, prompts[0], before=True)
    after = prompt_activations(engine, prompts[0])

    assert after.shape == (2, source.n_neurons)
    close = ROUNDING.get(source.name, 1e-4)
    _, stock_before, stock_after = stock(prompts[0, 1], None)
    np.testing.assert_allclose(before[1], stock_before, atol=close, rtol=close)
    np.testing.assert_allclose(after[1], stock_after, atol=close, rtol=close)
