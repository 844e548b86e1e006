"""What the readers read, took and left out, for `check`, `ratings` and the report to say."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from affectscope.data.locate import folder_checksum, resolve
from affectscope.errors import InputError


@dataclass
class Record:
    notes: dict[str, str] = field(default_factory=dict)
    """Each sentence for the screen, and its form for outputs, which names no participant's file."""
    digests: dict[Path, str] = field(default_factory=dict)

    @property
    def stored_notes(self) -> list[str]:
        return list(filter(None, self.notes.values()))

    def checksums(self, locations: Iterable[str | Path]) -> dict[str, str]:
        """Of what was read at each location."""
        paths, read = {where: resolve(where) for where in map(str, locations)}, self.digests
        return {
            where: read.get(path) or folder_checksum(path, read) for where, path in paths.items()
        }


_record: ContextVar[Record | None] = ContextVar("record", default=None)


@contextmanager
def recording() -> Iterator[Record]:
    token = _record.set(record := Record())
    try:
        yield record
    finally:
        _record.reset(token)


def note(table: str | Path, text: str, stored: str | None = None) -> None:
    """`stored` stands for the text in outputs; if it is empty, they say nothing."""
    stored, name = text if stored is None else stored, Path(table).name
    if record := _record.get():
        record.notes[f"{name}: {text}."] = stored and f"{name}: {stored}."


def read_bytes(path: Path) -> bytes:
    """The one way in which inputs are read, so that their checksums are of the bytes used."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if record := _record.get():
        digest = hashlib.sha256(data).hexdigest()
        if record.digests.setdefault(path, digest) != digest:
            raise InputError(f"{path} changed while it was being read. Run the command again.")
    return data
