"""Runs the paper's procedures on a study's results."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.neurons.human import HumanData
from affectscope.neurons.published import procedures as lesions
from affectscope.neurons.published.claims import claims
from affectscope.neurons.published.procedures import normal_tau_p, rank_scaled
from affectscope.neurons.published.reproduction import reproduction
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.judgments import Judgments, fill_gaps, resampled_taus
from affectscope.stats.rdm import score_rdms

NEURON_Q = 0.01


def published_tables(
    human: HumanData,
    activations: xr.DataArray,
    rsa: xr.Dataset,
    accuracy: pd.DataFrame | None,
    lesion_scores: pd.DataFrame | None,
    tables: Mapping[str, pd.DataFrame],
    inference: Inference,
) -> Tables:
    """The `published_*` tables that apply, with `reproduction` and `claims`.

    `tables` holds the results of the valid tests, by which the claims are judged.
    """
    scores = human.scores
    found: Tables = {
        R.published_standard_scores: ((scores - scores.mean()) / scores.std()).reset_index()
    }
    found |= _neuron_tables(rsa["tau"], activations["layer"].to_numpy(), scores)
    if human.judgments is not None:
        found[R.published_weights] = _weights(human.judgments, scores, inference)
    if lesion_scores is not None:
        found |= _lesion_tables(lesion_scores, accuracy, found.get(R.published_weights))
    everything = {**human.tables, **tables, **found}
    return found | {
        R.reproduction: reproduction(everything, rsa["tau"], accuracy, lesion_scores),
        R.claims: claims(everything, inference),
    }


def _neuron_tables(tau: xr.DataArray, layers: np.ndarray, scores: pd.DataFrame) -> Tables:
    attributes = tau["attribute"].to_numpy()
    taus = tau.transpose("attribute", "neuron").to_numpy()
    p = [
        normal_tau_p(row, len(rdm), ties=np.unique_counts(rdm).counts)
        for row, rdm in zip(taus, score_rdms(scores[attributes]), strict=True)
    ]
    passed = rank_scaled(np.array(p)) < NEURON_Q
    rows, columns = np.nonzero(passed)
    neurons = {
        "attribute": attributes[rows],
        "neuron": tau["neuron"].to_numpy()[columns],
        "layer": layers[columns],
        "tau": taus[passed],
    }
    by_layer = pd.DataFrame(passed.T, columns=attributes).groupby(layers).sum()
    counts = by_layer.unstack().rename_axis(["attribute", "layer"])
    return {
        R.published_neurons: pd.DataFrame(neurons),
        R.published_neuron_counts: counts.reset_index(name="n_significant"),
    }


def _weights(judgments: Judgments, scores: pd.DataFrame, inference: Inference) -> pd.DataFrame:
    """Figure 4b: the mean and percentiles of a bootstrap over participants alone."""
    filled = fill_gaps(judgments.dense())
    taus = resampled_taus(
        filled, score_rdms(scores), inference.bootstraps, inference.seed, concepts=False
    )
    p = (1 + np.sum(~(taus > 0), axis=0)) / (1 + len(taus))
    low, high = np.quantile(taus, [0.025, 0.975], axis=0)
    q = rank_scaled(p)
    columns = {"tau": taus.mean(axis=0), "ci_low": low, "ci_high": high, "p": p, "q": q}
    return pd.DataFrame({"attribute": scores.columns, **columns, "significant": q < lesions.ALPHA})


def _lesion_tables(
    scores: pd.DataFrame, accuracy: pd.DataFrame | None, weights: pd.DataFrame | None
) -> Tables:
    runs = lesions.paired_runs(scores)
    drops = lesions.mean_drops(runs)
    found: Tables = {
        R.published_concept_accuracy: lesions.concept_accuracy(runs, accuracy),
        R.published_concept_effects: lesions.drop_tests(runs, "concept"),
        R.published_attribute_effects: lesions.drop_tests(runs, "attribute"),
        R.published_dips: lesions.dips(drops),
    }
    return found if weights is None else found | lesions.weight_tables(drops, weights)
