"""Which name the model gives at the answer position: intact, or with that position changed.

A text is encoded once. Each change then costs a row from its first layer on, beside the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from affectscope.lm.attention import Branches, Packing, WithinSequences
from affectscope.lm.network import Network
from affectscope.lm.questions import Names, Question


@dataclass(frozen=True)
class Shift:
    """Interventions that add `write` to the layers' outputs. With `read`, it is scaled by how far
    the output lies along `read` from `centre`, which makes it an erasure."""

    layers: range
    write: np.ndarray
    """[interventions, layers, d], as is `read`."""
    read: np.ndarray | None = None
    centre: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.write)

    def apply(self, layer: int, states: Tensor) -> None:
        """Changes [texts, interventions, d] in place."""
        at = layer - self.layers.start
        write = _like(states, self.write[:, at])
        if self.read is not None and self.centre is not None:
            away = states - _like(states, self.centre[at])
            write = write * (away * _like(states, self.read[:, at])).sum(-1, keepdim=True)
        states.add_(write)


@dataclass(frozen=True)
class Hold:
    """Interventions that hold some neurons at fixed values."""

    layers: range
    neurons: np.ndarray
    """[interventions, count], numbered layer by layer through the whole model."""
    values: np.ndarray
    """[all layers, width]"""

    def __len__(self) -> int:
        return len(self.neurons)

    def apply(self, layer: int, neurons: Tensor) -> None:
        """Changes [texts, interventions, width] in place."""
        units = self.neurons - layer * self.values.shape[1]
        rows, places = np.nonzero((units >= 0) & (units < self.values.shape[1]))
        units = units[rows, places]
        neurons[:, rows, units] = _like(neurons, self.values[layer, units])


def _like(tensor: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(tensor)


def changed_states(
    network: Network,
    attention: Branches,
    inputs: tuple[Tensor, Tensor],
    intact: Tensor,
    change: Shift | Hold,
) -> Tensor:
    """The last layer's output [texts, interventions, nodes, d], with each first node changed.

    `inputs` are the nodes' vectors and positions, and `intact` is [texts, nodes, layers, d].
    """
    # A change to a layer's output begins above it. One to its neurons runs that layer again.
    first = change.layers.start + isinstance(change, Shift)
    texts, nodes = intact.shape[:2]
    shape = texts, len(change), nodes, -1
    x, positions = (
        rows.reshape(texts, 1, nodes, -1).repeat(1, len(change), 1, 1).flatten(0, 2)
        for rows in (intact[:, :, first - 1] if first else inputs[0], inputs[1])
    )

    def apply(layer: int, *values: Tensor) -> None:
        if layer in change.layers:
            change.apply(layer, values[-1].view(shape)[:, :, 0])

    if isinstance(change, Shift):
        apply(first - 1, x)
    watch, edit = (None, apply) if isinstance(change, Shift) else (apply, None)
    return network(x, positions[:, 0], attention, watch=watch, edit=edit, first=first).view(shape)


class Reading:
    """A batch of texts, encoded. Under a change, all other positions keep their intact states."""

    states: dict[str, Tensor]
    """Each is [texts, layers, size]: `residual`, `neurons` and, before their activation, `inputs`.
    If asked for, the same with `pooled ` before it is the mean over the text's own tokens."""

    @torch.no_grad()
    def __init__(
        self,
        network: Network,
        questions: Sequence[Question],
        pooled: bool = False,
        record_neurons: bool = True,
    ) -> None:
        self.network = network
        self._starts: dict[Names, tuple[Branches, Tensor]] = {}
        packing = self._packing = Packing([len(one.tokens) for one in questions], network.device)
        self._places = np.array([one.answer for one in questions])
        answers = packing.starts + self._places
        tokens = np.concatenate([one.tokens for one in questions])
        self._tokens, rows = tokens[answers], packing.tensor(answers)
        shares = np.zeros((len(questions), len(tokens) * pooled), np.float32)
        for own, start, one in zip(shares, packing.starts, questions, strict=True):
            own[start:][one.text] = 1 / (one.text.stop - one.text.start)
        mixer, layers = packing.tensor(shares), defaultdict(list)

        def keep(site: str, values: Tensor) -> None:
            layers[site].append(values[rows if len(values) == len(tokens) else slice(None)].float())
            if pooled:
                layers[f"pooled {site}"].append(mixer @ values.float())

        def watch(number: int, inputs: Tensor, outputs: Tensor) -> None:
            keep("inputs", inputs)
            keep("neurons", outputs)

        attention = WithinSequences(packing, network.causal)
        self._memory, self._answers = attention.keep(packing), answers
        x, positions = self._inputs(tokens, packing.offsets)
        read = None if pooled or len(tokens) == len(rows) else rows
        hook = watch if record_neurons else None  # Without a hook, the feed-forward block is fused.
        network(x, positions, attention, read, hook, edit=lambda _, x: keep("residual", x))
        self.states = {site: torch.stack(values, dim=1) for site, values in layers.items()}

    @property
    def branch_rows(self) -> int:
        """The rows that pass through the model for each row that is changed."""
        return self._packing.longest if self.network.rereads else 1

    def _inputs(self, tokens: np.ndarray, places: np.ndarray) -> tuple[Tensor, Tensor]:
        embeddings, tensor = self.network.embeddings, self._packing.tensor
        x = embeddings.words[tensor(tokens)]
        x = x if embeddings.token_type is None else x + embeddings.token_type
        return x, tensor(places + embeddings.first_position)

    @torch.no_grad()
    def scores(self, names: Names, change: Shift | Hold | None = None) -> np.ndarray:
        """[texts, interventions or 1, names]: log probabilities, but for a constant in each row."""
        attention, intact = self._branches(names)
        if change is None:
            return self._read_out(names, intact[:, None, :, -1])
        states = changed_states(self.network, attention, self._tree(names), intact, change)
        return self._read_out(names, states)

    def _tree(self, names: Names) -> tuple[Tensor, Tensor]:
        tokens = np.array(
            [[last, *(path[-1] for path in names.nodes[1:])] for last in self._tokens]
        )
        places = self._places[:, None] + [len(path) for path in names.nodes]
        return self._inputs(tokens.ravel(), places.ravel())

    def _branches(self, names: Names) -> tuple[Branches, Tensor]:
        """The attention for these names, and their intact rows [texts, nodes, layers, d]."""
        if names not in self._starts:
            attention = Branches(self._memory, self._answers, names.ancestors)
            intact = self.states["residual"]
            if len(names.nodes) > 1:
                layers: list[Tensor] = []
                self.network(*self._tree(names), attention, edit=lambda _, x: layers.append(x))
                intact = torch.stack(layers, dim=1)
            self._starts[names] = attention, intact.unflatten(0, (len(self._tokens), -1))
        return self._starts[names]

    def _read_out(self, names: Names, states: Tensor) -> np.ndarray:
        """From the last layer's [texts, copies, nodes, d]."""
        nodes, tokens, weights = map(self._packing.tensor, names.readout)
        logits = self.network.logits(states, tokens)
        if len(names.nodes) > 1:  # the first token's denominator is the same for every name
            logits[:, :, 1:] -= self.network.log_total(states[:, :, 1:])[..., None]
        each = logits[:, :, nodes, torch.arange(len(nodes), device=nodes.device)]
        return (each @ weights).cpu().numpy()
