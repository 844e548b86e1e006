"""The attributes that the conditional tests hold constant."""

import numpy as np
import pandas as pd

from affectscope.data.names import match_names, name_key
from affectscope.neurons.settings import NeuronInference
from affectscope.stats.covariates import compute_redundancy

MIN_CORRELATION = 0.3
"""The default holds an attribute constant only if another correlates this much with it."""


def select_covariates(scores: pd.DataFrame, inference: NeuronInference) -> list[str]:
    """Return `inference.covariates` as columns of `scores`. The default uses the ratings alone."""
    if inference.covariates != "auto":
        spellings = match_names(
            inference.covariates,
            scores.columns,
            where="inference.covariates",
            reference_where="the ratings",
        )
        return list(dict.fromkeys(spellings.values()))
    scores = scores[sorted(scores, key=name_key)]
    correlations = np.abs(scores.corr().to_numpy() - np.eye(scores.shape[1]))
    eligible = correlations.max(axis=1) >= MIN_CORRELATION
    redundancy = compute_redundancy(scores.to_numpy(float)).round(9)
    return [scores.columns[np.argmax(redundancy * eligible)]] if eligible.any() else []
