"""What every group of settings shares, and turning plain values into valid settings."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from affectscope.errors import InputError, did_you_mean

PUBLIC = "public:"
BUILTIN = "builtin:"
GIVEN = "given:"
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
NO_VALUE = ("none", "all")
"""TOML has no null, so these words unset a setting that can be unset."""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


def _study_folder(info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd())


def _anchor(location: Any, info: ValidationInfo) -> str:
    location = str(location)
    if location.startswith((PUBLIC, BUILTIN, GIVEN)):
        return location
    return str((_study_folder(info) / Path(location).expanduser()).resolve())


def _anchor_model(name: str, info: ValidationInfo) -> str:
    folder = _study_folder(info) / Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


Location = Annotated[str | Path, AfterValidator(_anchor)]
"""A path relative to the study file, `public:SET/FILE`, or `builtin:FILE` within the package."""

ModelName = Annotated[str, Field(min_length=1), AfterValidator(_anchor_model)]
"""A name on the Hugging Face hub, or a folder relative to the study file."""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


OneOrMany = BeforeValidator(_as_list)
Distinct = AfterValidator(_distinct)


class Inference(Settings):
    permutations: int = Field(1000, ge=19, le=100_000)
    """Shuffles of the concepts behind each permutation p-value."""
    bootstraps: int = Field(1000, ge=19, le=100_000)
    """Resamples behind each bootstrap interval."""
    alpha: float = Field(0.05, gt=0, lt=1)
    """The level at which a p-value, or a false discovery rate q, counts as evidence. Intervals
    cover 1 - alpha."""
    seed: int = Field(0, ge=0)
    """Seeds the shuffles and resamples."""


def parse_override(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE` from the command line. A value that is not TOML is a string."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set size=smoke.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def nested(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as sections within sections."""
    values: dict[str, Any] = {}
    for key, value in overrides.items():
        assign(values, key, value)
    return values


def assign(values: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if isinstance(values.get(section), str | Path) or hasattr(values.get(section), "to_csv"):
            values[section] = {"path": values[section]}
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            raise InputError(f"Cannot set {key}: {section} is not a section. Set it as a whole.")
    values[last] = value


def validated[Group: BaseModel](
    model: type[Group], values: Any, source: str, folder: Path | None = None
) -> Group:
    """Settings from plain values, or an error that names each fault in the user's terms."""
    if isinstance(values, dict):
        values = _with_nulls(model, values)
    try:
        return model.model_validate(values, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        faults = dict.fromkeys(_explain(model, fault) for fault in error.errors())
        raise InputError(f"{source}: {' '.join(faults)}") from None


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The group of settings that a field holds, through any list or `| None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_of, get_args(annotation))), None)


def _with_nulls(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    result = dict(values)
    for key in values.keys() & model.model_fields.keys():
        annotation = model.model_fields[key].annotation
        if str(values[key]) in NO_VALUE and type(None) in get_args(annotation):
            result[key] = None
        elif isinstance(values[key], dict) and (section := section_of(annotation)):
            result[key] = _with_nulls(section, values[key])
    return result


def _explain(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    parts = [part for part in fault["loc"] if isinstance(part, str)]
    key = ".".join(parts)
    if fault["type"] == "extra_forbidden":
        for part in parts[:-1]:
            if part in model.model_fields:
                model = section_of(model.model_fields[part].annotation) or model
        known = list(model.model_fields)
        return (
            f"Unknown setting {key!r}.{did_you_mean(parts[-1], known)} "
            f"The settings there are {', '.join(known)}."
        )
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing" or isinstance(fault["input"], dict):
        return f"{key}: {message}.".removeprefix(": ")
    return f"{key} is {fault['input']!r}: {message}."


def commit_key(model: object, revision: str | None) -> str:
    return f"{model}@{revision or ''}"
