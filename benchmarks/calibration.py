"""How often each test rejects at .05 when there is no effect, and when one is planted.

Prints Markdown tables and a closing JSON line, and fails if a default test passes 6.5%.
With Li et al.'s data in $AFFECTSCOPE_DATA it adds a column for their activations and ratings.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import calibration_data as data
import numpy as np
import pandas as pd
from calibration_data import N_ATTRIBUTES, N_CONTROLS, Scenario
from numpy.random import Generator
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from affectscope.neurons.link import link_test
from affectscope.neurons.published import procedures as paper
from affectscope.neurons.rsa import neuron_rsa, top_set_test
from affectscope.settings import Inference
from affectscope.stats.controls import (
    adjusted_gaps,
    attribute_likeness,
    compare,
    correlated_normals,
    group_null,
    single_null,
)
from affectscope.stats.judgments import tau_test
from affectscope.stats.kendall import tau_b
from affectscope.stats.permutation import simes
from affectscope.stats.rdm import score_rdms

ALPHA, LIMIT = 0.05, 0.065
N_NEURONS, N_PLANTED = 60, 6
DEFAULT, PAPER, POWER = "Default tests, no effect", "For comparison, no effect", "Power"

PValues = dict[tuple[str, str], ArrayLike]
"""The p-values of one simulated study, by table and row."""

SCENARIOS = [
    Scenario("Plain"),
    Scenario("8 concepts", n_concepts=8),
    Scenario("Skewed", skewed=True),
    Scenario("Tied", tied=True),
    Scenario("Correlated", correlated=True),
    Scenario("All four", n_concepts=8, skewed=True, tied=True, correlated=True),
]


def inference(rng: Generator, permutations: int = 99) -> Inference:
    return Inference(permutations=permutations, seed=int(rng.integers(2**32)))


def neurons(scenario: Scenario, rng: Generator) -> PValues:
    scores, values = data.ratings(scenario, rng), data.activations(scenario, N_NEURONS, rng)
    rsa = neuron_rsa(*data.labelled(values, scores), inference(rng, 999))
    n_cells = len(scores) * (len(scores) - 1) // 2
    return {
        (DEFAULT, "Neuron"): rsa["p"],
        (DEFAULT, "Any neuron after FDR"): rsa["q"].min(),
        (PAPER, "The paper's neuron test"): paper.normal_tau_p(rsa["tau"].to_numpy(), n_cells),
    }


def planted_neurons(scenario: Scenario, rng: Generator) -> PValues:
    scores = data.ratings(scenario, rng)
    values = data.plant(data.activations(scenario, N_NEURONS, rng), scores[:, 0], N_PLANTED)
    rsa = neuron_rsa(*data.labelled(values, scores), inference(rng, 999))
    return {
        (POWER, "Neuron"): rsa["p"][0, :N_PLANTED],
        (POWER, "Neuron after FDR"): rsa["q"][0, :N_PLANTED],
    }


def neuron_sets(scenario: Scenario, rng: Generator) -> PValues:
    scores, values = data.ratings(scenario, rng), data.activations(scenario, N_NEURONS, rng)
    planted, settings = data.plant(values, scores[:, 0], N_PLANTED), inference(rng)
    return {
        (DEFAULT, "Top set"): top_set_test(values, scores, [N_PLANTED], settings).p,
        (POWER, "Top set"): top_set_test(planted, scores[:, :1], [N_PLANTED], settings).p,
    }


def weights(scenario: Scenario, rng: Generator) -> PValues:
    scores = data.ratings(scenario, rng)
    models, settings = score_rdms(scores), inference(rng, 39)
    unrelated, related = (data.judged_rdm(scenario, score, rng) for score in (None, scores[:, 0]))
    return {
        (DEFAULT, "Weight"): tau_test(unrelated, models, settings)[1],
        (POWER, "Weight"): tau_test(related, models[:1], settings)[1],
    }


def gaps(outcomes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """[control, selective mask, outcome]"""
    controls, at = outcomes[N_ATTRIBUTES:], covariates[N_ATTRIBUTES:]
    each = [adjusted_gaps(outcomes[i], controls, covariates[i], at) for i in range(N_ATTRIBUTES)]
    return np.stack(each, axis=1)


def lesions(scenario: Scenario, rng: Generator) -> PValues:
    network, scores = data.Network(scenario, rng), data.ratings(scenario, rng)
    fits, likeness, settings = network.fits(scores), attribute_likeness(scores), inference(rng)
    sizes = [network.lesion(fits, share) for share in data.LESION_SHARES]
    (weight,) = tau_b(data.judged_rdm(scenario, scores[:, 0], rng), score_rdms(scores))

    def by_attribute(size: data.Lesions, cost: ArrayLike = 0.0) -> tuple[np.ndarray, np.ndarray]:
        mean_gaps = gaps(size.accuracy.mean(axis=1, keepdims=True), size.covariates)[..., 0]
        effect = compare(mean_gaps + cost, single_null(N_CONTROLS), ALPHA)
        return effect.drop, effect.p

    def link(drops: np.ndarray, alike: np.ndarray = likeness) -> float:
        return link_test(weight, drops, alike, settings)["p"]

    drops, p = zip(*map(by_attribute, sizes), strict=True)
    links = [link(drop) for drop in drops]
    like_drops = correlated_normals(likeness, 1, rng)[0]
    spread = sizes[0].accuracy[N_ATTRIBUTES:].mean(axis=1).std()
    concept_gaps = gaps(*sizes[0]).reshape(-1, scenario.n_concepts)
    concept_null = group_null(likeness, N_CONTROLS, 199, settings.seed)

    fits[:N_ATTRIBUTES] -= 0.5 * fits.std() * network.depth
    early = network.lesion(fits, data.LESION_SHARES[0])
    uniform = network.lesion(rng.random(fits.shape), data.LESION_SHARES[0])
    paired = uniform.accuracy[:N_ATTRIBUTES] - sizes[0].accuracy[:N_ATTRIBUTES]
    return {
        (DEFAULT, "Lesion"): p[0],
        (DEFAULT, "Lesion, selective masks in earlier layers"): by_attribute(early)[1],
        (DEFAULT, "Lesion, any of 3 sizes"): [simes(each) for each in np.transpose(p)],
        (DEFAULT, "Lesion, per concept"): compare(concept_gaps, concept_null, ALPHA).p,
        (DEFAULT, "Weight-effect r"): links[0],
        (DEFAULT, "Weight-effect r, like attributes have like drops"): link(like_drops),
        (DEFAULT, "Weight-effect r, any of 3 sizes"): simes(links),
        (PAPER, "The paper's lesion test"): paper.paired_test(paired).p,
        (PAPER, "The paper's Fig 4c test"): paper.fisher_z_test(
            paper.concept_correlations(paired.T, weight)
        ).p,
        (PAPER, "Unadjusted lesion test, masks in earlier layers"): by_attribute(
            early._replace(covariates=early.covariates[:, :0])
        )[1],
        (PAPER, "Plain shuffle of attributes, like drops"): link(like_drops, np.eye(N_ATTRIBUTES)),
        (POWER, "Lesion"): by_attribute(sizes[0], 2 * spread)[1],
        (POWER, "Lesion, per concept"): compare(concept_gaps + spread, concept_null, ALPHA).p,
        (POWER, "Weight-effect r"): link(drops[0] + spread * data.standard(weight)),
    }


STUDIES = {
    neurons: 400,
    planted_neurons: 40,
    neuron_sets: 300,
    weights: 300,
    lesions: 1000,
}
"""Replicates of each."""


def simulate(
    study: Callable[[Scenario, Generator], PValues], scale: float, seed: int, scenario: Scenario
) -> pd.DataFrame:
    """A row for each replicate, with the share of each test's p-values that reject."""
    rng = np.random.default_rng([seed, *f"{study.__name__} {scenario.name}".encode()])
    with threadpool_limits(1):
        replicates = [study(scenario, rng) for _ in range(max(round(STUDIES[study] * scale), 2))]
    shares = [[rejected(p) for p in replicate.values()] for replicate in replicates]
    return pd.DataFrame(shares, columns=pd.MultiIndex.from_tuples(replicates[0]))


def rejected(p: ArrayLike) -> float:
    tested = np.asarray(p)[~np.isnan(np.asarray(p))]
    return float(np.mean(tested <= ALPHA)) if tested.size else np.nan


def markdown(title: str, rates: pd.DataFrame, errors: pd.DataFrame) -> str:
    lines = [[title, *rates.columns, "Largest SE"], ["---"] + ["--:"] * (rates.shape[1] + 1)]
    for row, values in rates.iterrows():
        lines.append([row, *(f"{100 * x:.1f}" for x in (*values, errors.loc[row].max()))])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the replicates")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    real = Path(os.environ.get("AFFECTSCOPE_DATA", "."), "li2023")
    scenarios = SCENARIOS + [Scenario("Real", real=real)] * (real / "activations.npz").exists()
    with ProcessPoolExecutor() as pool:
        jobs = [
            pool.map(partial(simulate, study, options.scale, options.seed), scenarios)
            for study in STUDIES
        ]
        names = [scenario.name for scenario in scenarios]
        results = [pd.concat(job, keys=names).groupby(level=0, sort=False) for job in jobs]
    rates = pd.concat([result.mean().T for result in results])
    errors = pd.concat([result.sem().T for result in results])
    for table in (DEFAULT, PAPER, POWER):
        print(markdown(f"{table} (%)", rates.loc[table], errors.loc[table]))
    worst = rates.loc[DEFAULT].max(axis=None)
    print(json.dumps({"worst_default_rate": round(worst, 4), "limit": LIMIT}))
    sys.exit(int(worst > LIMIT))


if __name__ == "__main__":
    main()
