"""Replacing a folder's results. The old ones are kept, and never lie beside the new."""

import hashlib
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from affectscope.data.writing import csv_text, write_bytes, writing_to
from affectscope.errors import InputError
from affectscope.running.folder import EARLIER, PROVENANCE, TABLES, read_record, write_record
from affectscope.running.shards import key_of, pack_tables, write_arrays

PUBLISHED = (PROVENANCE, "report.html", "figures", "results", TABLES)
"""Provenance leaves first and arrives last, so a folder that has it is complete."""
INCOMING = ".incoming"
OUTGOING = ".outgoing"


def publish(
    run: Path, tables: Mapping[str, pd.DataFrame], provenance: Mapping[str, Any]
) -> Path | None:
    """Write results/ and the provenance. Returns where different, older results went, if any."""
    tables = {name: _flat(table) for name, table in tables.items()}
    files = {f"results/{name}.csv": csv_text(table).encode() for name, table in tables.items()}
    record = {**provenance, "fingerprint": _fingerprint(files, provenance)}
    incoming = run / INCOMING
    shutil.rmtree(incoming, ignore_errors=True)
    if _published(run).get("fingerprint") == record["fingerprint"]:
        _write(run, files, tables, record)
        return None
    try:
        _write(incoming, files, tables, record)
        with writing_to(run):
            earlier = _retire(run)
            _move(incoming, run, PUBLISHED[::-1])
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    return earlier


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """A named index becomes a column, since the CSV holds columns only."""
    named = [name for name in table.index.names if name and name not in table.columns]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _fingerprint(files: Mapping[str, bytes], provenance: Mapping[str, Any]) -> str:
    settings = {key: value for key, value in provenance["settings"].items() if key != "execution"}
    contents = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return key_of([settings, provenance["inputs"], provenance["facts"], contents])


def _published(folder: Path) -> dict[str, Any]:
    with suppress(InputError):
        return read_record(folder / PROVENANCE)
    return {}


def _write(
    folder: Path,
    files: Mapping[str, bytes],
    tables: Mapping[str, pd.DataFrame],
    record: Mapping[str, Any],
) -> None:
    for name, data in files.items():
        write_bytes(folder / name, data)
    write_arrays(folder / TABLES, pack_tables(tables))
    write_record(folder / PROVENANCE, record)


def _retire(run: Path) -> Path | None:
    """Move what is published to earlier/, taking up a move that was cut short."""
    outgoing = run / EARLIER / OUTGOING
    if not outgoing.exists() and not any((run / name).exists() for name in PUBLISHED):
        return None
    outgoing.mkdir(parents=True, exist_ok=True)
    _move(run, outgoing, PUBLISHED)
    stamp = re.sub(r"\W+", "-", _published(outgoing).get("finished", "unfinished"))
    names = (outgoing.with_name(f"{stamp}-{n}" if n > 1 else stamp) for n in count(1))
    return outgoing.rename(next(name for name in names if not name.exists()))


def _move(source: Path, target: Path, names: tuple[str, ...]) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)
