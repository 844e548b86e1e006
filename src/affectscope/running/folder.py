"""Reading a run folder. It holds no path to itself, so it opens wherever it is moved."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from affectscope.data.writing import write_bytes
from affectscope.errors import InputError
from affectscope.running.shards import Shards, json_bytes, read_arrays, unpack_tables
from affectscope.settings import commit_key

FORMAT = 2
STATE = "run.json"
"""Whose folder this is, and the stages of its latest run."""
PROVENANCE = "provenance.json"
"""How the published results were made."""
TABLES = "tables.npz"
"""The tables of results/ with their exact types and text, which CSV does not keep."""
EARLIER = "earlier"


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_bytes(path, json_bytes({**record, "format": FORMAT}))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, or affectscope did not write it. Restore it from a copy, or run "
            "the study with another --out."
        ) from None
    if newer:
        raise InputError(
            f"{path.parent} is in run-folder format {record['format']}, and this affectscope reads "
            f"formats up to {FORMAT}. Upgrade affectscope to open it."
        )
    return record


def has_state(run: Path) -> bool:
    """Whether `run` has a state file that is whole. A run can resume without one."""
    try:
        json.loads((run / STATE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False
    return True


class RunFolder:
    """A study's tables, with the record of how they were made."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self._read: str | None = None

    def __repr__(self) -> str:
        return f"RunFolder({str(self.path)!r})"

    def provenance(self) -> dict[str, Any]:
        """The settings, versions, devices, input checksums and facts behind the results."""
        if not (self.path / PROVENANCE).exists():
            self.state()
            raise InputError(
                f"{self.path} has no results yet. `affectscope status` shows how far the run is, "
                "and running the study again with the same --out resumes it."
            )
        record = read_record(self.path / PROVENANCE)
        self._read = record["fingerprint"]
        return record

    def state(self) -> dict[str, Any]:
        """The folder's owner, and the stages of the latest run, finished or not."""
        if not (self.path / STATE).exists():
            raise InputError(
                f"{self.path} is not a run folder: it has no {STATE}. Name the folder that "
                "`affectscope run` was given as --out."
            )
        return read_record(self.path / STATE)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables in results/, by name."""
        self.provenance()
        return unpack_tables(read_arrays(self.path / TABLES))

    def stage_names(self) -> list[str]:
        return list(self._stages())

    def shards(self, stage_name: str) -> Shards:
        """The stored arrays of a stage behind the results."""
        if stage_name not in (stages := self._stages()):
            raise InputError(
                f"The run in {self.path} has no stage {stage_name!r}. "
                f"It has {', '.join(stages) or 'none'}."
            )
        is_earlier = self.path.parent.name == EARLIER and not (self.path / STATE).exists()
        run = self.path.parents[1] if is_earlier else self.path
        stage = stages[stage_name]
        labels = stage.get("labels") or {}
        return Shards(run, stage["name"], stage["key"], tuple(labels or stage["units"]), labels)

    def _stages(self) -> dict[str, Any]:
        """Format 1 published only some stages. Its last run, if finished, lists the rest."""
        state = self.state() if has_state(self.path) else {}
        return (state["stages"] if state.get("finished") else {}) | self.provenance()["stages"]

    def commits(self) -> dict[str, str]:
        """The commit of each `model@revision` that a run in this folder began with."""
        state = self.state() if has_state(self.path) else {"commits": {}}
        if "commits" in state:
            return state["commits"]
        found = {}  # format 1 kept them in the stages' identities alone
        for stage in filter(None, state["stages"].values()):
            identity = Shards(self.path, **stage).identity()
            space = identity.get("features", {})
            name = space.get("model") or state["owner"].get("model")
            if commit := space.get("revision") or identity.get("model"):
                found[commit_key(name, None)] = commit
        return found

    def write(self, relative_path: str | Path, data: bytes) -> Path:
        """Put a whole file in the folder, or nothing, unless the results have been replaced."""
        if (read := self._read) and read != RunFolder(self.path).provenance()["fingerprint"]:
            raise InputError(
                f"Another run has just replaced the results in {self.path}, and moved those read "
                f"here to {EARLIER}/. `affectscope report` rebuilds the report of either."
            )
        path = self.path / relative_path
        write_bytes(path, data)
        return path


def run_status(path: str | Path) -> pd.DataFrame:
    """A row for each stage of the latest run, and a last one for publishing the results.

    `done` and `total` count units, and `seconds` is the work that the finished ones took.
    """
    folder = RunFolder(path)
    state = folder.state()
    rows = [_row(folder.path, name, stage) for name, stage in state["stages"].items()]
    published = state["finished"] and (folder.path / PROVENANCE).exists()
    rows.append(("results", "done" if published else "not begun", int(published), 1, 0.0))
    table = pd.DataFrame(rows, columns=["stage", "state", "done", "total", "seconds"])
    return table.astype({"total": "Int64"})


def _row(
    run: Path, name: str, stage: dict[str, Any] | None
) -> tuple[str, str, int, int | None, float]:
    if stage is None:
        return name, "not begun", 0, None, 0.0
    records = Shards(run, **stage).records().values()
    done, total = len(records), len(stage["units"])
    seconds = round(sum(record["seconds"] for record in records), 1)
    return name, "done" if done == total else "begun", done, total, seconds
