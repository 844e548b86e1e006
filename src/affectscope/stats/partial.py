"""Partial rank correlations: what each attribute explains once the others are allowed for.

They describe, and are not tested. A target is never exactly linear in an attribute's ranked RDM,
and a correlated attribute takes the credit for the remainder. How much it takes depends on the
study's own ratings, so neither shuffled residuals nor redrawn attributes give a valid p-value.
"""

import numpy as np
from numpy.typing import ArrayLike

from affectscope.stats.ranks import rank_rows
from affectscope.stats.rdm import differences, score_rdms

NEGLIGIBLE = 1e-6
"""A residual of a vector of length 1 that is shorter than this is rounding noise."""


def partial_rho(target: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Spearman's rho of an RDM with each attribute's, given the others.

    `scores` is [concept, attribute]. Cells that are NaN in the target are left out. An attribute
    whose scores the others determine gets NaN, as all do unless the concepts outnumber them.
    """
    target, scores = np.asarray(target), np.asarray(scores, dtype=float)
    known = ~np.isnan(target)
    (target_ranks,) = rank_rows(target[known]).unit()
    models = rank_rows(score_rdms(scores)[:, known]).unit()
    rho = np.empty(len(models))
    for attribute in range(len(models)):
        others = span_of_others(models, attribute)
        (own,) = rank_rows(redrawn_rdms(scores, attribute, 0, 0)[:, known]).unit()
        rho[attribute] = unit_residuals(own, others) @ unit_residuals(target_ranks, others)
    return rho


def redrawn_rdms(scores: np.ndarray, attribute: int, count: int, seed: int) -> np.ndarray:
    """[1 + count, cell]: an attribute's RDM, then those of stand-ins for it.

    A stand-in keeps the part of the scores that the other attributes predict, and flips the rest
    at random for each concept. It is then made to correlate with each of the others just as the
    attribute does. Flips keep an odd concept odd, which normal noise would not.
    """
    centred = (scores - scores.mean(axis=0)).T
    rows = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    others = span_of_others(rows, attribute)
    predicted = rows[attribute] @ others.T @ others
    own = rows[attribute] - predicted
    own_length = np.linalg.norm(own)
    unshrunk = own / np.sqrt((1 - (others**2).sum(axis=0)).clip(min=NEGLIGIBLE))
    signs = np.random.default_rng([seed, attribute]).choice([-1, 1], (count, len(scores)))
    stand_ins = predicted + own_length * unit_residuals(signs * unshrunk, others)
    rdms = np.vstack([score_rdms(scores[:, attribute]), differences(stand_ins)])
    return rdms if own_length > NEGLIGIBLE else np.full_like(rdms, np.nan)


def span_of_others(rows: np.ndarray, row: int) -> np.ndarray:
    """Orthonormal rows that span a constant and all of the unit-length `rows` but one."""
    others = rows.copy()
    others[row] = rows.shape[1] ** -0.5
    _, lengths, directions = np.linalg.svd(others, full_matrices=False)
    return directions[lengths > NEGLIGIBLE]


def unit_residuals(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What `basis` leaves of each row, scaled to length 1. NaN where it leaves nothing."""
    residuals = rows - (rows @ basis.T) @ basis
    length = np.linalg.norm(residuals, axis=-1, keepdims=True)
    return residuals / np.where(length > NEGLIGIBLE, length, np.nan)
