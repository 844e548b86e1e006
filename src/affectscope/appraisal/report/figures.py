"""The appraisal report's figures. Each draws a table and computes nothing."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from affectscope.appraisal.results import INPUTS, is_evidence
from affectscope.page import charts
from affectscope.page.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    PALE,
    PALETTE,
    ROW,
    SEQUENTIAL,
    VERMILION,
    labels,
    panel_title,
)

INPUT_COLORS = dict(zip(INPUTS, (BLUE, VERMILION, GREEN), strict=True))
MOST_NAMED_EMOTIONS = 40


def accuracy(prediction: pd.DataFrame) -> Figure:
    models = prediction[prediction["role"] != "chance"]
    names = models["features"].unique()
    figure = charts.rows_figure(len(names), extra=1.3)
    ax, keys = figure.subplots(), []
    for (given, color), marker in zip(INPUT_COLORS.items(), MARKERS, strict=False):
        if len(rows := models[models["input"] == given].set_index("features")):
            rows = rows.reindex(names)
            ends = rows["ci_low"], rows["ci_high"]
            shift = {"text": -0.12, "text+appraisals": 0.12}.get(given, 0)
            charts.intervals(ax, rows["accuracy"], *ends, color=color, marker=marker, shift=shift)
            keys.append(charts.key(f"From {INPUTS[given]}", color, marker))
    charts.name_rows(ax, names)
    ax.set_yticks(range(len(names)), names)  # these are our own names, and must stay whole
    charts.reference_line(ax, prediction.loc[prediction["role"] == "chance", "accuracy"].item())
    ax.set(xlim=(0, 1.01), xlabel="Accuracy on held-out stories")
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    charts.legend(figure, [*keys, charts.key("Chance", GREY, "", line="-")])
    return figure


def appraisal_errors(errors: pd.DataFrame) -> Figure:
    shown = {
        "default": ("default", BLUE, "o"),
        "readers together": ("Readers' mean", VERMILION, "s"),
        "chance": ("Always the training mean", GREY, "D"),
    }
    table = errors.pivot(index="appraisal", columns="features", values="rmse").sort_values(
        "default"
    )
    figure = charts.rows_figure(len(table))
    ax, keys = figure.subplots(), []
    for features, (label, color, marker) in shown.items():
        if features in table:
            charts.intervals(ax, table[features], color=color, marker=marker)
            keys.append(charts.key(label, color, marker))
    charts.name_rows(ax, table.index)
    ax.set(xlabel="Root mean squared error, in points of the rating scale", xlim=(0, None))
    charts.legend(figure, keys)
    return figure


def _matrices(
    matrices: dict[str, pd.DataFrame], columns: int, label: str, top: float, cmap: str
) -> Figure:
    columns = min(columns, len(matrices))
    height = min(3.6, 6.3 / columns)
    figure, axes = charts.panel_grid(len(matrices), columns, height)
    columns = charts.grid_columns(axes)  # four panels make two rows of two
    for number, (ax, (name, matrix)) in enumerate(zip(axes, matrices.items(), strict=True)):
        image = ax.imshow(matrix.to_numpy(float), cmap, interpolation="nearest", clim=(0, top))
        ax.set_title(panel_title(name, 72 // columns))
        names = labels(matrix.index) if len(matrix) <= MOST_NAMED_EMOTIONS else []
        size = min(8, 48 * height / len(matrix))
        at_left = names if number % columns == 0 else []
        below = names if number >= len(axes) - columns else []
        ax.set_yticks(range(len(at_left)), at_left, size=size)
        ax.set_xticks(range(len(below)), below, size=size, rotation=90)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    charts.colour_bar(image, axes, label)
    return figure


def confusions(confusion: pd.DataFrame) -> Figure:
    matrices = {
        str(name): rows.pivot(index="emotion", columns="answer", values="share")
        for name, rows in confusion.groupby("features", sort=False)
    }
    figure = _matrices(matrices, 2, "Share of the row's stories", 1, "Blues")
    figure.supxlabel("Answer")
    figure.supylabel("The story's emotion")
    return figure


def rdms(table: pd.DataFrame, column: str, emotions: list[str]) -> Figure:
    ranked = table.assign(rank=table.groupby(column)["distance"].rank(pct=True) * 100)
    matrices = {
        str(name): rows.pivot(index="emotion_a", columns="emotion_b", values="rank").loc[
            emotions, emotions
        ]
        for name, rows in ranked.groupby(column, sort=False)
    }
    return _matrices(matrices, 3, "Dissimilarity (percentile)", 100, SEQUENTIAL)


def taus(table: pd.DataFrame, alpha: float, label: str) -> Figure:
    """A panel for each region. Any noise ceiling is a band."""
    regions, spaces = table.groupby("region", sort=False), table["features"].unique()
    figure, axes = charts.panel_grid(len(regions), 4, len(spaces) * ROW + 0.5, sharex=True)
    for number, (ax, (region, rows)) in enumerate(zip(axes, regions, strict=True)):
        colors = [PALETTE[0] if name == "default" else INK for name in spaces]
        passes = is_evidence(rows, alpha)
        charts.intervals(ax, rows["tau"], rows["ci_low"], rows["ci_high"], passes, colors)
        if "ceiling_lower" in rows:
            ax.axvspan(*rows[["ceiling_lower", "ceiling_upper"]].iloc[0], color=PALE, zorder=0)
        charts.name_rows(ax, spaces)
        charts.reference_line(ax)
        ax.tick_params(labelleft=number % charts.grid_columns(axes) == 0)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.set_title(panel_title(region))
    figure.supxlabel(label)
    return figure
