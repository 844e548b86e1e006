"""What every study's settings hold, and where it runs."""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from affectscope.settings import (
    Inference,
    Settings,
)

Word = Annotated[str, Field(pattern=r"^[^\s'\"\\]+$")]
OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")]


class Slurm(Settings):
    partition: Word | None = None
    """The partition to submit to. By default, the cluster's default."""
    minutes: int = Field(default=120, ge=1)
    """Each task's time limit. A task that reaches it is requeued and carries on."""
    tasks: int = Field(default=32, ge=1, le=1000)
    """The most tasks in a stage's job array. The stage's units are shared among them."""
    options: dict[OptionName, Word | int | Literal[True]] = {}
    """More `sbatch` options, such as `{ account = "lab", gres = "gpu:h100:1" }`. They win."""


class Execution(Settings):
    executor: Literal["local", "slurm"] = "local"
    """`slurm` submits the model's work as job arrays."""
    device: str = "auto"
    """`cpu`, `cuda` (a worker on every visible GPU), `cuda:N`, or `auto` for CUDA where it works.
    `spread` shares one model's layers among all the GPUs, and `mps` is Apple's GPU."""
    cores: int | None = Field(default=None, ge=1, le=4096)
    """Processor cores to use. By default, all that this process may use, or 4 a SLURM task."""
    memory_gb: float = Field(default=6.0, gt=0)
    """The memory that one worker may use. Encoded texts move to disk to fit it. If you set it, a
    study that would still need more is refused."""
    slurm: Slurm = Slurm()

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        if device not in ("auto", "cpu", "cuda", "spread", "mps") and not re.fullmatch(
            r"cuda:\d+", device
        ):
            raise ValueError("write auto, cpu, mps, cuda, spread, or cuda:N for one GPU")
        return device


class BaseStudy(Settings):
    SMOKE_LIMITS: ClassVar[dict[str, int]] = {}
    """Under `size = "smoke"`, the most that each dotted setting may be, or may hold if a list."""

    kind: str
    title: str = ""
    """The report's heading. By default, the study's name."""
    size: Literal["full", "smoke"] = "full"
    """`smoke` shrinks the study to a short trial that keeps every stage and every concept."""
    model_labelled: bool = False
    """The texts' labels and the ratings come from a language model. The report says so."""
    inference: Inference = Inference()
    execution: Execution = Execution()


@dataclass(frozen=True)
class Study[S: BaseStudy]:
    name: str
    source: str
    """The built-in name, or the study file's full path."""
    settings: S
