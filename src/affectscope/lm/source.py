"""What can be known of a model without its weights: its family, shape, version and tokens."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
)

from affectscope.errors import InputError
from affectscope.lm.anatomy import Anatomy, find_anatomy
from affectscope.lm.files import ModelFiles, quietly

FAMILIES = {
    "roberta": "roberta",
    "xlm-roberta": "roberta",
    "camembert": "roberta",
    "bert": "bert",
    "distilbert": "distilbert",
    "gpt2": "gpt2",
    "llama": "llama",
    "mistral": "llama",
    "qwen2": "llama",
}
"""The family of each `model_type` that the packed engine runs."""
Backend = Literal["packed", "stock", "padded"]
UNLIMITED = 10**6
MOST_CHARACTERS_A_TOKEN = 100
"""Texts are cut to this many characters for each token kept, so a huge one costs nothing."""


@dataclass(frozen=True)
class ModelSource:
    name: str
    revision: str
    config: Any = field(compare=False)
    tokenizer: Any = field(compare=False)
    backend: Backend | None = None
    """The only one to try, for tests and benchmarks."""

    @classmethod
    def of(cls, files: ModelFiles) -> "ModelSource":
        return cls(files.name, files.revision, files.config(), files.tokenizer())

    @property
    def family(self) -> str:
        return FAMILIES.get(self.config.model_type, self.config.model_type)

    @property
    def causal(self) -> bool:
        return type(self.config) not in MODEL_FOR_MASKED_LM_MAPPING

    @property
    def model_class(self) -> Any:
        return AutoModelForCausalLM if self.causal else AutoModelForMaskedLM

    @property
    def text_config(self) -> Any:
        """Of the language model, where there is also one for pictures or sound."""
        return self.config.get_text_config()

    @cached_property
    def anatomy(self) -> Anatomy:
        if not (found := find_anatomy(skeleton(self.model_class, self.config))):
            raise InputError(
                f"{self.name} is a {self.config.model_type!r} model, which is not one stack of "
                "layers with weights of their own. Choose another model."
            )
        return found

    @property
    def n_layers(self) -> int:
        return len(self.anatomy.layers)

    @property
    def layer_width(self) -> int:
        """0 if there are no plain neurons, as in a mixture of experts."""
        return self.anatomy.width

    @property
    def n_neurons(self) -> int:
        return self.n_layers * self.layer_width

    @property
    def key_size(self) -> int:
        heads = getattr(self.text_config, "num_attention_heads", 1)
        key_heads = getattr(self.text_config, "num_key_value_heads", None) or heads
        return key_heads * (getattr(self.text_config, "head_dim", 0) or self.anatomy.size // heads)

    @property
    def layer_weights(self) -> int:
        """Weights in the layers' products: half the arithmetic that one token costs."""
        return self.anatomy.active_weights

    @property
    def longest_sequence(self) -> int:
        config = self.text_config
        longest = max_positions(config)
        if self.family == "roberta":
            return longest - config.pad_token_id - 1
        if config.model_type in FAMILIES:  # the packed engine has no windows
            return min(longest, getattr(config, "sliding_window", None) or longest)
        # Past its first length, a model may turn all of a batch's positions by other angles. An
        # encoder's positions may start at 2.
        first = getattr(config, "original_max_position_embeddings", None) or longest
        return min(longest, first) - 2 * (not self.causal)

    def require_neurons(self, purpose: str, before: bool = False) -> None:
        if not self.n_neurons:
            raise InputError(
                f"{purpose} needs plain feed-forward neurons, and {self.name} has none: it is a "
                'mixture of experts, or the like. With task.ask = "names" and geometry.site = '
                '"residual", its layers and directions can still be studied.'
            )
        if before and not all(parts.activation for parts in self.anatomy.layers):
            raise InputError(
                f"The neurons of {self.name} cannot be read before their activation. Set "
                'recording.site = "after".'
            )

    def tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def answer_token(self, word: str) -> int:
        tokens = self.tokens(word)
        if len(tokens) != 1 or tokens[0] == self.tokenizer.unk_token_id:
            raise InputError(
                f"The answer word {word!r} is not one token of {self.name}: it becomes "
                f"{self.tokenizer.convert_ids_to_tokens(tokens)}. In prompts.answers, choose a "
                "commoner word, or try it with or without a leading space."
            )
        return tokens[0]

    def encode(self, texts: Sequence[str], limit: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Each text's own tokens, and whether it was cut. A typed `<mask>` stays plain text."""
        most = limit * MOST_CHARACTERS_A_TOKEN
        encoded = self.tokenizer(
            [text[:most] for text in texts],
            add_special_tokens=False,
            split_special_tokens=True,
            truncation=True,
            max_length=limit + 1,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]
        cut = [
            len(ids) > limit or len(text) > most for ids, text in zip(encoded, texts, strict=True)
        ]
        return [np.array(ids[:limit], dtype=np.int64) for ids in encoded], np.array(cut)


def max_positions(config: Any) -> int:
    given = getattr(config, "max_position_embeddings", None) or 0
    return given if given > 0 else UNLIMITED  # XLNet says -1


def skeleton(model_class: Any, config: Any) -> Any:
    """The model's layers with no weights in them, for counting."""
    with torch.device("meta"), quietly():
        return model_class.from_config(deepcopy(config))


def open_model(
    name: str, revision: str | None = None, backend: Backend | None = None
) -> ModelSource:
    """A model that predicts the next token, or a masked one."""
    files = ModelFiles(name, revision)
    config = files.config()
    known = (
        type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or type(config) in MODEL_FOR_MASKED_LM_MAPPING
    )
    if config.is_encoder_decoder or not known:
        raise InputError(
            f"{name} is a {config.model_type!r} model. The neuron study needs a decoder that "
            "predicts the next token, or an encoder that fills in a mask."
        )
    return ModelSource(files.name, files.revision, config, files.tokenizer(), backend)
