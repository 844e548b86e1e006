"""Whether the model predicts an attribute better than baselines that know only words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from affectscope.neurons.geometry import States, places
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.decoding import compute_gram_matrices, pool_upper_layers
from affectscope.stats.gain import compare_kernels
from affectscope.stats.permutation import fdr

SHUFFLED_WORDS = "shuffled words"
UNTRAINED_MODEL = "untrained model"
HIDDEN_NAMES = "hidden names"
"""Not a word baseline: its gain is how much the prediction owes to the concepts' own names."""
MATCHED = "matched texts"
"""The trained model on the unchanged texts that the three controls use."""
MIN_CONCEPTS = 8


def compute_baseline_gains(
    states: States,
    baselines: Mapping[str, np.ndarray],
    controls: Mapping[str, np.ndarray],
    scores: pd.DataFrame,
    inference: Inference,
) -> Tables:
    """Return the table `baseline_gains`, if there is a baseline and there are enough concepts.

    `baselines` are [concept, unit] and `controls` are [layer, concept, unit], with the concepts of
    `states`. Layers are pooled, so that none is selected.
    """
    if not baselines or len(scores) < MIN_CONCEPTS:
        return {}

    def pool(vectors: np.ndarray) -> np.ndarray:
        return pool_upper_layers(compute_gram_matrices(vectors))

    model_kernel = pool(states.vectors.mean(axis=0))
    pairs = {name: (model_kernel, pool(vectors[None])) for name, vectors in baselines.items()}
    kernels = {name: pool(vectors) for name, vectors in controls.items()}
    matched_kernel = kernels.pop(MATCHED, model_kernel)
    pairs |= {name: (matched_kernel, kernel) for name, kernel in kernels.items()}
    values = scores.iloc[places(states.concepts, scores.index)].to_numpy(float)
    parts = []
    for name, (kernel, baseline_kernel) in pairs.items():
        test = compare_kernels(kernel, baseline_kernel, values, inference.alpha)
        columns = {"baseline": name, "attribute": scores.columns, **test, "q": fdr(test["p"])}
        parts.append(pd.DataFrame(columns))
    return {R.baseline_gains: pd.concat(parts, ignore_index=True)}
