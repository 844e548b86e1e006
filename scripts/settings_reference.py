"""Prints docs/settings.md, from the description beside each setting in the source."""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from affectscope.config.kinds import KINDS
from affectscope.settings import section_of

INTRODUCTION = """# Settings

Made by `python scripts/settings_reference.py > docs/settings.md`.

A setting goes under its section in the study file, or on the command line as
`--set section.name=VALUE`. An unknown name is refused. Paths are relative to the study file; for a
built-in study, to the current folder. `public:SET/FILE` names a [public data set](data.md). Write
`"none"` or `"all"` to unset a setting that can be unset. `size = "smoke"` lowers the study's sizes,
except those given with `--set`."""
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    if section_of(field.annotation) and value:
        return "see below"
    return "unset" if value is None else f"`{json.dumps(value, ensure_ascii=False)}`"


def _meaning(field: FieldInfo) -> str:
    text = " ".join((field.description or "").split())
    if get_origin(field.annotation) is Literal and len(choices := get_args(field.annotation)) > 1:
        text += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    bounds = [
        f"{words} {getattr(rule, name):,}"
        for rule in field.metadata
        for name, words in BOUNDS.items()
        if hasattr(rule, name)
    ]
    return (f"{text} ({', '.join(bounds)})" if bounds else text).replace("|", r"\|")


def _sections(model: type[BaseModel], path: str, seen: dict[type, str]) -> Iterator[str]:
    if path:
        yield f"### `{path}`"
    if model in seen:
        yield f"The same settings as {seen[model]}."
        return
    seen[model] = f"`{path}` above"
    rows = [
        f"| `{name}` | {_default(field)} | {_meaning(field)} |"
        for name, field in model.model_fields.items()
        if field.description or not section_of(field.annotation)
    ]
    yield "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])
    for name, field in model.model_fields.items():
        if section := section_of(field.annotation):
            entry = ".NAME" if get_origin(field.annotation) is dict else ""
            yield from _sections(section, f"{path}.{name}{entry}".lstrip("."), seen)


def reference() -> str:
    parts, seen = [INTRODUCTION], {}
    for kind in KINDS.values():
        parts += [f"## The {kind.title.lower()}", *_sections(kind.settings, "", seen)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
