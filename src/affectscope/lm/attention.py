"""Who sees whom, over rows that are packed without padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn

MOST_RUNS = {"cpu": np.inf, "cuda": 4, "mps": 4}
"""With more lengths than this in a batch, one launch for them all beats one launch for each."""


@dataclass(frozen=True)
class Dropout:
    """With a generator of its own, so that threads do not share one random stream."""

    rate: float
    generator: torch.Generator | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if not self.rate:
            return x
        draws = torch.rand(x.shape, generator=self.generator, device=x.device)
        return x * draws.ge_(self.rate).div_(1 - self.rate).to(x.dtype)


NO_DROPOUT = Dropout(0.0)


class Packing:
    """Where each sequence's rows lie. The bookkeeping is done on the host, once for a batch."""

    def __init__(self, lengths: Sequence[int] | np.ndarray, device: torch.device) -> None:
        self.lengths = np.asarray(lengths)
        self.device = device
        self.ends = np.cumsum(self.lengths)
        self.starts = self.ends - self.lengths
        self.longest = int(self.lengths.max())
        self.offsets = np.arange(self.ends[-1]) - np.repeat(self.starts, self.lengths)
        """Each row's place within its sequence."""

    def tensor(self, values: np.ndarray) -> Tensor:
        on_host = torch.from_numpy(np.ascontiguousarray(values))
        return on_host.to(self.device, non_blocking=self.device.type == "cuda")

    def rows(self, sequence: int) -> np.ndarray:
        return np.arange(self.starts[sequence], self.ends[sequence])

    def rectangle(self, sequences: np.ndarray | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The rows of `sequences` as [sequences, longest], and which of those places are real."""
        lengths = self.lengths[sequences, None]
        places = np.arange(lengths.max())
        rows = self.starts[sequences, None] + np.minimum(places, lengths - 1)
        return self.tensor(rows), self.tensor(places < lengths)

    def runs(self) -> list[tuple[int, int]]:
        """(count, length) of each stretch of equally long sequences."""
        firsts = np.flatnonzero(np.diff(self.lengths, prepend=-1))
        counts = np.diff(firsts, append=len(self.lengths))
        return list(zip(counts.tolist(), self.lengths[firsts].tolist(), strict=True))


class Window(NamedTuple):
    """Attention that is only local. It hides nothing in sequences of up to `size` rows."""

    size: int
    sees: Callable[[Tensor, Tensor], Tensor]
    """From the places of queries and of keys, which broadcast."""


class Step(NamedTuple):
    layer: int
    scale: float
    narrow: bool
    """The queries are the answer rows alone."""
    dropout: Dropout
    window: Window | None = None
    cap: float | None = None
    """The scores are squashed to within this."""

    def window_for(self, longest: int) -> Window | None:
        return self.window if self.window and longest > self.window.size else None

    def capped(self, scores: Tensor) -> Tensor:
        return (scores / self.cap).tanh() * self.cap if self.cap else scores


def attend(
    queries: Tensor,
    keys: Sequence[Tensor],
    values: Sequence[Tensor],
    step: Step,
    visible: Tensor | None = None,
) -> Tensor:
    """Attention over [sequences, rows, heads, size]; `visible` broadcasts to the scores.

    Keys and values may come in parts, so that gradients need not pass through remembered ones.
    """
    heads, scale, dropout = queries.shape[2], step.scale, step.dropout
    queries = queries.transpose(1, 2)
    keys, values = ([_by_head(part, heads) for part in parts] for parts in (keys, values))
    # The fused kernels draw dropout from the global generator. On a processor they are also
    # slower than plain products, except forwards in fp32.
    slow = queries.is_cpu and (queries.requires_grad or queries.dtype != torch.float32)
    if not (dropout.rate or slow or step.cap):
        key, value = _joined(keys, 2), _joined(values, 2)
        mixed = functional.scaled_dot_product_attention(queries, key, value, visible, scale=scale)
        return mixed.transpose(1, 2)
    queries = (queries * scale).contiguous()
    scores = step.capped(_joined([queries @ part.contiguous().mT for part in keys], 3))
    if visible is not None:
        scores = scores.masked_fill(~visible, -torch.inf)
    weights = dropout(scores.softmax(-1)).split([part.shape[2] for part in values], dim=3)
    return reduce(torch.add, map(torch.matmul, weights, values)).transpose(1, 2)


def _by_head(x: Tensor, heads: int) -> Tensor:
    x = x.transpose(1, 2)
    return x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], dim=1)


def _joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def _has_flash_kernel(queries: Tensor) -> bool:
    """The variable-length kernel."""
    if not (queries.is_cuda and queries.dtype == torch.bfloat16 and queries.shape[-1] % 8 == 0):
        return False
    built = torch.backends.cuda.is_flash_attention_available()
    return built and torch.cuda.get_device_capability(queries.device) >= (8, 0)


def _earlier(length: int, device: torch.device) -> Tensor:
    return torch.ones(length, length, dtype=torch.bool, device=device).tril()


class Attention:
    remembered: "Memory | None" = None
    """The encoded texts that the rows also see."""
    _kept: "Memory | None" = None

    def sequences(self, count: int) -> list[np.ndarray]:
        """The same pattern as whole sequences, for a model that keeps its own attention. Each
        lists some of the `count` rows, and remembered rows, which are numbered on from `count`."""
        raise NotImplementedError

    def keep(self, packing: Packing) -> "Memory":
        """A memory that the next pass fills with its own rows."""
        self._kept = Memory(packing, [], [])
        return self._kept

    def remember(self, keys: Tensor, values: Tensor) -> None:
        """Sees each layer's keys and values, even where the layer goes no further."""
        if self._kept:
            self._kept.keys.append(keys)
            self._kept.values.append(values)

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, step: Step) -> Tensor:
        """All are [rows, heads, size]."""
        raise NotImplementedError


class WithinSequences(Attention):
    """Each row sees its own sequence: all of it, or in a decoder what came before."""

    def __init__(self, packing: Packing, causal: bool) -> None:
        self.packing = packing
        self.causal = causal
        self.runs = packing.runs()
        self.one_launch = len(self.runs) > MOST_RUNS[packing.device.type]

    def sequences(self, count: int) -> list[np.ndarray]:
        return np.split(np.arange(count), self.packing.ends[:-1])

    def _visible(self, length: int, step: Step) -> Tensor | None:
        if window := step.window_for(length):
            places = torch.arange(length, device=self.packing.device)
            return window.sees(places[:, None], places)
        return _earlier(length, self.packing.device) if self.causal and not step.narrow else None

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, step: Step) -> Tensor:
        if self.one_launch:
            plain = not (self.causal or step.narrow or step.dropout.rate or step.cap)
            plain &= queries.shape == keys.shape and not step.window_for(self.packing.longest)
            if plain and step.scale == queries.shape[-1] ** -0.5 and _has_flash_kernel(queries):
                bounds, longest = self._bounds, self.packing.longest
                mixed = varlen_attn(queries, keys, values, bounds, bounds, longest, longest)
                return cast(Tensor, mixed)
            return self._padded(queries, keys, values, step)
        sizes = [count * length for count, length in self.runs]
        query_sizes = [count for count, _ in self.runs] if step.narrow else sizes
        parts = zip(queries.split(query_sizes), keys.split(sizes), values.split(sizes), strict=True)
        runs = []
        for (count, length), run in zip(self.runs, parts, strict=True):
            q, k, v = (x.unflatten(0, (count, -1)) for x in run)
            runs.append(attend(q, [k], [v], step, self._visible(length, step)).flatten(0, 1))
        return _joined(runs, 0)

    @cached_property
    def _bounds(self) -> Tensor:
        return self.packing.tensor(np.append(0, self.packing.ends).astype(np.int32))

    @cached_property
    def _rectangle(self) -> tuple[Tensor, Tensor, Tensor]:
        packing = self.packing
        sequence = np.repeat(np.arange(len(packing.lengths)), packing.lengths)
        return *packing.rectangle(), packing.tensor(sequence * packing.longest + packing.offsets)

    def _padded(self, queries: Tensor, keys: Tensor, values: Tensor, step: Step) -> Tensor:
        """Pads for attention alone, which is a few percent of a layer's arithmetic."""
        rows, real, places = self._rectangle
        visible, padded = real[:, None, None, :], ([keys[rows]], [values[rows]])
        if step.narrow:
            return attend(queries[:, None], *padded, step, visible)[:, 0]
        if (near := self._visible(self.packing.longest, step)) is not None:
            visible = (visible | ~real[:, None, :, None]) & near  # padding must see something
        mixed = attend(queries[rows], *padded, step, visible)
        return mixed.flatten(0, 1)[places]


@dataclass(frozen=True)
class Memory:
    """Encoded texts: for each layer, the keys and values of their packed rows."""

    packing: Packing
    keys: list[Tensor]
    values: list[Tensor]

    def followed_by(self, other: "Memory", sequences: np.ndarray) -> "Memory":
        """Each of `other`'s sequences, after that one of ours which `sequences` names."""
        first, second = self.packing, other.packing
        parts = [(first.rows(s), first.ends[-1] + second.rows(n)) for n, s in enumerate(sequences)]
        rows = first.tensor(np.concatenate([part for pair in parts for part in pair]))
        keys, values = (
            [torch.cat(layer)[rows] for layer in zip(ours, theirs, strict=True)]
            for ours, theirs in ((self.keys, other.keys), (self.values, other.values))
        )
        return Memory(
            Packing(first.lengths[sequences] + second.lengths, first.device), keys, values
        )


class OverMemory(Attention):
    """Each prompt sees itself and one encoded text, which `group` prompts in a row share."""

    def __init__(
        self, memory: Memory, texts: np.ndarray, group: int, length: int, causal: bool
    ) -> None:
        self.memory = self.remembered = memory
        self.texts, self.group, self.length = texts, group, length
        self.rows, real = memory.packing.rectangle(texts)
        own = _earlier(length, real.device) | (not causal)
        own = torch.block_diag(*[own] * group).expand(len(texts), -1, -1)
        self.visible = torch.cat([real[:, None].expand(-1, group * length, -1), own], 2)[:, None]

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, step: Step) -> Tensor:
        all_keys = self._after_text(self.memory.keys[step.layer], keys)
        all_values = self._after_text(self.memory.values[step.layer], values)
        visible = (
            self.visible[:, :, self.length - 1 :: self.length] if step.narrow else self.visible
        )
        if window := step.window_for(self.memory.packing.longest + self.length):
            visible = visible & window.sees(*self._places)[:, None]
        queries = queries.unflatten(0, (len(self.rows), -1))
        return attend(queries, all_keys, all_values, step, visible).flatten(0, 1)

    def sequences(self, count: int) -> list[np.ndarray]:
        prompts = zip(
            self.texts.repeat(self.group), np.arange(count).reshape(-1, self.length), strict=True
        )
        return [np.append(count + self.memory.packing.rows(text), own) for text, own in prompts]

    @cached_property
    def _places(self) -> tuple[Tensor, Tensor]:
        """Of the queries [texts, rows, 1] and the keys [texts, 1, rows]."""
        packing = self.memory.packing
        own = packing.lengths[self.texts, None] + np.tile(np.arange(self.length), self.group)
        keys = np.hstack([np.tile(np.arange(self.rows.shape[1]), (len(own), 1)), own])
        return packing.tensor(own)[..., None], packing.tensor(keys)[:, None]

    def _after_text(self, remembered: Tensor, own: Tensor) -> list[Tensor]:
        text = remembered.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)
        if text.dtype != own.dtype:  # in one copy, laid out by head as attention wants it
            by_head = text.transpose(1, 2).to(own.dtype, memory_format=torch.contiguous_format)
            text = by_head.transpose(1, 2)
        return [text, own.unflatten(0, (len(self.rows), -1))]


class Branches(Attention):
    """Copies of a small tree of rows stand in for each text's answer position.

    The rows run over (text, copy, node). Each sees the rest of its text as it was encoded, and its
    own copy's `ancestors`, so the cost is linear in the copies.
    """

    def __init__(self, memory: Memory, answers: np.ndarray, ancestors: np.ndarray) -> None:
        self.memory = self.remembered = memory
        self.answers, self.ancestors, packing = answers, ancestors, memory.packing
        self.rows, real = packing.rectangle()
        others = real & (self.rows != packing.tensor(answers)[:, None])
        self.text_bias = torch.where(others, 0.0, -torch.inf)[:, None, None]
        self.own_bias = torch.where(packing.tensor(ancestors), 0.0, -torch.inf)
        self._texts: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor, step: Step) -> Tensor:
        texts, nodes, (_, heads, size) = len(self.rows), len(self.own_bias), keys.shape
        text_keys, text_values = self._text(step.layer)
        # Each is [text, key head, copy, query head of that key head, node, size].
        q, k, v = (
            x.view(texts, -1, nodes, heads, x.shape[1] // heads, size).permute(0, 3, 1, 4, 2, 5)
            for x in (queries, keys, values)
        )
        q, k, v = (q * step.scale).float().contiguous(), k.float(), v.float()
        own = (q * k).sum(-1, keepdim=True) if nodes == 1 else q @ k.mT
        own, scores = step.capped(own), step.capped(q.view(texts, heads, -1, size) @ text_keys)
        own, scores = own if nodes == 1 else own.add_(self.own_bias), scores.add_(self.text_bias)
        if window := step.window_for(self.memory.packing.longest + nodes):
            text_hidden, own_hidden = self._outside(window)
            scores.unflatten(2, (-1, nodes)).masked_fill_(text_hidden[:, None, None], -torch.inf)
            own.masked_fill_(own_hidden[:, None, None, None], -torch.inf)
        weights = torch.cat([scores, own.reshape(*scores.shape[:3], nodes)], dim=3).softmax(-1)
        mixed = (weights[..., :-nodes] @ text_values).view_as(q)
        own = weights[..., -nodes:].reshape(own.shape)
        mixed = mixed.addcmul_(own, v) if nodes == 1 else mixed.add_(own @ v)
        return mixed.permute(0, 2, 4, 1, 3, 5).reshape(queries.shape)

    def sequences(self, count: int) -> list[np.ndarray]:
        """One for each leaf of each tree."""
        paths = self.ancestors[self.ancestors.sum(axis=0) == 1]
        trees = np.arange(count).reshape(len(self.answers), -1, len(self.ancestors))
        found = []
        for text, (answer, copies) in enumerate(zip(self.answers, trees, strict=True)):
            rows = self.memory.packing.rows(text)
            before, after = count + rows[rows < answer], count + rows[rows > answer]
            found += [
                np.concatenate([before, own[path], after]) for own in copies for path in paths
            ]
        return found

    def _outside(self, window: Window) -> tuple[Tensor, Tensor]:
        """What each text's nodes do not see: [text, node, place] and [text, node, node]."""
        packing = self.memory.packing
        depths = self.ancestors.sum(axis=1) - 1
        own = packing.tensor((self.answers - packing.starts)[:, None] + depths)[..., None]
        places = torch.arange(packing.longest, device=own.device)
        return ~window.sees(own, places), ~window.sees(own, own.mT)

    def _text(self, layer: int) -> tuple[Tensor, Tensor]:
        if layer not in self._texts:
            keys, values = (
                x[layer][self.rows].float() for x in (self.memory.keys, self.memory.values)
            )
            self._texts[layer] = (
                keys.permute(0, 2, 3, 1).contiguous(),
                values.transpose(1, 2).contiguous(),
            )
        return self._texts[layer]
