"""A stage is a list of independent units of work. Each is done on one device, as one shard."""

import hashlib
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from affectscope.errors import InputError
from affectscope.running.progress import say
from affectscope.running.settings import Execution
from affectscope.running.shards import Arrays, Shards, key_of, read_arrays, write_arrays
from affectscope.stats import chunks

PACKAGES = (
    "affectscope",
    "torch",
    "transformers",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "numba",
)


def _unwatched(share: float) -> None:
    """Nobody follows this worker's progress within a unit."""


@dataclass(frozen=True)
class Worker:
    """What a unit may use, and how it tells of its progress."""

    device: str
    cores: int
    memory_gb: float
    advance: Callable[[float], None] = _unwatched
    """Takes the share of this unit that was just done. Any thread may call it."""
    checkpoint: Path | None = None

    def save(self, state: Arrays) -> None:
        """Keep how far a long unit has come, for `resume` to return if it is cut short."""
        if self.checkpoint:
            write_arrays(self.checkpoint, state)

    def resume(self) -> dict[str, np.ndarray]:
        with suppress(InputError):
            return read_arrays(self.checkpoint) if self.checkpoint else {}
        return {}


@dataclass(frozen=True)
class Stage:
    name: str
    identity: Mapping[str, Any]
    """Everything that the output depends on, as JSON-able or pydantic values."""
    units: Sequence[str]
    """File-safe names. A unit's output depends on the identity and on its own name alone."""
    work: Callable[[str, Worker], Mapping[str, np.ndarray]]
    """Picklable, unless the stage is local."""
    local: bool = False
    """The stage runs in the calling process, on the CPU, whatever the executor."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """If the units are named after their content, the unit behind each name that readers see."""
    busy_cores: int | None = None
    """If a unit can keep only so many cores busy, several run side by side, in threads. `work`
    must then report its progress often, since that is where it can be stopped."""

    @property
    def key(self) -> str:
        """Leaves out the units, so that more seeds or controls reuse the shards there are."""
        return key_of([self.name, self.identity])


def run_unit(stage: Stage, shards: Shards, unit: str, worker: Worker) -> None:
    """The one way in which every executor does a unit."""
    start = time.perf_counter()
    with on_device(worker.device):
        arrays = stage.work(unit, replace(worker, checkpoint=shards.checkpoint(unit)))
    seconds = time.perf_counter() - start
    shards.save(
        unit, arrays, device=device_name(worker.device), seconds=seconds, versions=versions()
    )
    shards.checkpoint(unit).unlink(missing_ok=True)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


@cache
def code_key() -> str:
    """Changes with any line of the package, which the version number does not."""
    package = Path(__file__).parent.parent
    sources = sorted(package.rglob("*.py"))
    return key_of([hashlib.sha256(source.read_bytes()).hexdigest() for source in sources])


def usable_cores(execution: Execution) -> int:
    return execution.cores or chunks.usable_cores()


def usable_devices(setting: str) -> list[str]:
    """A device for each worker: `cpu`, `mps`, `cuda:N`, or `cuda` for all the GPUs as one."""
    if setting == "cpu":
        return ["cpu"]
    import torch

    if setting == "mps":
        chosen, remedy = ["mps"] * torch.backends.mps.is_available(), "no Apple GPU here."
    else:
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        chosen = [gpu for gpu in gpus if setting in ("auto", "cuda", "spread", gpu)]
        remedy = f"{', '.join(gpus) or 'no GPU'} here. Install a CUDA build of PyTorch."
    if setting == "auto":
        return chosen if chosen and not _fault(chosen[0], noted=True) else ["cpu"]
    if not chosen:
        raise InputError(
            f"execution.device is {setting!r}, but PyTorch sees {remedy} Or set it to auto."
        )
    if fault := _fault(chosen[0]):
        raise InputError(f"{fault} Or set execution.device to cpu.")
    return ["cuda"] if setting == "spread" else chosen


@cache
def _fault(device: str, noted: bool = False) -> str:
    """Why a GPU cannot be used, if so. PyTorch also counts those whose driver is too old for it."""
    import torch

    try:
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        fault = (
            f"PyTorch sees {device} but cannot use it ({str(error).strip().splitlines()[0]}). "
            "Update the driver, or install a build of PyTorch that suits it."
        )
        if noted:
            say(f"{fault} The processor is used instead.")
        return fault
    return ""


def on_device(device: str) -> AbstractContextManager[object]:
    """Make a GPU the current one, which is where compiled kernels are launched."""
    if not device.startswith("cuda"):
        return nullcontext()
    import torch

    return torch.cuda.device(device)


def device_name(device: str) -> str:
    """The device as the provenance records it."""
    if not device.startswith("cuda"):
        return device
    import torch

    return f"cuda ({torch.cuda.get_device_name(device)})"
