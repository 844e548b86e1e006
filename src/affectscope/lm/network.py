"""What a model offers the engine, and our own forward pass over packed rows with no padding."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from transformers.activations import ACT2FN

from affectscope.lm.attention import NO_DROPOUT, Attention, Dropout, Step
from affectscope.lm.linear import FrozenLinear

Function = Callable[[Tensor], Tensor]
Watch = Callable[[int, Tensor, Tensor], None]
"""Receives a layer's number and its neurons [rows, width] before and after the activation.
Without gradients, it may change the latter in place."""
Edit = Callable[[int, Tensor], None]
"""Receives a layer's number and its output [rows, d], which it may change in place."""

GELU_FORMS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}


@dataclass(frozen=True)
class FeedForward:
    """A neuron is one input of `down`. In gated models `activation(up)` multiplies `linear`."""

    up: FrozenLinear
    down: FrozenLinear
    activation: str
    linear: FrozenLinear | None = None

    def __call__(self, x: Tensor, number: int, watch: Watch | None) -> Tensor:
        if watch is None and self.linear and self.activation == "silu":
            return self.down(self.up.gating(x, self.linear))
        if watch is None and self.activation in GELU_FORMS:
            neurons = self.up.then_gelu(x, GELU_FORMS[self.activation])
        else:
            before = self.up(x)
            neurons = ACT2FN[self.activation](before)
        if self.linear:
            neurons = neurons * self.linear(x)
        if watch:
            watch(number, before, neurons)
        return self.down(neurons)


@dataclass(frozen=True)
class Layer:
    query: FrozenLinear
    key: FrozenLinear
    value: FrozenLinear
    output: FrozenLinear
    attention_norm: Function
    feed_forward: FeedForward
    feed_forward_norm: Function
    scale: float


@dataclass(frozen=True)
class Embeddings:
    words: Tensor
    positions: Tensor | None = None
    token_type: Tensor | None = None
    norm: Function | None = None
    first_position: int = 0


@dataclass(frozen=True)
class Head:
    transform: Function
    weight: Tensor
    bias: Tensor | None
    pack: bool = True

    def __call__(self, x: Tensor, tokens: Tensor) -> Tensor:
        """The logits of `tokens` alone."""
        logits = self.transform(x) @ self.weight[tokens].T
        return logits if self.bias is None else logits + self.bias[tokens]

    def whole(self, x: Tensor) -> Tensor:
        return self._whole(self.transform(x).flatten(0, -2)).unflatten(0, x.shape[:-1])

    @cached_property
    def _whole(self) -> FrozenLinear:
        return FrozenLinear(self.weight, self.bias, self.pack)


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    embeddings: Embeddings
    causal: bool
    rereads: bool = False
    """It runs a text's rows again for each prompt or change, where others recall their keys."""
    lesion: Watch | None = None
    """Changes the neurons in every pass."""

    @property
    def device(self) -> torch.device:
        return self.embeddings.words.device

    @property
    @abstractmethod
    def n_layers(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int:
        """Of the residual stream."""

    @property
    @abstractmethod
    def downs(self) -> list[Tensor]:
        """Each layer's down projection [d, width], or none if it has no plain neurons."""

    @abstractmethod
    def logits(self, x: Tensor, tokens: Tensor) -> Tensor:
        """From the last layer's output, those of `tokens` alone."""

    @abstractmethod
    def log_total(self, x: Tensor) -> Tensor:
        """The logarithm of the softmax's denominator."""

    def __call__(
        self,
        x: Tensor,
        positions: Tensor,
        attention: Attention,
        read: Tensor | None = None,
        watch: Watch | None = None,
        dropout: Dropout = NO_DROPOUT,
        edit: Edit | None = None,
        first: int = 0,
    ) -> Tensor:
        """Input vectors [rows, d] to final states. The last layer computes only the rows `read`,
        and with none to read it stops once attention has seen its keys and values.

        From a `first` layer above 0, `x` is the output of the layer below it.
        """
        watches = [one for one in (self.lesion, watch) if one]

        def all_watch(number: int, before: Tensor, after: Tensor) -> None:
            for one in watches:
                one(number, before, after)

        watch = all_watch if watches else None
        return self._forward(x, positions, attention, read, watch, dropout, edit, first)

    @abstractmethod
    def _forward(
        self,
        x: Tensor,
        positions: Tensor,
        attention: Attention,
        read: Tensor | None,
        watch: Watch | None,
        dropout: Dropout,
        edit: Edit | None,
        first: int,
    ) -> Tensor: ...


@dataclass(frozen=True, kw_only=True)
class PackedNetwork(Network):
    layers: tuple[Layer, ...]
    head: Head
    head_size: int
    norm_first: bool
    rotary: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None

    @property
    def n_layers(self) -> int:
        return len(self.layers)

    @property
    def size(self) -> int:
        return self.embeddings.words.shape[1]

    @property
    def downs(self) -> list[Tensor]:
        return [layer.feed_forward.down.weight for layer in self.layers]

    def logits(self, x: Tensor, tokens: Tensor) -> Tensor:
        return self.head(x, tokens)

    def log_total(self, x: Tensor) -> Tensor:
        return self.head.whole(x).logsumexp(-1)

    def _forward(
        self,
        x: Tensor,
        positions: Tensor,
        attention: Attention,
        read: Tensor | None,
        watch: Watch | None,
        dropout: Dropout,
        edit: Edit | None,
        first: int,
    ) -> Tensor:
        if self.embeddings.positions is not None and not first:
            x = x + self.embeddings.positions[positions]
        if self.embeddings.norm and not first:
            x = self.embeddings.norm(x)
        x = dropout(x)
        angles = torch.stack(self.rotary(x, positions[None]))[:, 0] if self.rotary else None

        for number, layer in enumerate(self.layers[first:], first):
            h = layer.attention_norm(x) if self.norm_first else x
            h = h.to(layer.key.dtype)
            keys, values = self._heads(layer.key(h), angles), self._heads(layer.value(h), None)
            attention.remember(keys, values)
            narrow = read is not None and layer is self.layers[-1]
            if read is not None and narrow:
                x, h, angles = x[read], h[read], None if angles is None else angles[:, read]
                if not len(read):
                    break
            queries = self._heads(layer.query(h), angles)
            mixed = attention(queries, keys, values, Step(number, layer.scale, narrow, dropout))
            x = x + dropout(layer.output(mixed.flatten(1)))
            if self.norm_first:
                x = x + dropout(layer.feed_forward(layer.feed_forward_norm(x), number, watch))
            else:
                x = layer.attention_norm(x)
                x = layer.feed_forward_norm(x + dropout(layer.feed_forward(x, number, watch)))
            if edit:
                edit(number, x)
        return x

    def _heads(self, x: Tensor, angles: Tensor | None) -> Tensor:
        """[rows, heads x size] to [rows, heads, size], turned by the rotary angles if any."""
        x = x.unflatten(1, (-1, self.head_size))
        if angles is None:
            return x
        cos, sin = angles[:, :, None]
        first, second = x.chunk(2, dim=-1)
        return (x * cos + torch.cat([-second, first], dim=-1) * sin).to(x.dtype)
