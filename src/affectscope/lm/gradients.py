"""The gradient of the answer's loss with respect to the prompts."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from affectscope.lm.attention import Dropout, Memory
from affectscope.lm.batches import reading_cost, rows_for_two_cores, split_by_cost
from affectscope.lm.engine import Engine
from affectscope.lm.layouts import Texts


def prompt_gradients(
    engine: Engine,
    prompts: Tensor,
    texts: Texts,
    chosen: np.ndarray,
    present: np.ndarray,
    recall: Callable[[np.ndarray], Memory] | None = None,
    dropout: float = 0.0,
    seed: Sequence[int] = (),
) -> Tensor:
    """Prompt `i` of [n, length, d] meets the texts `chosen[i]`, whose answers are `present[i]`.

    Its loss is the mean cross-entropy over those texts, between the two answer words.
    """
    network, layout = engine.network, engine.layout
    count, batch_size = chosen.shape
    text_rows = np.array([layout.text_rows(texts[text]) for text in chosen.flat])
    order = np.argsort(-text_rows, kind="stable")
    reading = np.full(len(order), reading_cost(network, text_rows.max()))
    costs = layout.prompt_rows(prompts.shape[1]) + (text_rows[order] if layout.joint else reading)
    limit = rows_for_two_cores(network, costs.sum(), gradients=True)

    def gradient(batch: np.ndarray) -> Tensor:
        examples = order[batch]
        numbers = chosen.flat[examples]
        vectors = prompts[torch.from_numpy(examples // batch_size)].requires_grad_()
        state = int(np.random.SeedSequence([*seed, batch[0]]).generate_state(1)[0])
        drop = Dropout(dropout, torch.Generator(network.device).manual_seed(state))
        tokens = [texts[text] for text in numbers]
        with torch.enable_grad():
            if layout.joint:
                asked = layout.together(network, vectors, tokens)
            else:
                memory = recall(numbers) if recall else layout.encode(network, tokens)
                asked = layout.reading(network, vectors[:, None], memory, np.arange(len(batch)))
            logits = layout.logits(network, asked, dropout=drop)
            answers = torch.from_numpy(present.flat[examples]).to(network.device, torch.long)
            loss = functional.cross_entropy(logits, answers, reduction="sum")
            return torch.autograd.grad(loss, vectors)[0]

    gradients = torch.cat(list(engine.each(gradient, split_by_cost(costs, limit))))
    return gradients[torch.from_numpy(order.argsort())].unflatten(0, (count, batch_size)).mean(1)
