"""The record of what a run did: its settings, inputs and software."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from affectscope.data.public import DATA_SETS
from affectscope.page.blocks import Finding, Section, Table
from affectscope.page.results import Column
from affectscope.settings import PUBLIC

RECORD = "record"
NO_EFFECT = ("title", "execution", "survey")
"""Settings on which no result depends."""
DIGITS = 10
"""Of a checksum or revision: enough to tell two apart."""


def record(provenance: Mapping[str, Any], settings: Mapping[str, Any]) -> Section:
    """`settings` are those that the run used."""
    parts = {
        "settings": {name: value for name, value in settings.items() if name not in NO_EFFECT},
        "versions": provenance["versions"],
        "device": provenance["device"],
        "computed by other versions": {
            name: others
            for name, stage in provenance["stages"].items()
            if (others := [v for v in stage.get("versions", []) if v != provenance["versions"]])
        },
    }
    rows = [
        (name, printable(value, provenance["inputs"]))
        for name, value in flat(parts).items()
        if value not in (None, "", [])
    ]
    entries = pd.DataFrame(rows, columns=["entry", "value"])
    columns = {"entry": Column("Entry"), "value": Column("Value")}
    caption = (
        "After each file is the start of its SHA-256 checksum. provenance.json has the full paths "
        "and checksums, and the settings that had no effect."
    )
    table = Table("Settings and software", caption, entries, columns)
    return Section(RECORD, "Record of the run", [*_credits(settings), table])


def _credits(settings: Mapping[str, Any]) -> list[Finding]:
    used = set(re.findall(f'"{PUBLIC}([^/"]+)', json.dumps(settings)))
    return [
        Finding(
            f"Data: {name}", f"{data.description} Credit: {data.credit} Licence: {data.licence}"
        )
        for name, data in DATA_SETS.items()
        if name in used
    ]


def flat(value: Any, key: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        return {key.lstrip("."): value}
    return {
        name: leaf
        for part, item in value.items()
        for name, leaf in flat(item, f"{key}.{part}").items()
    }


def printable(value: Any, checksums: Mapping[str, str]) -> str:
    if value in (None, ""):
        return "not set"
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    name = short_paths([value])[value]
    return f"{name} ({checksums[value][:DIGITS]})" if value in checksums else name


def short_paths(names: Iterable[str]) -> dict[str, str]:
    """Of each full path, only as much of its end as tells it from the others.

    A report is passed around, and a path tells of its author's machine.
    """
    parts = {name: PurePath(name).parts for name in names}

    def shortest(name: str) -> str:
        own, others = parts[name], [other for key, other in parts.items() if key != name]
        kept = (n for n in range(1, len(own)) if all(own[-n:] != other[-n:] for other in others))
        return "/".join(own[-next(kept, len(own) - 1) :])

    return {name: shortest(name) if PurePath(name).is_absolute() else name for name in parts}
