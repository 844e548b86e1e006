"""Whether the model does best on the concepts whose labels people agree on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from affectscope.data.names import match_names, name_key
from affectscope.data.numbers import is_code, numbers
from affectscope.data.origin import refuse, where
from affectscope.data.settings import Table
from affectscope.data.table import names, read_table
from affectscope.data.texts import split_labels
from affectscope.errors import InputError
from affectscope.neurons.imported import rows_of
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.settings import Inference
from affectscope.stats.permutation import MIN_CONCEPTS, p_value, shuffles
from affectscope.stats.reliability import cohen_kappa

UNCLEAR = "example_very_unclear"
"""GoEmotions' mark on a judgment whose rater gave no label."""


def agreement_tables(kappas: pd.Series, accuracy: pd.DataFrame, inference: Inference) -> Tables:
    """Each concept's kappa beside its accuracy over seeds, and their correlation."""
    by_concept = accuracy.groupby("concept", sort=False)["accuracy"]
    table = by_concept.agg(accuracy="mean", accuracy_sd="std")
    table.insert(0, "kappa", kappas)
    known = table.dropna(subset=["kappa", "accuracy"])
    test = correlation_test(known["kappa"].to_numpy(), known["accuracy"].to_numpy(), inference)
    return {
        R.agreement: table.reset_index(),
        R.agreement_correlation: pd.DataFrame([test | {"n": len(known)}]),
    }


def correlation_test(x: np.ndarray, y: np.ndarray, inference: Inference) -> dict[str, float]:
    """Pearson's r, Fisher's interval, and a one-sided p from shuffling the concepts."""
    if len(x) < MIN_CONCEPTS or not np.ptp(x) or not np.ptp(y):
        return dict.fromkeys(("r", "ci_low", "ci_high", "p"), np.nan)
    x, y = ((values - values.mean()) / values.std() for values in (x, y))
    r = np.clip(x @ y / len(x), -1, 1)
    null = x[shuffles(len(x), inference.permutations, inference.seed)] @ y / len(x)
    with np.errstate(divide="ignore"):
        low, high = np.tanh(
            np.arctanh(r) + ndtri(inference.alpha / 2) * np.array([1, -1]) / np.sqrt(len(x) - 3)
        )
    return {"r": float(r), "ci_low": low, "ci_high": high, "p": float(p_value(r, null))}


def read_kappas(source: Table | str | Path, concepts: Sequence[str]) -> pd.Series:
    """Each concept's kappa: as the table gives it, or computed from each rater's labels."""
    frame = read_table(source, optional=["concept", "label", "kappa", "id", "text", "participant"])
    if "kappa" in frame and "concept" in frame:
        return _given_kappas(rows_of(frame, concepts))
    if "id" not in frame and "text" not in frame:
        raise InputError(
            f"{where(frame)} needs the columns concept and kappa, or each rater's labels beside a"
            ' column id or text. Name yours in the study file: columns = { kappa = "..." }.'
        )
    if UNCLEAR in frame:
        frame = frame[~is_code(frame[UNCLEAR], ["true"])]
    key = "id" if "id" in frame else "text"
    refuse(frame, frame[key] == "", f"the {key} is empty")
    texts = pd.factorize(frame[key])[0]
    ticks = _ticks(frame, concepts).set_axis(texts)
    if "participant" in frame:
        # Sorting makes the same person the first rater of every text that two people share.
        ticks = ticks.groupby([texts, names(frame, "participant").to_numpy()]).max().droplevel(1)
    if ticks.index.is_unique:
        raise InputError(f"{where(frame)}: no text has two raters, so there is no agreement.")
    return pd.Series(cohen_kappa(ticks.index.to_numpy(), ticks.to_numpy()), index=list(concepts))


def _given_kappas(frame: pd.DataFrame) -> pd.Series:
    kappas = numbers(frame, "kappa")
    refuse(frame, kappas.abs() > 1, "kappa must lie between -1 and 1")
    refuse(frame, frame["concept"].duplicated(), "this concept came before")
    return kappas.set_axis(frame["concept"])


def _ticks(frame: pd.DataFrame, concepts: Sequence[str]) -> pd.DataFrame:
    """Which concepts each row names: in a column of labels, or in a column for each."""
    places = {"where": "the ratings", "reference_where": where(frame)}
    if column := next((name for name in ("label", "concept") if name in frame), None):
        labels = frame[column].map(split_labels).explode().fillna("").map(name_key)
        match_names(concepts, labels.unique(), **places)
        return pd.DataFrame({c: (labels == name_key(c)).groupby(level=0).any() for c in concepts})
    ticks = {}
    for concept, column in match_names(concepts, frame.columns, **places).items():
        ticks[concept] = is_code(frame[column], ["1", "x"])
        known = pd.Series(ticks[concept] | is_code(frame[column], ["0", ""]), frame.index)
        refuse(frame, ~known, f"the cell in the column {column!r} must be 0 or 1")
    return pd.DataFrame(ticks)
