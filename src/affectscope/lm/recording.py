"""Reading the feed-forward neurons. They are numbered layer by layer."""

import numpy as np
import torch
from torch import Tensor

from affectscope.lm.batches import longest_first, rows_for_a_pass, split_by_cost
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.layouts import NO_TOKENS, Texts


def prompt_activations(engine: Engine, prompts: np.ndarray, before: bool = False) -> np.ndarray:
    """Prompts [n, length, d] with no text, to the neurons at the answer position [n, neurons]."""
    network, layout = engine.network, engine.layout

    @torch.no_grad()
    def record(batch: np.ndarray) -> np.ndarray:
        layers: list[Tensor] = []

        def watch(number: int, inputs: Tensor, outputs: Tensor) -> None:
            rows = (inputs if before else outputs).unflatten(0, (len(batch), -1))
            layers.append(rows[:, 0 if layout.joint and not network.causal else -1].float().clone())

        vectors = torch.tensor(prompts[batch], device=network.device)
        if layout.joint:
            asked = layout.together(network, vectors, None)
        else:
            memory = layout.encode(network, [NO_TOKENS])
            asked = layout.reading(network, vectors[:, None], memory, np.zeros_like(batch))
        layout.logits(network, asked, watch)
        return torch.cat(layers, dim=1).cpu().numpy()

    costs = np.full(len(prompts), layout.prompt_rows(prompts.shape[1]))
    return np.concatenate(list(engine.each(record, split_by_cost(costs, rows_for_a_pass(network)))))


def text_activations(
    engine: Engine, texts: Texts, weights: np.ndarray, before: bool = False
) -> np.ndarray:
    """`weights` [groups, texts] times each text's mean over its own tokens: [groups, neurons]."""
    network, layout = engine.network, engine.layout
    lengths = np.array([len(text) for text in texts])
    margins = len(layout.start), len(layout.end)

    @torch.no_grad()
    def record(chosen: np.ndarray) -> np.ndarray:
        shares = [np.pad(np.full(n, 1 / max(n, 1)), margins) for n in lengths[chosen]]
        mix = weights[:, chosen].repeat(lengths[chosen] + sum(margins), 1) * np.concatenate(shares)
        mixer = torch.tensor(mix, dtype=torch.float32, device=network.device)
        layers: list[Tensor] = []

        def watch(number: int, inputs: Tensor, outputs: Tensor) -> None:
            layers.append(mixer @ (inputs if before else outputs).float())

        layout.encode(network, [texts[text] for text in chosen], watch, whole=True)
        return torch.cat(layers, dim=1).cpu().numpy()

    batches = longest_first(lengths + sum(margins), rows_for_a_pass(network))
    return np.asarray(sum(engine.each(record, batches)))


def neuron_outputs(
    engine: Engine, prompts: np.ndarray, texts: Texts, pairs: Pairs
) -> tuple[np.ndarray, np.ndarray]:
    """Each neuron's mean while the model does the task, and the magnitude of what it writes:
    its root mean square times the length of its column in the down projection."""
    network = engine.network
    vectors = torch.tensor(prompts, device=network.device)
    reach = torch.stack([down.float().norm(dim=0).to(network.device) for down in network.downs])

    def moments(batch: np.ndarray) -> Tensor:
        totals = reach.new_zeros(3, *reach.shape)

        def watch(number: int, inputs: Tensor, outputs: Tensor) -> None:
            outputs = outputs.float()
            totals[0, number] += len(outputs)
            totals[1, number] += outputs.sum(0)
            totals[2, number] += outputs.square().sum(0)

        engine.batch_margins(vectors, texts, pairs[batch], watch)
        return totals.cpu().double()

    totals = sum(engine.each(moments, engine.batches(vectors, texts, pairs)), torch.zeros(()))
    count, total, squares = totals.flatten(1).numpy()
    return total / count, np.sqrt(squares / count) * reach.flatten().cpu().numpy()
