import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
from appraisal_toys import EMOTIONS, FILLERS, save_model
from huggingface_hub import constants
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, XLNetConfig

from affectscope.appraisal.features import open_encoder
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError
from affectscope.lm.files import ModelFiles
from affectscope.lm.linear import usable_precision

TEXTS = [" ".join(FILLERS[start : start + n]) for start, n in enumerate([9, 1, 10, 11, 2, 12])]


def encode(texts=TEXTS, cores=2, **settings):
    encoder = open_encoder(FeatureSpace(**settings), EMOTIONS)
    encoder.load("cpu")
    return encoder.encode(texts, cores)


@torch.no_grad()
def stock_states(folder, layer=-1):
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    model = model.encoder if hasattr(model, "decoder") else model
    ids = [torch.tensor([tokenizer.encode(text)]) for text in TEXTS]
    return [model(one, output_hidden_states=True).hidden_states[layer][0] for one in ids]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: save_model(tmp_path_factory.mktemp(name), name) for name in ("bert", "t5")}


@pytest.mark.parametrize(("family", "layer"), [("bert", None), ("bert", 1), ("t5", None)])
def test_batched_means_equal_stock_transformers_one_text_at_a_time(models, family, layer):
    parts, cut = encode(model=models[family], layer=layer)
    expected = [states.mean(0) for states in stock_states(models[family], layer or -1)]
    np.testing.assert_allclose(parts["text"], np.stack(expected), atol=1e-5)
    assert not cut.any()


@pytest.mark.parametrize(
    ("save", "file"), [(save_file, "model.safetensors"), (torch.save, "pytorch_model.bin")]
)
def test_a_sentence_model_is_pooled_projected_and_normalised_as_it_prescribes(tmp_path, save, file):
    folder = save_model(tmp_path, "bert")
    weight, bias = torch.randn(6, 16), torch.randn(6)
    configs = {
        "Pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        "Dense": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for step, config in configs.items():
        (tmp_path / step).mkdir()
        (tmp_path / step / "config.json").write_text(json.dumps(config))
    save({"linear.weight": weight, "linear.bias": bias}, tmp_path / "Dense" / file)
    steps = ["Transformer", "Pooling", "Dense", "Normalize"]
    listing = [{"type": f"sentence_transformers.models.{step}", "path": step} for step in steps]
    (tmp_path / "modules.json").write_text(json.dumps(listing))
    projected = torch.stack([(weight @ s[0] + bias).tanh() for s in stock_states(folder)])
    expected = projected / projected.norm(dim=1, keepdim=True)
    np.testing.assert_allclose(encode(model=folder)[0]["text"], expected, atol=1e-4)


@torch.no_grad()
def test_name_scores_equal_stock_likelihoods_of_each_reply(models):
    folder, question = models["t5"], "word1 {text} word2 {emotions}"
    parts, _ = encode(kind="question", model=folder, question=question)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for row, text in enumerate(TEXTS):
        asked = tokenizer.encode(question.format(text=text, emotions=", ".join(EMOTIONS)))
        for column, emotion in enumerate(EMOTIONS):
            reply = torch.tensor([tokenizer.encode(emotion, add_special_tokens=False)])
            output = model(torch.tensor([asked]), labels=reply, output_hidden_states=True)
            likelihood = -output.loss.item() * reply.shape[1]
            assert parts["names"][row, column] == pytest.approx(likelihood, abs=1e-4)
        answer, states = output.decoder_hidden_states[-1][0, 0], output.encoder_last_hidden_state[0]
        np.testing.assert_allclose(parts["answer"][row], answer, atol=1e-4)
        np.testing.assert_allclose(parts["text"][row], states.mean(0), atol=1e-4)


@pytest.mark.parametrize(("kind", "family"), [("question", "t5"), ("encoder", "bert")])
def test_bf16_is_close_to_fp32_and_auto_is_one_of_them(models, kind, family):
    exact, rough, auto = (
        encode(kind=kind, model=models[family], precision=precision)[0]
        for precision in ("fp32", "bf16", "auto")
    )
    chosen = rough if usable_precision("auto", "cpu") == "bf16" else exact
    for part, values in exact.items():
        assert 0 < np.abs(rough[part] - values).max() < 0.05 * np.abs(values).max()
        np.testing.assert_array_equal(auto[part], chosen[part])


def test_the_number_of_cores_changes_no_bit(models):
    one, two = (encode(kind="question", model=models["t5"], cores=n)[0] for n in (1, 2))
    assert all((one[part] == two[part]).all() for part in one)


def test_a_text_longer_than_the_model_holds_is_cut_and_flagged(models):
    parts, cut = encode(["word1", "word2 " * 500], model=models["bert"])
    assert cut.tolist() == [False, True]
    assert np.isfinite(parts["text"]).all()


def test_xlnet_which_has_no_longest_text_gives_its_own_states(tmp_path):
    folder = save_model(tmp_path, "bert")
    size = len(AutoTokenizer.from_pretrained(folder))
    config = XLNetConfig(vocab_size=size, d_model=16, n_layer=2, n_head=2, d_inner=32)
    AutoModel.from_config(config).save_pretrained(folder)
    parts, cut = encode(model=folder)
    np.testing.assert_allclose(parts["text"], [s.mean(0) for s in stock_states(folder)], atol=1e-5)
    assert not cut.any()


def test_settings_that_do_not_fit_the_model_are_named(models, tmp_path):
    with pytest.raises(InputError, match="no layer 3"):
        open_encoder(FeatureSpace(model=models["bert"], layer=3), EMOTIONS)
    with pytest.raises(InputError, match="need a T5 model"):
        open_encoder(FeatureSpace(kind="question", model=models["bert"]), EMOTIONS)
    with pytest.raises(InputError, match=r"Cannot get config\.json"):
        open_encoder(FeatureSpace(model=str(tmp_path)), EMOTIONS)


def test_pooling_is_not_guessed_when_the_hub_cannot_be_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    cache, commit = tmp_path / "models--toy--bert", "a" * 40
    folder = save_model(cache / "snapshots" / commit, "bert")
    with pytest.raises(InputError, match=r"Cannot get modules\.json"):
        encode(model="toy/bert", revision=commit)
    (cache / ".no_exist" / commit).mkdir(parents=True)  # the hub once said that there is none
    (cache / ".no_exist" / commit / "modules.json").touch()
    cached, local = encode(model="toy/bert", revision=commit), encode(model=folder)
    np.testing.assert_array_equal(cached[0]["text"], local[0]["text"])


@pytest.mark.parametrize(
    ("status", "code"), [(404, "EntryNotFound"), (404, ""), (404, "RepoNotFound"), (403, "")]
)
def test_a_file_is_absent_only_if_the_hub_or_a_mirror_says_so(tmp_path, monkeypatch, status, code):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    (snapshot := tmp_path / "models--toy--bert/snapshots" / ("a" * 40)).mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{hub.server_port}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        files = ModelFiles("toy/bert", snapshot.name)
        if status == 404 and code != "RepoNotFound":
            assert files.optional_file("modules.json") is None
        else:
            with pytest.raises(InputError, match="Cannot get modules"):
                files.optional_file("modules.json")
