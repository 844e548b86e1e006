import json
from fractions import Fraction

import numpy as np
import pytest
import torch

from affectscope.appraisal.features import open_encoder
from affectscope.appraisal.features.deepmoji import split_words
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError

VECTORS = {"cat": [1.0, 2.0, 3.0], "Paris": [0.5, 0.0, -1.0], "été": [2.5, 10.0, 0.25]}
ROWS = [f"{word} {' '.join(map(str, vector))}" for word, vector in VECTORS.items()]
BINARY_ROWS = [word.encode() + b" " + np.array(v, "<f4").tobytes() for word, v in VECTORS.items()]
FILES = {
    "glove": "\n".join(ROWS).encode(),
    "glove with a spaced word": "\n".join([*ROWS, "cat . 9 9 9", ""]).encode(),
    "word2vec text from Windows": " \r\n".join(["3 3", *ROWS, ""]).encode(),
    "word2vec binary": b"3 3\n" + b"\n".join(BINARY_ROWS) + b"\n",
    "word2vec binary without line ends": b"3 3\n" + b"".join(BINARY_ROWS),
}


def encode(texts, **settings):
    encoder = open_encoder(FeatureSpace(**settings), [])
    encoder.load("cpu")
    return encoder.encode(texts, 1)[0]["text"]


@pytest.mark.parametrize("layout", FILES)
def test_every_layout_gives_the_mean_of_the_known_words(tmp_path, layout):
    (path := tmp_path / "vectors").write_bytes(FILES[layout])
    means = encode(["Cat, dog and Paris!", "été", "unknown"], kind="vectors", path=path)
    np.testing.assert_allclose(means, [[0.75, 1, 1], VECTORS["été"], [0, 0, 0]])


@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08 zipped", FILES["word2vec binary"][:-5]])
def test_a_packed_or_cut_off_file_is_refused(tmp_path, content):
    (path := tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InputError, match="whole, unpacked"):
        encode(["cat"], kind="vectors", path=path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I can\u2019t WAIT!!!! Sooooo good", "i can't wait !! soo good"),
        ("@bob see https://a.org/x?y=1 at 10", "CUSTOM_AT see CUSTOM_URL at CUSTOM_NUMBER"),
        ("Dr. Who :-))) <3 ##fun", "dr. who :-)) <3 # #fun"),
        ("well-known u.s.a.\nyes?!", "well-known u.s.a. CUSTOM_BREAK yes ? !"),
        ("love \u2764\ufe0f\U0001f602", "love \u2764 \U0001f602"),
    ],
)
def test_deepmoji_splits_words_as_its_vocabulary_has_them(text, words):
    assert split_words(text) == words.split()


def save_deepmoji(folder, width=6, hidden=5):
    torch.manual_seed(0)
    weights = {
        "embed.weight": torch.randn(6, width),
        "attention_layer.attention_vector": torch.randn(4 * hidden + width),
    }
    for name, inputs in (("lstm_0", width), ("lstm_1", 2 * hidden)):
        named = torch.nn.LSTM(inputs, hidden, bidirectional=True).state_dict()
        weights |= {f"{name}.{key}": torch.randn_like(value) for key, value in named.items()}
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "vocabulary.json").write_text(json.dumps({"a": 2, "b": 3, "c": 4, "!": 5}))
    return {name: weight.double().numpy() for name, weight in weights.items()}


def plain_lstm(weights, name, suffix, sequence):
    w_in, w_state, b_in, b_state = (
        weights[f"{name}.{kind}_l0{suffix}"]
        for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    state = cell = np.zeros(w_state.shape[1])
    for x in sequence:
        i, f, g, o = np.split(w_in @ x + b_in + w_state @ state + b_state, 4)
        i, f, o = np.clip(0.2 * np.array([i, f, o]) + 0.5, 0, 1)
        cell = f * cell + i * np.tanh(g)
        state = o * np.tanh(cell)
        yield state


def plain_deepmoji(weights, ids):
    def both_ways(name, x):
        backwards = list(plain_lstm(weights, name, "_reverse", x[::-1]))[::-1]
        return np.hstack([list(plain_lstm(weights, name, "", x)), backwards])

    embedded = np.tanh(weights["embed.weight"][ids])
    first = both_ways("lstm_0", embedded)
    states = np.hstack([both_ways("lstm_1", first), first, embedded])
    attention = np.exp(states @ weights["attention_layer.attention_vector"])
    return attention @ states / attention.sum()


def test_deepmoji_in_padded_batches_equals_a_plain_loop(tmp_path):
    weights = save_deepmoji(tmp_path)
    texts = {"a b c a b!": [2, 3, 4, 2, 3, 5], "c": [4], "B what a c!": [3, 1, 2, 4, 5]}
    pooled = encode(list(texts), kind="deepmoji", model=str(tmp_path))
    np.testing.assert_allclose(
        pooled, [plain_deepmoji(weights, i) for i in texts.values()], atol=1e-5
    )


def test_deepmoji_refuses_a_file_that_holds_more_than_tensors(tmp_path):
    weights = {name: torch.tensor(w).float() for name, w in save_deepmoji(tmp_path).items()}
    torch.save({**weights, "object": Fraction(1, 2)}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="plain tensors"):
        encode(["a"], kind="deepmoji", model=str(tmp_path))
