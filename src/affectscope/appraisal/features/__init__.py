"""Text features of every kind, behind one interface."""

from collections.abc import Sequence

from affectscope.appraisal.features.base import Encoder
from affectscope.appraisal.settings import FeatureSpace
from affectscope.errors import InputError


def open_encoder(space: FeatureSpace, emotions: Sequence[str]) -> Encoder:
    """The encoder that the settings describe, without its weights."""
    # Imported here, so that word vectors do not wait for transformers.
    if space.kind == "vectors":
        from affectscope.appraisal.features.vectors import WordVectors

        return WordVectors(space)
    if space.kind == "deepmoji":
        from affectscope.appraisal.features.deepmoji import DeepMoji

        return DeepMoji(space)
    if space.kind == "question":
        from affectscope.appraisal.features.question import QuestionEncoder

        return QuestionEncoder(space, emotions)
    from affectscope.appraisal.features.pooled import PooledEncoder

    return PooledEncoder(space)


def loaded_encoder(space: FeatureSpace, emotions: Sequence[str], device: str) -> Encoder:
    """The encoder with its weights. `space.revision` is the commit or checksum that a run found."""
    encoder = open_encoder(space, emotions)
    if encoder.revision != space.revision:
        raise InputError(
            f"{space.model or space.path} has changed since the run began. Restore it, or run the "
            "study again."
        )
    encoder.load(device)
    return encoder
