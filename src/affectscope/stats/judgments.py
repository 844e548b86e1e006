"""People's RDMs, as `Judgments` or as an array [participant, cell] with NaN for a pair not judged.

Gaps are skipped here, not filled. A filled cell is a copy of the other people's answers, and would
pass for agreement with them. A matrix that is not symmetric is [triangle, cell].
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from affectscope.settings import Inference
from affectscope.stats.chunks import map_chunks
from affectscope.stats.kendall import CHUNK_CELLS, ranked_tau_b, tau_b
from affectscope.stats.permutation import concept_shuffles, p_value, refine_p_values
from affectscope.stats.ranks import Ranks, rank_rows
from affectscope.stats.rdm import cell_orders, count_concepts, restore_ties

SPLITS = 100


@dataclass(frozen=True, eq=False)
class Judgments:
    """Only the answers that were given. Among many concepts, each person judges few pairs."""

    answers: csr_array
    """[participant, cell]. What is stored is an answer, even if it is 0."""
    rdm_shape: tuple[int, ...]
    participants: np.ndarray
    """Each row's number in the source."""

    @classmethod
    def of(cls, judgments: "Self | ArrayLike") -> Self:
        if isinstance(judgments, cls):
            return judgments
        whole = np.asarray(judgments, dtype=np.float64)
        flat = whole.reshape(len(whole), prod(whole.shape[1:]))
        given = np.nonzero(~np.isnan(flat))
        return cls(
            csr_array((flat[given], given), flat.shape), whole.shape[1:], np.arange(len(flat))
        )

    def __len__(self) -> int:
        return int(self.answers.shape[0])

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each person's cells and answers."""
        ends = self.answers.indptr[1:-1]
        cells, answers = np.split(self.answers.indices, ends), np.split(self.answers.data, ends)
        return zip(cells, answers, strict=True)

    @cached_property
    def _given(self) -> csr_array:
        answers = self.answers
        return csr_array((np.ones(answers.nnz), answers.indices, answers.indptr), answers.shape)

    def totals(self, people: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's sum and number of answers, from everyone or from `people`, who may recur."""
        times = np.ones(len(self)) if people is None else np.bincount(people, minlength=len(self))
        return times @ self.answers, times @ self._given

    def in_order(self, concepts: np.ndarray) -> Self:
        """Symmetric RDMs with all of their concepts in a new order."""
        places = cell_orders(np.argsort(concepts))[self.answers.indices]
        answers = csr_array((self.answers.data, places, self.answers.indptr), self.answers.shape)
        return replace(self, answers=answers)

    def dense(self) -> np.ndarray:
        whole = np.full(self.answers.shape, np.nan)
        for row, (cells, answers) in zip(whole, self, strict=True):
            row[cells] = answers
        return whole.reshape(len(self), *self.rdm_shape)


def mean_rdm(judgments: Judgments | np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
    """The mean of each cell over those who judged it, among all or `people`. NaN if nobody did."""
    judgments = Judgments.of(judgments)
    return _means(*(total.reshape(judgments.rdm_shape) for total in judgments.totals(people)))


def _means(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return restore_ties(sums / np.where(counts > 0, counts, np.nan))


def fill_gaps(judgments: np.ndarray) -> np.ndarray:
    """Each person's RDM with the pair's mean in its gaps, for methods that need it whole."""
    return np.where(np.isnan(judgments), mean_rdm(judgments), judgments)


def judged_tau(rdm: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tau-b of an RDM with each row of `others`, over the cells that all of them hold."""
    others = np.atleast_2d(others)
    others, rdm = np.tile(others, rdm.size // max(others.shape[1], 1)), rdm.ravel()
    shared = ~np.isnan(rdm) & ~np.isnan(others).any(axis=0)
    if shared.sum() < 2:
        return np.full(len(others), np.nan)
    return tau_b(others[:, shared], rdm[shared])[:, 0]


def _ranked_taus(target: np.ndarray, models: Ranks, orders: np.ndarray) -> np.ndarray:
    """`judged_tau` [order, model], with the models' cells in each of `orders` [order, cell].
    The models are ranked once for all orders, so they must have no gaps."""
    known = np.flatnonzero(~np.isnan(target))
    if len(known) < 2:
        return np.full((len(orders), len(models.order)), np.nan)
    fixed, cells = rank_rows(target.ravel()[known]), known % target.shape[-1]
    return ranked_tau_b(fixed, models.at(orders[:, cells])).reshape(len(orders), -1)


def shuffled_taus(target: np.ndarray, models: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Tau [1 + count, model]: as they are, then with the models' concepts shuffled.

    The target's unjudged pairs stay in place, and every model meets the same shuffles.
    """
    models, n_cells = np.atleast_2d(models), target.shape[-1]
    ranked, has_gaps = rank_rows(models), np.isnan(models).any()
    orders = concept_shuffles(count_concepts(n_cells), count, seed)

    def taus(draws: slice) -> np.ndarray:
        cells = cell_orders(orders[draws])
        if has_gaps:
            return np.array([[judged_tau(target, m[order])[0] for m in models] for order in cells])
        return _ranked_taus(target, ranked, cells)

    return np.concatenate(map_chunks(taus, len(orders), CHUNK_CELLS // models.size))


def tau_test(
    target: np.ndarray, models: np.ndarray, inference: Inference, refine: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Tau-b of each model with the target, and its one-sided p.

    With `refine`, a p near a threshold is recomputed with more shuffles.
    """
    models = np.atleast_2d(models)
    tau = np.empty(len(models))

    def test_models(draw_count: int, indices: np.ndarray) -> np.ndarray:
        taus = shuffled_taus(target, models[indices], draw_count, inference.seed)
        tau[indices] = taus[0]
        return p_value(taus[0], taus[1:])

    if refine:
        return tau, refine_p_values(test_models, len(models), inference)
    return tau, test_models(inference.permutations, np.arange(len(models)))


def resampled_taus(
    judgments: Judgments | np.ndarray,
    models: np.ndarray,
    count: int,
    seed: int,
    *,
    concepts: bool = True,
) -> np.ndarray:
    """Tau [draw, model] with the mean RDM, over bootstrap samples of participants and concepts."""
    rng, judgments = np.random.default_rng(seed), Judgments.of(judgments)
    ranked, has_gaps = rank_rows(models), np.isnan(models).any()
    n_people, n_concepts = len(judgments), count_concepts(judgments.rdm_shape[-1])
    cells = np.arange(judgments.rdm_shape[-1])
    taus = np.empty((count, len(models)))
    for draw in range(count):
        mean = mean_rdm(judgments, rng.integers(n_people, size=n_people))
        if concepts:
            cells = cell_orders(rng.integers(n_concepts, size=n_concepts))
            cells = cells[cells >= 0]  # a concept drawn twice is not a pair that anyone judged
        if has_gaps:
            taus[draw] = judged_tau(mean[..., cells], models[:, cells])
        else:
            taus[draw] = _ranked_taus(mean[..., cells], ranked, cells[None])
    return taus


def group_ceiling(judgments: Judgments | np.ndarray, seed: int) -> tuple[float, float]:
    """The tau that a perfect model would reach with the mean RDM: a lower and an upper estimate.

    The lower is the tau between two halves of the participants, and the upper that between all of
    them and the truth. Both follow from the halves by Spearman and Brown's formula, on the scale
    of Pearson's r, allowing for how many people judged each pair.
    """
    rng, judgments = np.random.default_rng(seed), Judgments.of(judgments)
    splits = [_compare_halves(judgments, rng.permutation(len(judgments))) for _ in range(SPLITS)]
    tau, noise_in_half = defined_mean(np.array(splits))
    _, counts = judgments.totals()
    noise = np.mean(1 / counts[counts > 0]) / noise_in_half
    r = np.sin(np.pi / 2 * np.maximum(tau, 0))
    bounds = np.array([r / (r + 2 * noise * (1 - r)), np.sqrt(r / (r + noise * (1 - r)))])
    lower, upper = 2 / np.pi * np.arcsin(bounds)
    return float(lower), float(upper)


def _compare_halves(judgments: Judgments, people: np.ndarray) -> tuple[float, float]:
    """The halves' tau, and the share of one judgment's error variance that is left in a half."""
    sums, counts = np.stack([judgments.totals(half) for half in np.array_split(people, 2)], axis=1)
    (tau,) = judged_tau(*_means(sums, counts))
    return tau, np.nan if np.isnan(tau) else np.mean(1 / counts[:, counts.all(axis=0)])


def participant_ceiling(judgments: Judgments | np.ndarray) -> tuple[float, float]:
    """Nili et al.'s bounds: each person against the mean of the others, and of everyone."""
    judgments = Judgments.of(judgments)
    sums, counts = judgments.totals()
    everyone = _means(sums, counts)
    taus = [
        [judged_tau(own, mean) for mean in (_means(sums[at] - own, counts[at] - 1), everyone[at])]
        for at, own in judgments
        if len(own)
    ]
    lower, upper = defined_mean(np.reshape(taus, (-1, 2)))
    return float(lower), float(upper)


def defined_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN; NaN, and no warning, if nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.sum(~np.isnan(values), axis=0)
