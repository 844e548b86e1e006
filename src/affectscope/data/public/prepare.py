"""Making the missing files of a data set. Each appears whole, or not at all."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from affectscope.data.public import emoji, envent, goemotions, li2023, skerry2015
from affectscope.data.public.catalogue import DataSet
from affectscope.data.public.download import fetch, unpack_archive
from affectscope.data.public.host import DownloadError
from affectscope.data.public.sources import Recipe, Source, find_sources
from affectscope.data.writing import write_bytes, writing_to
from affectscope.errors import InputError

RECIPES = {
    "goemotions": goemotions.RECIPES,
    "li2023": li2023.RECIPES,
    "skerry2015": skerry2015.RECIPES,
    "envent": envent.RECIPES,
    "emoji": emoji.RECIPES,
}
INBOX = "downloads"
"""Where the user may put sources by hand, and where a long download waits to be resumed."""
MOST_LISTED = 8
MANY_FILES = 50
"""Past this, one archive is asked for, since the host limits the number of requests."""

_announced: set[str] = set()


def prepare(data_set: DataSet, wanted: Sequence[str], folder: Path) -> None:
    name, inbox = data_set.name, folder.parent / INBOX / data_set.name
    lock = FileLock(folder.with_name(f".{name}.lock"))
    with writing_to(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        missing = {file for file in wanted if not (folder / file).is_file()}
        recipes = [recipe for recipe in RECIPES[name] if missing.intersection(recipe.outputs)]
        if recipes and name not in _announced:
            _announced.add(name)
            print(data_set.notice, file=sys.stderr)
        for n, recipe in enumerate(recipes):
            try:
                _make(name, recipe, inbox, folder)
            except DownloadError as error:
                raise InputError(f"{error} {_by_hand(name, recipes[n:], inbox, folder)}") from None
    finally:
        lock.release()


def _make(name: str, recipe: Recipe, inbox: Path, folder: Path) -> None:
    sources = find_sources(name, *recipe.inputs)
    megabytes = sum(source.size for source in sources) / 1e6
    print(f"Fetching {megabytes:.2f} MB for {folder / recipe.outputs[0]}", file=sys.stderr)
    absent = _absent(sources, inbox)
    if recipe.resumable and len(absent) > MANY_FILES and (url := absent[0].archive_url):
        unpack_archive(url, _absent(_still_needed(name, folder), inbox), inbox)
    outputs = recipe.convert(fetch(sources, inbox, keep=recipe.resumable))
    for file, data in zip(recipe.outputs, outputs, strict=True):
        write_bytes(folder / file, data)
    for source in sources:
        (inbox / source.path).unlink(missing_ok=True)
    if not any(path.is_file() for path in inbox.rglob("*")):
        shutil.rmtree(inbox, ignore_errors=True)
        inbox.with_suffix(".tsv").unlink(missing_ok=True)


def _still_needed(name: str, folder: Path) -> list[Source]:
    """Every source that may wait on the disk, so that one archive serves the later files too."""
    return [
        source
        for recipe in RECIPES[name]
        if recipe.resumable and not all((folder / file).is_file() for file in recipe.outputs)
        for source in find_sources(name, *recipe.inputs)
    ]


def _absent(sources: Sequence[Source], inbox: Path) -> list[Source]:
    return [source for source in sources if not (inbox / source.path).is_file()]


def _by_hand(name: str, recipes: Sequence[Recipe], inbox: Path, folder: Path) -> str:
    sources = find_sources(name, *(pattern for recipe in recipes for pattern in recipe.inputs))
    absent = _absent(sources, inbox)
    lines = [f"  {source.url}\n    as {inbox / source.path}" for source in absent[:MOST_LISTED]]
    if len(absent) > MOST_LISTED:
        lines.append(
            f"  and {len(absent) - MOST_LISTED} more, all listed in {_list(absent, inbox)}"
        )
    return "\n".join(
        [
            f"Try again later, or run `affectscope data {name}` on a machine with a network and "
            f"copy the folder that it makes to {folder}. Or save these files by hand and try "
            "again; they are deleted once converted:",
            *lines,
        ]
    )


def _list(sources: Sequence[Source], inbox: Path) -> Path:
    path = inbox.with_suffix(".tsv")
    write_bytes(path, "".join(f"{each.url}\t{inbox / each.path}\n" for each in sources).encode())
    return path
