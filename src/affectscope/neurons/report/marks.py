"""Marks that the neuron study's figures share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from affectscope.neurons.results import NeuronResults as R
from affectscope.page.charts import intervals, key, name_rows, reference_line, rows_figure
from affectscope.page.style import BLUE, GREY, PALETTE, labels
from affectscope.page.wording import level

DROP = "Drop in accuracy (points)"
LESIONED = "Neurons lesioned"
POINTS = {"drop": 100, "auc_drop": 100}
"""Differences between shares are drawn in percentage points."""


@dataclass(frozen=True)
class Coding:
    """What a point's fill and colour mean."""

    alpha: float | None
    """None for the paper's procedures, whose tables say what is `significant`."""
    groups: Mapping[str, str]
    """The group of each attribute that has one."""

    @classmethod
    def of(cls, run: R) -> "Coding":
        named = run.reliability.dropna(subset="group").query("group != ''")
        return cls(run.alpha, dict(zip(named["attribute"], named["group"], strict=True)))

    def colors(self, names: Sequence[str] | pd.Series) -> list[str]:
        palette = self._palette()
        return [palette.get(self.groups.get(n, ""), GREY if palette else BLUE) for n in names]

    def group_keys(self) -> list[Line2D]:
        return [key(labels([group])[0], color, "s") for group, color in self._palette().items()]

    def fill_keys(self) -> list[Line2D]:
        if self.alpha is None:
            return [key("marked significant"), key("not marked", filled=False)]
        return [key(f"q ≤ {level(self.alpha)}"), key(f"q > {level(self.alpha)}", filled=False)]

    def keys(self) -> list[Line2D]:
        return self.fill_keys() + self.group_keys()

    def _palette(self) -> dict[str, str]:
        groups = list(dict.fromkeys(self.groups.values()))
        return dict(zip(groups, PALETTE, strict=False)) if 1 < len(groups) <= len(PALETTE) else {}


def row_panels(
    names: Sequence[str] | pd.Series, widths: Sequence[float]
) -> tuple[Figure, list[Axes]]:
    """Panels side by side with the same rows, named at the left."""
    figure = rows_figure(len(names), extra=1.05)
    axes = list(
        figure.subplots(
            1, len(widths), squeeze=False, width_ratios=widths, gridspec_kw={"wspace": 0.06}
        )[0]
    )
    name_rows(axes[0], names)
    for ax, width in zip(axes, widths, strict=True):
        ax.xaxis.set_major_locator(
            MaxNLocator(2 + int(6 * width / sum(widths)), steps=[1, 2, 5, 10])
        )
    for ax in axes[1:]:
        # Lines in place of ticks, which are slow to draw.
        ax.set(yticks=[], ylim=axes[0].get_ylim())
        ax.spines["left"].set_visible(False)
        rows = np.arange(len(names))
        across = ax.get_yaxis_transform()
        ax.hlines(rows, 0, 1, colors="#e9ecef", linewidth=0.6, transform=across, zorder=0)
    return figure, axes


def estimates(ax: Axes, rows: pd.DataFrame, value: str, coding: Coding, name: str) -> None:
    """A column's values with their intervals, filled where they count as evidence."""
    scale = POINTS.get(value, 1)
    filled = rows["significant"].eq(True) if coding.alpha is None else rows["q"] <= coding.alpha
    color = coding.colors(rows[name]) if name == "attribute" else BLUE
    reference_line(ax)
    intervals(
        ax, scale * rows[value], scale * rows["ci_low"], scale * rows["ci_high"], filled, color
    )


def ticks_at(ax: Axes, values: pd.Series, rows: np.ndarray | None = None) -> None:
    """Short grey strokes, one a row unless `rows` places them."""
    places = np.arange(len(values)) if rows is None else rows
    ax.plot(values.to_numpy(float), places, "|", color=GREY, markersize=7, markeredgewidth=1)


def as_percent(ax: Axes, axis: str = "x") -> None:
    getattr(ax, f"{axis}axis").set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def in_order(frame: pd.DataFrame, name: str, order: Sequence[str] | pd.Series) -> pd.DataFrame:
    """One row for each name in `order`, empty where the frame has none."""
    return frame.set_index(name).reindex(pd.Index(order, name=name)).reset_index()
