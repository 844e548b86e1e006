"""The data folder, which holds one prepared folder for each public data set."""

import os
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from affectscope.data.public.catalogue import DATA_SETS
from affectscope.errors import InputError, did_you_mean


def data_folder() -> Path:
    """`$AFFECTSCOPE_DATA`, or else the user's cache folder."""
    chosen = os.environ.get("AFFECTSCOPE_DATA")
    return Path(chosen).expanduser().resolve() if chosen else user_cache_path("affectscope")


def prepared(name: str, file: str = "") -> Path:
    """The data set's folder, after downloading and converting whatever it lacks.

    With `file`, only that file or subfolder is made sure of.
    """
    if name not in DATA_SETS:
        raise InputError(
            f"There is no public data set {name!r}.{did_you_mean(name, DATA_SETS)} "
            f"There are {', '.join(DATA_SETS)}."
        )
    data_set, folder = DATA_SETS[name], data_folder() / name
    wanted = [each for each in data_set.files if PurePosixPath(each).is_relative_to(file)]
    if not wanted and not (folder / file).exists():
        raise InputError(
            f"The data set {name} has no file {file!r}.{did_you_mean(file, data_set.files)} "
            f"It has {', '.join(data_set.files)}."
        )
    if not all((folder / each).is_file() for each in wanted):
        from affectscope.data.public.prepare import prepare

        prepare(data_set, wanted, folder)
    return folder
