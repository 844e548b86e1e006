"""Whether attributes are represented and weighty beyond the covariates, and beyond one another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from affectscope.data.names import name_key
from affectscope.neurons.geometry import States, best_layers, places
from affectscope.neurons.human import HumanData
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.page.wording import listing
from affectscope.settings import Inference
from affectscope.stats.covariates import standardize
from affectscope.stats.decoding import DecodingTest, compute_gram_matrices, pool_upper_layers
from affectscope.stats.judgments import mean_rdm
from affectscope.stats.permutation import fdr
from affectscope.stats.rdm import compute_distance_kernel
from affectscope.stats.stepwise import select_distinct_attributes
from affectscope.stats.synonyms import group_near_synonyms

WEIGHT_POLYNOMIAL_DEGREE = 3
"""Judged distance saturates, so the judgments hold powers of a covariate as well."""


def compute_decoding_tests(
    states: States,
    layer_decoding: pd.DataFrame,
    scores: pd.DataFrame,
    covariates: Sequence[str],
    inference: Inference,
) -> pd.DataFrame:
    """Return a row for each attribute and scope: marginal, conditional and distinct."""
    concepts = sorted(states.concepts, key=name_key)
    vectors = states.vectors.mean(axis=0)[:, places(concepts, pd.Index(states.concepts))]
    scores = scores.iloc[places(concepts, scores.index)]
    kernels = compute_gram_matrices(vectors)
    groups = group_near_synonyms(pool_upper_layers(kernels))
    attributes = list(scores)
    values = scores.to_numpy(float)

    can_check_synonyms = 0.5 ** groups.max() <= inference.alpha  # The smallest p of the sign flips.

    def build_test(given: Sequence[str], groups: np.ndarray | None = None) -> DecodingTest:
        return DecodingTest(kernels, values, scores[list(given)].to_numpy(float), inference, groups)

    def build_rows(r: np.ndarray, p: np.ndarray) -> pd.DataFrame:
        layer = pd.Series(r.argmax(axis=1), dtype="Int64").mask(np.isnan(p))
        return pd.DataFrame({"attribute": attributes, "layer": layer, "r": r.max(axis=1), "p": p})

    marginal = best_layers(layer_decoding, "attribute", "r").assign(
        rival="", synonym_q=fdr(build_test([], groups).compute_p_values())
    )
    parts = {"marginal": marginal}
    if covariates:
        test = build_test(covariates)
        p = test.compute_p_values()
        parts["conditional"] = build_rows(test.r, p).assign(
            q=fdr(p),
            rival=listing(covariates),
            synonym_q=fdr(build_test(covariates, groups).compute_p_values()),
        )

    preferred = [attributes.index(name) for name in covariates]
    selection = select_distinct_attributes(kernels, values, preferred, inference)
    selected = [attributes[index] for index in selection.selected]
    others = [[name for name in selected if name != attribute] for attribute in attributes]
    synonym_q = np.full(len(attributes), np.nan)
    for index in selection.selected:
        grouped_test = build_test(others[index], groups)
        synonym_q[index] = grouped_test.compute_familywise_p_values()[index]
    parts["distinct"] = build_rows(selection.r, selection.p).assign(
        q=selection.p, rival=[listing(names) for names in others], synonym_q=synonym_q
    )
    table = pd.concat(parts, names=["scope"]).reset_index("scope")
    if not can_check_synonyms:
        table["synonym_q"] = np.nan
    return table[list(R.decoding_tests.columns)].reset_index(drop=True)


def compute_conditional_weights(
    human: HumanData, covariates: Sequence[str], inference: Inference
) -> Tables:
    """Test whether the similarity judgments predict each attribute beyond `covariates`."""
    if human.judgments is None or not covariates:
        return {}
    order = np.argsort(human.scores.index.map(name_key))
    scores = human.scores.iloc[order]
    kernel = compute_distance_kernel(mean_rdm(human.judgments.in_order(order)))
    z_scores = standardize(scores[list(covariates)].to_numpy(float))
    powers = np.hstack([z_scores**power for power in range(1, WEIGHT_POLYNOMIAL_DEGREE + 1)])
    test = DecodingTest(kernel[None], scores.to_numpy(float), powers, inference)
    p = test.compute_p_values()
    table = pd.DataFrame({"attribute": scores.columns, "rival": listing(covariates)})
    return {R.conditional_weights: table.assign(r=test.r[:, 0], p=p, q=fdr(p))}
