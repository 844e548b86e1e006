"""The corrected two-factor bootstrap of rsatoolbox, for the mean of participants' own taus.

Both the participants and the concepts are samples. Resampling both at once counts the noise in
single cells three times, so the variance is corrected with resamples of each factor alone.
"""

import numpy as np
from scipy import stats

from affectscope.settings import Inference
from affectscope.stats.kendall import tau_b
from affectscope.stats.rdm import cell_orders, count_concepts


def two_factor_test(
    people: np.ndarray, models: np.ndarray, inference: Inference
) -> dict[str, np.ndarray]:
    """Each model's mean tau, standard error, interval and one-sided p.

    `people` is [participant, triangle, cell], and `models` is [model, cell].
    """
    n_people, n_concepts = len(people), count_concepts(people.shape[-1])
    rng = np.random.default_rng(inference.seed)
    observed = _taus(people, models)
    draws = np.empty((inference.bootstraps, 3, len(models)))
    for draw in draws:
        drawn = rng.integers(n_people, size=n_people)
        cells = cell_orders(rng.integers(n_concepts, size=n_concepts))
        cells = cells[cells >= 0]  # a concept drawn twice is not a pair that was measured
        taus = _taus(people[..., cells], models[:, cells]) if len(cells) else 0 * observed
        draw[:] = taus[drawn].mean(axis=0), observed[drawn].mean(axis=0), taus.mean(axis=0)
    tau = observed.mean(axis=0)
    se = np.sqrt(corrected_variance(draws.var(axis=0, ddof=1), n_people, n_concepts))
    t = stats.t(min(n_people, n_concepts) - 1)
    reach = t.isf(inference.alpha / 2) * se
    return {
        "tau": tau,
        "se": se,
        "ci_low": np.maximum(tau - reach, -1),
        "ci_high": np.minimum(tau + reach, 1),
        "p": t.sf(tau / np.maximum(se, 1e-12)),
    }


def _taus(people: np.ndarray, models: np.ndarray) -> np.ndarray:
    """[participant, model]. A resample whose distances are all equal shows no agreement."""
    return np.nan_to_num(tau_b(people.reshape(len(people), -1), np.tile(models, people.shape[1])))


def corrected_variance(variances: np.ndarray, n_people: int, n_concepts: int) -> np.ndarray:
    """From the variances of resampling both factors, participants alone and concepts alone.

    Where the two bounds cross, rsatoolbox keeps the upper. That undoes the correction for a small
    sample and passes too many spaces with few participants, so the lower is kept here.
    """
    both, people, concepts = variances
    for_people, for_concepts = n_people / (n_people - 1), n_concepts / (n_concepts - 1)
    single = np.array([for_people * people, for_concepts * concepts])
    corrected = single.sum(axis=0) - for_people * for_concepts * (both - people - concepts)
    return np.maximum(np.minimum(corrected, both), single.max(axis=0))
