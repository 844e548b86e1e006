"""The files that the data sets' authors published, each pinned to a commit and a checksum."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

HOST = "https://raw.githubusercontent.com"
ARCHIVE_HOST = "https://codeload.github.com"
MANIFEST = Path(__file__).with_name("manifest.json")
"""Data set, then OWNER/REPOSITORY/COMMIT/FOLDER, then file name, then bytes and SHA-256."""

Files = Mapping[PurePosixPath, bytes]


@dataclass(frozen=True)
class Source:
    address: str
    """OWNER/REPOSITORY/COMMIT/PATH."""
    size: int
    sha256: str

    @property
    def path(self) -> str:
        """Its place within its repository."""
        return self.address.split("/", 3)[3]

    @property
    def url(self) -> str:
        return f"{(os.environ.get('AFFECTSCOPE_MIRROR') or HOST).rstrip('/')}/{self.address}"

    @property
    def archive_url(self) -> str | None:
        """Of its whole commit. A mirror is not expected to have one."""
        owner, repository, commit, _ = self.address.split("/", 3)
        mirrored = os.environ.get("AFFECTSCOPE_MIRROR")
        return None if mirrored else f"{ARCHIVE_HOST}/{owner}/{repository}/tar.gz/{commit}"

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256


@dataclass(frozen=True)
class Recipe:
    """How some of a prepared folder's files are made."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    """Patterns, each matching the end of one or more sources' paths."""
    convert: Callable[[Files], list[bytes]]
    """From the sources by path, in the order of `inputs`, to the outputs in their order."""
    resumable: bool = False
    """The sources hold nothing personal, so they may wait on the disk until all have come."""


@cache
def sources_of(name: str) -> list[Source]:
    folders = json.loads(MANIFEST.read_bytes())[name]
    return [
        Source(f"{folder}/{file}", *pin)
        for folder, files in folders.items()
        for file, pin in files.items()
    ]


def find_sources(name: str, *patterns: str) -> list[Source]:
    return [
        source
        for pattern in patterns
        for source in sources_of(name)
        if PurePosixPath(source.path).match(pattern)
    ]


def single(output: str, pattern: str, convert: Callable[[bytes], bytes] = bytes) -> Recipe:
    """One file made from one source. By default, a copy."""
    return Recipe((output,), (pattern,), lambda files: [convert(*files.values())])
