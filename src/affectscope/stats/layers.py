"""Tests of a model's layers that allow for the choice of the best one.

Each shuffle of the concepts is scored in every layer, and only its best score is kept (Westfall
and Young's largest statistic).
"""

import numpy as np

from affectscope.settings import Inference
from affectscope.stats.chunks import map_chunks
from affectscope.stats.covariates import build_residual_maker, draw_signs, standardize
from affectscope.stats.decoding import RidgeDecoder, compute_gram_matrices
from affectscope.stats.judgments import judged_tau
from affectscope.stats.kendall import ranked_tau_b
from affectscope.stats.permutation import (
    FLOAT32_TOLERANCE,
    count_refined_draws,
    fdr,
    p_value,
    refine_p_values,
    shuffles,
)
from affectscope.stats.ranks import rank_rows
from affectscope.stats.rdm import cell_orders, cells, count_concepts

CHUNK_CELLS = 2**21


def vector_rdms(vectors: np.ndarray) -> np.ndarray:
    """Correlation distances about the mean: [layer, concept, unit] gives [layer, cell]."""
    x = vectors - vectors.mean(axis=1, keepdims=True, dtype=float)
    x -= x.mean(axis=2, keepdims=True)
    x /= np.linalg.norm(x, axis=2, keepdims=True).clip(min=1e-12)
    return 1 - cells(x @ x.mT)


def layer_rsa_p(layers: np.ndarray, target: np.ndarray, inference: Inference) -> np.ndarray:
    """Each layer's p against one RDM, by Spearman's rho. The RDM may have gaps, or two
    triangles."""
    known = ~np.isnan(target)
    ranks = np.zeros(target.shape)
    ranks[known] = rank_rows(target[known]).unit()[0]
    ranks = ranks.reshape(-1, layers.shape[1]).sum(axis=0).astype(np.float32)
    models = rank_rows(layers)
    units, orders = models.unit().astype(np.float32), _orders(count_concepts(len(ranks)), inference)
    blocks = map_chunks(
        lambda rows: ranks[cell_orders(orders[rows])] @ units.T,
        len(orders),
        CHUNK_CELLS // len(ranks),
    )
    return _best_layer_p(np.where(models.varies(), np.concatenate(blocks), np.nan))


def participant_layer_p(layers: np.ndarray, people: np.ndarray, inference: Inference) -> np.ndarray:
    """Each layer's p with the participants as cases, by flipping the signs of their own taus.

    `layers` is [layer, cell], and `people` has each participant's RDM.
    """
    taus = np.nan_to_num([judged_tau(rdm, layers) for rdm in people])
    signs = draw_signs(count_refined_draws(inference), len(taus), inference.seed)
    return _best_layer_p(np.vstack([np.ones(len(taus)), signs]) @ taus / len(taus))


def held_out_r(
    vectors: np.ndarray, scores: np.ndarray, inference: Inference
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pearson's r of each attribute with a ridge's predictions for concepts left out in turn.

    From [layer, concept, unit] and [concept, attribute], returns r and p [layer, attribute], and
    the median r of the best layer over shuffles of the concepts [attribute].
    """
    concept_count, attribute_count = scores.shape
    kernels = compute_gram_matrices(vectors)
    decoder = RidgeDecoder(kernels, build_residual_maker(scores[:, :0]), np.arange(concept_count))
    ratings = standardize(scores).T
    r = np.where(kernels.any(axis=(1, 2))[:, None], decoder.score(ratings).T, np.nan)
    p = np.empty_like(r)
    chance = np.empty(attribute_count)

    def test_attributes(draw_count: int, attributes: np.ndarray) -> np.ndarray:
        orders = shuffles(concept_count, draw_count, inference.seed)
        for attribute in attributes:
            null = decoder.score_best_layer(ratings[attribute][orders])
            p[:, attribute] = p_value(r[:, attribute], null[:, None], FLOAT32_TOLERANCE)
            chance[attribute] = np.median(null)
        return np.fmin.reduce(p[:, attributes], axis=0)

    refine_p_values(test_attributes, attribute_count, inference)
    return r, p, chance


def _orders(n_concepts: int, inference: Inference) -> np.ndarray:
    shuffled = shuffles(n_concepts, inference.permutations, inference.seed)
    return np.vstack([np.arange(n_concepts), shuffled])


def _best_layer_p(draws: np.ndarray) -> np.ndarray:
    return p_value(draws[0], np.fmax.reduce(draws[1:], axis=1, keepdims=True), FLOAT32_TOLERANCE)


def family_q(p: np.ndarray) -> np.ndarray:
    """For p [layer, target]: the lowest false discovery rate over targets at which each passes.

    A target counts once, by its best layer.
    """
    best = np.fmin.reduce(p, axis=0)
    best = np.sort(best[~np.isnan(best)])
    if not len(best):
        return p
    later = np.append(fdr(best), np.inf)[np.searchsorted(best, p)]
    own = (p * len(best) / np.searchsorted(best, p, side="right").clip(min=1)).round(12)
    return np.minimum(own, later).clip(max=1)


def resampled_layer_taus(
    layers: np.ndarray, models: np.ndarray, inference: Inference
) -> np.ndarray:
    """Tau [draw, layer, model] over bootstrap samples of the concepts, for RDMs without gaps."""
    n = count_concepts(layers.shape[1])
    samples = np.random.default_rng(inference.seed).integers(n, size=(inference.bootstraps, n))

    ranked = rank_rows(layers), rank_rows(models)

    def taus(sample: np.ndarray) -> np.ndarray:
        pairs = cell_orders(sample)
        pairs = pairs[pairs >= 0] if (pairs >= 0).any() else np.zeros(2, int)
        return ranked_tau_b(*(ranks.at(pairs) for ranks in ranked))

    return np.concatenate(map_chunks(lambda rows: [*map(taus, samples[rows])], len(samples), 50))
