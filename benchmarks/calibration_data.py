"""The data sets that `calibration.py` tests: ratings, activations, judgments and lesions."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.stats.permutation import cell_shuffles
from affectscope.stats.ranks import rank_rows
from affectscope.stats.rdm import cells, neuron_rdms, score_rdms

N_ATTRIBUTES = 14
N_CONTROLS = 39
LESION_SHARES = (0.1, 0.05, 0.15)

VALENCE_LOADINGS = np.array([0.98, 0.97, 0.85, 0.8, 0.8, 0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0, 0, 0])
"""With these the first two attributes correlate .95, and the 14 span about 4.5 dimensions."""


@dataclass(frozen=True)
class Scenario:
    name: str
    n_concepts: int = 27
    skewed: bool = False
    tied: bool = False
    correlated: bool = False
    real: Path | None = None
    """Li et al.'s data. Their ratings are shuffled against their activations."""


@cache
def released(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    scores = pd.read_csv(folder / "attribute_scores.csv", index_col=0)
    valence_first = sorted(scores, key=lambda name: name not in ("valence", "happy-face"))
    return np.load(folder / "activations.npz")["activations"], scores[valence_first].to_numpy()


def ratings(scenario: Scenario, rng: np.random.Generator) -> np.ndarray:
    """[concept, attribute]"""
    if scenario.real:
        return rng.permutation(released(scenario.real)[1])
    scores = rng.standard_normal((scenario.n_concepts, N_ATTRIBUTES))
    if scenario.correlated:
        valence = rng.standard_normal((scenario.n_concepts, 1))
        scores = VALENCE_LOADINGS * valence + np.sqrt(1 - VALENCE_LOADINGS**2) * scores
    if scenario.tied:
        scores = standard(scores).round().clip(-1, 1)
    return scores


def activations(scenario: Scenario, n_neurons: int, rng: np.random.Generator) -> np.ndarray:
    """[concept, seed, neuron], unrelated to any rating. The neurons share five factors."""
    if scenario.real:
        values = released(scenario.real)[0]
        return values.take(np.sort(rng.choice(values.shape[2], n_neurons, replace=False)), axis=2)
    n = scenario.n_concepts
    shared = rng.standard_normal((n, 5)) @ rng.standard_normal((5, n_neurons)) / np.sqrt(5)
    values = shared[:, None] + 0.7 * rng.standard_normal((n, 2, n_neurons))
    if scenario.skewed:
        values[..., 0::2] = np.exp(1.5 * values[..., 0::2])
        values[..., 1::4] = np.maximum(values[..., 1::4] - 1, 0)
    return values


def plant(values: np.ndarray, score: np.ndarray, n_neurons: int) -> np.ndarray:
    """The first `n_neurons` now owe half their variance to the score."""
    planted = values.astype(float)
    spread = values[..., :n_neurons].std(axis=(0, 1))
    planted[..., :n_neurons] += standard(score)[:, None, None] * spread
    return planted


def labelled(values: np.ndarray, scores: np.ndarray) -> tuple[xr.DataArray, pd.DataFrame]:
    concepts = [f"c{i}" for i in range(len(scores))]
    array = xr.DataArray(values, dims=("concept", "seed", "neuron"), coords={"concept": concepts})
    return array, pd.DataFrame(scores, index=concepts)


def judged_rdm(
    scenario: Scenario, score: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Distances in three dimensions, one of them `score` if given, with judges' noise."""
    points = rng.standard_normal((scenario.n_concepts, 3))
    if scenario.skewed:
        points = standard(np.exp(points))
    if score is not None:
        points[:, 0] = standard(score)
    distances = cells(np.linalg.norm(points[:, None] - points, axis=-1))
    distances += 0.3 * rng.standard_normal(len(distances))
    return distances.round() if scenario.tied else distances


class Lesions(NamedTuple):
    """The selective masks come first, then the controls."""

    accuracy: np.ndarray
    """[mask, concept]"""
    covariates: np.ndarray
    """[mask, covariate]"""


class Network:
    """Neurons whose importance is heavy-tailed, greater in early layers, and unrelated to any
    rating. A mask holds the neurons that best follow an RDM, and costs their summed importance."""

    N_NEURONS = 600

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.rng, self.n_concepts = rng, scenario.n_concepts
        self.ranks = rank_rows(neuron_rdms(activations(scenario, self.N_NEURONS, rng))).unit()
        self.depth = np.linspace(0, 1, self.N_NEURONS)
        self.magnitude = rng.lognormal(0, 0.5, self.N_NEURONS)
        self.importance = self.magnitude * np.exp(-3 * self.depth)
        self.importance *= rng.lognormal(0, 1, self.N_NEURONS)
        self.importance /= 2 * self.importance.sum()

    def fits(self, scores: np.ndarray) -> np.ndarray:
        """Spearman's rho [mask, neuron], for the attributes and for shuffles of them."""
        selective = rank_rows(score_rdms(scores)).unit()
        orders = cell_shuffles(selective.shape[1], N_CONTROLS, self.rng)[1:]
        controls = selective[np.arange(N_CONTROLS)[:, None] % N_ATTRIBUTES, orders]
        return np.vstack([selective, controls]) @ self.ranks.T

    def lesion(self, fits: np.ndarray, share: float) -> Lesions:
        n = int(share * self.N_NEURONS)
        masks = np.argpartition(-fits, n, axis=1)[:, :n]
        cost = self.importance[masks].sum(axis=1, keepdims=True)
        noise = 0.005 * self.rng.standard_normal((len(masks), self.n_concepts))
        depth = self.depth[masks]
        covariates = np.log(self.magnitude[masks].sum(1)), depth.mean(1), (depth < 1 / 6).mean(1)
        accuracy = 0.85 - cost * np.linspace(0.5, 1.5, self.n_concepts) + noise
        return Lesions(accuracy, np.stack(covariates, axis=1))


def standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)
