"""What every kind of text features offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from affectscope.appraisal.settings import FeatureSpace
from affectscope.lm.batches import across_cores, longest_first
from affectscope.lm.linear import PRECISIONS, Products, usable_precision

Parts = dict[str, np.ndarray]
"""Arrays with a row for each text."""

CPU_BATCH_TOKENS = 640
GPU_BATCH_TOKENS = 8192


@dataclass(frozen=True)
class Cost:
    flops: float
    memory_bytes: float


class Encoder(Protocol):
    """Opening one checks its files. Its weights are read only by `load`."""

    revision: str
    """The commit on the hub, or a checksum of the file or folder."""

    def cost(self, texts: Sequence[str]) -> Cost: ...

    def load(self, device: str) -> None: ...

    def encode(self, texts: Sequence[str], cores: int) -> tuple[Parts, np.ndarray]:
        """The texts' features, and whether each text was cut."""


def products_for(space: FeatureSpace, device: str) -> Products:
    """Not packed, since that would hold the weights twice."""
    return Products(PRECISIONS[usable_precision(space.precision, device)], pack=False)


def in_batches(
    forward: Callable[[Tensor, Tensor], dict[str, Tensor]],
    tokens: Sequence[np.ndarray],
    device: torch.device,
    cores: int,
) -> Parts:
    """Apply `forward(ids, mask)` to batches of like length, and restore the texts' order."""

    def run(rows: np.ndarray) -> Parts:
        lengths = np.array([len(tokens[row]) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([tokens[row] for row in rows])
        with torch.inference_mode():
            parts = forward(torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device))
        return {name: part.cpu().numpy() for name, part in parts.items()}

    budget = CPU_BATCH_TOKENS if device.type == "cpu" else GPU_BATCH_TOKENS
    batches = longest_first(np.array([len(ids) for ids in tokens]), budget, padded=True)
    with across_cores(cores, device) as each:
        results = list(each(run, batches))
    order = np.argsort(np.concatenate(batches))
    return {name: np.concatenate([one[name] for one in results])[order] for name in results[0]}


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
