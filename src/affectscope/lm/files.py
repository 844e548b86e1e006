"""A model's files, on the Hugging Face hub or in a folder, held to one revision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import cached_file, logging

from affectscope.data.locate import checksum
from affectscope.errors import InputError

SCALES = re.compile(r"(weight|input)_scale|\.(qweight|qzeros|scales|absmax|SCB)\b|_scales$")
CONSTANTS = re.compile(r"(inv_freq|masked_bias|causal_mask|(attn|attention)\.bias)$")
"""Older checkpoints store these beside the weights. The model makes them itself."""


@contextmanager
def quietly() -> Iterator[None]:
    """What transformers would warn of is either checked here, or no news to the user."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


class ModelFiles:
    def __init__(self, name: str, revision: str | None, first_file: str = "config.json") -> None:
        self.name, self._commit = name, revision
        first = self.file(first_file)
        self._commit = None if Path(name).is_dir() else first.parent.name

    @cached_property
    def revision(self) -> str:
        """The commit on the hub, or a checksum of the folder."""
        return self._commit or checksum(self.name)

    def file(self, name: str) -> Path:
        try:
            path = cached_file(self.name, name, revision=self._commit)
        except (OSError, ValueError) as error:
            raise self._unavailable(name, error) from None
        if not path:
            raise self._unavailable(name)
        return Path(path)

    def optional_file(self, name: str) -> Path | None:
        """None only if the model surely lacks the file, and never for want of a network."""
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, name)).is_file() else None
        # Besides files, the cache holds a mark for each that the hub has reported absent.
        if (cached := try_to_load_from_cache(self.name, name, revision=self._commit)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.name, name, revision=self._commit))
        except RemoteEntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            cause = error.__cause__  # a mirror answers with a bare 404
            if type(cause) is HfHubHTTPError and cause.response.status_code == 404:
                return None
            raise self._unavailable(name, error) from None

    def _unavailable(self, name: str, error: Exception | None = None) -> InputError:
        cause = self._cause(error) or (
            "The folder has no such file."
            if Path(self.name).is_dir()
            else "Check the network, and that the study names a model on the Hugging Face hub, or "
            "a folder that holds one."
        )
        return InputError(f"Cannot get {name} of the model {self.name!r}. {cause}")

    def _cause(self, error: BaseException | None) -> str | None:
        if Path(self.name).is_absolute() and not Path(self.name).is_dir():
            return "There is no such folder. If it has moved, put it back, or give its new place."
        if isinstance(error, GatedRepoError):
            return (
                "It is gated: accept its terms on its page on the Hugging Face hub, and log in "
                "with `hf auth login`."
            )
        if isinstance(error, RevisionNotFoundError):
            return (
                f"It has no revision {self._commit!r}. Give one of its branches, tags or commits."
            )
        if isinstance(error, RepositoryNotFoundError):
            return (
                "There is no such folder, and no such model on the Hugging Face hub. Check the "
                "name, or if the model is private, log in with `hf auth login`."
            )
        return self._cause(error.__cause__) if error else None

    def config(self) -> Any:
        config = self._open(AutoConfig)
        for part in (config, config.get_text_config()):
            if scheme := getattr(part, "quantization_config", None):
                raise self._quantised(scheme.get("quant_method", "bitsandbytes"))
        return config

    def _quantised(self, evidence: str) -> InputError:
        return InputError(
            f"{self.name} is quantised ({evidence}), and its weights would be misread. Choose the "
            'model that it was made from; model.precision = "bf16" halves the memory for that.'
        )

    def tokenizer(self) -> Any:
        tokenizer = self._open(AutoTokenizer)
        tokenizer.truncation_side = "right"
        return tokenizer

    def load(self, model_class: Any, dtype: Any = torch.float32, **options: Any) -> Any:
        """The unmodified model, on the processor unless the options say otherwise."""
        with quietly():
            model, report = self._open(
                model_class, dtype=dtype, output_loading_info=True, **options
            )
        unused = sorted(key for key in report["unexpected_keys"] if not CONSTANTS.search(key))
        if scale := next(filter(SCALES.search, unused), None):
            raise self._quantised(f"it holds {scale}")
        if inner := _within_layers(model, unused):
            raise InputError(
                f"{self.name} holds weights that transformers would leave unused, such as "
                f"{inner[0]}, so its answers would be wrong. Its config.json does not fit its "
                "weights, or it needs code of its own or a newer transformers."
            )
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(
                f"{self.name} lacks weights that the study needs, such as {missing[0]}. A "
                "classifier or sentence encoder has lost its language-model head: choose the "
                "model that it was made from."
            )
        return model

    def _open(self, kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(
                self.name, revision=self._commit, trust_remote_code=False, **options
            )
        except (OSError, ValueError) as error:
            cause = self._cause(error) or str(error).splitlines()[0]
            raise InputError(f"Cannot open {self.name}: {cause}") from None


def _within_layers(model: Any, keys: list[str]) -> list[str]:
    """Heads for other tasks may go unused, but nothing in the layers may."""
    prefix = f"{model.base_model_prefix}."
    stacks = tuple(
        f"{name.removeprefix(prefix)}."
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.ModuleList)
    )
    return [key for key in keys if key.removeprefix(prefix).startswith(stacks)]
