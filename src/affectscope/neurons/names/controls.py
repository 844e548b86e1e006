"""The concepts' vectors under the controls: hidden names, shuffled words and an untrained model."""

from functools import partial

import numpy as np

from affectscope.neurons.gains import HIDDEN_NAMES, MATCHED, SHUFFLED_WORDS, UNTRAINED_MODEL
from affectscope.neurons.names.naming import Naming
from affectscope.neurons.names.states import (
    Recorded,
    compute_moments,
    get_compared_sites,
    run_text_stage,
    standardize_states,
)
from affectscope.neurons.text_controls import shuffle_words
from affectscope.running.runner import Run


def list_control_texts(naming: Naming) -> dict[str, list[list[str]]]:
    """Return each concept's texts under each enabled control, and unchanged under `MATCHED`.

    All use the same sample of the training texts, so that their vectors are equally noisy.
    """
    settings = naming.settings
    sample = [naming.get_texts(indices[: settings.samples.controls]) for indices in naming.training]
    controls = {}
    if settings.extras.hide_words and settings.data.texts:
        controls[HIDDEN_NAMES] = [naming.hide_names(texts) for texts in sample]
    if settings.extras.shuffle_words and settings.data.texts:
        controls[SHUFFLED_WORDS] = [
            [shuffle_words(text, settings.samples.seed) for text in texts] for texts in sample
        ]
    if settings.extras.untrained_model:
        controls[UNTRAINED_MODEL] = sample
    return {MATCHED: sample, **controls} if controls else {}


def record_control_vectors(run: Run, naming: Naming, recorded: Recorded) -> dict[str, np.ndarray]:
    """Return the vectors [layer, concept, unit] for each entry of `list_control_texts`."""
    concepts = naming.corpus.concepts
    site = get_compared_sites(naming)[naming.settings.geometry.site]
    cached_units = dict(recorded.units)
    vectors = {}
    for control, texts in list_control_texts(naming).items():
        untrained = control == UNTRAINED_MODEL
        shards = run_text_stage(
            run,
            name=control.replace(" ", "-"),
            naming=naming,
            sites=[site],
            groups=dict(zip(concepts, texts, strict=True)),
            work=partial(compute_moments, with_scores=False, untrained=untrained),
            cached_units={} if untrained else cached_units,
        )
        vectors[control] = standardize_states(concepts, shards, site).vectors.mean(axis=0)
    return vectors
