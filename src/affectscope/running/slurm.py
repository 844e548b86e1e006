"""Doing a stage's units as a SLURM job array, through submitit."""

import os
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affectscope.errors import InputError
from affectscope.running.progress import Progress
from affectscope.running.settings import Execution
from affectscope.running.shards import Shards
from affectscope.running.slurm_queue import JOBS, find_jobs, find_partition, job_name
from affectscope.running.stage import Stage, Worker, run_unit, usable_devices

TASK_CORES = 4
SPARE_MEMORY_GB = 2
"""Asked for on top of the budget or the study's estimate, whichever is more."""
MOST_REQUEUES = 100
MOST_IDLE_ARRAYS = 3
FAULTS = {"FAILED", "OUT_OF_MEMORY", "TIMEOUT"}
SUBMITIT_OPTIONS = ["array", "output", "error", "open_mode"]
VARIABLE_NAMES = {
    "array": ["ARRAY_INX"],
    "time": ["TIMELIMIT"],
    "mem": ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"],
    "requeue": ["REQUEUE", "NO_REQUEUE"],
}
"""After `SBATCH_`, where that is not the option's own name in capitals."""


@dataclass(frozen=True)
class Request:
    """What each task asks the cluster for."""

    gpu: bool
    cores: int
    memory_mb: int


def task_request(execution: Execution, needed_gb: float = 0.0) -> Request:
    partition = find_partition(execution.slurm.partition)
    memory_gb = max(execution.memory_gb, needed_gb) + SPARE_MEMORY_GB
    return Request(
        gpu=partition.has_gpu if execution.device == "auto" else execution.device != "cpu",
        cores=execution.cores or min(TASK_CORES, partition.cores),
        memory_mb=min(round(memory_gb * 1024), partition.memory_mb),
    )


@dataclass
class Task:
    """One element of the array. Shards are its only state, so it may start again at any time."""

    stage: Stage
    shards: Shards
    units: Sequence[str]
    request: Request
    execution: Execution
    _last_saved: float = field(default=0.0, init=False)

    def __call__(self) -> None:
        self._last_saved = time.time()
        gpus = "spread" if self.execution.device == "spread" else "cuda"
        device = usable_devices(gpus if self.request.gpu else "cpu")[0]
        worker = Worker(device, self.request.cores, self.execution.memory_gb)
        for unit in self.units:
            if not self.shards.record(unit):
                run_unit(self.stage, self.shards, unit, worker)
                self._last_saved = time.time()

    def checkpoint(self) -> Any:
        """Called by submitit at pre-emption or the time limit. None stops the requeueing."""
        from submitit.helpers import DelayedSubmission

        saved = max(self._last_saved, last_checkpoint(self.shards, self.units))
        if time.time() - saved > self.execution.slurm.minutes * 60 / 2:
            return None  # this unit might never fit, so the submitting process decides
        return DelayedSubmission(self)


def last_checkpoint(shards: Shards, units: Sequence[str]) -> float:
    paths = (shards.checkpoint(unit) for unit in units)
    return max((path.stat().st_mtime for path in paths if path.exists()), default=0.0)


def run_on_slurm(
    stage: Stage,
    shards: Shards,
    units: Sequence[str],
    execution: Execution,
    progress: Progress,
    needed_gb: float = 0.0,
) -> None:
    """Submit what is missing, unless jobs for it are already in the queue, until nothing is."""
    request = task_request(execution, needed_gb)
    folder = shards.run / JOBS / shards.folder.name
    name, missing, idle_arrays = job_name(folder), list(units), 0
    if arrays := {job.array for job in find_jobs(name) if job.live}:
        progress.note(f"waiting for job {', '.join(sorted(arrays))}, submitted earlier")
        _watch(name, arrays, shards, missing, progress)
    while missing:
        n_tasks, n_missing = min(execution.slurm.tasks, len(missing)), len(missing)
        tasks = [
            Task(stage, shards, missing[i::n_tasks], request, execution) for i in range(n_tasks)
        ]
        saved = last_checkpoint(shards, missing)
        array = _submit(tasks, folder, _parameters(name, request, execution))
        progress.note(
            f"submitted job {array}: {n_missing} units in {n_tasks} tasks, each with "
            f"{'a GPU' if request.gpu else 'no GPU'}. It outlives this command; "
            f"`scancel {array}` stops it"
        )
        states = _watch(name, {array}, shards, missing, progress)
        idle = len(missing) == n_missing and last_checkpoint(shards, missing) == saved
        idle_arrays = idle_arrays + 1 if idle else 0
        if idle_arrays and (states & FAULTS or idle_arrays == MOST_IDLE_ARRAYS):
            raise InputError(_failure(stage.name, array, states, folder))


def _parameters(name: str, request: Request, execution: Execution) -> dict[str, Any]:
    slurm = execution.slurm
    options = {key.replace("-", "_"): value for key, value in slurm.options.items()}
    names_gpus = any(key.startswith("gpus") for key in options)
    names_memory = any(key.startswith("mem_per") for key in options)
    warning = f"B:USR2@{min(90, slurm.minutes * 10)}"  # seconds before the time limit
    return {
        "partition": slurm.partition,
        "time": slurm.minutes,
        "cpus_per_task": request.cores,
        "mem": None if names_memory else f"{request.memory_mb}M",
        "gres": "gpu:1" if request.gpu and not names_gpus else None,
        "array_parallelism": slurm.tasks,
        "stderr_to_stdout": True,
        "use_srun": False,
        "setup": ["export HF_HUB_OFFLINE=1"],
        "additional_parameters": {"requeue": True, **options, "job_name": name, "signal": warning},
    }


def select_environment(parameters: dict[str, Any]) -> dict[str, str]:
    """Return SLURM's variables, less those that would override one of `parameters`.

    `sbatch` prefers its environment to the job script.
    """
    options = {**parameters, **parameters["additional_parameters"]}
    keys = [key for key, value in options.items() if value is not None] + SUBMITIT_OPTIONS
    if any(key.startswith("mem") for key in keys):
        keys.append("mem")
    overriding = tuple(
        f"SBATCH_{name}" for key in keys for name in VARIABLE_NAMES.get(key, [key.upper()])
    )
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SLURM_CONF", "SBATCH_")) and name not in overriding
    }


def _submit(tasks: Sequence[Task], folder: Path, parameters: dict[str, Any]) -> str:
    try:
        import submitit
    except ModuleNotFoundError:
        raise InputError("The slurm executor needs submitit: install the extra `slurm`.") from None
    if set("%'\"\\\n") & set(str(folder)):
        raise InputError(f"SLURM cannot log to {folder}. Use an --out without %, \\ or quotes.")
    python = f"exec {shlex.quote(sys.executable)} -P"  # so that SLURM's warning reaches Python
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_REQUEUES, python=python)
    executor.update_parameters(**parameters)
    chosen = select_environment(parameters)
    try:
        with submitit.helpers.clean_env():  # the submitting process may itself be a job
            os.environ.update(chosen)
            jobs = executor.submit_array(tasks)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(
            f"SLURM refused the job: {str(error).strip()}\n"
            "Change the partition, minutes or options under [execution.slurm]."
        ) from None
    return jobs[0].job_id.partition("_")[0]


def _watch(
    name: str, arrays: set[str], shards: Shards, missing: list[str], progress: Progress
) -> set[str]:
    """Strike units off `missing` until it is empty or the arrays end. Returns their states."""
    start = time.monotonic()
    while True:
        jobs = [job for job in find_jobs(name) if job.array in arrays]
        states = {job.state for job in jobs}
        if "RUNNING" in states:
            progress.tick()
        present = set(shards.folder.iterdir())
        for unit in [unit for unit in missing if shards.path(unit) in present]:
            if shards.record(unit):
                missing.remove(unit)
                progress.finish(unit)
        if missing and any(job.live for job in jobs):
            time.sleep(min(30, 0.5 + (time.monotonic() - start) / 20))
        elif missing and "CANCELLED" in states:
            raise InputError(
                f"Job {', '.join(sorted(arrays))} was cancelled. Run the same command to resume."
            )
        else:
            return states


def _failure(stage_name: str, array: str, states: set[str], folder: Path) -> str:
    logs = sorted(folder.glob(f"{array}_*log.out"))
    lines = logs[0].read_text(errors="replace").strip().splitlines()[-8:] if logs else []
    ending = "\n".join([f"{logs[0]} ends:", *lines]) if logs else f"It left no log in {folder}."
    return (
        f"Job {array} ended ({', '.join(sorted(states)) or 'no longer listed'}) without finishing "
        f"a unit of {stage_name}. Check that the nodes see the run folder, the model and the data, "
        f"and that execution.slurm.minutes and execution.memory_gb are enough for a unit. {ending}"
    )
