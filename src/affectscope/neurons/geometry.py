"""How each layer arranges the concepts, beside people, their ratings and their brains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist

from affectscope.data.names import name_key
from affectscope.neurons.human import HumanData
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.judgments import (
    Judgments,
    group_ceiling,
    judged_tau,
    mean_rdm,
    resampled_taus,
)
from affectscope.stats.layers import (
    family_q,
    held_out_r,
    layer_rsa_p,
    participant_layer_p,
    resampled_layer_taus,
    vector_rdms,
)
from affectscope.stats.permutation import interval
from affectscope.stats.rdm import compute_distance_kernel, score_rdms, triangles

SIMILARITY = "similarity"
MAP_LIMIT = 50_000
"""Past this many dots, the maps are kept for evenly spaced layers only."""


@dataclass(frozen=True)
class States:
    """What a task gives of one site. The model's own values are `mean + spread * vectors`."""

    concepts: list[str]
    vectors: np.ndarray
    """[repeat, layer, concept, unit]. The repeats are seeds, or halves of the texts."""
    mean: np.ndarray
    spread: np.ndarray
    """[layer, unit], as is `mean`."""

    @classmethod
    def of(cls, activations: xr.DataArray) -> "States":
        """Standardised over the concepts, since there are no texts to do it over."""
        values = activations.transpose("seed", "concept", "neuron").to_numpy()
        values = values.reshape(*values.shape[:2], int(activations["layer"].max()) + 1, -1)
        values = np.where(np.isfinite(values).all(axis=(0, 1)), values, 0).swapaxes(1, 2)
        centred = values - values.mean(axis=2, keepdims=True)
        spread = np.sqrt(np.square(centred).mean(axis=(0, 2)))
        mean, names = values.mean(axis=(0, 2)), [str(c) for c in activations["concept"].to_numpy()]
        return cls(names, centred / usable(spread, mean)[:, None], mean, spread)

    def directions(
        self, ratings: np.ndarray, concepts: np.ndarray | slice, layers: range
    ) -> np.ndarray:
        """The vectors of some concepts, weighted by their centred ratings [attribute, concept], at
        unit length: [attribute, layer, unit]."""
        weights = ratings[:, concepts] - ratings[:, concepts].mean(axis=1, keepdims=True)
        vectors = self.vectors[:, layers.start : layers.stop, concepts].mean(axis=0)
        sums = (weights.astype(np.float32) @ vectors).swapaxes(0, 1)
        return sums / np.linalg.norm(sums, axis=2, keepdims=True).clip(min=1e-12)

    def exported(self, scores: pd.DataFrame) -> dict[str, np.ndarray]:
        ratings = scores.iloc[places(self.concepts, scores.index)].to_numpy().T
        return {
            "concepts": np.array(self.concepts),
            "attributes": np.array(scores.columns, str),
            "vectors": self.vectors.mean(axis=0).swapaxes(0, 1),
            "directions": self.directions(ratings, slice(None), range(len(self.mean))),
            "mean": self.mean,
            "spread": self.spread,
        }


def usable(spread: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A divisor that silences the units which vary by rounding alone."""
    return np.where(spread > 1e-6 * np.abs(mean), spread, np.inf).astype(np.float32)


def places(names: list[str], among: pd.Index) -> np.ndarray:
    return among.map(name_key).get_indexer([name_key(name) for name in names])


def best_layers(table: pd.DataFrame, unit: str, value: str) -> pd.DataFrame:
    """A row for each unit: its layer with the lowest p, and among those the highest value."""
    ranked = table.sort_values(["p", value], ascending=[True, False], kind="stable")
    order = {name: place for place, name in enumerate(table[unit].unique())}
    rows = ranked.drop_duplicates(unit).sort_values(unit, key=lambda names: names.map(order))
    return rows.reset_index(drop=True)


class Target(NamedTuple):
    name: str
    kind: str
    people: Judgments
    """Each person's RDM, or one for all."""


def targets(human: HumanData, brain: Mapping[str, np.ndarray], rows: np.ndarray) -> list[Target]:
    """Over the concepts at `rows` of the ratings."""
    found = []
    if human.judgments is not None:
        found.append(Target(SIMILARITY, SIMILARITY, human.judgments.in_order(rows)))
    for name, rdm in zip(human.scores, score_rdms(human.scores.iloc[rows]), strict=True):
        found.append(Target(name, "attribute", Judgments.of(rdm[None])))
    for region, people in brain.items():
        found.append(Target(region, "brain", Judgments.of(triangles(people[:, rows][:, :, rows]))))
    return found


def geometry_tables(
    states: States,
    baselines: Mapping[str, np.ndarray],
    human: HumanData,
    brain: Mapping[str, np.ndarray],
    inference: Inference,
) -> Tables:
    """`baselines` are other vectors [concept, unit] for the same concepts, which know no layers."""
    order = np.argsort([name_key(name) for name in states.concepts])
    concepts = [states.concepts[place] for place in order]
    rows, repeats = places(concepts, human.scores.index), states.vectors[:, :, order]
    scores, wanted = human.scores.iloc[rows], targets(human, brain, rows)
    vectors, reliability = repeats.mean(axis=0), np.full(repeats.shape[1], np.nan)
    if len(repeats) > 1:
        halves = (vector_rdms(repeats[half::2].mean(axis=0)) for half in (0, 1))
        reliability = np.concatenate([*map(judged_tau, *halves)])
    rsa = _rsa(vector_rdms(vectors), wanted, inference, intervals=True)
    tables: Tables = {
        R.layer_rsa: rsa.assign(reliability=reliability[rsa["layer"]]),
        R.layer_decoding: compute_layer_decoding(vectors, scores, inference),
        R.concept_map: _maps(vector_rdms(vectors), wanted[0], scores),
    }
    if baselines:
        parts = {
            name: _baseline(v[None, order], wanted, scores, inference)
            for name, v in baselines.items()
        }
        tables[R.baselines] = (
            pd.concat(parts, names=["baseline"]).reset_index(0).reset_index(drop=True)
        )
    return tables


def _rsa(
    layers: np.ndarray, wanted: list[Target], inference: Inference, intervals: bool
) -> pd.DataFrame:
    rated = [target.people.dense()[0] for target in wanted if target.kind == "attribute"]
    if intervals:
        resampled = iter(
            np.moveaxis(resampled_layer_taus(layers, np.array(rated), inference), 2, 0)
        )
    parts = []
    for name, kind, people in wanted:
        mean = mean_rdm(people)
        part: dict[str, Any] = {"layer": np.arange(len(layers)), "target": name, "kind": kind}
        part |= {"tau": judged_tau(mean, layers), "p": layer_rsa_p(layers, mean, inference)}
        if kind == "brain" and len(people) > 1:
            by_participants = participant_layer_p(layers, people.dense(), inference)
            part["p"] = np.maximum(part["p"], by_participants)
        if intervals:
            draws = (
                next(resampled)
                if kind == "attribute"
                else resampled_taus(people, layers, inference.bootstraps, inference.seed)
            )
            part |= interval(draws, inference.alpha) | _ceiling(people, inference)
        parts.append(pd.DataFrame(part))
    table = pd.concat(parts, ignore_index=True)
    for _, rows in table.groupby("kind")["p"]:
        table.loc[rows.index, "q"] = family_q(rows.to_numpy().reshape(-1, len(layers)).T).T.ravel()
    return table


def _ceiling(people: Judgments, inference: Inference) -> dict[str, float]:
    _, judges = people.totals()
    shared = judges.max() > 1
    ends = group_ceiling(people, inference.seed) if shared else (np.nan, np.nan)
    return dict(zip(("ceiling_low", "ceiling_high"), ends, strict=True))


def compute_layer_decoding(
    vectors: np.ndarray, scores: pd.DataFrame, inference: Inference
) -> pd.DataFrame:
    r, p, chance = held_out_r(vectors, scores.to_numpy(float), inference)
    rows = pd.MultiIndex.from_product([range(len(r)), scores.columns], names=["layer", "attribute"])
    return rows.to_frame(index=False).assign(
        r=r.ravel(), p=p.ravel(), q=family_q(p).ravel(), chance=np.tile(chance, len(r))
    )


def _baseline(
    vectors: np.ndarray, wanted: list[Target], scores: pd.DataFrame, inference: Inference
) -> pd.DataFrame:
    rsa = _rsa(vector_rdms(vectors), wanted, inference, intervals=False).drop(columns="layer")
    decoding = compute_layer_decoding(vectors, scores, inference).drop(columns=["layer", "chance"])
    decoding = decoding.set_axis(["target", "r", "decoding_p", "decoding_q"], axis=1)
    return rsa.merge(decoding.assign(kind="attribute"), "left", ["target", "kind"])


def _maps(layers: np.ndarray, first: Target, scores: pd.DataFrame) -> pd.DataFrame:
    """Each layer's two leading axes, turned to match people's, which come with no layer."""
    people = pdist((scores - scores.mean()) / scores.std())
    if first.kind == SIMILARITY:
        people = mean_rdm(first.people)
    reference, step = _axes(people), 1 + len(layers) * len(scores) // MAP_LIMIT
    maps: dict[int | None, np.ndarray] = {None: reference}
    for layer in range(0, len(layers), step):
        own = _axes(np.sqrt(layers[layer].clip(min=0)))
        maps[layer] = own @ orthogonal_procrustes(own, reference)[0]
    parts = (
        pd.DataFrame({"layer": layer, "concept": scores.index, "x": xy[:, 0], "y": xy[:, 1]})
        for layer, xy in maps.items()
    )
    return pd.concat(parts, ignore_index=True).astype({"layer": "Int64"})


def _axes(distances: np.ndarray) -> np.ndarray:
    """Classical scaling, to [concept, 2] of length 1."""
    values, axes = np.linalg.eigh(compute_distance_kernel(distances))
    points = axes[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(min=0))
    points *= np.sign(points[np.abs(points).argmax(axis=0), [0, 1]])
    return points / max(float(np.linalg.norm(points)), 1e-12)
