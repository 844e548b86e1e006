"""A model is computed as transformers computes it, or refused with the reason."""

import json
import weakref
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from stock import plain_model, stock_answer
from tiny import SIZES, save_tiny_model, tiny_model
from transformers import AutoModelForCausalLM, Gemma3Config

from affectscope import InputError
from affectscope.lm import loading
from affectscope.lm.attention import Dropout, WithinSequences
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.files import ModelFiles
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.layouts import Layout
from affectscope.lm.linear import FrozenLinear
from affectscope.lm.loading import load_network
from affectscope.lm.network import PackedNetwork
from affectscope.lm.source import open_model
from affectscope.neurons.settings import Prompts

PROMPTS = np.random.default_rng(0).normal(0, 0.3, (1, 1, 3, 32)).astype(np.float32)
TEXTS = [np.arange(20, 29), np.arange(40, 43), np.arange(50, 56)]
PAIRS = Pairs(np.zeros(3, int), np.arange(3))


def engine_of(source, network, layout="readout"):
    return Engine(network, Layout.of(source, Prompts(layout=layout)))


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_packed_engine_gives_way_on_a_bert_that_decodes(tmp_path, caplog, precision):
    source = open_model(save_tiny_model(tmp_path, "bert", is_decoder=True))
    network = load_network(source, precision=precision)
    assert not isinstance(network, PackedNetwork)
    assert "does not match transformers" in caplog.text
    ours = engine_of(source, network, "joint").margins(PROMPTS, TEXTS, PAIRS)
    arguments = source.tokenizer, Prompts(layout="joint"), torch.tensor(PROMPTS[0, 0]), TEXTS[0]
    expected = stock_answer(plain_model(source), *arguments)[0].diff().item()
    assert ours[0, 0] == pytest.approx(expected, abs=1e-4 if precision == "fp32" else 0.05)


def test_a_model_that_also_sees_pictures_is_run_on_its_text_part(tmp_path):
    text = tiny_model("gemma3_text").config.to_dict()
    vision = {**SIZES, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    AutoModelForCausalLM.from_config(config).save_pretrained(save_tiny_model(tmp_path))
    source = open_model(str(tmp_path))
    network = load_network(source)
    assert (source.anatomy.stack, source.n_neurons) == ("model.language_model.layers", 288)
    assert not network.rereads
    ours = engine_of(source, network).margins(PROMPTS, TEXTS, PAIRS)
    model, layout = plain_model(source), Layout.of(source, Prompts())
    words = model.get_input_embeddings()(torch.tensor([*layout.start, *TEXTS[0]]))
    logits = model(inputs_embeds=torch.cat([words, torch.tensor(PROMPTS[0, 0])])[None]).logits
    assert ours[0, 0] == pytest.approx(logits[0, -1, layout.answers].diff().item(), abs=1e-4)


def test_a_decoder_that_sees_later_tokens_stops_the_run(tmp_path):
    edit_config(save_tiny_model(tmp_path, "llama"), is_causal=False)
    with pytest.raises(InputError, match="failed the self-check"):
        load_network(open_model(str(tmp_path)))


def test_texts_that_leak_into_each_other_in_a_batch_are_noticed(tmp_path, monkeypatch):
    def leaky(self, queries, keys, values, step):
        several = len(self.packing.lengths) > 1
        return sound(self, queries, keys, values.roll(int(several), 0), step)

    sound = WithinSequences.__call__
    monkeypatch.setattr(WithinSequences, "__call__", leaky)
    assert load_network(open_model(save_tiny_model(tmp_path, "llama"))).rereads


def test_a_device_that_multiplies_wrongly_stops_the_run(tmp_path, monkeypatch):
    sound = FrozenLinear.__call__
    monkeypatch.setattr(FrozenLinear, "__call__", lambda self, x: 1.01 * sound(self, x))
    with pytest.raises(InputError, match=r"(?s)packed: scores differ.*stock: .*padded: "):
        load_network(open_model(save_tiny_model(tmp_path)))


@pytest.mark.parametrize("method", ["fp8", "awq", "gptq", "bitsandbytes"])
def test_a_quantised_model_is_refused_before_it_loads(tmp_path, method):
    tiny_model("llama").config.save_pretrained(tmp_path)
    edit_config(tmp_path, quantization_config={"quant_method": method})
    with pytest.raises(InputError, match=rf"is quantised \({method}\)"):
        open_model(str(tmp_path))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("model.layers.0.mlp.down_proj.weight_scale_inv", "is quantised"),
        ("model.layers.1.self_attn.q_norm.weight", "leave unused"),
        ("model.layers.3.mlp.down_proj.weight", "leave unused"),
        ("model.layers.0.self_attn.rotary_emb.inv_freq", None),
        ("score.weight", None),
    ],
)
def test_only_other_heads_and_constants_may_go_unused(tmp_path, key, message):
    path = Path(save_tiny_model(tmp_path, "llama"), "model.safetensors")
    save_file(load_file(path) | {key: torch.ones(1)}, path, {"format": "pt"})
    source = open_model(str(tmp_path))
    if message:
        with pytest.raises(InputError, match=message):
            load_network(source)
    else:
        assert isinstance(load_network(source), PackedNetwork)


@pytest.mark.parametrize("model_type", ["llama", "gemma2", "deberta-v2"])
def test_a_large_model_is_held_once_and_in_the_precision_asked_for(
    tmp_path, monkeypatch, model_type
):
    def answers(network):
        engine, chosen = engine_of(source, network), np.array([[0, 1]])
        lesioned = engine.lesioned(np.arange(50, 250), 0.5, np.ones(source.n_neurons))
        gradients = prompt_gradients(engine, torch.tensor(PROMPTS[0]), TEXTS, chosen, chosen > 0)
        return lesioned.margins(PROMPTS, TEXTS, PAIRS), gradients.numpy()

    tiny_model(model_type).bfloat16().save_pretrained(save_tiny_model(tmp_path, model_type))
    source = open_model(str(tmp_path))
    expected, old = (
        answers(load_network(source)),
        weakref.ref(load_network(source).embeddings.words),
    )
    monkeypatch.setattr(loading, "MOST_SMALL_WEIGHTS", 0)
    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_linear_weight", None, raising=False)
    for exact, share in ((False, 0.1), (True, 1e-3)):
        network = load_network(source, precision="bf16", exact=exact)
        assert old() is None
        assert {down.dtype for down in network.downs} == {torch.bfloat16}
        for ours, theirs in zip(answers(network), expected, strict=True):
            assert np.abs(ours - theirs).max() < share * np.abs(theirs).max()


@pytest.mark.parametrize("backend", ["stock", "padded"])
def test_dropout_in_a_stock_model_follows_its_seed(tmp_path, backend):
    source = open_model(save_tiny_model(tmp_path), backend=backend)
    network, layout = (
        load_network(source),
        Layout.of(source, Prompts(layout="joint")),
    )
    first, again, other = (
        layout.logits(
            network,
            layout.together(network, torch.tensor(PROMPTS[0]), TEXTS[:1]),
            dropout=Dropout(0.1, torch.Generator().manual_seed(seed)),
        )
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("model_type", "message"), [("t5", "needs a decoder"), ("albert", "not one stack")]
)
def test_other_kinds_of_model_are_refused(tmp_path, model_type, message):
    save_tiny_model(tmp_path)
    Path(tmp_path, "config.json").write_text(json.dumps({"model_type": model_type}))
    with pytest.raises(InputError, match=message):
        open_model(str(tmp_path)).require_neurons("This")


def test_spreading_asks_accelerate_to_place_the_layers_and_uses_the_stock_model(
    tmp_path, monkeypatch
):
    def load(files, model_class, dtype, device_map):
        model = sound(files, model_class, dtype)
        model.hf_device_map = {"model.layers.0": 0, "model.layers.1": places.pop()}
        return model

    source, sound, places = (
        open_model(save_tiny_model(tmp_path, "llama")),
        ModelFiles.load,
        [1, "cpu"],
    )
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr(ModelFiles, "load", load)
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="needs accelerate"):
        load_network(source, "cuda")
    monkeypatch.setattr(loading, "find_spec", lambda name: True)
    with pytest.raises(InputError, match="does not fit on these GPUs"):
        load_network(source, "cuda")
    assert not isinstance(load_network(source, "cuda"), PackedNetwork)


def test_a_folder_that_has_moved_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no such folder\. If it has moved"):
        open_model(str(tmp_path / "gone"))


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "GatedRepo", "is gated.*hf auth login"),
        (404, "RevisionNotFound", "no revision 'v9'"),
        (404, "RepoNotFound", "no such model"),
    ],
)
def test_the_hubs_reason_is_passed_on(tmp_path, monkeypatch, status, code, message):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            "transformers.utils.hub._hf_api", None, raising=False
        )  # has the old one
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        with pytest.raises(InputError, match=message):
            open_model("toy/bert", "v9")
        hub.shutdown()
