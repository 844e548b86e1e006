"""The simulated models of `calibration_findings.py`, which go with Li et al.'s real ratings."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.feature_extraction.text import CountVectorizer

import affectscope
from affectscope.data.texts import read_texts
from affectscope.neurons.geometry import States
from affectscope.neurons.human import load_human_data
from affectscope.neurons.interventions import INTACT, Design
from affectscope.stats.covariates import standardize
from affectscope.stats.judgments import Judgments, mean_rdm
from affectscope.stats.rdm import cells

LAYER_COUNT = 4
UNIT_COUNT = 96
TEXT_COUNT = 15
"""Test texts for each concept."""
TRAINING_TEXT_COUNT = 50
TEXT_NOISE = 4.0
LAYER_NOISE = 0.5
SYNONYM_GROUP_COUNT = 12


@cache
def load_li2023():
    return load_human_data(affectscope.load_study("li2023-names").settings.data)


def simulate_centers(gains, rng, identity_gain=1.0):
    """Return [concept, unit]: each attribute along a random axis, plus a code for each concept."""
    scores = load_li2023().scores
    weights = np.array([gains.get(attribute, 0.0) for attribute in scores])
    axes = rng.normal(size=(len(weights), UNIT_COUNT))
    codes = rng.normal(size=(len(scores), UNIT_COUNT))
    return standardize(scores.to_numpy()) * weights @ axes + identity_gain * codes


def simulate_synonym_centers(rng):
    """Return an arbitrary code for each group of concepts that people judge alike."""
    tree = linkage(mean_rdm(load_li2023().judgments), method="average")
    groups = cut_tree(tree, n_clusters=SYNONYM_GROUP_COUNT).ravel()
    codes = rng.normal(size=(SYNONYM_GROUP_COUNT, UNIT_COUNT))
    return codes[groups] + simulate_centers({}, rng, identity_gain=0.5)


def build_states(centers, rng, noise=LAYER_NOISE):
    """Return two halves of the texts in each layer, as noisy copies of `centers`."""
    shape = LAYER_COUNT, centers.shape[1]
    vectors = centers + noise * rng.normal(size=(2, LAYER_COUNT, *centers.shape))
    return States(list(load_li2023().scores.index), vectors, np.zeros(shape), np.ones(shape))


@dataclass(frozen=True)
class LinearModel:
    """A text's state is its concept's center plus noise, and its logits are a linear read-out."""

    centers: np.ndarray
    readout: np.ndarray
    """[concept, unit]"""
    damage: float = 0.0
    """An erasure also shrinks all logits, by this times the fraction of variance removed."""

    def simulate_answers(self, design: Design, states: States, rng):
        texts = self.centers.repeat(TEXT_COUNT, axis=0)
        texts = texts + TEXT_NOISE * rng.normal(size=texts.shape)
        centered = self.centers - self.centers.mean(axis=0)
        temperature = TEXT_NOISE**2
        answers = defaultdict(list)
        for fold in design.folds:
            ratings = design.get_fitting_ratings(fold)
            directions = states.directions(ratings, fold.others, range(1))[:, 0]
            readout = self.readout[fold.concepts]
            bias = -np.vecdot(readout, readout) / 2
            intact = texts[fold.texts] @ readout.T
            removed = (texts[fold.texts] @ directions.T)[..., None] * (directions @ readout.T)
            removed_variance = np.square(centered @ directions.T).sum(0) / np.square(centered).sum()
            scale = (1 - self.damage * removed_variance).clip(min=0)[:, None]
            answers[INTACT].append((intact + bias)[:, None] / temperature)
            answers["erase"].append(scale * (intact[:, None] - removed + bias) / temperature)
        return answers


def build_unused_valence_model(rng, damage):
    """Return a model whose states hold valence in units that its read-out ignores."""
    half = UNIT_COUNT // 2
    codes = 1.4 * simulate_centers({}, rng)[:, :half]
    valence = simulate_centers({"valence": 1.0}, rng, identity_gain=0)[:, :half]
    return LinearModel(np.hstack([codes, valence]), np.hstack([codes, 0 * valence]), damage)


def simulate_judgments(gains, rng):
    """Return Li et al.'s data with judged distances that saturate, and follow `gains` alone."""
    human = load_li2023()
    weights = np.array([gains.get(attribute, 0.0) for attribute in human.scores])
    other_dimensions = 0.3 * rng.normal(size=(len(human.scores), 4))
    points = np.hstack([standardize(human.scores.to_numpy()) * weights, other_dimensions])
    distances = np.tanh(cells(np.linalg.norm(points[:, None] - points, axis=-1)) / 2)
    judged = distances + 0.05 * rng.normal(size=len(distances))
    return replace(human, judgments=Judgments.of(judged[None]))


@cache
def _load_word_counts():
    texts = read_texts("public:goemotions").query("split == 'train'").reset_index(drop=True)
    counts = CountVectorizer(binary=True, min_df=20).fit_transform(texts["text"])
    labels = texts["labels"].explode()
    return counts, [labels.index[labels == concept] for concept in load_li2023().scores.index]


def sample_bag_of_words(rng):
    """Return the standardized word frequencies [concept, word] of a sample of GoEmotions."""
    counts, rows_by_concept = _load_word_counts()
    samples = [rng.choice(rows, TRAINING_TEXT_COUNT) for rows in rows_by_concept]
    frequencies = np.array([counts[rows].mean(axis=0).A1 for rows in samples])
    mean = frequencies.mean(axis=0)
    return (frequencies - mean) / np.sqrt(mean * (1 - mean)).clip(min=1e-9)
