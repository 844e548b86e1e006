"""No way of batching, caching or sharing out the work changes an answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stock import DOWN, modules
from tiny import tiny_model, tiny_tokenizer

from affectscope.lm import attention, batches
from affectscope.lm.attention import Dropout
from affectscope.lm.batches import across_cores
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.families import build_network
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.layouts import Layout
from affectscope.lm.linear import Products
from affectscope.lm.recording import neuron_outputs, text_activations
from affectscope.lm.source import ModelSource
from affectscope.lm.text_cache import TextCache
from affectscope.neurons.settings import Prompts

GENERATOR = np.random.default_rng(0)
TEXTS = [GENERATOR.integers(14, 74, length) for length in GENERATOR.integers(0, 30, 60)]
PROMPTS = GENERATOR.normal(0, 0.3, (3, 15, 4, 32)).astype(np.float32)
PAIRS = Pairs(GENERATOR.integers(0, 3, 90), GENERATOR.integers(0, 60, 90))


def make_engine(model_type, layout, dtype=torch.float32):
    model = tiny_model(model_type)
    source = ModelSource("tiny", "", model.config, tiny_tokenizer())
    network = build_network(model, source.family, Products(dtype))
    return Engine(network, Layout.of(source, Prompts(layout=layout)))


@pytest.fixture(scope="module", params=["roberta", "llama"])
def model_type(request):
    return request.param


@pytest.fixture(scope="module", params=["joint", "readout"])
def engine(request, model_type):
    return make_engine(model_type, request.param)


def test_a_text_scores_the_same_alone_and_in_any_batch(engine, monkeypatch):
    with across_cores(2, engine.network.device) as each:
        together = replace(engine, each=each).margins(PROMPTS, TEXTS, PAIRS)
    monkeypatch.setattr(batches, "PROCESSOR_ROWS", 65_536)
    np.testing.assert_allclose(engine.margins(PROMPTS, TEXTS, PAIRS), together, atol=1e-5)
    for pair in range(0, 90, 9):
        alone = engine.margins(PROMPTS[:, [pair % 15]], TEXTS, PAIRS[np.array([pair])])
        assert alone.item() == pytest.approx(together[pair, pair % 15], abs=1e-5)


def test_the_single_attention_launch_of_a_gpu_gives_the_same(engine, monkeypatch):
    def answers_and_gradients():
        chosen = np.arange(24).reshape(3, 8)
        gradients = prompt_gradients(engine, torch.tensor(PROMPTS[:, 0]), TEXTS, chosen, chosen < 9)
        return engine.margins(PROMPTS[:, :2], TEXTS, PAIRS), gradients

    expected = answers_and_gradients()
    monkeypatch.setitem(attention.MOST_RUNS, "cpu", 0)
    torch.testing.assert_close(answers_and_gradients(), expected, atol=1e-5, rtol=1e-4)


def test_the_variable_length_kernel_is_given_each_text_alone(monkeypatch):
    def plain_kernel(queries, keys, values, bounds, key_bounds, longest, longest_key):
        assert (bounds.dtype, longest) == (torch.int32, bounds.diff().max())
        calls.append(longest)
        parts = (
            x.transpose(0, 1).split(bounds.diff().tolist(), 1) for x in (queries, keys, values)
        )
        mixed = map(torch.nn.functional.scaled_dot_product_attention, *parts)
        return torch.cat(list(mixed), 1).transpose(0, 1)

    engine, calls = make_engine("roberta", "readout"), []
    expected = engine.margins(PROMPTS[:, :1], TEXTS, PAIRS)
    monkeypatch.setitem(attention.MOST_RUNS, "cpu", 0)
    monkeypatch.setattr(attention, "_has_flash_kernel", lambda queries: True)
    monkeypatch.setattr(attention, "varlen_attn", plain_kernel)
    np.testing.assert_allclose(engine.margins(PROMPTS[:, :1], TEXTS, PAIRS), expected, atol=1e-5)
    assert calls


@pytest.mark.parametrize("memory", [0, 1e9], ids=["on disk", "in memory"])
def test_cached_texts_give_the_same_to_their_precision(model_type, memory, tmp_path):
    engine = make_engine(model_type, "readout")
    cache = TextCache(engine, TEXTS, np.unique(PAIRS.texts), memory, tmp_path, lambda share: None)
    cached = engine.margins(PROMPTS, TEXTS, PAIRS, recall=cache.recall)
    exact = engine.margins(PROMPTS, TEXTS, PAIRS)
    assert np.abs(cached - exact).max() < 0.1 * exact.std()


@pytest.mark.parametrize("layout", ["joint", "readout"])
def test_bf16_stays_near_fp32(model_type, layout):
    rough, exact = (
        make_engine(model_type, layout, dtype)
        .lesioned(np.arange(50))
        .margins(PROMPTS, TEXTS, PAIRS)
        for dtype in (torch.bfloat16, torch.float32)
    )
    assert 0 < np.abs(rough - exact).mean() < 0.05 * exact.std()


def test_attention_with_dropout_is_unbiased():
    q, k, v = torch.randn(3, 1, 5, 2, 4, generator=torch.Generator().manual_seed(0))
    visible = torch.ones(5, 5, dtype=torch.bool).tril()
    step = attention.Step(0, 0.5, False, Dropout(0.2, torch.Generator().manual_seed(1)))
    draws = attention.attend(q.expand(4000, -1, -1, -1), [k], [v], step, visible)
    expected = attention.attend(q, [k], [v], step._replace(dropout=Dropout(0)), visible)
    assert draws.std(0).min() > 0
    torch.testing.assert_close(draws.mean(0), expected[0], atol=0.05, rtol=0)


def stock_neurons(model, **inputs):
    layers = []
    for down in modules(model, DOWN):
        down.register_forward_pre_hook(lambda module, inputs: layers.append(inputs[0][0]))
    model(**inputs)
    return layers


def test_text_means_match_stock_transformers(model_type):
    engine, texts = make_engine(model_type, "readout"), [text for text in TEXTS[:6] if len(text)]
    means = []
    for text in texts:
        tokens = torch.tensor([[0, *text, *engine.layout.end]])
        neurons = torch.cat(stock_neurons(tiny_model(model_type), input_ids=tokens), dim=1)
        means.append(neurons[1 : 1 + len(text)].mean(0).numpy())
    weights = np.random.default_rng(1).random((2, len(texts)))
    np.testing.assert_allclose(text_activations(engine, texts, weights), weights @ means, atol=1e-5)


def test_neuron_outputs_match_stock_transformers():
    model, prompt, text = tiny_model("llama"), PROMPTS[:1, :1], TEXTS[1]
    words = model.get_input_embeddings()(torch.tensor([0, *text]))
    layers = stock_neurons(
        model, inputs_embeds=torch.cat([words, torch.tensor(prompt[0, 0])])[None]
    )
    layers[-1] = layers[-1][-1:]  # nothing else of the last layer reaches the answer
    reach = torch.cat([down.weight.norm(dim=0) for down in modules(model, DOWN)])

    pairs = Pairs(np.array([0]), np.array([0]))
    mean, magnitude = neuron_outputs(make_engine("llama", "readout"), prompt, [text], pairs)

    np.testing.assert_allclose(mean, torch.cat([x.mean(0) for x in layers]), atol=1e-5)
    spread = torch.cat([x.square().mean(0).sqrt() for x in layers])
    np.testing.assert_allclose(magnitude, spread * reach, atol=1e-5)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=200), st.integers(1, 2000))
def test_batches_hold_every_item_once_and_stay_near_their_limit(costs, limit):
    groups = batches.split_by_cost(np.array(costs), limit)
    assert np.concatenate(groups).tolist() == list(range(len(costs)))
    assert all(0 < np.take(costs, group).sum() <= limit + max(costs) for group in groups)


def test_gpu_batches_follow_the_free_memory(engine):
    rows = [batches.rows_within(engine.network, memory, False) for memory in (1, 1e6, 8e6, 1e12)]
    assert rows == [1, rows[1], 8 * rows[1], batches.MOST_GPU_ROWS]
    assert batches.rows_within(engine.network, 8e6, gradients=True) < rows[2]


def test_typed_special_tokens_stay_text_and_long_texts_are_cut():
    source = ModelSource("tiny", "", tiny_model().config, tiny_tokenizer())
    tokens, cut = source.encode(["w1 <mask> </s>", "w1 " * 10, "w1 " * 11], 10)
    assert not {2, 4} & set(tokens[0])
    assert ([len(text) for text in tokens[1:]], cut.tolist()) == ([10, 10], [False, False, True])
