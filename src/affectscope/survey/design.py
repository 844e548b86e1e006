"""Each task's design: everything that its page needs to know, as JSON."""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping
from math import ceil, comb
from pathlib import Path
from typing import Any

from affectscope.data.names import name_key
from affectscope.errors import InputError, did_you_mean
from affectscope.survey.material import CORE_AFFECT, Material
from affectscope.survey.settings import Scale, Survey, Task

Design = dict[str, Any]


def design_tasks(survey: Survey, material: Material) -> dict[Task, Design]:
    """The tasks for which there is material."""
    wording = read_wording(survey.wording)
    n_pairs = comb(len(material.definitions), 2)
    particulars: dict[Task, Design] = {
        "scales": {
            "attributes": [_scale(name, scale, wording) for name, scale in material.scales.items()]
        },
        "pictures": {
            "attributes": [
                {
                    "name": name,
                    "question": wording["picture_question"],
                    "pictures": [f"assets/{picture.name}" for picture in pictures],
                }
                for name, pictures in material.pictures.items()
            ],
            "labels": survey.picture_labels or _ends("picture", wording),
        },
        "recall": {
            "attributes": [{"name": name, "question": text} for name, text in survey.items.items()],
            "labels": survey.item_labels or _ends("item", wording),
            "situationWords": survey.situation_words,
            "eventWords": survey.event_words,
        },
        "similarity": {
            "shares": ceil(n_pairs / survey.pairs_per_person),
            "labels": survey.similarity_labels or _ends("similarity", wording),
        },
    }
    return {
        task: _design(task, own, survey, material, wording)
        for task, own in particulars.items()
        if task == "similarity" or own["attributes"]
    }


def _design(
    task: Task, own: Design, survey: Survey, material: Material, wording: dict[str, str]
) -> Design:
    questions = {
        "task": task,
        "concepts": [
            {"name": name, "definition": text} for name, text in material.definitions.items()
        ],
        "attentionChecks": survey.attention_checks,
        **own,
    }
    return {
        **questions,
        "fingerprint": _fingerprint(questions),
        "title": wording[f"{task}_title"],
        "consent": material.consent,
        "allowedFailures": survey.allowed_failures,
        "completionUrl": survey.completion_url.get(task),
        "wording": wording,
    }


def _fingerprint(questions: Design) -> str:
    """Of what decides the order of the screens. While it holds, begun answers still fit."""
    names = [
        [entry["name"] for entry in questions.get(kind, [])] for kind in ("concepts", "attributes")
    ]
    plan = [names, questions["attentionChecks"], questions.get("shares")]
    return hashlib.sha256(json.dumps(plan).encode()).hexdigest()[:16]


def _scale(name: str, scale: Scale, wording: dict[str, str]) -> Design:
    kind = name_key(name) if name_key(name) in CORE_AFFECT else "scale"
    return {
        "name": name,
        "question": scale.question or wording[f"{kind}_question"].replace("{attribute}", name),
        "labels": scale.labels or _ends(kind, wording),
    }


def _ends(kind: str, wording: dict[str, str]) -> list[str]:
    return [wording[f"{kind}_low"], wording[f"{kind}_high"]]


DEFAULTS = Path(__file__).with_name("wording.toml")
BLANK = re.compile(r"\{\w+\}")


def read_wording(changes: Mapping[str, str]) -> dict[str, str]:
    wording = tomllib.loads(DEFAULTS.read_text(encoding="utf-8"))
    for name, text in changes.items():
        if name not in wording:
            raise InputError(
                f"survey.wording has no entry {name!r}.{did_you_mean(name, wording)} "
                f"The entries are listed in {DEFAULTS}."
            )
        if set(BLANK.findall(text)) != set(BLANK.findall(wording[name])):
            raise InputError(
                f"survey.wording.{name} must have the same words in braces as {wording[name]!r}, "
                "because the page fills them in."
            )
    return {**wording, **changes}


def untranslated(survey: Survey) -> list[str]:
    """The entries of the wording that stay English on pages in another language."""
    if survey.language.lower().partition("-")[0] == "en":
        return []
    labels = {
        "picture": survey.picture_labels,
        "item": survey.item_labels,
        "similarity": survey.similarity_labels,
    }
    replaced = {f"{kind}_{end}" for kind in labels if labels[kind] for end in ("low", "high")}
    return [name for name in read_wording({}) if name not in {*survey.wording, *replaced}]
