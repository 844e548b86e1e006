"""What prompts answer when some neurons are held at the answer position alone."""

import numpy as np
import torch
from torch import Tensor

from affectscope.lm.answers import Hold, changed_states
from affectscope.lm.attention import Branches
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.layouts import Texts

ONE_NODE = np.ones((1, 1), dtype=bool)


class PromptReading:
    """A batch of prompts, each with its text. Under a lesion, every position but the answer's
    keeps its intact states, so a lesion costs one row."""

    margins: np.ndarray
    """Each pair's logit of "present" minus that of "absent", intact."""
    neurons: Tensor
    """[pairs, layers, width], intact, at the answer position."""

    @torch.no_grad()
    def __init__(self, engine: Engine, prompts: np.ndarray, texts: Texts, pairs: Pairs) -> None:
        """`prompts` is [concepts, length, d]."""
        network, layout = engine.network, engine.layout
        vectors = torch.tensor(prompts[pairs.concepts], device=network.device)
        if layout.joint:
            asked = layout.together(network, vectors, [texts[text] for text in pairs.texts])
        else:
            distinct, places = np.unique(pairs.texts, return_inverse=True)
            encoded = layout.encode(network, [texts[text] for text in distinct])
            asked = layout.reading(network, vectors[:, None], encoded, places)
        memory, answers = asked.attention.keep(asked.packing), asked.answers
        rows = asked.packing.tensor(answers)
        neurons: list[Tensor] = []
        residual: list[Tensor] = []

        def at_answer(values: Tensor) -> Tensor:
            return (values[rows] if len(values) == len(asked.x) else values).float()

        logits = layout.logits(
            network,
            asked,
            watch=lambda _, __, outputs: neurons.append(at_answer(outputs)),
            edit=lambda _, x: residual.append(at_answer(x)),
        )
        if not layout.joint:
            memory = encoded.followed_by(memory, places)
            answers = memory.packing.ends - 1
        self.margins, self.neurons = logits.diff()[:, 0].cpu().numpy(), torch.stack(neurons, dim=1)
        self.branch_rows = memory.packing.longest if network.rereads else 1
        self._network, self._words = network, asked.packing.tensor(np.array(layout.answers))
        self._attention = Branches(memory, answers, ONE_NODE)
        self._inputs = asked.x[rows], asked.positions[rows]
        self._intact = torch.stack(residual, dim=1)[:, None]

    @torch.no_grad()
    def lesioned(self, hold: Hold) -> np.ndarray:
        """The margins [pairs, lesions]."""
        states = changed_states(self._network, self._attention, self._inputs, self._intact, hold)
        return self._network.logits(states[:, :, 0], self._words).diff()[..., 0].cpu().numpy()
