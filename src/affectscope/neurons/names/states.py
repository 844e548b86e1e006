"""The stages that read the intact model: its states over the training texts."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from affectscope.lm.answers import Reading
from affectscope.lm.questions import Question
from affectscope.neurons.geometry import States, usable
from affectscope.neurons.names.naming import Naming, over_readings, unit_name
from affectscope.running.runner import Run
from affectscope.running.shards import Shards
from affectscope.running.stage import Stage, Worker

TEXTS_AT_ONCE = 256


def _read(
    naming: Naming,
    sites: list[str],
    questions: list[Question],
    worker: Worker,
    with_scores: bool = True,
    untrained: bool = False,
) -> dict[str, np.ndarray]:
    def work(reading: Reading) -> dict[str, np.ndarray]:
        arrays = {site: reading.states[site].cpu().numpy() for site in sites}
        if with_scores:
            scores = reading.scores(naming.answers.names)[:, 0]
            arrays["scores"] = naming.answers.of_concepts(scores)
        return arrays

    precision = naming.settings.model.precision
    found = over_readings(naming.source, precision, questions, worker, work, sites, untrained)
    if not all(np.isfinite(values).all() for values in found.values()):
        raise FloatingPointError("The model gave a value that is not a finite number.")
    return found


def compute_moments(
    naming: Naming,
    sites: list[str],
    units: dict[str, list[Question]],
    unit: str,
    worker: Worker,
    with_scores: bool = True,
    untrained: bool = False,
) -> dict[str, np.ndarray]:
    """The mean of each half of a concept's texts, and the variance over all of them."""
    questions = units[unit]
    sums: dict[str, Any] = defaultdict(float)
    part = replace(worker, advance=lambda share: worker.advance(share / blocks))
    blocks = -(-len(questions) // TEXTS_AT_ONCE)
    for start in range(0, len(questions), TEXTS_AT_ONCE):
        block = questions[start : start + TEXTS_AT_ONCE]
        for name, values in _read(naming, sites, block, part, with_scores, untrained).items():
            halves = [values[half::2].sum(axis=0, dtype=float) for half in (0, 1)]
            sums[name] += np.stack(
                [*halves, np.einsum("i...,i...->...", values, values, dtype=float)]
            )
    n, found = len(questions), {}
    for name, (even, odd, squares) in sums.items():
        mean = (even + odd) / n
        found[name] = np.stack([even / (n - n // 2), odd / (n // 2) if n > 1 else mean])
        found[f"{name} variance"] = (squares / n - mean**2).clip(min=0)
    return {name: values.astype(np.float32) for name, values in found.items()}


def read_each_text(
    naming: Naming, sites: list[str], units: dict[str, list[Question]], unit: str, worker: Worker
) -> dict[str, np.ndarray]:
    return _read(naming, sites, units[unit], worker)


def run_text_stage(
    run: Run,
    name: str,
    naming: Naming,
    sites: list[str],
    groups: dict[str, list[str]],
    work: Callable[..., Any],
    cached_units: dict[str, Shards] | None = None,
) -> list[dict[str, np.ndarray]]:
    """Return the arrays of each group of texts.

    `cached_units` maps units to the stage that already holds them. Those are not computed again,
    and the units that are computed are added to it.
    """
    cached_units = {} if cached_units is None else cached_units
    questions = {label: naming.encode_texts(texts) for label, texts in groups.items()}
    unit_names = {label: unit_name(own) for label, own in questions.items()}
    if labels := {label: unit for label, unit in unit_names.items() if unit not in cached_units}:
        units = {unit: questions[label] for label, unit in labels.items()}
        identity = {**naming.identity, "sites": sites}
        stage = Stage(name, identity, [*units], partial(work, naming, sites, units), labels=labels)
        cached_units |= dict.fromkeys(units, run.stage(stage))
    return [cached_units[unit].load(unit) for unit in unit_names.values()]


@dataclass(frozen=True)
class Recorded:
    at_answer: dict[str, States]
    """`residual` and `neurons`, where the interventions act."""
    compared: dict[str, States]
    """The same as the settings would have them compared with people."""
    name_means: np.ndarray
    units: dict[str, Shards]
    """The stage that holds each concept's moments, by unit name."""


def get_compared_sites(naming: Naming) -> dict[str, str]:
    """Map each value of `geometry.site` to the key of `Reading.states` that the settings select."""
    settings = naming.settings
    pooling = "pooled " * (settings.geometry.pooling == "text")
    sites = {"residual": pooling + "residual"}
    if naming.source.n_neurons:
        sites["neurons"] = pooling + (
            "inputs" if settings.recording.site == "before" else "neurons"
        )
    return sites


def record_states(run: Run, naming: Naming) -> Recorded:
    settings, concepts = naming.settings, naming.corpus.concepts
    compared = get_compared_sites(naming)
    sites = list(dict.fromkeys([*compared, *compared.values()]))
    groups = dict(zip(concepts, map(naming.get_texts, naming.training), strict=True))
    units: dict[str, Shards] = {}
    shards = run_text_stage(run, "states", naming, sites, groups, compute_moments, units)
    states = {site: standardize_states(concepts, shards, site) for site in sites}
    chosen = {site: states[stored] for site, stored in compared.items()}
    if count := settings.geometry.remove_neutral:
        site = compared["residual"]
        groups = {"all": naming.get_texts(naming.neutral)}
        (neutral,) = run_text_stage(run, "neutral", naming, [site], groups, read_each_text)
        chosen["residual"] = _without_components(chosen["residual"], neutral[site], count)
    name_means = np.mean([shard["scores"] for shard in shards], axis=(0, 1), dtype=float)
    return Recorded({site: states[site] for site in compared}, chosen, name_means, units)


def standardize_states(
    concepts: list[str], shards: list[dict[str, np.ndarray]], site: str
) -> States:
    """Over the training texts, with every concept counting alike."""
    halves = np.stack([shard[site] for shard in shards], axis=2)
    mean = halves.mean(axis=(0, 2))
    within = np.mean([shard[f"{site} variance"] for shard in shards], axis=0)
    spread = np.sqrt(within + halves.mean(axis=0).var(axis=1))
    return States(concepts, (halves - mean[:, None]) / usable(spread, mean)[:, None], mean, spread)


def _without_components(states: States, neutral: np.ndarray, count: int) -> States:
    texts = ((neutral - neutral.mean(axis=0)) / usable(states.spread, states.mean)).swapaxes(0, 1)
    axes = np.linalg.svd(texts, full_matrices=False).Vh[:, :count]
    return replace(states, vectors=states.vectors - states.vectors @ axes.mT @ axes)
