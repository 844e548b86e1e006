"""DeepMoji (Felbo et al., 2017): the pooled layer of a network trained to predict emojis."""

import json
import pickle
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from affectscope.appraisal.features.base import Cost, Parts, in_batches
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError
from affectscope.lm.files import ModelFiles
from affectscope.lm.linear import FrozenLinear
from affectscope.lm.source import MOST_CHARACTERS_A_TOKEN

UNKNOWN_WORD = 1
LSTM_WEIGHTS, ALL_WEIGHTS = 9.5e6, 22.4e6
URL, MENTION, NUMBER, BREAK = "CUSTOM_URL", "CUSTOM_AT", "CUSTOM_NUMBER", "CUSTOM_BREAK"
_PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-", "\u2014": "--"}
    | {chr(selector): "" for selector in range(0xFE00, 0xFE10)}
    | {"\n": f" {BREAK} ", "\r": f" {BREAK} "}
)
_FACES = "|".join(map(re.escape, ["-_-", "x_x", "^_^", "o.o", "o_o", "(:", "):", ");", "(;"]))
_TOKEN = re.compile(
    rf"""
      (?P<{URL}> (?:https?://|www\.) [a-z!$-_]+ )
    | (?P<{MENTION}> (?: \b[\w.+-]{{1,64}} @ [a-z0-9-]+ \. [a-z0-9.-]+ \b | @\w+ ) )
    | [a-z]+ [-_] [a-z]+                                    # well-known
    | \#\w+
    | (?: <+ /? 3+ )+                                       # a heart
    | {_FACES}
    | (?: >: | [:=;] ) [-,^'"]? (?P<mouth> [dpv)o(3/|\\] ) (?P=mouth)*
    | [a-z]+ ' [a-z]+
    | (?: mr | ms | mrs | dr | prof ) \.
    | \b (?<!\.) (?: [a-z] \. ){{2,}}                       # u.s.a.
    | (?P<{NUMBER}> [0-9]+ )
    | [a-z]+
    | \#+ (?=\#\w) | @+ (?=@\w)
    | (?P<mark> [!-/:-@\[-`{{-~§£€°] ) (?P=mark)*
    | \S
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class _Direction:
    """One direction of an LSTM whose gates use the hard sigmoid, which `nn.LSTM` lacks."""

    def __init__(self, weights: dict[str, Tensor], layer: str, backwards: bool) -> None:
        suffix = "l0_reverse" if backwards else "l0"
        bias = weights[f"{layer}.bias_ih_{suffix}"] + weights[f"{layer}.bias_hh_{suffix}"]
        self._from_input = FrozenLinear(weights[f"{layer}.weight_ih_{suffix}"], bias)
        self._from_state = FrozenLinear(weights[f"{layer}.weight_hh_{suffix}"])
        self._backwards = backwards

    def __call__(self, x: Tensor, mask: Tensor) -> Tensor:
        inputs = self._from_input(x)
        state = cell = x.new_zeros(len(x), inputs.shape[-1] // 4)
        states = x.new_empty(*mask.shape, state.shape[1])
        for step in sorted(range(x.shape[1]), reverse=self._backwards):
            gates = inputs[:, step] + self._from_state(state)
            admit, keep, _, show = (0.2 * gates + 0.5).clamp(0, 1).chunk(4, dim=1)
            # Going backwards, the cell stays empty until the padding is past.
            cell = (keep * cell + admit * gates.chunk(4, dim=1)[2].tanh()) * mask[:, step, None]
            states[:, step] = state = show * cell.tanh()
        return states


class DeepMoji:
    def __init__(self, space: FeatureSpace) -> None:
        self._files = ModelFiles(str(space.model), space.revision, "vocabulary.json")
        self.revision = self._files.revision
        self._vocabulary = json.loads(self._files.file("vocabulary.json").read_bytes())
        self._limit = space.max_text_tokens

    def _tokens(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray]:
        most = self._limit * MOST_CHARACTERS_A_TOKEN
        words = [split_words(text[:most]) or [""] for text in texts]
        ids = [[self._vocabulary.get(word, UNKNOWN_WORD) for word in own] for own in words]
        cut = [len(i) > self._limit or len(text) > most for i, text in zip(ids, texts, strict=True)]
        return [np.array(own[: self._limit]) for own in ids], np.array(cut)

    def cost(self, texts: Sequence[str]) -> Cost:
        return Cost(2 * LSTM_WEIGHTS * sum(map(len, self._tokens(texts)[0])), 4 * ALL_WEIGHTS)

    def load(self, device: str) -> None:
        path = self._files.file("pytorch_model.bin")
        try:
            weights = torch.load(path, map_location=device, weights_only=True)
            self._embedding = weights["embed.weight"]
            self._attention = weights["attention_layer.attention_vector"]
            self._layers = [
                [_Direction(weights, layer, backwards) for backwards in (False, True)]
                for layer in ("lstm_0", "lstm_1")
            ]
        except (pickle.UnpicklingError, EOFError, KeyError, RuntimeError):
            raise InputError(
                f"{path} does not hold plain tensors under torchMoji's names. "
                "Download it again from Uberduck/torchmoji."
            ) from None

    def encode(self, texts: Sequence[str], cores: int) -> tuple[Parts, np.ndarray]:
        tokens, cut = self._tokens(texts)
        return in_batches(self._forward, tokens, self._embedding.device, cores), cut

    def _forward(self, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        levels = [self._embedding[ids].tanh()]
        for directions in self._layers:
            levels.append(torch.cat([direction(levels[-1], mask) for direction in directions], -1))
        states = torch.cat(levels[::-1], -1)
        attention = (states @ self._attention).masked_fill(~mask, -torch.inf).softmax(1)
        return {"text": (attention[..., None] * states).sum(1)}


def split_words(text: str) -> list[str]:
    """Lower-case tokens, with addresses, mentions, numbers and line breaks as placeholders."""
    plain = unicodedata.normalize("NFKC", text.strip().lower()).translate(_PLAIN_MARKS)
    return [
        match.lastgroup if match.lastgroup in (URL, MENTION, NUMBER) else _shortened(match[0])
        for match in _TOKEN.finditer(plain)
    ]


def _shortened(word: str) -> str:
    """The vocabulary spells "sooooo" as "soo"."""
    return re.sub(r"(.)\1{2,}", r"\1\1", word)
