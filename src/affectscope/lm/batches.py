"""How much work goes into one pass of the model, which core does it, and how fast."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from affectscope.lm.linear import PRECISIONS, FrozenLinear
from affectscope.lm.network import Network

PROCESSOR_ROWS = 512
"""Enough to keep a core's matrix units full, and few enough to stay in its cache."""
GRADIENT_ROWS = PROCESSOR_ROWS // 2
MOST_GPU_ROWS = 65_536
GPU_MEMORY_SHARE = 0.5
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for each shape."""
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


def rows_for_a_pass(network: Network, gradients: bool = False) -> int:
    """On a GPU, as many rows as fit. It is a power of two, so it is steady from run to run."""
    if network.device.type != "cuda":
        return GRADIENT_ROWS if gradients else PROCESSOR_ROWS
    free, _ = torch.cuda.mem_get_info(network.device)
    free += torch.cuda.memory_reserved(network.device) - torch.cuda.memory_allocated(network.device)
    return rows_within(network, GPU_MEMORY_SHARE * free, gradients)


def rows_within(network: Network, memory: float, gradients: bool) -> int:
    size, width = network.downs[0].shape if network.downs else (network.size, 8 * network.size)
    in_flight = 4 * width + 32 * size
    kept = network.n_layers * (in_flight if gradients else 2 * size)
    rows = max(memory / (4 * (in_flight + kept)), 1)
    return min(2 ** int(np.log2(rows)), MOST_GPU_ROWS)


def reading_cost(network: Network, longest_text: int) -> int:
    """In rows, the memory that a prompt's own padded copy of a text's keys and values takes.
    It counts only on a GPU, where a pass holds thousands of them."""
    if network.rereads:
        return longest_text
    return 0 if network.device.type == "cpu" else longest_text // 8


def split_by_cost(costs: np.ndarray, limit: int) -> list[np.ndarray]:
    """Consecutive positions in groups of about equal cost, each near `limit` or a single item."""
    ends = np.cumsum(costs)
    count = -(-int(ends[-1]) // limit)
    count += count % 2 if count > 1 else 0  # an odd one out would leave a core idle
    group = (ends - costs / 2) * count // ends[-1]
    return np.split(np.arange(len(costs)), np.flatnonzero(np.diff(group)) + 1)


def longest_first(lengths: np.ndarray, limit: int, padded: bool = False) -> list[np.ndarray]:
    """Texts in batches of like length and about `limit` rows. If they are to be padded, a batch
    also ends where the next text would be a fifth padding."""
    order = np.argsort(-lengths, kind="stable")
    if not padded:
        return [order[batch] for batch in split_by_cost(lengths[order], limit)]
    starts = [0]
    for place in range(1, len(order)):
        width = lengths[order[starts[-1]]]
        if (place + 1 - starts[-1]) * width > limit or lengths[order[place]] < 0.8 * width:
            starts.append(place)
    return np.split(order, starts[1:])


def _keep_to_one_core() -> int:
    """Returns the number before. A thread that has never asked takes another thread's later."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    return threads


def rows_for_two_cores(network: Network, rows: int, gradients: bool = False) -> int:
    """The size of a pass, such that even a little work gives two cores something to do."""
    limit = rows_for_a_pass(network, gradients)
    return min(limit, -(-rows // 2)) if network.device.type == "cpu" else limit


@contextmanager
def across_cores(cores: int, device: torch.device) -> Iterator[Map]:
    """A `map` that gives each batch to one core.

    The batches are the same however many cores there are, and no sum is split between threads,
    so the results agree to the last bit. It is also faster than sharing each small product.
    """
    if device.type != "cpu":
        with sdpa_kernel(ATTENTION_KERNELS):
            yield map
        return
    threads = _keep_to_one_core()
    pool = ThreadPoolExecutor(cores, initializer=_keep_to_one_core)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


TRIAL_SECONDS = 0.3


def flops_per_second(device: str, precision: str = "fp32", cores: int | None = None) -> float:
    """Measured on a feed-forward layer's product, with every core at work."""
    place = torch.device(device)
    workers = (cores or torch.get_num_threads()) if place.type == "cpu" else 1
    rows = 512 if place.type == "cpu" else 16_384
    generator = torch.Generator().manual_seed(0)
    x, weight = (
        torch.randn(n, 768, generator=generator).to(place, PRECISIONS[precision])
        for n in (rows, 3072)
    )
    linear = FrozenLinear(weight)

    def trial(_: int) -> float:
        linear(x)[0, 0].item()
        start, products = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < TRIAL_SECONDS:
            linear(x)[0, 0].item()  # reading a value waits for the device
            products += 1
        return products * 2 * rows * weight.numel() / elapsed

    with across_cores(workers, place) as each:
        return sum(each(trial, range(workers)))


def product_weights(model: torch.nn.Module) -> int:
    """Half the arithmetic that one token costs."""
    sizes = {name: weight.numel() for name, weight in model.named_parameters()}
    return sum(size for name, size in sizes.items() if "layer" in name or "block" in name)
