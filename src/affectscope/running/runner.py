"""Running a study's stages in a folder, doing only the units that it does not yet hold."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from affectscope.data.writing import remove_partial_files, write_bytes
from affectscope.running.claim import claim
from affectscope.running.folder import STATE, RunFolder, has_state, write_record
from affectscope.running.plan import Plan
from affectscope.running.processes import run_in_processes
from affectscope.running.progress import Progress, say, show_progress
from affectscope.running.publish import publish
from affectscope.running.settings import Execution, Study
from affectscope.running.shards import IDENTITY, Shards, json_bytes, pack_tables, unpack_tables
from affectscope.running.slurm_queue import clear_jobs
from affectscope.running.stage import (
    Stage,
    Worker,
    code_key,
    run_unit,
    usable_cores,
    usable_devices,
    versions,
)
from affectscope.stats.chunks import limited_to


def owner_of(study: Study, model: str | None = None) -> dict[str, str]:
    """A run folder serves one study and one model. Other settings may change.

    A path counts by its last two parts, so a study can move to another machine with its run.
    """
    places = {"study": study.source, "model": model or "none"}
    endings = {key: "/".join(Path(place).parts[-2:]) for key, place in places.items()}
    return {"kind": study.settings.kind, **endings}


@contextmanager
def open_run(
    study: Study,
    out: str | Path,
    owner: Mapping[str, Any],
    progress: bool = True,
    aside: bool = False,
    commits: Mapping[str, str] | None = None,
    estimate: Callable[[], Plan] | None = None,
) -> Iterator["Run"]:
    """Hold `out` for this run. `owner` says what makes a later run the same study.

    Work done `aside` shares the folder's stages, but leaves the record of its latest run alone.
    """
    folder = RunFolder(out)
    with claim(folder.path, owner), limited_to(study.settings.execution.cores):
        header = {
            "name": study.name,
            "owner": owner,
            "commits": folder.commits() | {**(commits or {})},
        }
        recorded = not (aside and has_state(folder.path))
        on_cluster = study.settings.execution.executor == "slurm"
        needed_gb = estimate().memory_gb if estimate and on_cluster else 0.0
        yield Run(study, folder, header if recorded else None, progress, needed_gb)


class Run:
    def __init__(
        self,
        study: Study,
        folder: RunFolder,
        header: Mapping[str, Any] | None,
        progress: bool,
        needed_gb: float = 0.0,
    ) -> None:
        self.study, self.folder, self._needed_gb = study, folder, needed_gb
        self._header, self._shows_progress = header, progress
        self._stages: dict[str, Shards | None] = {}
        self._records: dict[str, list[dict[str, Any]]] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._write_state()

    def plan(self, stage_names: Sequence[str]) -> None:
        """Name the stages to come, so that `status` lists them before they begin."""
        self._stages = {**self._stages, **{name: self._stages.get(name) for name in stage_names}}
        self._write_state()

    def stage(self, stage: Stage) -> Shards:
        """Do whichever of the stage's units are missing or damaged."""
        shards = Shards(self.folder.path, stage.name, stage.key, tuple(dict.fromkeys(stage.units)))
        self._stages[stage.name] = shards
        self._write_state()
        records = shards.records()
        if missing := [unit for unit in shards.units if unit not in records]:
            write_bytes(shards.folder / IDENTITY, json_bytes(stage.identity))
            progress = Progress(len(records), len(shards.units))
            with show_progress(stage.name, progress) if self._shows_progress else nullcontext():
                execute(
                    stage, shards, missing, self.study.settings.execution, progress, self._needed_gb
                )
            records = shards.records()
        elif self._shows_progress:
            say(f"{stage.name}: already done")
        remove_partial_files(shards.folder)
        self._records[stage.name], self._labels[stage.name] = list(records.values()), stage.labels
        return shards

    def tables(
        self,
        name: str,
        identity: Mapping[str, Any],
        compute: Callable[[], Mapping[str, pd.DataFrame]],
    ) -> dict[str, pd.DataFrame]:
        """Compute tables here, or reuse those that the same code made from the same identity."""

        identity = {"code": code_key(), "tables": identity}
        stage = Stage(name, identity, ["tables"], lambda *_: pack_tables(compute()), local=True)
        return unpack_tables(self.stage(stage).load("tables"))

    def publish(
        self,
        tables: Mapping[str, pd.DataFrame],
        facts: Mapping[str, Any],
        inputs: Mapping[str, str],
    ) -> None:
        """Write results/ and the provenance."""
        self._stages = {name: shards for name, shards in self._stages.items() if shards}
        earlier = publish(self.folder.path, tables, self._provenance(facts, inputs))
        clear_jobs(self.folder.path)
        self._write_state(finished=True)
        if earlier and self._shows_progress:
            say(f"The earlier results differ from these, and are kept in {earlier}.")

    def _provenance(self, facts: Mapping[str, Any], inputs: Mapping[str, str]) -> dict[str, Any]:
        devices = {record["device"] for records in self._records.values() for record in records}
        return {
            "name": self.study.name,
            "kind": self.study.settings.kind,
            "finished": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
            "settings": self.study.settings.model_dump(mode="json"),
            "versions": versions(),
            "code": code_key(),
            "device": ", ".join(sorted(devices)) or "cpu",
            "inputs": inputs,
            "facts": {**facts, "interval_level": 1 - self.study.settings.inference.alpha},
            "seconds": {
                name: round(sum(record["seconds"] for record in records), 3)
                for name, records in self._records.items()
            },
            "stages": {
                name: _describe(shards)
                | {"labels": self._labels[name], "versions": _versions(self._records[name])}
                for name, shards in self._stages.items()
                if shards
            },
        }

    def _write_state(self, finished: bool = False) -> None:
        if self._header:
            stages = {name: shards and _describe(shards) for name, shards in self._stages.items()}
            state = {**self._header, "finished": finished, "stages": stages}
            write_record(self.folder.path / STATE, state)


def _describe(shards: Shards) -> dict[str, Any]:
    return {"name": shards.name, "key": shards.key, "units": shards.units}


def _versions(records: Sequence[Mapping[str, Any]]) -> list[Mapping[str, str]]:
    """Each set of versions that computed some of a stage. Format 1 did not record them."""
    sets = [record.get("versions", {"affectscope": "0.1.0"}) for record in records]
    return list({str(one): one for one in sets}.values())


def execute(
    stage: Stage,
    shards: Shards,
    units: Sequence[str],
    execution: Execution,
    progress: Progress,
    needed_gb: float = 0.0,
) -> None:
    if execution.executor == "slurm" and not stage.local:
        from affectscope.running.slurm import run_on_slurm

        run_on_slurm(stage, shards, units, execution, progress, needed_gb)
        return
    devices = ["cpu"] if stage.local else usable_devices(execution.device)[: len(units)]
    cores = max(1, usable_cores(execution) // len(devices))
    workers = [Worker(device, cores, execution.memory_gb) for device in devices]
    if len(workers) > 1:
        run_in_processes(stage, shards, units, workers, progress)
        return
    stopping = threading.Event()

    def advance(unit: str, share: float) -> None:
        if stopping.is_set():
            raise CancelledError
        progress.advance(unit, share)

    def do(unit: str) -> None:
        run_unit(stage, shards, unit, replace(workers[0], advance=partial(advance, unit)))
        progress.finish(unit)

    at_once = cores // stage.busy_cores if stage.busy_cores and devices == ["cpu"] else 1
    if at_once < 2:
        for unit in units:
            do(unit)
        return
    pool = ThreadPoolExecutor(at_once)
    try:
        for done in as_completed([pool.submit(do, unit) for unit in units]):
            done.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
