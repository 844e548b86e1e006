"""How a prompt and a text become one input.

|         | encoder                            | decoder                  |
|---------|------------------------------------|--------------------------|
| joint   | MASK, prompt, start, text, end     | start, prompt, text, ":" |
| readout | start, text, end; then prompt MASK | start, text; then prompt |

The answer is read at the mask, or at a decoder's last position.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from affectscope.errors import InputError
from affectscope.lm.attention import (
    NO_DROPOUT,
    Attention,
    Dropout,
    Memory,
    OverMemory,
    Packing,
    WithinSequences,
)
from affectscope.lm.network import Edit, Network, Watch
from affectscope.lm.source import ModelSource

Texts = Sequence[np.ndarray]
"""Each text's own tokens, with no special ones."""

MOST_SPECIAL_TOKENS = 3
NO_TOKENS = np.empty(0, dtype=np.int64)


class Asking(Protocol):
    @property
    def layout(self) -> str: ...
    @property
    def answers(self) -> tuple[str, str]: ...
    @property
    def positions(self) -> str: ...


class Asked(NamedTuple):
    """The rows of one pass through the model."""

    x: Tensor
    positions: Tensor
    attention: Attention
    packing: Packing
    answers: np.ndarray
    """The row at which each sequence is answered."""


@dataclass(frozen=True)
class Layout:
    joint: bool
    start: list[int]
    end: list[int]
    mask: list[int]
    answers: list[int]
    from_zero: bool

    @classmethod
    def of(cls, source: ModelSource, prompts: Asking) -> "Layout":
        tokenizer, joint = source.tokenizer, prompts.layout == "joint"
        answers = [source.answer_token(word) for word in prompts.answers]
        if answers[0] == answers[1]:
            raise InputError(f"prompts.answers are the same token for {source.name}. Change one.")
        if source.causal:
            first = tokenizer.bos_token_id
            start = [tokenizer.eos_token_id if first is None else first]
            end, mask = source.tokens(":")[-1:] if joint else [], []
        else:
            start, end = [tokenizer.cls_token_id], [tokenizer.sep_token_id]
            mask = [tokenizer.mask_token_id]
        if None in start + end + mask:
            raise InputError(f"The tokenizer of {source.name} lacks a start, end or mask token.")
        return cls(joint, start, end, mask, answers, prompts.positions == "zero")

    def text_rows(self, text: np.ndarray) -> int:
        return len(self.start) + len(text) + len(self.end)

    def prompt_rows(self, length: int) -> int:
        return length + len(self.mask)

    def logits(
        self,
        network: Network,
        asked: Asked,
        watch: Watch | None = None,
        dropout: Dropout = NO_DROPOUT,
        edit: Edit | None = None,
    ) -> Tensor:
        """Of the two answer words: [sequences, 2]."""
        read, words = map(asked.packing.tensor, (asked.answers, np.array(self.answers)))
        states = network(asked.x, asked.positions, asked.attention, read, watch, dropout, edit)
        return network.logits(states, words)

    def together(self, network: Network, prompts: Tensor, texts: Texts | None) -> Asked:
        """The `joint` layout: prompts [n, length, d] with a text each.

        With no texts, an encoder's input stops at its start token, as in the paper's recording.
        """
        count, length, _ = prompts.shape
        before, after = (self.start, []) if network.causal else (self.mask, self.start)
        end = self.end if network.causal or texts is not None else []
        lead = np.array([*before, *[0] * length, *after], dtype=np.int64)
        tail = np.array(end, dtype=np.int64)
        texts = [NO_TOKENS] * count if texts is None else texts
        packing = Packing([len(lead) + len(text) + len(tail) for text in texts], network.device)
        tokens = np.concatenate([part for text in texts for part in (lead, text, tail)])
        slots = (packing.starts[:, None] + len(before) + np.arange(length)).ravel()
        x = self._words(network, packing.tensor(tokens))
        x = x.index_copy_(0, packing.tensor(slots), self._typed(network, prompts).flatten(0, 1))
        answers = packing.ends - 1 if network.causal else packing.starts
        positions = packing.tensor(packing.offsets + self._first_position(network))
        return Asked(x, positions, WithinSequences(packing, network.causal), packing, answers)

    def encode(
        self, network: Network, texts: Texts, watch: Watch | None = None, whole: bool = False
    ) -> Memory:
        """Run texts alone. Unless `whole`, stop at the last layer's keys and values."""
        packing = Packing([self.text_rows(text) for text in texts], network.device)
        start, end = (np.array(part, dtype=np.int64) for part in (self.start, self.end))
        tokens = np.concatenate([part for text in texts for part in (start, text, end)])
        attention = WithinSequences(packing, network.causal)
        memory = attention.keep(packing)
        positions = packing.tensor(packing.offsets + self._first_position(network))
        read = None if whole else positions[:0]
        network(self._words(network, packing.tensor(tokens)), positions, attention, read, watch)
        return memory

    def reading(
        self, network: Network, prompts: Tensor, memory: Memory, texts: np.ndarray
    ) -> Asked:
        """The `readout` layout: prompts [n, group, length, d], group `i` reading `texts[i]`."""
        count, group, length, _ = prompts.shape
        rows = self.prompt_rows(length)
        packing = Packing(np.full(count * group, rows), network.device)
        mask = self._words(network, packing.tensor(np.array(self.mask, dtype=np.int64)))
        x = torch.cat([self._typed(network, prompts), mask.expand(count, group, -1, -1)], dim=2)
        firsts = memory.packing.lengths[texts].repeat(group * rows) + self._first_position(network)
        attention = OverMemory(memory, texts, group, rows, network.causal)
        positions = packing.tensor(firsts + packing.offsets)
        return Asked(x.flatten(0, 2), positions, attention, packing, packing.ends - 1)

    def _first_position(self, network: Network) -> int:
        return 0 if self.from_zero else network.embeddings.first_position

    def _words(self, network: Network, tokens: Tensor) -> Tensor:
        words, token_type = network.embeddings.words[tokens], network.embeddings.token_type
        return words if token_type is None else words + token_type

    def _typed(self, network: Network, prompts: Tensor) -> Tensor:
        token_type = network.embeddings.token_type
        return prompts if token_type is None or self.from_zero else prompts + token_type
