"""A comparison's figures and tables. Each table has a column `run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from affectscope.neurons.report.evidence import effect_columns
from affectscope.neurons.report.interventions import AXES, NOUNS
from affectscope.neurons.report.marks import DROP, POINTS, as_percent, in_order
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Plot, Section, Table
from affectscope.page.charts import (
    intervals,
    key,
    label_grid,
    legend,
    name_rows,
    panel_grid,
    reference_line,
)
from affectscope.page.results import Column
from affectscope.page.style import GREY, MARKERS, PALETTE, ROW, labels, new_figure, panel_title
from affectscope.page.wording import coefficient, listing, percent, sentences

RUN = {"run": Column("Run")}
LEVEL = {"ci_level": Column("Interval", partial(percent, digits=0))}
DEPTH = {"depth": Column("Depth", coefficient)}
DEPTH_AXIS = "Depth (0 first layer, 1 last)"


@dataclass(frozen=True)
class Comparison:
    tables: Mapping[str, pd.DataFrame]
    """A table is empty if no run has what it needs."""
    names: Sequence[str]
    banners: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each banner's topic, the runs that it is about."""

    def stamp(self, rows: pd.DataFrame) -> str:
        """Only the banners of the runs that are shown, naming them unless they are all."""
        shown, stamps = list(rows["run"].unique()), []
        for topic, runs in self.banners.items():
            if some := [run for run in shown if run in runs]:
                stamps.append(
                    topic if some == shown else f"{topic}: {listing(labels(some), 3)} only"
                )
        return " · ".join(stamps)

    def plot(
        self,
        source: str,
        title: str,
        caption: str,
        draw: partial[Figure],
        only: tuple[str, str] | None = None,
    ) -> list[Block]:
        """`draw` takes the rows and the runs' names. `only` is a column and the value to keep."""
        rows, name = self.tables[source], source
        if only and len(rows):
            rows, name = rows[rows[only[0]] == only[1]], f"{source}_{only[1]}"
        if rows.empty:
            return []
        absent = [run for run in self.names if run not in set(rows["run"])]
        caption = sentences(
            caption, f"There are no such results for {listing(absent)}." * bool(absent)
        )
        return [
            Plot(name, title, caption, partial(draw, rows, self.names), [source], self.stamp(rows))
        ]

    def table(
        self, source: str, title: str, caption: str, columns: dict[str, Column]
    ) -> list[Block]:
        if (rows := self.tables[source]).empty:
            return []
        return [Table(title, caption, rows, RUN | columns, [source], self.stamp(rows))]


def topics(runs: Comparison) -> list[Section]:
    return [
        Section("accuracy", "Inferring the concepts", _scores(runs)),
        Section("layers", "What each layer represents", _layers(runs)),
        Section("interventions", "What the model needs", _interventions(runs)),
        Section("neurons", "Neurons that mirror the attributes", _neurons(runs)),
        Section("lesions", "Lesions", _lesions(runs)),
        Section("weights", "Weights in similarity judgments", _weights(runs)),
        Section("link", "Do the effects follow the weights?", _link(runs)),
    ]


def _dots(unit: str, value: str, label: str) -> partial[Figure]:
    return partial(dots, unit=unit, value=value, label=label)


def _scores(runs: Comparison) -> list[Block]:
    auc = "AUC is the chance that a name scores higher on one of its own texts than on another."
    return [
        *runs.plot(
            "template_scores",
            "How well each concept of the dev texts is named",
            auc,
            _dots("concept", "dev_auc", "Dev AUC"),
        ),
        *runs.plot("naming", "How well each concept is named", auc, _dots("concept", "auc", "AUC")),
        *runs.plot(
            "accuracy",
            "Accuracy for each concept",
            "Means over seeds.",
            _dots("concept", "accuracy", "Accuracy"),
        ),
    ]


def _layers(runs: Comparison) -> list[Block]:
    depth = (
        "Models differ in their number of layers, so each layer is placed by its relative depth."
    )
    filled = "Dots mark the layers with evidence."
    best = "The best of many layers runs a little high. Each p allows for that choice."
    blocks = runs.plot(
        "layer_decoding",
        "How well each layer predicts each attribute",
        sentences(depth, filled),
        partial(layer_curves, unit="attribute", value="r", label="Held-out r"),
    )
    targets = {"similarity": "the similarity judgments", "brain": "each brain region"}
    for kind, target in targets.items():
        draw = partial(layer_curves, unit="target", value="tau", label="Kendall's tau")
        blocks += runs.plot(
            "layer_rsa", f"Each layer against {target}", filled, draw, ("kind", kind)
        )
    title = "Held-out prediction in the best layer"
    decoding = R.layer_decoding.shown("attribute layer") | DEPTH | R.layer_decoding.shown("r p q")
    rsa = R.layer_rsa.shown("target layer") | DEPTH | R.layer_rsa.shown("tau ci_low ci_high p q")
    return [
        *blocks,
        *runs.plot("best_decoding", title, best, _dots("attribute", "r", "Held-out r")),
        *runs.table("best_decoding", title, best, decoding),
        *runs.table("best_rsa", "Distances in the best layer", best, rsa),
    ]


def _interventions(runs: Comparison) -> list[Block]:
    caption = (
        "Evidence means beating the run's own controls, so an interval above 0 is not enough. A "
        "model that tracks an attribute better has more to lose: see the intact tracking in the "
        "table."
    )
    blocks: list[Block] = []
    for method, noun in NOUNS.items():
        draw = _dots("attribute", "effect", AXES[method])
        blocks += runs.plot(
            "interventions", f"The effect of {noun}", caption, draw, ("method", method)
        )
    columns = R.interventions.shown(
        "attribute method tracking effect ci_low ci_high n_controls p q"
    )
    return [*blocks, *runs.table("interventions", "The interventions", "", columns)]


def _neurons(runs: Comparison) -> list[Block]:
    title = "How well the top neurons mirror each attribute"
    caption = (
        "Each run's own chance level is subtracted, since it depends on the model and the number "
        "of neurons."
    )
    draw = _dots("attribute", "above_chance", "Mean rho of the top neurons, above chance")
    columns = R.attribute_rsa.shown("attribute n_neurons mean_top_rho chance_rho p q")
    return [
        *runs.plot("attribute_rsa", title, caption, draw),
        *runs.plot(
            "depth", "Where the top neurons lie", "Means over attributes.", partial(depth_profiles)
        ),
        *runs.table("attribute_rsa", title, "", columns),
    ]


def _lesions(runs: Comparison) -> list[Block]:
    title = "The cost of lesioning each attribute's neurons"
    caption = "Each run against its own controls. The table gives the intervals' levels."
    columns = effect_columns(R.attribute_effects, 1) | LEVEL
    return [
        *runs.plot("attribute_effects", title, caption, _dots("attribute", "drop", DROP)),
        *runs.table("attribute_effects", title, "Drops are in percentage points.", columns),
    ]


def _weights(runs: Comparison) -> list[Block]:
    caption = "The weights come from the ratings and judgments alone, not from the model."
    draw = _dots("attribute", "tau", "Weight (tau)")
    return runs.plot("attribute_weights", "Each attribute's weight", caption, draw)


def _link(runs: Comparison) -> list[Block]:
    drops = R.weight_effect.shown("n_neurons r ci_low ci_high p p_any_size") | LEVEL
    effects = R.intervention_link.shown("method raw_r r ci_low ci_high p q") | LEVEL
    held = "Over attributes, with redundancy and the intact tracking held constant."
    return [
        *runs.table("intervention_link", "The correlation of effect with weight", held, effects),
        *runs.table(
            "weight_effect",
            "The correlation of drop with weight",
            "Over attributes, with redundancy held constant.",
            drops,
        ),
    ]


def dots(table: pd.DataFrame, runs: Sequence[str], unit: str, value: str, label: str) -> Figure:
    """A row for each concept or attribute, and in it a mark for each run."""
    names, scale, looks = list(table[unit].unique()), POINTS.get(value, 1), _looks(table, runs)
    figure = new_figure(
        max(len(names), 5) * max(ROW, 0.1 * len(looks) + 0.05) + 0.9 + 0.06 * len(looks)
    )
    ax = figure.subplots()
    name_rows(ax, names)
    shifts = (np.arange(len(looks)) - (len(looks) - 1) / 2) * 0.7 / len(looks)
    keys = []
    for (run, name, color, marker), shift in zip(looks, shifts, strict=True):
        rows = in_order(table[table["run"] == run], unit, names)
        ends = [scale * rows[end] if end in rows else None for end in ("ci_low", "ci_high")]
        filled = rows["evidence"].eq(True) if "evidence" in rows else True
        intervals(
            ax, scale * rows[value], ends[0], ends[1], filled, color, marker=marker, shift=shift
        )
        keys.append(key(name, color, marker))
    if "evidence" in table:
        keys.append(key("hollow: does not pass", filled=False))
    reference_line(ax, 0.5 if value in ("accuracy", "auc", "dev_auc") else 0)
    if value == "accuracy":
        as_percent(ax)
    ax.set_xlabel(label)
    legend(figure, keys, 3)
    return figure


def layer_curves(
    table: pd.DataFrame, runs: Sequence[str], unit: str, value: str, label: str
) -> Figure:
    panels, looks = table.groupby(unit, sort=False), _looks(table, runs)
    height = 2.2 if len(panels) == 1 else 1.4
    figure, axes = panel_grid(len(panels), 4, height, sharex=True, sharey=True)
    for ax, (title, own) in zip(axes, panels, strict=True):
        ax.axhline(0, color=GREY, linewidth=0.5)
        for run, _, color, marker in looks:
            rows = own[own["run"] == run]
            # A lone layer has no line, so it needs its dot even without evidence.
            face = color if len(rows) > 1 or rows["evidence"].all() else "white"
            marked = list(rows["evidence"] | (len(rows) == 1))
            ax.plot(
                rows["depth"],
                rows[value],
                c=color,
                marker=marker,
                ms=2.5,
                mfc=face,
                markevery=marked,
            )
        ax.set(title=panel_title(title), xticks=[0, 0.5, 1])
    label_grid(axes, DEPTH_AXIS, label)
    legend(figure, [key(name, color, marker, line="-") for _, name, color, marker in looks], 3)
    return figure


def depth_profiles(table: pd.DataFrame, runs: Sequence[str]) -> Figure:
    figure = new_figure(2.9 + 0.06 * len(runs))
    ax = figure.subplots()
    keys = []
    for run, name, color, marker in _looks(table, runs):
        rows = table[table["run"] == run]
        ax.plot(rows["depth"], rows["share_of_layer"], color=color, marker=marker, markersize=3.5)
        keys.append(key(name, color, marker, line="-"))
    ax.set(xlabel=DEPTH_AXIS, ylabel="Share of the layer in a top set", ylim=(0, None))
    as_percent(ax, "y")
    legend(figure, keys, 3)
    return figure


def _looks(table: pd.DataFrame, runs: Sequence[str]) -> list[tuple[str, str, str, str]]:
    """Of the runs in the table. A run looks the same in every figure."""
    looks = zip(runs, labels(runs), cycle(PALETTE), cycle(MARKERS[:-1]), strict=False)
    return [look for look in looks if look[0] in set(table["run"])]
