"""Any transformers model behind the engine's interface. Its own code runs its layers and its head.

There are two ways to feed it. If its attention can be replaced, each packed row goes in as a
sequence of one, and our attention joins them. Otherwise whole padded sequences go in, and a text
that was encoded before is held at the states that it had then.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from affectscope.lm.anatomy import Anatomy, holds_experts
from affectscope.lm.attention import (
    NO_DROPOUT,
    Attention,
    Branches,
    Dropout,
    Packing,
    Step,
    Window,
)
from affectscope.lm.linear import Products, accelerate
from affectscope.lm.network import Edit, Embeddings, Head, Network, Watch

OUR_ATTENTION = "affectscope"


class _Rows:
    """Each row is a sequence of its own."""

    def inputs(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The model's vectors, positions and attention mask."""
        return x[:, None], positions[:, None], torch.ones_like(positions)[:, None]

    def entering(self, layer: int, states: Tensor) -> Tensor:
        return states

    def take(self, values: Tensor) -> Tensor:
        """The model's values as packed rows."""
        return values.reshape(-1, values.shape[-1])

    def put(self, values: Tensor, rows: Tensor) -> Tensor:
        """The model's values, with these rows in their places."""
        return rows.reshape(values.shape)


class _Sequences(_Rows):
    """Padded sequences. The memory holds a text's input vectors and then each layer's inputs."""

    def __init__(self, attention: Attention, count: int, device: torch.device) -> None:
        self.attention, self.count = attention, count
        sequences = attention.sequences(count)
        packing = Packing([*map(len, sequences)], device)
        places, self.real = packing.rectangle()
        self.sources = packing.tensor(np.concatenate(sequences))[places]
        self.own = (self.real & (self.sources < count)).flatten().nonzero()[:, 0]
        self.own_rows = self.sources.flatten()[self.own]
        self.homes = self.own.new_empty(count).scatter_(0, self.own_rows, self.own)

    def inputs(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        length = self.real.shape[1]
        start = positions[0] - self.homes[0] % length
        places = start + torch.arange(length, device=x.device)
        return self._with_memory(0, x), places.expand_as(self.real), self.real.long()

    def entering(self, layer: int, states: Tensor) -> Tensor:
        return self._with_memory(layer + 1, self.take(states))

    def _with_memory(self, slot: int, rows: Tensor) -> Tensor:
        self.attention.remember(rows, rows[:, :0])
        if (remembered := self.attention.remembered) is not None:
            rows = torch.cat([rows, remembered.keys[slot].to(rows)])
        return rows[self.sources]

    def take(self, values: Tensor) -> Tensor:
        return super().take(values)[self.homes]

    def put(self, values: Tensor, rows: Tensor) -> Tensor:
        flat = super().take(values).index_copy(0, self.own, rows[self.own_rows].to(values.dtype))
        return flat.view(values.shape)


class _Finished(Exception):
    """Leaves the model's forward pass once it has given all that was asked."""


@dataclass
class _Pass:
    """What the hooks are to do in one call of the model. Each thread has its own."""

    network: "StockNetwork"
    rows: _Rows
    x: Tensor
    first: int
    attention: Attention = field(default_factory=Attention)
    read: Tensor | None = None
    watch: Watch | None = None
    dropout: Dropout = NO_DROPOUT
    edit: Edit | None = None
    tokens: Tensor | None = None
    """Those whose logits are wanted, if not all."""
    layer: int = 0
    before: Tensor | None = None

    @property
    def narrowed(self) -> Tensor | None:
        """In the last layer, the rows that count."""
        return self.read if self.layer == self.network.n_layers - 1 else None

    def stop_if_unread(self) -> None:
        if self.narrowed is not None and not len(self.narrowed):
            self.x = self.x[:0]
            raise _Finished


_PASS: ContextVar[_Pass] = ContextVar("pass")


@dataclass(frozen=True, kw_only=True)
class StockNetwork(Network):
    model: Any
    anatomy: Anatomy
    products: Products
    accepted: frozenset[str]
    """The arguments that the model's forward pass names."""

    @property
    def n_layers(self) -> int:
        return len(self.anatomy.layers)

    @property
    def size(self) -> int:
        return self.anatomy.size

    @property
    def downs(self) -> list[Tensor]:
        layers = zip(self.model.get_submodule(self.anatomy.stack), self.anatomy.layers, strict=True)
        return [layer.get_submodule(parts.down).weight for layer, parts in layers if parts.down]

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
        if first == self.n_layers:
            return x
        rows = _Sequences(attention, len(x), self.device) if self.rereads else _Rows()
        if not first:
            token_type = self.embeddings.token_type  # the model adds it again
            vectors = x if token_type is None else x - token_type
        elif self.rereads and isinstance(attention, Branches):  # DeBERTa reads its inputs twice
            answers = attention.memory.keys[0][attention.answers]
            vectors = answers.repeat_interleave(len(x) // len(answers), dim=0)
        else:
            vectors = self._blank(len(x))
        run = _Pass(self, rows, x, first, attention, read, watch, dropout, edit)
        with suppress(_Finished):
            self._call(run, vectors, positions)
        return run.x

    def logits(self, x: Tensor, tokens: Tensor) -> Tensor:
        if self.rereads:  # such a model may add to its head's output, or bypass it
            return self._head(x, None)[..., tokens]
        return self._head(x, tokens)

    def log_total(self, x: Tensor) -> Tensor:
        return self._head(x, None).logsumexp(-1)

    def _head(self, x: Tensor, tokens: Tensor | None) -> Tensor:
        """The model with every layer passed over, so that its own scaling and capping apply."""
        states = x.flatten(0, -2)
        run = _Pass(self, _Rows(), states, self.n_layers, tokens=tokens)
        positions = states.new_full(
            (len(states),), self.embeddings.first_position, dtype=torch.long
        )
        logits = self._call(run, self._blank(len(states)), positions).logits
        return logits.to(x.device).view(*x.shape[:-1], -1)

    def _blank(self, count: int) -> Tensor:
        return self.embeddings.words.new_zeros(count, self.embeddings.words.shape[1])

    def _call(self, run: _Pass, vectors: Tensor, positions: Tensor) -> Any:
        vectors, positions, mask = run.rows.inputs(vectors, positions)
        options = {"position_ids": positions, "attention_mask": mask, "use_cache": False}
        options = {name: value for name, value in options.items() if name in self.accepted}
        token = _PASS.set(run)
        try:
            return self.model(inputs_embeds=vectors, **options)
        finally:
            _PASS.reset(token)


class _Layer:
    """Stands in for a layer's forward pass, to pass it over or to watch and change its output."""

    def __init__(self, number: int, forward: Callable[..., Any]) -> None:
        self.number, self.forward = number, forward
        self.extras: tuple[None, ...] | None = None
        """What follows the states, if the layer returns a tuple."""

    def __call__(self, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        run, number, states = _PASS.get(), self.number, hidden_states
        if number < run.first:
            states = run.rows.put(states, run.x) if number == run.first - 1 else states
            return states if self.extras is None else (states, *self.extras)
        run.layer, device = number, run.network.device
        states = run.rows.entering(number, (states if number else run.dropout(states)).to(device))
        if run.network.rereads:
            run.stop_if_unread()
        output = self.forward(states, *args, **kwargs)
        states, *rest = [output] if isinstance(output, Tensor) else output
        self.extras = None if states is output else (None,) * len(rest)
        last, states = number == run.network.n_layers - 1, states.to(device)
        if run.edit or last:
            run.x = run.rows.take(states)
            run.x = run.x if run.narrowed is None else run.x[run.narrowed]
            if run.edit:
                run.edit(number, run.x)
            if last:
                raise _Finished
            states = run.rows.put(states, run.x)
        return states if self.extras is None else (states, *rest)


def _keep_inputs(module: nn.Module, args: tuple[Tensor, ...]) -> None:
    if (run := _PASS.get()).watch:
        run.before = args[0].clone() if getattr(module, "inplace", False) else args[0]


def _watch_neurons(module: nn.Module, args: tuple[Tensor, ...]) -> Tensor | None:
    run, neurons = _PASS.get(), args[0]
    if not run.watch:
        return None
    device, read = run.network.device, run.narrowed
    after = run.rows.take(neurons.to(device))
    before = after if run.before is None else run.rows.take(run.before.to(device))
    if read is None:
        run.watch(run.layer, before, after)
    else:
        run.watch(run.layer, before[read], chosen := after[read])
        after = after.index_copy(0, read, chosen)
    return run.rows.put(neurons.to(device), after).to(neurons.device)


def _drop(module: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor:
    run = _PASS.get()
    return run.dropout(output.to(run.network.device)).to(output.device)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """transformers' attention interface, over [rows, heads, 1, size]."""
    run = _PASS.get()
    network = run.network
    options |= {"attention_mask": attention_mask, "position_ids": None, "cache_position": None}
    if unknown := [name for name, given in options.items() if isinstance(given, Tensor)]:
        raise NotImplementedError(f"its attention takes {unknown[0]}")
    if getattr(module, "is_causal", network.causal) != network.causal:
        raise NotImplementedError("its attention looks the other way")
    dtype = query.dtype if query.is_cpu else network.products.dtype
    queries, keys, values = (x[:, :, 0].to(network.device, dtype) for x in (query, key, value))
    run.attention.remember(keys, values)
    run.stop_if_unread()
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    step = Step(run.layer, scale, False, run.dropout, attention_mask, softcap)
    return run.attention(queries, keys, values, step).to(query)[:, None], None


def _window(
    mask_function: Callable[..., Tensor],
    local_size: int | None = None,
    use_vmap: bool = False,
    **_: Any,
) -> Window | None:
    """transformers' mask interface. In place of a mask, it hands the rule on to `_attend`."""
    if use_vmap:
        raise NotImplementedError("its attention has a pattern of its own")
    return None if local_size is None else Window(local_size, partial(mask_function, 0, 0))


class _Output(nn.Module):
    """The product with the vocabulary, for the tokens that are wanted."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head, self.weight = head, head.weight.detach()

    def forward(self, x: Tensor) -> Tensor:
        x, tokens = x.to(self.weight.device), _PASS.get().tokens
        return self.head.whole(x) if tokens is None else self.head(x, tokens.to(x.device))


def adapt(model: Any, anatomy: Anatomy, products: Products) -> None:
    """Make the model obey a `StockNetwork`, in place. It can then no longer be called alone."""
    layers = model.get_submodule(anatomy.stack)
    for number, (layer, parts) in enumerate(zip(layers, anatomy.layers, strict=True)):
        accelerate(layer, products, parts.width)
        for experts in filter(holds_experts, layer.modules()):
            experts.to(products.dtype)
            experts.register_forward_pre_hook(lambda _, x: (x[0].to(products.dtype), *x[1:]))
            experts.register_forward_hook(lambda _, __, output: output.float())
        layer.forward = _Layer(number, layer.forward)
        if parts.activation:
            layer.get_submodule(parts.activation).register_forward_pre_hook(_keep_inputs)
        if parts.down:
            layer.get_submodule(parts.down).register_forward_pre_hook(_watch_neurons)
        for name in filter(None, (parts.down, parts.attention_output)):
            layer.get_submodule(name).register_forward_hook(_drop)
    if type(output := model.get_output_embeddings()) is nn.Linear:
        name = next(name for name, module in model.named_modules() if module is output)
        head = Head(nn.Identity(), output.weight, output.bias, products.pack)
        model.set_submodule(name, _Output(head))


def stock_network(
    model: Any, anatomy: Anatomy, products: Products, causal: bool, rereads: bool
) -> StockNetwork:
    """From an adapted model. With `rereads` it keeps its own attention, over whole sequences."""
    AttentionInterface.register(OUR_ATTENTION, _attend)
    AttentionMaskInterface.register(OUR_ATTENTION, _window)
    model.set_attn_implementation("eager" if rereads else OUR_ATTENTION)
    if not (rereads or model.config.get_text_config()._attn_implementation == OUR_ATTENTION):
        raise NotImplementedError("its attention cannot be replaced")
    return StockNetwork(
        embeddings=_embeddings(model),
        causal=causal,
        rereads=rereads,
        model=model,
        anatomy=anatomy,
        products=products,
        accepted=frozenset(inspect.signature(model.forward).parameters),
    )


def _embeddings(model: Any) -> Embeddings:
    embed = model.get_input_embeddings()
    words = embed.weight
    if type(embed) is not nn.Embedding:  # Gemma's scales what it looks up
        words = embed(torch.arange(len(words), device=words.device))
    tables = getattr(model.base_model, "embeddings", None)
    types = getattr(tables, "token_type_embeddings", None)
    padding = getattr(getattr(tables, "position_embeddings", None), "padding_idx", None)
    typed = types is not None and types.weight.shape[1] == words.shape[1]
    return Embeddings(
        words,
        token_type=types.weight[0] if types and typed else None,
        first_position=0 if padding is None else padding + 1,
    )
