"""Neuron-wise RSA: how far each neuron's differences between concepts follow each attribute's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.data.names import match_names, name_key
from affectscope.errors import InputError
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.people.scores import check_scores
from affectscope.settings import Inference
from affectscope.stats.chunks import map_chunks
from affectscope.stats.judgments import defined_mean, tau_test
from affectscope.stats.kendall import ranked_tau_b, tau_b
from affectscope.stats.partial import redrawn_rdms, span_of_others, unit_residuals
from affectscope.stats.permutation import (
    FLOAT32_TOLERANCE,
    Tails,
    concept_shuffles,
    fdr,
    measure_tails,
    p_value,
    pooled_p,
)
from affectscope.stats.ranks import rank_rows
from affectscope.stats.rdm import cells, neuron_rdms, reordered, score_rdms

CHUNK_VALUES = 2**20
"""The most values in any one array that a core works on."""
GROUP_VALUES = 2**28
"""The most in the shuffled RDMs that are held together. Each group ranks the neurons again."""
EXPLORED_NEURONS = 20
STAND_INS = 50
"""Enough to place the chance level of a unique effect, which is not tested."""


def align(activations: xr.DataArray, scores: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Activations [concept, seed, neuron] and scores [concept, attribute], over the same concepts.

    The concepts go in the order of their names, so that no file's order affects the shuffles.
    """
    concepts = concept_names(activations)
    rows = concept_order(concepts, [str(name) for name in scores.index], "the attribute scores")
    check_scores(scores)
    by_name = np.argsort([name_key(concept) for concept in concepts])
    return neuron_values(activations)[by_name], scores.to_numpy(float)[rows][by_name]


def neuron_values(activations: xr.DataArray) -> np.ndarray:
    if not activations.size:
        raise InputError("The activations are empty. Give at least one seed and one neuron.")
    return activations.transpose("concept", "seed", "neuron").to_numpy()


def concept_names(activations: xr.DataArray) -> list[str]:
    return [str(name) for name in activations["concept"].to_numpy()]


def concept_order(concepts: list[str], others: list[str], where: str) -> list[int]:
    """Where each of the activations' concepts is among `others`, which must hold just those."""
    spelling = match_names(others, concepts, where=where, reference_where="the activations")
    match_names(concepts, others, where="the activations", reference_where=where)
    matched = [spelling[name] for name in others]
    for names, place in ((concepts, "the activations"), (matched, where)):
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"The concept {repeated[0]!r} is in {place} twice. Keep one.")
    return [matched.index(name) for name in concepts]


def map_rdms[T](
    work: Callable[[np.ndarray], T], values: np.ndarray, n_draws: int = 1, scattered: bool = False
) -> list[T]:
    """`work` on the RDMs [neuron, cell] of each block of neurons in [concept, seed, neuron]."""
    n_concepts, n_seeds, n_neurons = values.shape
    size = block_size(n_concepts, n_seeds, n_draws)
    order = _scattered(n_neurons) if scattered else np.arange(n_neurons)
    return map_chunks(lambda block: work(neuron_rdms(values[:, :, order[block]])), n_neurons, size)


def block_size(n_concepts: int, n_seeds: int, n_draws: int) -> int:
    """How many neurons a core takes at once."""
    return max(CHUNK_VALUES // max(n_concepts**2 // 2, n_concepts * n_seeds, n_draws), 1)


def _scattered(n_neurons: int) -> np.ndarray:
    """One fixed order that mixes the layers."""
    return np.random.default_rng(0).permutation(n_neurons)


def neuron_taus(activations: xr.DataArray, scores: pd.DataFrame) -> xr.DataArray:
    """Kendall's tau-b as (attribute, neuron). NaN for a neuron that is constant or not finite."""
    values, ratings = align(activations, scores)
    attributes = rank_rows(score_rdms(ratings))
    blocks = map_rdms(lambda neurons: ranked_tau_b(rank_rows(neurons), attributes), values)
    return _labelled(np.concatenate(blocks).T, activations, scores).rename("tau")


def neuron_rsa(activations: xr.DataArray, scores: pd.DataFrame, inference: Inference) -> xr.Dataset:
    """`tau`, its one-sided `p` from shuffling the concepts, and `q` over all tests."""
    tau = neuron_taus(activations, scores)
    values, ratings = align(activations, scores)
    attributes = rank_rows(score_rdms(ratings)).unit().astype(np.float32)
    orders = concept_shuffles(len(values), inference.permutations, inference.seed)
    tested = tau.notnull().to_numpy()
    p = np.full(tau.shape, np.nan)
    for group in attribute_groups(len(attributes), len(values), len(orders)):
        p[group][tested[group]] = _shuffle_test(
            values, [reordered(attribute, orders) for attribute in attributes[group]]
        )
    return xr.Dataset({"tau": tau, "p": (tau.dims, p), "q": (tau.dims, fdr(p))})


def attribute_groups(n_attributes: int, n_concepts: int, n_draws: int) -> list[slice]:
    """Runs of attributes whose shuffled RDMs fit in memory together."""
    size = max(GROUP_VALUES // (n_draws * n_concepts**2 // 2), 1)
    return [slice(start, start + size) for start in range(0, n_attributes, size)]


def _shuffle_test(values: np.ndarray, shuffled: list[np.ndarray]) -> np.ndarray:
    """P-values of the usable neurons, attribute after attribute, from their [draw, cell]."""

    def tails(rdms: np.ndarray) -> list[Tails]:
        neurons = rank_rows(rdms)
        ranks = neurons.unit()[neurons.varies()].astype(np.float32)
        return [measure_tails(ranks @ attribute.T) for attribute in shuffled]

    blocks = map_rdms(tails, values, n_draws=len(shuffled[0]))
    return np.concatenate([pooled_p(attribute) for attribute in zip(*blocks, strict=True)])


def top_neurons(tau_row: np.ndarray, n: int) -> np.ndarray:
    """The positions of the `n` highest taus, best first; fewer if the rest are NaN."""
    taus = np.asarray(tau_row)
    scattered = _scattered(len(taus))  # in index order, ties would favour the first layer
    scattered = scattered[~np.isnan(taus[scattered])]
    return scattered[np.argsort(-taus[scattered], kind="stable")[:n]]


def rsa_frame(rsa: xr.Dataset) -> pd.DataFrame:
    """A row for each attribute and neuron: `neuron, attribute, tau, p, q`."""
    n_attributes, n_neurons = rsa["tau"].shape
    return pd.DataFrame(
        {
            "neuron": np.tile(rsa["neuron"].to_numpy(), n_attributes),
            "attribute": rsa.indexes["attribute"].repeat(n_neurons),
            **{name: rsa[name].to_numpy().ravel() for name in ("tau", "p", "q")},
        }
    )


def _labelled(values: np.ndarray, activations: xr.DataArray, scores: pd.DataFrame) -> xr.DataArray:
    coords = {name: c for name, c in activations.coords.items() if c.dims == ("neuron",)}
    return xr.DataArray(
        np.ascontiguousarray(values),
        dims=("attribute", "neuron"),
        coords={**coords, "attribute": np.array(scores.columns, dtype=object)},
    )


class SetTest(NamedTuple):
    """Each field is [attribute, size]."""

    mean_top_rho: np.ndarray
    chance: np.ndarray
    p: np.ndarray


class _Model(NamedTuple):
    draws: np.ndarray
    """Unit ranks [draw, cell]: the attribute's own, then those under the null."""
    partialled: np.ndarray | None


def top_set_test(
    values: np.ndarray, scores: np.ndarray, sizes: Sequence[int], inference: Inference
) -> SetTest:
    """From activations [concept, seed, neuron] and scores [concept, attribute]."""
    models = rank_rows(score_rdms(scores)).unit().astype(np.float32)
    orders = concept_shuffles(len(values), inference.permutations, inference.seed)
    draws = _best_fits(
        values,
        lambda i: _Model(reordered(models[i], orders), None),
        len(models),
        len(orders),
        sizes,
    )
    observed, null = draws[0], draws[1:]
    return SetTest(observed, defined_mean(null), p_value(observed, null, FLOAT32_TOLERANCE))


def _best_fits(
    values: np.ndarray,
    model: Callable[[int], _Model],
    n_attributes: int,
    rows_each: int,
    sizes: Sequence[int],
) -> np.ndarray:
    """[draw, attribute, size]"""
    shares = np.minimum(np.asarray(sizes) / values.shape[2], 1)
    groups = [
        _mean_of_best(values, [model(i) for i in range(n_attributes)[group]], shares)
        for group in attribute_groups(n_attributes, len(values), rows_each)
    ]
    return np.concatenate(groups).transpose(1, 0, 2)


def _mean_of_best(values: np.ndarray, models: list[_Model], shares: np.ndarray) -> np.ndarray:
    """[attribute, draw, share]. The best share is taken within each block of scattered neurons,
    so that no draw's correlations with all the neurons are ever held at once."""

    def block_sums(rdms: np.ndarray) -> np.ndarray:
        ranks = rank_rows(rdms).unit()
        counts = np.ceil(shares * len(ranks)).astype(int)
        means = []
        for draws, others in models:
            own_part = ranks if others is None else np.nan_to_num(unit_residuals(ranks, others))
            means.append(_best_means(draws @ own_part.astype(np.float32).T, counts))
        return np.stack(means) * len(ranks)

    blocks = map_rdms(block_sums, values, len(models[0].draws), scattered=True)
    return sum(blocks, np.zeros(1)) / values.shape[2]


def _best_means(rho: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The mean of each row's highest values, for each of `counts`: [row, count]."""
    start = rho.shape[1] - counts.max()
    rho.partition(start, axis=1)
    best = np.sort(rho[:, start:], axis=1)
    return np.stack([best[:, -count:].mean(axis=1, dtype=float) for count in counts], axis=1)


def rsa_tables(
    rsa: xr.Dataset,
    activations: xr.DataArray,
    scores: pd.DataFrame,
    sizes: Sequence[int],
    inference: Inference,
) -> Tables:
    """`unique_effects` needs two attributes and `stability` two seeds, or they are left out."""
    rsa = rsa.sel(attribute=list(scores.columns))
    significant = rsa["q"].to_numpy() <= inference.alpha
    best = [top_neurons(row, max(sizes)) for row in rsa["tau"].to_numpy()]
    top = _neuron_rows(rsa, best)
    top.insert(1, "rank", top.groupby("attribute").cumcount() + 1)
    tables: Tables = {
        R.neuron_counts: _layer_counts(rsa, significant),
        R.top_neurons: top,
        R.significant_neurons: _neuron_rows(rsa, [np.flatnonzero(row) for row in significant]),
        R.attribute_rsa: _attribute_table(rsa, activations, scores, sizes, inference),
        R.top_neuron_values: _values(top[top["rank"] <= EXPLORED_NEURONS], activations),
    }
    if scores.shape[1] > 1:
        tables[R.unique_effects] = unique_effects(activations, scores, sizes, inference)
    if activations.sizes["seed"] > 1:
        tables[R.stability] = stability(activations, scores, sizes)
    return tables


def attribute_rsa(
    activations: xr.DataArray, scores: pd.DataFrame, n: int, inference: Inference
) -> pd.DataFrame:
    """For each attribute, whether its best `n` neurons fit it better than chance allows."""
    rsa = neuron_rsa(activations, scores, inference)
    return _attribute_table(rsa, activations, scores, [n], inference)


def unique_effects(
    activations: xr.DataArray, scores: pd.DataFrame, sizes: Sequence[int], inference: Inference
) -> pd.DataFrame:
    """The best neurons' fit with the other attributes partialled out, beside that for stand-ins."""
    values, ratings = align(activations, scores)
    models = rank_rows(score_rdms(ratings)).unit()

    def model(attribute: int) -> _Model:
        others = span_of_others(models, attribute)
        rdms = redrawn_rdms(ratings, attribute, STAND_INS, inference.seed)
        return _Model(unit_residuals(rank_rows(rdms).unit(), others).astype(np.float32), others)

    fits = _best_fits(values, model, len(models), unique_rows(len(models)), sizes)
    return _by_attribute_and_size(
        scores, sizes, mean_top_rho=fits[0], chance=defined_mean(fits[1:])
    )


def unique_rows(n_attributes: int) -> int:
    """The RDMs held for one attribute: its own, its stand-ins, and the others' in float64."""
    return 1 + STAND_INS + 2 * n_attributes


def stability(
    activations: xr.DataArray, scores: pd.DataFrame, sizes: Sequence[int]
) -> pd.DataFrame:
    """The share of an attribute's best neurons on which two halves of the seeds agree."""
    halves = [neuron_taus(activations.isel(seed=slice(i, None, 2)), scores) for i in (0, 1)]
    overlap = np.full((scores.shape[1], len(sizes)), np.nan)
    chance = overlap.copy()
    for attribute, taus in enumerate(np.stack(halves, axis=1)):
        taus[:, np.isnan(taus).any(axis=0)] = np.nan
        first, second = (top_neurons(half, len(half)) for half in taus)
        for size, n in enumerate(np.minimum(sizes, len(first))):
            if n:
                overlap[attribute, size] = np.isin(first[:n], second[:n]).mean()
                chance[attribute, size] = n / len(first)
    return _by_attribute_and_size(scores, sizes, overlap=overlap, chance=chance)


def seed_agreement(activations: xr.DataArray) -> float | None:
    """The mean tau between two seeds' RDMs over all neurons. None with one seed."""
    values = neuron_values(activations)
    if values.shape[1] < 2:
        return None
    rdms = [_model_rdm(values[:, seed, None]) for seed in range(values.shape[1])]
    return float(cells(tau_b(rdms, rdms)).mean())


def rdm_agreement(a: xr.DataArray, b: xr.DataArray, inference: Inference) -> tuple[float, float]:
    """Tau between two representations' RDMs over all neurons, and its one-sided p."""
    b = b.isel(concept=concept_order(concept_names(a), concept_names(b), "the other activations"))
    rdms = [_model_rdm(neuron_values(activations)) for activations in (a, b)]
    tau, p = tau_test(rdms[1], rdms[0], inference)
    return tau.item(), p.item()


def _model_rdm(values: np.ndarray) -> np.ndarray:
    return np.sum(map_rdms(lambda rdms: rdms[np.isfinite(rdms).all(axis=1)].sum(axis=0), values), 0)


def _attribute_table(
    rsa: xr.Dataset,
    activations: xr.DataArray,
    scores: pd.DataFrame,
    sizes: Sequence[int],
    inference: Inference,
) -> pd.DataFrame:
    test = top_set_test(*align(activations, scores), sizes, inference)
    descending = pd.DataFrame(-np.sort(-rsa["tau"].to_numpy(), axis=1).T)
    return _by_attribute_and_size(
        scores,
        sizes,
        n_significant=(rsa["q"].to_numpy() <= inference.alpha).sum(axis=1, keepdims=True),
        max_tau=descending[:1].to_numpy().T,
        mean_top_tau=np.stack([descending[:n].mean() for n in sizes], axis=1),
        mean_top_rho=test.mean_top_rho,
        chance_rho=test.chance,
        p=test.p,
        q=_fdr_by_size(test.p),
    )


def _fdr_by_size(p: np.ndarray) -> np.ndarray:
    return np.apply_along_axis(fdr, 0, p)


def _by_attribute_and_size(
    scores: pd.DataFrame, sizes: Sequence[int], **columns: np.ndarray
) -> pd.DataFrame:
    rows = pd.MultiIndex.from_product([scores.columns, sizes], names=["attribute", "n_neurons"])
    shape = scores.shape[1], len(sizes)
    flat = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
    return rows.to_frame(index=False).assign(**flat)


def _neuron_rows(rsa: xr.Dataset, chosen: list[np.ndarray]) -> pd.DataFrame:
    """A row for each of the neurons chosen for each attribute."""
    attributes = np.repeat(np.arange(len(chosen)), [len(neurons) for neurons in chosen])
    neurons = np.concatenate(chosen)
    return pd.DataFrame(
        {
            "attribute": rsa.indexes["attribute"][attributes],
            **{name: rsa[name].to_numpy()[neurons] for name in ("neuron", "layer", "unit")},
            **{name: rsa[name].to_numpy()[attributes, neurons] for name in ("tau", "p", "q")},
        }
    )


def _layer_counts(rsa: xr.Dataset, significant: np.ndarray) -> pd.DataFrame:
    flags = pd.DataFrame(significant.T, columns=rsa.indexes["attribute"])
    counts = flags.groupby(rsa["layer"].to_numpy()).sum().rename_axis(index="layer")
    return counts.unstack().reset_index(name="n_significant")


def _values(top: pd.DataFrame, activations: xr.DataArray) -> pd.DataFrame:
    means = activations.sel(neuron=top["neuron"].to_numpy()).mean("seed")
    concepts = pd.DataFrame({"concept": concept_names(activations)})
    rows = top[["attribute", "rank", "neuron"]].merge(concepts, how="cross")
    return rows.assign(activation=means.transpose("neuron", ...).to_numpy().ravel().astype(float))
