"""Scoring many prompts on many texts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from affectscope.lm.attention import Memory
from affectscope.lm.batches import Map, reading_cost, rows_for_a_pass, split_by_cost
from affectscope.lm.layouts import Layout, Texts
from affectscope.lm.linear import FrozenLinear
from affectscope.lm.network import FeedForward, Layer, Network, PackedNetwork, Watch

MOST_GROUP_ROWS = 64
"""Prompts that read one text share an attention call, whose cost grows with their rows squared."""


def _ignore(share: float) -> None:
    pass


@dataclass(frozen=True)
class Pairs:
    """Which concept's prompts meet which text."""

    concepts: np.ndarray
    texts: np.ndarray

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.concepts[chosen], self.texts[chosen])


@dataclass(frozen=True)
class Engine:
    network: Network
    layout: Layout
    each: Map = map

    def lesioned(
        self, neurons: np.ndarray, dose: float = 0.0, baseline: np.ndarray | None = None
    ) -> "Engine":
        return replace(self, network=lesioned(self.network, neurons, dose, baseline, self.each))

    def margins(
        self,
        prompts: np.ndarray,
        texts: Texts,
        pairs: Pairs,
        advance: Callable[[float], None] = _ignore,
        recall: Callable[[np.ndarray], Memory] | None = None,
    ) -> np.ndarray:
        """The logit of "present" minus that of "absent", as [pairs, seeds].

        `prompts` is [concepts, seeds, length, d]. `recall` supplies texts that are encoded already.
        """
        vectors = torch.tensor(prompts, device=self.network.device)

        def score(batch: np.ndarray) -> Tensor:
            margins = self.batch_margins(vectors, texts, pairs[batch], recall=recall)
            advance(len(batch) / len(pairs))
            return margins

        batches = self.batches(vectors, texts, pairs)
        margins = np.empty((len(pairs), prompts.shape[1]), dtype=np.float32)
        margins[np.concatenate(batches)] = torch.cat(list(self.each(score, batches))).cpu().numpy()
        return margins

    def batches(self, prompts: Tensor, texts: Texts, pairs: Pairs) -> list[np.ndarray]:
        """The pairs' positions in batches: longest texts first, each text's pairs together."""
        _, seeds, length, _ = prompts.shape
        text_rows = np.array([self.layout.text_rows(texts[text]) for text in pairs.texts])
        order = np.lexsort((pairs.concepts, pairs.texts, -text_rows))
        prompt_rows, limit = self.layout.prompt_rows(length), rows_for_a_pass(self.network)
        if self.layout.joint:
            costs = seeds * (prompt_rows + text_rows[order])
            return [order[batch] for batch in split_by_cost(costs, limit)]
        firsts = np.flatnonzero(np.diff(pairs.texts[order], prepend=-1))
        readers = np.diff(firsts, append=len(order))
        costs = text_rows[order[firsts]] + readers * seeds * prompt_rows
        batches = split_by_cost(costs, 2 * limit)  # a pass for the texts, and one for the prompts
        return np.split(order, [firsts[batch[0]] for batch in batches[1:]])

    @torch.no_grad()
    def batch_margins(
        self,
        prompts: Tensor,
        texts: Texts,
        pairs: Pairs,
        watch: Watch | None = None,
        recall: Callable[[np.ndarray], Memory] | None = None,
    ) -> Tensor:
        network, layout = self.network, self.layout
        _, seeds, length, _ = prompts.shape
        concepts = torch.from_numpy(pairs.concepts).to(network.device)
        if layout.joint:
            repeated = [texts[text] for text in pairs.texts.repeat(seeds)]
            asked = layout.together(network, prompts[concepts].flatten(0, 1), repeated)
            return layout.logits(network, asked, watch).diff().view(-1, seeds)
        first = np.diff(pairs.texts, prepend=-1) != 0
        distinct, places = pairs.texts[first], np.cumsum(first) - 1
        if recall:
            memory = recall(distinct)
        else:
            memory = layout.encode(network, [texts[text] for text in distinct], watch)
        rows, reading = layout.prompt_rows(length), reading_cost(network, memory.packing.longest)
        margins = torch.empty(len(pairs), seeds, device=network.device)
        for first_seed in range(0, seeds, step := max(1, MOST_GROUP_ROWS // rows)):
            group = slice(first_seed, min(first_seed + step, seeds))
            costs = np.full(len(pairs), rows * (group.stop - group.start) + reading)
            for chunk in split_by_cost(costs, 2 * rows_for_a_pass(network)):
                part = slice(chunk[0], chunk[-1] + 1)
                vectors = prompts[concepts[part], group]
                asked = layout.reading(network, vectors, memory, places[part])
                margins[part, group] = (
                    layout.logits(network, asked, watch).diff().view(len(chunk), -1)
                )
        return margins


WIDTH_MULTIPLE = 32
"""Matrix kernels are fastest on widths that are a multiple of this."""


def lesioned(
    network: Network,
    neurons: np.ndarray,
    dose: float = 0.0,
    baseline: np.ndarray | None = None,
    each: Map = map,
) -> Network:
    """The network in which each of `neurons` gives `baseline + dose * (output - baseline)`.

    Neurons are numbered layer by layer. `baseline` has a value for every neuron, or is 0.
    Where there is room, the packed engine gets smaller matrices. Otherwise the outputs are changed.
    """
    shape = network.n_layers, network.downs[0].shape[1]
    gains = np.ones(shape, dtype=np.float32)
    gains.flat[neurons] = dose
    constants = None if baseline is None else (1 - gains) * baseline.reshape(shape)
    if not (isinstance(network, PackedNetwork) and network.head.pack):
        return replace(network, lesion=_scaling(gains, constants, network.device))

    def change(number: int) -> Layer:
        layer = network.layers[number]
        if (gains[number] == 1).all():
            return layer
        constant = None if constants is None else constants[number]
        return replace(layer, feed_forward=_scaled(layer.feed_forward, gains[number], constant))

    return replace(network, layers=tuple(each(change, range(shape[0]))))


def _scaling(gains: np.ndarray, constants: np.ndarray | None, device: torch.device) -> Watch:
    factors = torch.from_numpy(gains).to(device)
    shifts = None if constants is None else torch.from_numpy(constants).float().to(device)

    def scale(number: int, before: Tensor, after: Tensor) -> None:
        after.mul_(factors[number])
        if shifts is not None:
            after.add_(shifts[number])

    return scale


def _scaled(block: FeedForward, gains: np.ndarray, constant: np.ndarray | None) -> FeedForward:
    down, bias = block.down.weight, block.down.bias
    if constant is not None:
        shift = down.float() @ torch.from_numpy(constant).to(down.device, torch.float32)
        bias = (shift if bias is None else shift + bias).to(down.dtype)
    # Silenced neurons are dropped, but for the few that round the width up.
    width = max(1, -(-int(np.count_nonzero(gains)) // WIDTH_MULTIPLE)) * WIDTH_MULTIPLE
    units = np.sort(np.argsort(gains == 0, kind="stable")[:width])
    kept = torch.from_numpy(units).to(down.device)
    down = down.gather(1, kept.expand(len(down), -1)).mul_(torch.from_numpy(gains[units]).to(down))
    return FeedForward(
        _rows(block.up, kept),
        FrozenLinear(down, bias),
        block.activation,
        block.linear and _rows(block.linear, kept),
    )


def _rows(linear: FrozenLinear, kept: Tensor) -> FrozenLinear:
    bias = None if linear.bias is None else linear.bias[kept]
    return FrozenLinear(linear.weight.index_select(0, kept), bias)
