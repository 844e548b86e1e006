"""Each attribute's weight in people's similarity judgments."""

import numpy as np
import pandas as pd

from affectscope.neurons.human import HumanData
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.judgments import (
    Judgments,
    defined_mean,
    group_ceiling,
    judged_tau,
    mean_rdm,
    participant_ceiling,
    resampled_taus,
    tau_test,
)
from affectscope.stats.partial import partial_rho
from affectscope.stats.permutation import fdr, interval
from affectscope.stats.rdm import score_rdms


def attribute_weights(human: HumanData, inference: Inference) -> Tables:
    """The tables `attribute_weights` and `noise_ceiling`, or none without similarity judgments."""
    if human.judgments is None:
        return {}
    judgments, models = human.judgments, score_rdms(human.scores)
    mean = mean_rdm(judgments)
    tau, p = tau_test(mean, models, inference, refine=True)
    resampled = resampled_taus(judgments, models, inference.bootstraps, inference.seed)
    own_taus = np.array([judged_tau(own, models[:, cells]) for cells, own in judgments])
    weights = pd.DataFrame(
        {
            "attribute": human.scores.columns,
            "tau": tau,
            **interval(resampled, inference.alpha),
            "p": p,
            "q": fdr(p),
            "unique": partial_rho(mean, human.scores),
            "participant_tau": defined_mean(own_taus) if len(judgments) > 1 else np.nan,
        }
    )
    return {R.attribute_weights: weights, R.noise_ceiling: _noise_ceiling(judgments, inference)}


def _noise_ceiling(judgments: Judgments, inference: Inference) -> pd.DataFrame:
    _, judges = judgments.totals()
    group = single = (np.nan, np.nan)
    if judges.max() > 1:
        group, single = group_ceiling(judgments, inference.seed), participant_ceiling(judgments)
    row = {
        "lower": group[0],
        "upper": group[1],
        "participant_lower": single[0],
        "participant_upper": single[1],
        "n_participants": len(judgments),
        "n_pairs": len(judges),
        "n_unjudged_pairs": int(np.sum(judges == 0)),
        "share_judged": judges.mean() / len(judgments),
    }
    return pd.DataFrame([row])
