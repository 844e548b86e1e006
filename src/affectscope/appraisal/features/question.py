"""An instruction-tuned T5 model that is asked which emotion a text describes.

It gives three parts: `text`, the mean of its encoder's states; `answer`, its decoder's state as it
is about to reply; and `names`, the log-probability that the reply is each emotion's name.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from transformers import AutoModelForSeq2SeqLM

from affectscope.appraisal.features.base import Cost, Parts, in_batches, masked_mean, products_for
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError
from affectscope.lm.batches import product_weights
from affectscope.lm.files import ModelFiles
from affectscope.lm.linear import PRECISIONS, accelerate
from affectscope.lm.source import ModelSource, skeleton

# Their positions are relative, so replies can lie end to end in one sequence.
FAMILIES = ("t5", "mt5")


class Replies:
    """Every emotion's name as one decoder sequence, in which no name sees another."""

    def __init__(self, names: Sequence[list[int]], start: int) -> None:
        inputs, owners, read_at = [start], [-1], []
        for number, tokens in enumerate(names):
            if len(tokens) == 1:  # all of these are read from the first position
                read_at.append(0)
            else:
                read_at += range(len(inputs), len(inputs) + len(tokens))
                inputs += [start, *tokens[:-1]]
                owners += [number] * len(tokens)
        owner = torch.tensor(owners)
        sees = (owner[:, None] == owner).tril()
        self.inputs = torch.tensor(inputs)
        self.mask = torch.where(sees, 0.0, torch.finfo(torch.float32).min)
        self._read_at, self._targets = read_at, [token for tokens in names for token in tokens]
        self._lengths = [len(tokens) for tokens in names]

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """[text, position, vocabulary] gives [text, name]."""
        chosen = logits[:, self._read_at, self._targets] - logits.logsumexp(-1)[:, self._read_at]
        return torch.stack([part.sum(1) for part in chosen.split(self._lengths, dim=1)], dim=1)


def _narrow_layers(model: Any, path: Path, dtype: torch.dtype) -> None:
    """Read the layers' matrices anew, one at a time. Converting them where they are mapped would
    bring the whole file into memory beside the copies."""
    with safe_open(path, "pt", backend="pread") as file:
        stored = set(file.keys())
        for name, module in model.named_modules():
            if (
                isinstance(module, torch.nn.Linear)
                and ".block." in name
                and f"{name}.weight" in stored
            ):
                module.weight.data = file.get_tensor(f"{name}.weight").to(dtype)


class QuestionEncoder:
    def __init__(self, space: FeatureSpace, emotions: Sequence[str]) -> None:
        self._files = ModelFiles(str(space.model), space.revision)
        self.revision, self._space = self._files.revision, space
        self._source = source = ModelSource.of(self._files)
        if source.config.model_type not in FAMILIES:
            raise InputError(
                f"{space.model} is a {source.config.model_type!r} model. Features of kind "
                "'question' need a T5 model, such as google/flan-t5-base."
            )
        names = [re.sub(r"[-_]", " ", emotion).lower() for emotion in emotions]
        before, after = space.question.replace("{emotions}", ", ".join(names)).split("{text}")
        self._before = source.tokens(before) if before else []
        self._after = [*source.tokens(after), source.config.eos_token_id]
        spelled = [source.tokens(name) or [source.tokenizer.unk_token_id] for name in names]
        self._replies = Replies(spelled, source.config.decoder_start_token_id)
        self._limit = space.max_text_tokens

    def _tokens(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray]:
        own, cut = self._source.encode(texts, self._limit)
        return [np.array([*self._before, *ids, *self._after]) for ids in own], cut

    def cost(self, texts: Sequence[str]) -> Cost:
        model = skeleton(AutoModelForSeq2SeqLM, self._source.config)
        read, replied = (
            sum(map(len, self._tokens(texts)[0])),
            len(self._replies.inputs) * len(texts),
        )
        # The decoder's keys and values of the text are a seventh of its weights.
        encoder, decoder = product_weights(model.encoder), product_weights(model.decoder)
        flops = 2 * (read * (encoder + decoder / 7) + replied * decoder)
        size = PRECISIONS.get(self._space.precision, torch.float32).itemsize
        return Cost(flops, size * model.num_parameters())

    def load(self, device: str) -> None:
        model, products = self._files.load(AutoModelForSeq2SeqLM), products_for(self._space, device)
        if products.rough and (path := self._files.optional_file("model.safetensors")):
            _narrow_layers(model, path, products.dtype)
        self._model: Any = accelerate(model.to(device), products, model.config.d_ff)
        self._device = torch.device(device)

    def encode(self, texts: Sequence[str], cores: int) -> tuple[Parts, np.ndarray]:
        tokens, cut = self._tokens(texts)
        return in_batches(self._forward, tokens, self._device, cores), cut

    def _forward(self, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        states = self._model.encoder(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        output = self._model(
            encoder_outputs=(states,),
            attention_mask=mask.long(),
            decoder_input_ids=self._replies.inputs.to(ids.device).expand(len(ids), -1),
            decoder_attention_mask=self._replies.mask.to(ids.device).expand(len(ids), 1, -1, -1),
            output_hidden_states=True,
            use_cache=False,
        )
        return {
            "text": masked_mean(states, mask),
            "answer": output.decoder_hidden_states[-1][:, 0].clone(),
            "names": self._replies.log_probabilities(output.logits),
        }
