"""The time and memory that a neuron study's statistics and report take.

The costs are those of one core of an AMD EPYC (Zen 5). `benchmarks/large_studies.py` checks them.
"""

from math import comb
from typing import NamedTuple

from affectscope.neurons.human import HumanData
from affectscope.neurons.rsa import STAND_INS, attribute_groups, block_size, unique_rows
from affectscope.neurons.settings import NeuronStudy
from affectscope.settings import Inference
from affectscope.stats.chunks import MOST_THREADS, usable_cores
from affectscope.stats.judgments import SPLITS
from affectscope.stats.kendall import few_cells
from affectscope.stats.permutation import count_refined_draws

NS, GB = 1e-9, 1e9
FIXED_SECONDS = 4
"""Starting, loading and drawing the smallest report."""
DECODING_TESTS = 12
REFINED_TESTS = 3
"""The typical counts of conditional, stepwise and grouped tests, and of those that are refined."""
FIXED_BYTES = 0.45 * GB
BLOCK_BYTES = 0.06 * GB
"""What each core holds of a block of neurons."""


class Cost(NamedTuple):
    seconds: float
    gb: float


class Shape(NamedTuple):
    """Of the activations. A study of human data alone has none."""

    neurons: int = 0
    layers: int = 0
    seeds: int = 0


def analysis_cost(settings: NeuronStudy, human: HumanData, shape: Shape, n_others: int = 0) -> Cost:
    """`n_others` counts the further representations, which get about half of the analysis."""
    concepts, attributes = human.scores.shape
    cores = min(settings.execution.cores or usable_cores(), MOST_THREADS)
    parts = [_weights(settings, human, cores)]
    if shape.neurons:
        rsa = _rsa(concepts, attributes, shape, 1 + settings.inference.permutations, cores)
        parts += [Cost(rsa.seconds * (1 + n_others / 2), rsa.gb)]
        parts += [_layers(settings.inference, human, shape, cores)]
    report = 0.3 * attributes + 0.01 * concepts  # several figures have a panel for each attribute
    return Cost(
        FIXED_SECONDS + report + sum(part.seconds for part in parts),
        FIXED_BYTES / GB + max(part.gb for part in parts),
    )


def _tau_seconds(cells: int, n_rows: int = 1) -> float:
    return 10 * NS * cells * min(cells / few_cells(n_rows), 1)


def _retaken_tau_seconds(cells: int) -> float:
    """After a shuffle or a resample, which needs the ranks again."""
    return _tau_seconds(cells) + 10 * NS * cells


def _mean_seconds(answers: int, cells: int) -> float:
    return 1.5e-4 + (3 * answers + 100 * cells) * NS


def _layers(inference: Inference, human: HumanData, shape: Shape, cores: int) -> Cost:
    (concepts, attributes), layers = human.scores.shape, shape.layers
    cells = comb(concepts, 2)
    a_resample = layers * attributes * _tau_seconds(cells, min(layers, attributes))
    a_resample += (layers + attributes) * 15 * NS * cells
    a_shuffle = attributes * (cells * 5 + layers * concepts * 20) * NS
    seconds = (inference.bootstraps * a_resample + inference.permutations * a_shuffle) / cores
    draws = DECODING_TESTS * inference.permutations + REFINED_TESTS * count_refined_draws(inference)
    seconds += draws * attributes * layers * concepts * (3 + 0.02 * concepts) * NS / cores
    if human.judgments is not None:
        mean = _mean_seconds(human.judgments.answers.nnz, cells)
        seconds += (inference.bootstraps + 2 * SPLITS) * mean
        seconds += inference.bootstraps * layers * _retaken_tau_seconds(cells)
    return Cost(seconds, shape.neurons * concepts * (20 * shape.seeds + 24) / GB)


def _rsa(concepts: int, attributes: int, shape: Shape, draws: int, cores: int) -> Cost:
    cells, (neurons, _, seeds) = comb(concepts, 2), shape
    rows = draws, unique_rows(attributes)
    groups, unique_groups = (attribute_groups(attributes, concepts, n) for n in rows)
    rankings = 3 + 2 * len(groups) + len(unique_groups)
    # A small block of neurons spends its time on reading the shuffled RDMs.
    product = 0.018 * NS * (1 + 45 / block_size(concepts, seeds, draws))
    a_neuron = rankings * cells * (25 + 1.5 * seeds) * NS + attributes * (
        3 * _tau_seconds(cells, attributes)
        + (2 * draws + STAND_INS) * (cells * product + 2.5 * NS)
        + cells * (5 + 0.1 * attributes) * NS
    )
    preparing = attributes * cells * (4 * draws + 80 * STAND_INS + 3 * attributes**2) * NS
    seconds = neurons * a_neuron / cores + preparing + seeds**2 * _tau_seconds(cells)

    held = [
        n * min(g[0].stop, attributes) for n, g in zip(rows, (groups, unique_groups), strict=True)
    ]
    shuffled = max(4 * held[0], 4 * held[1] + 60 * STAND_INS) * cells
    stored = neurons * (12 * concepts * seeds + 150 * attributes)
    return Cost(seconds, (shuffled + stored + cores * BLOCK_BYTES) / GB)


def _weights(settings: NeuronStudy, human: HumanData, cores: int) -> Cost:
    if human.judgments is None:
        return Cost(0, 0)
    (people, cells), answers = human.judgments.answers.shape, human.judgments.answers.nnz
    attributes, inference = human.scores.shape[1], settings.inference
    taus = attributes * _retaken_tau_seconds(cells)
    seconds = (
        inference.permutations * taus / cores
        + inference.bootstraps * (_mean_seconds(answers, cells) + taus)
        + 2 * SPLITS * _mean_seconds(answers, cells)
        + people * 3.5e-4
        + answers * (3000 + 50 * attributes) * NS  # mostly for reading the table
    )
    memory = 500 * answers
    if settings.replicates:  # the paper's bootstrap fills every gap
        seconds += inference.bootstraps * (_mean_seconds(people * cells, cells) + taus)
        memory += 80 * people * cells
    return Cost(seconds, memory / GB)
