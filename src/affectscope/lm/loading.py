"""Loading a model, one at a time, into the fastest back end that passes the self-check."""

import gc
import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from textwrap import shorten
from typing import Any

import torch

from affectscope.errors import InputError
from affectscope.lm.anatomy import holds_experts
from affectscope.lm.families import build_network
from affectscope.lm.files import ModelFiles, quietly
from affectscope.lm.linear import PLAIN_LINEAR, PRECISIONS, Products
from affectscope.lm.network import Network
from affectscope.lm.self_check import TOLERANCE, SelfCheck
from affectscope.lm.source import FAMILIES, Backend, ModelSource
from affectscope.lm.stock import StockNetwork, adapt, stock_network

MOST_SMALL_WEIGHTS = 400_000_000
"""A model up to this size is read in fp32, and may be copied for speed. Others are held once."""

_held: dict[tuple[Any, ...], Network] = {}


def is_small(source: ModelSource) -> bool:
    return source.anatomy.layer_weights + source.anatomy.other_weights <= MOST_SMALL_WEIGHTS


def weight_bytes(source: ModelSource, precision: str, gradients: bool = False) -> float:
    """The most that the weights take. The head and the embeddings are in fp32, and either may be
    copied once. A small model's layers are also packed, and for prompts transposed and lesioned."""
    layers, size = source.anatomy.layer_weights, PRECISIONS[precision].itemsize
    each = 4 + size * (3 if gradients else 1) if is_small(source) else size
    return each * layers + 8 * source.anatomy.other_weights


def load_stock_model(source: ModelSource) -> Any:
    """The unmodified model, in fp32 on the processor."""
    return ModelFiles(source.name, source.revision).load(source.model_class)


def fetch_weights(source: ModelSource) -> None:
    """Download and check the weights. As stored, they are mapped from the disk and not read."""
    ModelFiles(source.name, source.revision).load(source.model_class, "auto")


def load_network(
    source: ModelSource,
    device: str = "cpu",
    precision: str = "fp32",
    exact: bool = False,
) -> Network:
    """The device `cuda`, with no number, spreads the layers over all GPUs. If `exact`, the
    arithmetic is in fp32 whatever the precision in which a large model's weights are held."""
    stored, products = _arithmetic(source, precision, exact)
    if (key := (source, device, stored, products)) not in _held:
        release()
        files = ModelFiles(source.name, source.revision)
        try:
            if spread := _is_spread(device):
                model = _spread(files, source, stored)
            else:
                model = files.load(source.model_class, stored).to(device)
            _held[key] = _checked(source, model, products, spread)
        except torch.OutOfMemoryError:
            raise InputError(
                f"{source.name} does not fit in the memory of {device}. Set model.precision = "
                '"bf16", or execution.device = "spread" to share its layers among the GPUs.'
            ) from None
    return _held[key]


def untrained_network(source: ModelSource, device: str, precision: str, seed: int = 0) -> Network:
    """The same architecture with the random weights that it would start training from."""
    stored, products = _arithmetic(source, precision)
    if (key := ("untrained", source, device, precision, seed)) not in _held:
        release()
        with torch.random.fork_rng(devices=[]), quietly():
            torch.manual_seed(seed)
            model = source.model_class.from_config(deepcopy(source.config), dtype=stored)
        if spread := _is_spread(device):
            weights = model.state_dict()
            model = _spread(ModelFiles(source.name, source.revision), source, stored)
            model.load_state_dict(weights)
        _held[key] = _checked(source, model if spread else model.to(device), products, spread)
    return _held[key]


def _is_spread(device: str) -> bool:
    return device == "cuda" and torch.cuda.device_count() > 1


def release() -> None:
    """Let go of the model that is held, so that the next does not lie beside it."""
    in_cycles = any(isinstance(network, StockNetwork) for network in _held.values())
    _held.clear()
    if in_cycles:  # an adapted layer refers to itself
        gc.collect()


def _arithmetic(
    source: ModelSource, precision: str, exact: bool = False
) -> tuple[torch.dtype, Products]:
    """The type in which to read the weights, and how to multiply by them."""
    small, dtype = is_small(source), PRECISIONS[precision]
    return torch.float32 if small else dtype, Products(torch.float32 if exact else dtype, small)


def _spread(files: ModelFiles, source: ModelSource, stored: torch.dtype) -> Any:
    if not find_spec("accelerate"):
        raise InputError(
            "Spreading a model over GPUs needs accelerate: install the extra `spread`."
        )
    model = files.load(source.model_class, stored, device_map="balanced")
    if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        raise InputError(
            f'{source.name} does not fit on these GPUs together. Set model.precision = "bf16", or '
            "use more of them."
        )
    return model


def _checked(
    source: ModelSource,
    model: Any,
    products: Products,
    spread: bool = False,
) -> Network:
    _widen_all_but_products(model.eval().requires_grad_(False), source.anatomy.stack)
    tolerance, faults = TOLERANCE[products.dtype], {}
    with quietly():
        model.set_attn_implementation("eager")  # the others may leave out a cap on the scores
        check = SelfCheck(source, model)
        for name, build in _candidates(source, model, products, spread):
            if source.backend not in (None, name):
                continue
            try:
                error = check.error(network := build())
            except torch.OutOfMemoryError:
                raise
            except Exception as fault:  # a family that we have not met can fail in any way
                faults[name] = shorten(f"{type(fault).__name__}: {fault}", 120)
                continue
            if error <= tolerance:
                _say_if_slower(source, name, faults)
                return network
            faults[name] = (
                f"scores differ by {error:.2g} of their spread, and {tolerance} is allowed"
            )
    remedy = 'Set model.precision = "fp32", or choose' if products.rough else "Choose"
    raise InputError(
        f"{source.name} failed the self-check on {model.device}: no back end gives the answers of "
        f"plain transformers. {remedy} another model or device. Decoders that see later tokens, "
        "and models whose layers read the tokens themselves, cannot pass."
        + "".join(f"\n  {name}: {fault}" for name, fault in faults.items())
    )


def _say_if_slower(source: ModelSource, chosen: Backend, faults: dict[Backend, str]) -> None:
    log = logging.getLogger(__name__)
    if "packed" in faults:
        log.warning(
            f"The packed engine does not match transformers on {source.name} "
            f"({faults['packed']}), so the {chosen} back end is used."
        )
    if chosen == "padded" and faults:
        log.warning(
            f"{source.name} must read a whole text again for each intervention or prompt. Those "
            "stages will take some tens of times as long as the estimate says."
        )


def _candidates(
    source: ModelSource, model: Any, products: Products, spread: bool
) -> Iterator[tuple[Backend, Callable[[], Network]]]:
    """Fastest first. Only the packed engine leaves the model as it is."""
    if source.config.model_type in FAMILIES and not spread:
        yield "packed", partial(build_network, model, source.family, products)
    adapt(model, source.anatomy, products)
    build = partial(stock_network, model, source.anatomy, products, source.causal)
    yield "stock", partial(build, rereads=False)
    yield "padded", partial(build, rereads=True)


def _widen_all_but_products(model: Any, stack: str) -> None:
    """Embeddings, norms and the head are in fp32 in any precision."""
    layers = model.get_submodule(stack).modules()
    products = {one for one in layers if type(one) in PLAIN_LINEAR or holds_experts(one)}
    for module in set(model.modules()) - products:
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            if tensor.is_floating_point():
                tensor.data = tensor.data.float()
