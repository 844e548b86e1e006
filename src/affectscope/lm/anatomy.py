"""Where a transformers model keeps its layers and its neurons, found by their shapes."""

import re
from dataclasses import dataclass
from typing import Any

from torch import nn

from affectscope.lm.linear import MIXER, matrix_of

ACTIVATION = re.compile(r"[eix]lu|activation|swish|mish", re.IGNORECASE)


@dataclass(frozen=True)
class Parts:
    """Names within one layer. A layer without plain neurons has no `down`, and no width."""

    down: str | None = None
    width: int = 0
    activation: str | None = None
    attention_output: str | None = None


@dataclass(frozen=True)
class Anatomy:
    stack: str
    """The name of the list of layers."""
    layers: tuple[Parts, ...]
    size: int
    """Of the residual stream."""
    layer_weights: int
    """In all the layers' products."""
    active_weights: int
    """Those of them that one token meets: half the arithmetic that it costs."""
    other_weights: int

    @property
    def width(self) -> int:
        return self.layers[0].width


def find_anatomy(model: Any) -> Anatomy | None:
    """None if the model is not one stack of layers. It need have no weights in it."""
    config = model.config.get_text_config()
    count, size = getattr(config, "num_hidden_layers", 0), getattr(config, "hidden_size", 0)
    stacks = {
        name: stack
        for name, stack in model.named_modules()
        if isinstance(stack, nn.ModuleList) and len(stack) == count
    }
    if not (count and size and stacks):
        return None
    name = max(stacks, key=lambda name: _matrices(stacks[name]))
    layers = tuple(_parts(layer, size) for layer in stacks[name])
    if len({parts.width for parts in layers}) > 1:
        layers = (Parts(),) * count
    weights = _matrices(stacks[name])
    idle = sum(
        weight.numel() * (1 - getattr(config, "num_experts_per_tok", len(weight)) / len(weight))
        for module in stacks[name].modules()
        if holds_experts(module)
        for weight in module.parameters(recurse=False)
    )
    return Anatomy(name, layers, size, weights, round(weights - idle), _matrices(model) - weights)


def holds_experts(module: nn.Module) -> bool:
    """Experts' matrices are stacked in one tensor."""
    stacked = any(weight.ndim == 3 for weight in module.parameters(recurse=False))
    return stacked and not isinstance(module, nn.Conv1d)


def _matrices(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters() if weight.ndim > 1)


def _parts(layer: nn.Module, size: int) -> Parts:
    """The down projection is the widest product that writes to the residual stream, outside
    attention."""
    modules = dict(layer.named_modules())
    if any("expert" in name or holds_experts(module) for name, module in modules.items()):
        return Parts()
    widths = {
        name: matrix.shape[1]
        for name, module in reversed(modules.items())
        if (matrix := matrix_of(module)) is not None and len(matrix) == size
    }
    downs = [name for name in widths if not MIXER.search(name)]
    if not downs:
        return Parts()
    down = max(downs, key=widths.__getitem__)
    activations = [
        name
        for name, module in modules.items()
        if ACTIVATION.search(type(module).__name__) and not MIXER.search(name)
    ]
    if len(activations) > 1:
        activations = [name for name in activations if name.startswith(down.rpartition(".")[0])]
    output = next(filter(MIXER.search, widths), None)
    return Parts(down, widths[down], activations[0] if len(activations) == 1 else None, output)
