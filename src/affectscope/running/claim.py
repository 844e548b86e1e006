"""Taking a folder for one study, and for one run at a time."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from affectscope.data.writing import PARTIAL, remove_partial_files, writing_to
from affectscope.errors import InputError
from affectscope.running.folder import STATE, has_state, read_record
from affectscope.running.progress import say
from affectscope.running.shards import IDENTITY, as_json

LOCK = ".lock"
HARMLESS = {LOCK, ".DS_Store", ".gitkeep", ".gitignore", "Thumbs.db", "desktop.ini", "lost+found"}
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def claim(run: Path, owner: Mapping[str, Any]) -> Iterator[None]:
    """Hold the folder's lock. The system releases it when the process ends, however it ends."""
    owner = as_json(owner)
    _check_owner(run, owner)  # before the lock file is made, to leave no trace in a foreign folder
    lock = FileLock(run / LOCK, timeout=0, fallback_to_soft=False)
    with writing_to(run):
        run.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is working in {run}. Wait for it (`affectscope status` shows how far "
                "it is), stop it, or give this run another --out."
            ) from None
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            say(f"The file system of {run} has no locks. Do not start a second run in it.")
    try:
        _check_owner(run, owner)
        remove_partial_files(run)
        yield
    finally:
        lock.release()


def _check_owner(run: Path, owner: Mapping[str, Any]) -> None:
    if not run.exists():
        return
    if not run.is_dir():
        raise InputError(f"{run} is a file. Give --out a new or empty folder.")
    names = {path.name for path in run.iterdir() if path.suffix != PARTIAL} - HARMLESS
    if STATE not in names:
        if names:
            raise InputError(
                f"{run} holds other files, such as {min(names)}, and is not a run folder. "
                "Give --out a new or empty folder."
            )
        return
    if not has_state(run) and any(run.glob(f"stages/*/{IDENTITY}")):
        return  # The stages are keyed by their inputs, so only matching ones are reused.
    state = read_record(run / STATE)
    theirs = state["owner"]
    differences = [
        f"its {key} is {theirs.get(key)!r}, and this one's is {owner.get(key)!r}"
        for key in {**theirs, **owner}
        if theirs.get(key) != owner.get(key)
    ]
    if differences and any(run.rglob("*.npz")):  # a run that saved nothing has no claim
        raise InputError(
            f"{run} holds another study, {state['name']!r}: {'; '.join(differences)}. "
            "Give this study another --out."
        )
