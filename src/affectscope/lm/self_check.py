"""Whether a network gives what plain transformers gives, on this device and in this precision."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from affectscope.lm.answers import Reading, Shift
from affectscope.lm.network import Network
from affectscope.lm.questions import Names, Question
from affectscope.lm.source import ModelSource

TEXTS = ("When the letter came at last, she read it twice and began to", "No, it is not so")
N_NAMES = 32
TOLERANCE = {torch.float32: 0.002, torch.bfloat16: 0.1}
"""For the scores' root-mean-square error, as a share of their standard deviation."""


class SelfCheck:
    """Takes its reference from the model as loaded, so it must be made before that is changed."""

    @torch.no_grad()
    def __init__(self, source: ModelSource, model: Any) -> None:
        special = source.tokenizer.all_special_ids
        known = min(len(source.tokenizer), source.text_config.vocab_size)
        pool = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(known), special))
        self.questions = [_question(source, text, pool) for text in TEXTS]
        words, then = pool[:N_NAMES].tolist(), [int(self.questions[1].tokens[-2])] * source.causal
        # A decoder also reads each name after one more token.
        spellings = [(word,) for word in words] + [(t, word) for t in then for word in words]
        self.names = Names(tuple(spellings), source.causal)
        rows = []
        with ExitStack() as hooks:
            for layer in model.get_submodule(source.anatomy.stack):
                _in_fp32(layer, hooks)
            for question in self.questions:
                tokens = torch.tensor([[*question.tokens, *then]], device=model.device)
                logits = model(input_ids=tokens).logits[0, question.answer :].log_softmax(-1)
                rows.append(
                    torch.cat([logits[0, words], *(logits[0, t] + logits[1, words] for t in then)])
                )
        self.expected = _centred(torch.stack(rows).cpu().numpy())

    def error(self, network: Network) -> float:
        """The worst of a text alone, a batch, and the batch resumed after a change of nothing."""
        batch = Reading(network, self.questions)
        nothing = np.zeros((1, 1, network.size), np.float32)
        layers = {0, max(network.n_layers - 2, 0)}
        found = [
            Reading(network, self.questions[-1:]).scores(self.names),
            batch.scores(self.names),
            *(batch.scores(self.names, Shift(range(n, n + 1), nothing)) for n in layers),
        ]
        gaps = [_centred(scores[:, 0]) - self.expected[-len(scores) :] for scores in found]
        spread = self.expected[:, :N_NAMES].std(axis=1).mean()
        return float(np.sqrt(np.square(np.concatenate(gaps)).mean(axis=1).max()) / spread)


def _centred(scores: np.ndarray) -> np.ndarray:
    return scores - scores.mean(axis=1, keepdims=True)


def _question(source: ModelSource, text: str, pool: np.ndarray) -> Question:
    """A model that cannot spell the text reads as many tokens from the pool."""
    tokenizer, own = source.tokenizer, source.tokens(text)
    if tokenizer.unk_token_id in own or len(own) < len(text.split()):
        own = pool[-len(text.split()) :].tolist()
    if source.causal:
        start, end = [tokenizer.bos_token_id], []
    else:
        start, end = [tokenizer.cls_token_id], [own[-1], tokenizer.sep_token_id]
        own[-1] = tokenizer.mask_token_id
    lead = [token for token in (*start, *own) if token is not None]
    tokens = [*lead, *(token for token in end if token is not None)]
    return Question(np.array(tokens), len(lead) - 1, slice(0, 1))


def _in_fp32(layer: nn.Module, hooks: ExitStack) -> None:
    """Widen a layer's weights for as long as it runs, so that only one layer is ever doubled."""
    held: list[tuple[nn.Parameter, Tensor]] = [(one, one.data) for one in layer.parameters()]

    def widen(*_: Any) -> None:
        for weight, data in held:
            weight.data = data.float()

    def restore(*_: Any) -> None:
        for weight, data in held:
            weight.data = data

    hooks.enter_context(layer.register_forward_pre_hook(widen))
    hooks.enter_context(layer.register_forward_hook(restore, always_call=True))
