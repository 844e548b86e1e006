"""The paper's numbers beside those that its procedures give on this study's data."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.data.locate import locate
from affectscope.neurons.published.paper import main_size, printed
from affectscope.neurons.results import NeuronResults as R
from affectscope.neurons.rsa import top_neurons
from affectscope.settings import PUBLIC

Tables = Mapping[str, pd.DataFrame]


class Row(NamedTuple):
    quantity: str
    paper: float
    ours: float
    detail: bool = False
    """One of the many values in a table or figure, rather than a headline."""


def reproduction(
    tables: Tables, tau: xr.DataArray, accuracy: pd.DataFrame | None, lesions: pd.DataFrame | None
) -> pd.DataFrame:
    sections = {
        "Human data": [*_participants(tables), *_attribute_values(tables)],
        "Accuracy": [] if accuracy is None else [*_accuracy(accuracy, tables)],
        "The authors' released files": [*_released(tables[R.attribute_scores], tau)],
        "Lesions": [] if lesions is None else [*_lesions(lesions, tables), *_dips(tables)],
        "Weights and lesions": [*_weight_effect(tables)],
    }
    rows = [(*row, section) for section, found in sections.items() for row in found]
    table = pd.DataFrame(rows, columns=[*Row._fields, "section"])
    return table.astype({"paper": float, "ours": float, "detail": bool})


def _participants(tables: Tables) -> Iterator[Row]:
    for name, *counts in tables[R.participants][["table", "kept", "excluded"]].to_numpy():
        for word, paper, ours in zip(
            ("kept", "excluded"), printed()["participants"].get(name, ()), counts, strict=False
        ):
            yield Row(f"Participants {word}: {name}", paper, ours)
    if R.components in tables:
        kept = tables[R.components]["kept"].sum()
        yield Row("Appraisal components", printed()["appraisal_components"], kept)


def _attribute_values(tables: Tables) -> Iterator[Row]:
    paper = printed()["attributes"]
    for table, column, key, label in (
        ("reliability", "icc", "icc", "ICC (Fig S4)"),
        (R.published_weights, "tau", "weight", "Weight (Fig 4b)"),
    ):
        if table in tables:
            for name, value in tables[table][["attribute", column]].to_numpy():
                if name in paper:
                    yield Row(f"{label}: {name}", paper[name][key], value, detail=True)
    if R.published_weights in tables:
        count = tables[R.published_weights]["significant"].sum()
        yield Row("Attributes with a weight (Fig 4b)", printed()["weighty_attributes"], count)


def _accuracy(accuracy: pd.DataFrame, tables: Tables) -> Iterator[Row]:
    paper = printed()
    ours = accuracy.groupby("concept")["accuracy"].agg(["mean", "std"])
    paper_mean = np.mean([mean for mean, _ in paper["accuracy"].values()]) / 100
    yield Row("Mean accuracy (Table S1)", paper_mean, ours["mean"].mean())
    yield Row("Lowest accuracy of an emotion", paper["lowest_accuracy"], ours["mean"].min())
    yield Row("Highest accuracy of an emotion", paper["highest_accuracy"], ours["mean"].max())
    if R.agreement_correlation in tables:
        r = tables[R.agreement_correlation]["r"].iloc[0]
        yield Row("r of accuracy with raters' kappa (Fig S1)", paper["kappa_r"], r)
    for concept in ours.index.intersection(list(paper["accuracy"])):
        for label, percent, value in zip(
            ("Accuracy", "SD of accuracy"),
            paper["accuracy"][concept],
            ours.loc[concept],
            strict=True,
        ):
            yield Row(f"{label} (Table S1): {concept}", round(percent / 100, 3), value, detail=True)


def _released(scores: pd.DataFrame, tau: xr.DataArray) -> Iterator[Row]:
    """Our scores and neurons against the authors' own, if the study has the paper's design."""
    paper, ours = printed(), scores.set_index("concept")
    if set(ours.index) != set(paper["accuracy"]) or set(ours) != set(paper["attributes"]):
        return
    theirs = pd.read_csv(locate(f"{PUBLIC}li2023/attribute_scores.csv"), index_col="emotion")
    yield Row(
        "Largest difference from their attribute scores", 0, (ours - theirs).abs().max(axis=None)
    )
    if tau.sizes["neuron"] != paper["n_neurons"]:
        return
    ranks = pd.read_csv(locate(f"{PUBLIC}li2023/neuron_ranks.csv.gz"), index_col="neuron")
    n = paper["main_size"]
    shares = {
        name: np.isin(
            ranks[name].nsmallest(n).index, top_neurons(tau.sel(attribute=name).to_numpy(), n)
        ).mean()
        for name in ours
    }
    label = f"of their top {n:,} neurons among ours"
    yield Row(f"Smallest share {label}", 1, min(shares.values()))
    for name, share in shares.items():
        yield Row(f"Share {label}: {name}", 1, share, detail=True)


def _lesions(scores: pd.DataFrame, tables: Tables) -> Iterator[Row]:
    paper = printed()
    selective = scores[scores["condition"] == "selective"]
    sizes = set(selective["n_neurons"])
    size, all_sizes = main_size(sizes), sizes == set(paper["sizes"])
    yield Row("Selective lesion runs", paper["selective_runs"], len(selective))
    for unit, table, main, supplement in (
        ("emotions", R.published_concept_effects, "3b", "S9"),
        ("attributes", R.published_attribute_effects, "4a", "S10"),
    ):
        starred = tables[table][tables[table]["significant"]]
        count = (starred["n_neurons"] == size).sum()
        label = f"Asterisks on {unit}"
        yield Row(f"{label}, {_at(size)} (Fig {main})", paper["asterisks"][main], count)
        if all_sizes:
            quantity = f"{label}, all sizes (Fig {supplement})"
            yield Row(quantity, paper["asterisks"][supplement], len(starred))
    if all_sizes:
        count = (
            tables[R.published_attribute_effects].groupby("attribute")["significant"].any().sum()
        )
        yield Row(
            "Attributes with an asterisk at any size", paper["contributing_attributes"], count
        )


def _dips(tables: Tables) -> Iterator[Row]:
    paper, dips = printed(), tables[R.published_dips]
    yield Row("Smallest p of the dip tests (Table S2)", paper["smallest_dip_p"], dips["p"].min())
    for name, size, dip, p in dips[["attribute", "n_neurons", "dip", "p"]].to_numpy():
        if name in paper["dips"] and size in paper["sizes"]:
            at, case = paper["sizes"].index(size), f"(Table S2): {name}, {size:,} neurons"
            yield Row(f"Dip {case}", paper["dips"][name][at], dip, detail=True)
            yield Row(f"p of the dip {case}", paper["dip_p"][name][at], p, detail=True)


def _weight_effect(tables: Tables) -> Iterator[Row]:
    if R.published_weight_effect in tables:
        effect = tables[R.published_weight_effect].set_index("n_neurons")
        size, paper = main_size(effect.index), printed()
        case = f"{_at(size)} (Fig 4c)"
        yield Row(f"r of drop with weight, {case}", paper["weight_r"], effect["r"][size])
        # The paper's t is negative because it flips the sign of the drop.
        yield Row(f"Size of its t, {case}", abs(paper["weight_t"]), abs(effect["t"][size]))


def _at(size: int) -> str:
    paper = printed()["main_size"]
    return f"{size:,} neurons" + ("" if size == paper else f" against the paper's {paper:,}")
