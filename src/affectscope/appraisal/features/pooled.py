"""The pooled states of a Hugging Face encoder or sentence model."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from transformers import MODEL_FOR_TEXT_ENCODING_MAPPING, AutoModel, AutoModelForTextEncoding

from affectscope.appraisal.features.base import Cost, Parts, in_batches, masked_mean, products_for
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError
from affectscope.lm.batches import product_weights
from affectscope.lm.files import ModelFiles
from affectscope.lm.linear import accelerate
from affectscope.lm.source import ModelSource, max_positions, skeleton

POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": masked_mean,
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(~mask[..., None], -torch.inf).amax(1),
    "lasttoken": lambda states, mask: states[torch.arange(len(states)), mask.sum(1) - 1],
}
ACTIVATIONS = {"Identity": torch.nn.Identity(), "Tanh": torch.nn.Tanh()}


class PooledEncoder:
    def __init__(self, space: FeatureSpace) -> None:
        self._files = ModelFiles(str(space.model), space.revision)
        self.revision, self._space = self._files.revision, space
        self._source = ModelSource.of(self._files)
        config, self._layer = self._source.config, space.layer
        if (self._layer or 0) > config.num_hidden_layers:
            raise InputError(
                f"{space.model} has no layer {self._layer}. Choose from 0 to "
                f"{config.num_hidden_layers}."
            )
        known = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
        self._class = AutoModelForTextEncoding if known else AutoModel
        self._before, self._after = self._special_tokens()
        positions = max_positions(config) - 2  # RoBERTa's and MPNet's start at 2
        self._limit = min(space.max_text_tokens, positions - len(self._before + self._after))
        self._modules = self._sentence_modules() if self._layer is None else []
        self._pool = self._pooling()

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        plain, framed = self._source.tokens("a"), self._source.tokenizer.encode("a")
        start = framed.index(plain[0])
        return framed[:start], framed[start + len(plain) :]

    def _sentence_modules(self) -> list[tuple[str, str]]:
        """The kind and folder of each step that a sentence model adds to its encoder."""
        listing = self._files.optional_file("modules.json")
        modules = json.loads(listing.read_bytes())[1:] if listing else []
        steps = [(module["type"].rpartition(".")[2], module["path"]) for module in modules]
        if unknown := {kind for kind, _ in steps} - {"Pooling", "Dense", "Normalize"}:
            raise self._unsupported(f"a step {min(unknown)}")
        return steps

    def _pooling(self) -> Callable[[Tensor, Tensor], Tensor]:
        if (folder := dict(self._modules).get("Pooling")) is None:
            return masked_mean
        config = self._step_config(folder)
        flags = [key for key, on in config.items() if on and key.startswith("pooling_mode_")]
        mode = config.get("pooling_mode") or "+".join(flags)
        mode = re.sub(r"^pooling_mode_|_tokens?$", "", str(mode))
        if mode not in POOLINGS:
            raise self._unsupported(f"the pooling {mode}")
        return POOLINGS[mode]

    def _step_config(self, folder: str) -> dict[str, Any]:
        return json.loads(self._files.file(f"{folder}/config.json").read_bytes())

    def _unsupported(self, what: str) -> InputError:
        return InputError(
            f"{self._files.name} has {what}, which is not supported. Set layer = "
            f"{self._source.config.num_hidden_layers} to average its last layer instead."
        )

    def _tokens(self, texts: Sequence[str]) -> tuple[list[np.ndarray], np.ndarray]:
        own, cut = self._source.encode(texts, self._limit)
        return [np.array([*self._before, *ids, *self._after] or [0]) for ids in own], cut

    def cost(self, texts: Sequence[str]) -> Cost:
        model = skeleton(self._class, self._source.config)
        n_tokens = sum(map(len, self._tokens(texts)[0]))
        return Cost(2 * product_weights(model) * n_tokens, 4 * model.num_parameters())

    def load(self, device: str) -> None:
        products = products_for(self._space, device)
        model: Any = accelerate(self._files.load(self._class).to(device), products)
        self._model = model.get_encoder() if hasattr(model, "decoder") else model
        self._device = torch.device(device)
        self._steps = [
            self._dense(folder) if kind == "Dense" else functional.normalize
            for kind, folder in self._modules
            if kind != "Pooling"
        ]

    def _dense(self, folder: str) -> Callable[[Tensor], Tensor]:
        name = self._step_config(folder)["activation_function"].rpartition(".")[2]
        if name not in ACTIVATIONS:
            raise self._unsupported(f"the activation {name}")
        if path := self._files.optional_file(f"{folder}/model.safetensors"):
            weights = load_file(path, str(self._device))
        else:
            path = self._files.file(f"{folder}/pytorch_model.bin")
            weights = torch.load(path, self._device, weights_only=True)
        weight, bias = weights["linear.weight"].float(), weights.get("linear.bias", torch.zeros(()))
        return lambda x: ACTIVATIONS[name](x @ weight.T + bias)

    def encode(self, texts: Sequence[str], cores: int) -> tuple[Parts, np.ndarray]:
        tokens, cut = self._tokens(texts)
        return in_batches(self._forward, tokens, self._device, cores), cut

    def _forward(self, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        inner = self._layer is not None
        output = self._model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=inner)
        states = output.hidden_states[self._layer] if inner else output.last_hidden_state
        pooled = self._pool(states, mask)
        for step in self._steps:
            pooled = step(pooled)
        return {"text": pooled}
