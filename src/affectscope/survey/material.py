"""What people are asked about, from the settings or else from the study's tables."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from affectscope.data.locate import files_in, locate
from affectscope.data.names import match_names, name_key
from affectscope.data.record import read_bytes
from affectscope.data.settings import Table
from affectscope.data.texts import read_texts
from affectscope.errors import InputError
from affectscope.people.ratings import read_ratings
from affectscope.people.settings import ConceptData, RatingsTable
from affectscope.settings import BUILTIN, PUBLIC
from affectscope.survey.settings import Scale, Survey

CORE_AFFECT = ("valence", "arousal")
PICTURE_TYPES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
MAX_CONCEPTS = 500
MAX_FILE_MB = 20


@dataclass(frozen=True)
class Picture:
    name: str
    """Made from the contents, so that it tells participants nothing."""
    content: bytes


@dataclass(frozen=True)
class Material:
    definitions: Mapping[str, str]
    """Every concept, with its definition or an empty string."""
    scales: Mapping[str, Scale]
    pictures: Mapping[str, list[Picture]]
    consent: str | None


def gather_material(data: ConceptData, survey: Survey) -> Material:
    scales = _scales(data, survey)
    _refuse_repeats([*scales, *survey.pictures, *survey.items], "attribute")
    return Material(
        definitions=_definitions(_concepts(data, survey), survey),
        scales=scales,
        pictures={name: list(map(_picture, files)) for name, files in survey.pictures.items()},
        consent=_consent(survey.consent) if survey.consent else None,
    )


def _concepts(data: ConceptData, survey: Survey) -> list[str]:
    labels = _labels(data)
    if data.concepts:
        source, concepts = "data.concepts", data.concepts
    elif survey.definitions:
        source, concepts = "[survey.definitions]", list(survey.definitions)
    else:
        source = "data.ratings"
        concepts = _only_concepts(_rated(data.ratings, "concept"), data) or labels
    if not 2 <= len(concepts) <= MAX_CONCEPTS:
        raise InputError(
            f"A survey takes 2 to {MAX_CONCEPTS} concepts, and this study has {len(concepts)}. "
            "List them in data.concepts, or define them in [survey.definitions]."
        )
    _refuse_repeats(concepts, "concept")
    if labels:  # a slip found now costs no participants
        match_names(concepts, labels, where=source, reference_where="data.texts")
    return concepts


def _definitions(concepts: list[str], survey: Survey) -> dict[str, str]:
    if not survey.definitions:
        return dict.fromkeys(concepts, "")
    defined = match_names(
        concepts,
        list(survey.definitions),
        where="data.concepts",
        reference_where="[survey.definitions]",
    )
    return {concept: survey.definitions[defined[concept]] for concept in concepts}


def _scales(data: ConceptData, survey: Survey) -> dict[str, Scale]:
    """The scales that are set, and one for each attribute that no other task collects."""
    asked = {name_key(name) for name in (*survey.scales, *survey.pictures, *survey.items)}
    # The columns of a table that is reduced to components are items, not attributes.
    tables = [table for table in data.ratings if table.components is None]
    wanted = data.attributes or ([] if asked else _rated(tables, "attribute") or CORE_AFFECT)
    return survey.scales | {name: Scale() for name in wanted if name_key(name) not in asked}


def _labels(data: ConceptData) -> list[str]:
    if data.texts is None or not _exists(data.texts):
        return []
    return _only_concepts(read_texts(data.texts)["labels"].explode().dropna().unique(), data)


def _only_concepts(names: Iterable[str], data: ConceptData) -> list[str]:
    others = set(map(name_key, data.other_labels))
    return [name for name in names if name_key(name) not in others]


def _rated(tables: list[RatingsTable], column: str) -> list[str]:
    names = {
        name_key(name): name
        for table in filter(_exists, tables)
        for name in read_ratings(table).values[column].unique()
    }
    return list(names.values())


def _exists(table: Table) -> bool:
    """Ratings that are still to be collected have no file yet, or an empty folder."""
    if str(table.path).startswith((PUBLIC, BUILTIN)):
        return True
    path = Path(table.path)
    return path.is_file() or bool(files_in(path))


def _refuse_repeats(names: Iterable[str], kind: str) -> None:
    seen = set()
    for name in names:
        if name_key(name) in seen:
            raise InputError(
                f"The survey has the {kind} {name!r} twice, and their ratings would be mixed. "
                "Rename or remove one."
            )
        seen.add(name_key(name))


def _picture(location: str | Path) -> Picture:
    suffix = Path(location).suffix.lower()
    if suffix not in PICTURE_TYPES:
        raise InputError(
            f"survey.pictures: browsers cannot show {location}. "
            f"Save it as one of {', '.join(PICTURE_TYPES)}."
        )
    content = _read(location, "survey.pictures")
    if not (_is_svg if suffix == ".svg" else _is_bitmap)(content):
        raise InputError(
            f"survey.pictures: {location} is damaged, or is not a {suffix} picture. "
            "Open it in an image editor and export it again."
        )
    return Picture(hashlib.sha256(content).hexdigest()[:16] + suffix, content)


def _is_svg(content: bytes) -> bool:
    try:
        return ElementTree.fromstring(content).tag == "{http://www.w3.org/2000/svg}svg"
    except (ElementTree.ParseError, LookupError, ValueError):
        return False


def _is_bitmap(content: bytes) -> bool:
    """Browsers go by the content, so any of their formats will do under any of their endings."""
    try:
        Image.open(BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]).load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    return True


def _consent(location: str | Path) -> str:
    try:
        return _read(location, "survey.consent").decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError(f"survey.consent: save {location} as plain text in UTF-8.") from None


def _read(location: str | Path, setting: str) -> bytes:
    path = locate(location)
    if not path.is_file() or not 0 < path.stat().st_size <= MAX_FILE_MB * 1e6:
        raise InputError(
            f"{setting}: {path} must be a file, not empty, of {MAX_FILE_MB} MB at most."
        )
    return read_bytes(path)
