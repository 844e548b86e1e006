"""What lesions do to the model's answers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from affectscope.neurons.report.accuracy import MEASURES
from affectscope.neurons.report.marks import (
    DROP,
    LESIONED,
    Coding,
    as_percent,
    estimates,
    in_order,
    row_panels,
    ticks_at,
)
from affectscope.page.charts import (
    around_zero,
    grid_columns,
    heatmap,
    intervals,
    key,
    label_grid,
    legend,
    map_figure,
    panel_grid,
    reference_line,
)
from affectscope.page.style import BLUE, DIVERGING, GREY, INK, VERMILION, new_figure, panel_title
from affectscope.page.wording import count, number

CONDITIONS = {"intact": (INK, "x"), "control": (GREY, "s"), "selective": (VERMILION, "D")}
MOST_SIZE_PANELS = 8


def by_attribute(effects: pd.DataFrame, coding: Coding) -> Figure:
    has_answers = "auc_drop" in effects and "answer_rate" in effects
    figure, axes = row_panels(effects["attribute"], [2, 1, 1] if has_answers else [1])
    estimates(axes[0], effects, "drop", coding, "attribute")
    axes[0].set_xlabel(DROP)
    keys = coding.keys()
    if has_answers:
        colors = coding.colors(effects["attribute"])
        reference_line(axes[1])
        intervals(axes[1], effects["auc_drop"], color=colors, marker="x")
        axes[1].set_xlabel("Drop in AUC")
        ticks_at(axes[2], effects["control_answer_rate"])
        intervals(axes[2], effects["answer_rate"], color=colors, marker="x")
        axes[2].set(xlabel="Answer rate", xlim=(-0.04, 1.04))
        as_percent(axes[2])
        keys.append(key("controls", GREY, "|"))
    legend(figure, keys, 6)
    return figure


def by_concept(effects: pd.DataFrame, accuracy: pd.DataFrame, coding: Coding) -> Figure:
    """`accuracy` has concept, condition, accuracy and, optionally, se."""
    figure, (left, right) = row_panels(effects["concept"], [1, 1])
    keys = []
    for condition, part in accuracy.groupby("condition", sort=False):
        rows = in_order(part, "concept", effects["concept"])
        color, marker = CONDITIONS.get(str(condition), CONDITIONS["control"])
        mean, error = rows["accuracy"], rows.get("se", np.nan)
        intervals(left, mean, mean - error, mean + error, color=color, marker=marker)
        keys.append(key(str(condition), color, marker))
    left.set_xlabel("Accuracy")
    as_percent(left)
    estimates(right, effects, "drop", coding, "concept")
    right.set_xlabel(DROP)
    legend(figure, keys + coding.fill_keys(), 5)
    return figure


def by_size(effects: pd.DataFrame, name: str, order: Sequence[str], coding: Coding) -> Figure:
    """The drop for each attribute or concept, in a panel for each size; as colours past eight."""
    sizes = effects.groupby("n_neurons")
    if len(sizes) > MOST_SIZE_PANELS:
        drops = effects.pivot(index=name, columns="n_neurons", values="drop").reindex(order)
        return _drop_map(drops.rename(columns=count), LESIONED)
    figure, axes = row_panels(order, [1] * len(sizes))
    ends = 100 * effects[["ci_low", "drop", "ci_high"]].to_numpy(float).ravel()
    ends = np.append(ends[np.isfinite(ends)], 0)
    for ax, (size, rows) in zip(axes, sizes, strict=True):
        estimates(ax, in_order(rows, name, order), "drop", coding, name)
        ax.update_datalim([(ends.min(), 0), (ends.max(), 0)])
        ax.set_title(f"N = {count(size)}")
    axes[len(axes) // 2].set_xlabel(DROP)
    legend(figure, coding.keys() if name == "attribute" else coding.fill_keys(), 6)
    return figure


def concept_by_attribute(
    drops: pd.DataFrame, concepts: Sequence[str], attributes: Sequence[str]
) -> Figure:
    table = drops.pivot(index="concept", columns="attribute", values="drop")
    return _drop_map(
        table.reindex(index=concepts, columns=attributes), "Attribute whose neurons were lesioned"
    )


def _drop_map(drops: pd.DataFrame, columns: str) -> Figure:
    figure = map_figure(drops)
    ax = figure.subplots()
    shown = 100 * drops
    heatmap(
        ax, shown, DROP, cmap=DIVERGING, limits=around_zero(shown), format=lambda v: number(v, 1)
    )
    ax.set_xlabel(columns)
    return figure


def accuracy_curves(effects: pd.DataFrame, intact: pd.Series) -> Figure:
    concepts = effects.sort_values("n_neurons", kind="stable").groupby("concept", sort=False)
    figure, axes = panel_grid(len(concepts), 7 if len(concepts) > 12 else 4, 1.1)
    columns = grid_columns(axes)
    levels = np.append(effects[["control_accuracy", "selective_accuracy"]], intact)
    for index, (ax, (concept, rows)) in enumerate(zip(axes, concepts, strict=True)):
        for condition in ("control", "selective"):
            color, marker = CONDITIONS[condition]
            ax.plot(
                rows["n_neurons"], rows[f"{condition}_accuracy"], color=color, marker=marker, ms=2
            )
        ax.axhline(intact.get(concept, np.nan), color=INK, linewidth=0.7, linestyle="--")
        ax.set_title(panel_title(concept, 15), size=8)
        ax.set_ylim(np.nanmin(levels) - 0.02, np.nanmax(levels) + 0.02)
        _outer_ticks(ax, left=index % columns == 0, bottom=index >= len(axes) - columns)
    label_grid(axes, LESIONED, "Accuracy")
    keys = [key(name, *CONDITIONS[name], line="-") for name in ("control", "selective")]
    legend(figure, [key("intact", INK, "", line="--"), *keys])
    return figure


def _outer_ticks(ax: Axes, left: bool, bottom: bool) -> None:
    for axis, shown, most in ((ax.yaxis, left, 4), (ax.xaxis, bottom, 2)):
        if shown:
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
        else:
            axis.set_ticks([])
    as_percent(ax, "y")


def masks(scores: pd.DataFrame) -> Figure:
    """Every mask's score: by size, or by depth where there is one size."""
    measures = [name for name in MEASURES if name in scores]
    sizes = np.unique(scores["n_neurons"])
    by_depth = len(sizes) == 1 and "depth" in scores
    figure = new_figure(2.9)
    for ax, measure in zip(
        figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True
    ):
        for condition, side in (("control", -0.17), ("selective", 0.17)):
            rows = scores[scores["condition"] == condition]
            spread = (rows.groupby("n_neurons").cumcount() % 7 - 3) * 0.03
            x = rows["depth"] if by_depth else sizes.searchsorted(rows["n_neurons"]) + side + spread
            color, marker = CONDITIONS[condition]
            ax.plot(
                x,
                rows[measure],
                marker,
                color=color,
                ms=3.5,
                alpha=0.75,
                mew=0,
                rasterized=len(rows) > 1000,
            )
        if not by_depth:
            turn = 90 if len(sizes) * len(measures) > 12 else 0
            ax.set_xticks(range(len(sizes)), [count(size) for size in sizes], rotation=turn)
        ax.set(
            xlabel="Depth (0 first layer, 1 last)" if by_depth else LESIONED,
            ylabel=MEASURES[measure],
        )
        if measure != "auc":
            as_percent(ax, "y")
    legend(figure, [key(f"{name} mask", *CONDITIONS[name]) for name in ("control", "selective")])
    return figure


def dose_response(table: pd.DataFrame, measure: str) -> Figure:
    table = table.sort_values("dose", kind="stable")
    controls = table[table["condition"] == "control"].groupby("mask")
    curves = [rows[["dose", measure]].to_numpy(float) for _, rows in controls]
    attributes = table[table["condition"] == "selective"].groupby("attribute", sort=False)
    figure, axes = panel_grid(len(attributes), 5, 1.3, sharex=True, sharey=True)
    for ax, (attribute, rows) in zip(axes, attributes, strict=True):
        reference_line(ax, 1)
        lines = LineCollection(curves, colors=GREY, alpha=0.3, linewidths=0.6)
        ax.add_collection(lines).set_rasterized(len(curves) > 50)
        ax.plot(rows["dose"], rows[measure], color=BLUE, marker="o", markersize=3)
        ax.set_title(panel_title(attribute))
    if measure != "auc":
        as_percent(axes[0], "y")
    label_grid(axes, "Dose (1 is intact)", MEASURES[measure])
    legend(
        figure,
        [key("the attribute's neurons", BLUE, line="-"), key("a control mask", GREY, "", line="-")],
    )
    return figure
