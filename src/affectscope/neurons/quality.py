"""Checks of a run's measurements. Where one fails, a test that finds nothing shows nothing."""

import math
from collections.abc import Mapping

import pandas as pd

from affectscope.neurons.results import NeuronResults as R

MIN_NAMING_AUC = 0.6
MIN_ACCURACY = 0.55
MIN_VECTOR_RELIABILITY = 0.2
MIN_ICC = 0.5


def is_near_chance(tables: Mapping[str, pd.DataFrame]) -> bool:
    """Whether the intact model is close to chance, or within two standard errors of it."""
    if R.naming in tables:
        return bool(tables[R.naming]["auc"].mean() < MIN_NAMING_AUC)
    if R.accuracy not in tables:
        return False
    means = tables[R.accuracy].groupby("concept").mean(numeric_only=True)
    se = math.sqrt((0.25 / means["n"]).sum()) / len(means) if "n" in means else 0
    return bool(means["accuracy"].mean() <= max(MIN_ACCURACY, 0.5 + 2 * se))


def has_unreliable_vectors(tables: Mapping[str, pd.DataFrame]) -> bool:
    if R.layer_rsa not in tables:
        return False
    return bool(tables[R.layer_rsa]["reliability"].max() < MIN_VECTOR_RELIABILITY)


def list_unreliable_attributes(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    reliability = tables[R.reliability]
    return list(reliability.loc[reliability["icc"] < MIN_ICC, "attribute"])


def explain_weak_model(tables: Mapping[str, pd.DataFrame]) -> str:
    """Return why null results about the model are uninformative, or "" if they are informative."""
    if is_near_chance(tables):
        return "The model is close to chance on the task."
    if has_unreliable_vectors(tables):
        return "The model's vectors of the concepts are unreliable."
    return ""
