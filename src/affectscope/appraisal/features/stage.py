"""Text features as stages, so that they are computed once and anywhere."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from affectscope.appraisal.features import loaded_encoder
from affectscope.appraisal.inputs import Inputs
from affectscope.appraisal.settings import AppraisalStudy, FeatureSpace
from affectscope.errors import InputError
from affectscope.running.shards import Shards, key_of
from affectscope.running.stage import Stage, Worker

STORIES, TWEETS = "stories", "tweets"
UNIT_TEXTS = 400


def corpus_texts(name: str) -> str:
    return f"corpus-{name}"


def texts_to_encode(inputs: Inputs, settings: AppraisalStudy) -> dict[str, dict[str, list[str]]]:
    """For each feature space, the sets of texts that it must encode."""
    sets = {space: {STORIES: inputs.stories.texts} for space in settings.features}
    if inputs.tweets:
        sets[settings.multitask_features][TWEETS] = inputs.tweets.texts
    for name, corpus in inputs.corpora.items():
        sets[settings.transfer_features][corpus_texts(name)] = corpus.texts
    return sets


cached_encoder = lru_cache(maxsize=1)(loaded_encoder)


def encoding_stage(
    name: str, space: FeatureSpace, emotions: Sequence[str], texts: Sequence[str]
) -> Stage:
    asked = tuple(emotions) if space.kind == "question" else ()
    ordered = [texts[row] for row in _by_length(texts)]
    units = [str(start) for start in range(0, len(texts), UNIT_TEXTS)]
    described = space.model_dump(
        mode="json", exclude={"precision"} if space.precision == "fp32" else None
    )
    identity = {
        "features": described,
        "emotions": asked,
        "texts": key_of(ordered),
        "unit": UNIT_TEXTS,
    }
    return Stage(name, identity, units, partial(_encode_unit, space, asked, ordered))


def _by_length(texts: Sequence[str]) -> np.ndarray:
    """Texts of like length share a unit, and so need little padding."""
    return np.argsort([len(text) for text in texts], kind="stable")


def _encode_unit(
    space: FeatureSpace, emotions: tuple[str, ...], texts: list[str], unit: str, worker: Worker
) -> dict[str, np.ndarray]:
    own = texts[int(unit) : int(unit) + UNIT_TEXTS]
    parts, cut = cached_encoder(space, emotions, worker.device).encode(own, worker.cores)
    return {**parts, "cut": cut}


def read_features(
    shards: Shards, space: str, texts: Sequence[str]
) -> tuple[dict[str, np.ndarray], int]:
    """The blocks in the order of `texts`, and how many texts were cut."""
    units, order = [shards.load(unit) for unit in shards.units], np.argsort(_by_length(texts))
    parts = {name: np.concatenate([unit[name] for unit in units])[order] for name in units[0]}
    n_cut = int(parts.pop("cut").sum())
    for part in parts.values():
        if not np.isfinite(part).all() or (part == part[0]).all():
            raise InputError(
                f"The features {space!r} are the same for every text, or not finite. Check that "
                "the model or the word vectors are whole, and in the language of the texts."
            )
    return {f"{space}.{name}": part for name, part in parts.items()}, n_cut
