"""Finding and reading study files."""

import shutil
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from affectscope.config.kinds import KINDS
from affectscope.errors import InputError, did_you_mean
from affectscope.running.settings import BaseStudy, Study
from affectscope.settings import (
    BUILTIN,
    BUILTIN_FOLDER,
    assign,
    validated,
)


def builtin_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILTIN_FOLDER.glob("*.toml"))}


def load_study(study: str | Path | Study, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read a study. `overrides` maps dotted keys, such as `lesions.controls`, to values."""
    if isinstance(study, Study):
        if overrides:
            raise InputError("Give overrides to load_study, not with a study that is loaded.")
        return study
    path, source = _find(study)
    folder = path.parent if source == str(path) else Path.cwd()
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    overrides = dict(overrides or {})
    for key, value in overrides.items():
        assign(values, key, deepcopy(value))
    settings = _validate(values, source, folder)
    if settings.size == "smoke":
        for key, value in _smoke_values(settings).items():
            if key not in overrides:
                assign(values, key, value)
        settings = _validate(values, source, folder)
    return Study(path.parent.name if path.name == "study.toml" else path.stem, source, settings)


def _find(study: str | Path) -> tuple[Path, str]:
    path, builtin = Path(study).expanduser(), builtin_studies()
    if isinstance(study, str) and study in builtin and not path.is_file():
        return builtin[study], study
    path = (path / "study.toml" if path.is_dir() else path).resolve()
    if not path.is_file():
        raise InputError(
            f"There is no study file {path}.{did_you_mean(str(study), builtin)} "
            f"The built-in studies are {', '.join(builtin)}; `affectscope init` starts your own."
        )
    return path, str(path)


def _smoke_values(settings: BaseStudy) -> dict[str, Any]:
    shrunk: dict[str, Any] = {}
    for key, limit in settings.SMOKE_LIMITS.items():
        value: Any = settings
        for part in key.split("."):
            value = getattr(value, part)
        if isinstance(value, list):
            shrunk[key] = value[:limit]
        elif value is not None:
            shrunk[key] = min(value, limit)
        elif key != "tuning.epochs":  # elsewhere, no value means no limit
            shrunk[key] = limit
    return shrunk


def _validate(values: dict[str, Any], source: str, folder: Path) -> BaseStudy:
    kind = str(values.get("kind", "neurons"))
    if kind not in KINDS:
        raise InputError(f"{source}: kind is {kind!r}; write one of {', '.join(KINDS)}.")
    return validated(KINDS[kind].settings, values, source, folder)


def write_study(folder: Path, name: str) -> Path:
    studies = builtin_studies()
    if name not in studies:
        raise InputError(
            f"There is no built-in study {name!r}.{did_you_mean(name, studies)} "
            f"There are {', '.join(studies)}."
        )
    samples, study = BUILTIN_FOLDER / name, folder / "study.toml"
    targets = [study, *(folder / sample.name for sample in samples.glob("*"))]
    if taken := [path for path in targets if path.exists()]:
        raise InputError(f"{taken[0]} is there already. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if samples.is_dir():
        shutil.copytree(samples, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    text = studies[name].read_text(encoding="utf-8")
    study.write_text(text.replace(f"{BUILTIN}{name}/", ""), encoding="utf-8")
    return study
