"""Asking SLURM what it has and what it is doing. Needs neither submitit nor job accounting."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from affectscope.errors import InputError
from affectscope.running.shards import key_of

JOBS = "slurm"
"""The run folder's subfolder for job scripts and logs."""
ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
RETRY_SECONDS = (1, 5, 30, 60, 120)
"""A busy or restarting controller fails to answer now and then."""


@dataclass(frozen=True)
class Partition:
    """The most that any one node of a partition has."""

    cores: int
    memory_mb: int
    has_gpu: bool


@dataclass(frozen=True)
class Job:
    array: str
    state: str

    @property
    def live(self) -> bool:
        return self.state not in ENDED


def find_partition(name: str | None) -> Partition:
    """The named partitions, or the default one."""
    if not shutil.which("sbatch"):
        raise InputError(
            "execution.executor is slurm, but there is no sbatch here. Run this on the cluster's "
            "login node, or set execution.executor to local."
        )
    lines = _ask("sinfo", "--noheader", "--exact", "--format=%P|%c|%m|%G", retry=False)
    nodes = [line.split("|") for line in lines]
    if name:
        chosen = [node for node in nodes if node[0].rstrip("*") in name.split(",")]
    else:
        chosen = [node for node in nodes if node[0].endswith("*")]
    if not chosen:
        known = ", ".join(sorted({node[0].rstrip("*") for node in nodes}))
        raise InputError(
            f"This cluster has no {f'partition {name!r}' if name else 'default partition'}. "
            f"Set execution.slurm.partition to one of {known}."
        )
    _, cores, memory, resources = zip(*chosen, strict=True)
    return Partition(
        max(map(int, cores)), max(map(int, memory)), any("gpu" in gres for gres in resources)
    )


def job_name(jobs_folder: Path) -> str:
    """The queue is the record of what is submitted: a restarted run finds its jobs by this name."""
    return f"affectscope-{key_of(jobs_folder)}"


def find_jobs(name: str) -> list[Job]:
    """This user's jobs of that name, with those that ended in the last few minutes."""
    lines = _ask("squeue", "--me", "--noheader", "--states=all", f"--name={name}", "--format=%F|%T")
    return [Job(*line.split("|")) for line in lines]


def clear_jobs(run: Path) -> None:
    """End the jobs that a finished run no longer needs, and delete the pickles they came in."""
    for folder in {pickle.parent for pickle in run.glob(f"{JOBS}/*/*.pkl")}:
        if shutil.which("squeue"):
            _end_jobs(job_name(folder))
        for pickle in folder.glob("*.pkl*"):
            pickle.unlink()


def _end_jobs(name: str) -> None:
    patience = time.monotonic() + 10  # a task that has saved its last unit is about to exit
    while any(job.live for job in find_jobs(name)):
        if time.monotonic() > patience:
            _ask("scancel", "--me", f"--name={name}")
            patience += 60
        time.sleep(1)


def _ask(*command: str, retry: bool = True) -> list[str]:
    for pause in (0, *(RETRY_SECONDS if retry else ())):
        time.sleep(pause)
        answer = subprocess.run(command, capture_output=True, text=True)
        if answer.returncode == 0:
            return answer.stdout.splitlines()
    raise InputError(
        f"SLURM's {command[0]} failed: {answer.stderr.strip()}. Submitted jobs carry on, and "
        "running the same command again picks them up."
    )
