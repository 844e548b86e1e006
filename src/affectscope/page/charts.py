"""Pieces that many figures share."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from numpy.typing import ArrayLike

from affectscope.page.fitting import Chart
from affectscope.page.style import BLUE, GREY, INK, ROW, SEQUENTIAL, labels, new_figure, text_width

MOST_PRINTED_CELLS = 250
MOST_PRINTED_COLUMNS = 16
NAME_SIZE = 7
SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
GAPS = (4, 14, 26, 40)
"""Points between a dot and its name. Past the first, a line joins them."""


def rows_figure(n_rows: int, extra: float = 0.9) -> Figure:
    """A figure tall enough to name every row, plus `extra` inches for axes and legends."""
    return new_figure(max(n_rows, 5) * (ROW if n_rows <= 40 else 0.14) + extra)


def name_rows(ax: Axes, names: Iterable[object], grid: bool = True) -> None:
    """Name the rows 0, 1, ... from the top down."""
    texts = labels(names)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(grid, axis="y")


def name_columns(ax: Axes, names: Iterable[object]) -> None:
    """Name the columns 0, 1, ..., turned as far as they need to be."""
    texts = labels(names)
    turn: dict[str, Any] = {}
    if angle := _angle(texts):
        turn = {"rotation": angle, "rotation_mode": "anchor", "ha": "right", "va": "center"}
        turn["size"] = min(8, 340 / len(texts))
    ax.set_xticks(range(len(texts)), texts, **turn)


def _angle(texts: Sequence[str]) -> int:
    if len(texts) * (max(map(text_width, texts), default=0) + 0.5) <= 100:
        return 0
    return 45 if len(texts) <= 24 else 90


def map_figure(frame: pd.DataFrame) -> Figure:
    """A figure with room for the frame as a `heatmap`, and for its columns' names."""
    texts = labels(frame.columns)
    turned = 0.055 * max(map(text_width, texts)) * math.sin(math.radians(_angle(texts)))
    return rows_figure(len(frame), extra=0.7 + turned)


def intervals(
    ax: Axes,
    value: ArrayLike,
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    filled: ArrayLike = True,
    color: str | Sequence[str] = BLUE,
    *,
    marker: str = "o",
    shift: float = 0.0,
) -> None:
    """A point in each row, hollow unless `filled`, on a line from `low` to `high`."""
    values = np.asarray(value, float)
    rows = np.arange(len(values)) + shift
    colors = np.broadcast_to(np.asarray(color), values.shape)
    if low is not None and high is not None:
        ends = np.asarray(low, float), np.asarray(high, float)
        ax.hlines(rows, *ends, colors=colors.tolist(), linewidth=1.1)
    faces = np.where(np.asarray(filled), colors, "white").tolist()
    edges = colors.tolist() if MarkerStyle(marker).is_filled() else None
    ax.scatter(values, rows, 22, faces, marker=marker, edgecolors=edges, linewidths=1, zorder=3)


def reference_line(ax: Axes, x: float = 0.0) -> None:
    ax.axvline(x, color=GREY, linewidth=0.7, zorder=1)


def key(
    label: str,
    color: str = INK,
    marker: str = "o",
    filled: bool = True,
    line: Literal["", "-", "--"] = "",
) -> Line2D:
    """An entry for `legend`."""
    face = color if filled else "white"
    return Line2D([], [], color=color, marker=marker, mfc=face, linestyle=line, label=label)


def legend(figure: Figure, keys: Sequence[Line2D], columns: int = 4) -> None:
    """Beneath the axes, where it can hide no data."""
    for fewer in range(min(columns, len(keys)), 0, -1):
        drawn = figure.legend(
            handles=keys, loc="outside lower center", ncols=fewer, handletextpad=0.4
        )
        if fewer == 1 or drawn.get_window_extent().width < 0.98 * figure.bbox.width:
            return
        drawn.remove()


def panel_grid(
    n_panels: int, columns: int, height: float, **share: Any
) -> tuple[Figure, list[Axes]]:
    """Small panels in reading order, at most `columns` and `height` inches a row."""
    rows = math.ceil(n_panels / columns)
    columns = math.ceil(n_panels / rows)
    figure = new_figure(rows * height + 0.7)
    axes = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
    for spare in axes[n_panels:]:
        spare.remove()
    for ax in axes[n_panels - columns : n_panels]:
        ax.tick_params(labelbottom=True)
    return figure, axes[:n_panels]


def grid_columns(axes: Sequence[Axes]) -> int:
    grid = axes[0].get_gridspec()
    return grid.ncols if grid else 1


def label_grid(axes: Sequence[Axes], x: str, y: str) -> None:
    """Label a grid's axes once, leaving the foot of the figure to its legend."""
    last_row = axes[(len(axes) - 1) // grid_columns(axes) * grid_columns(axes) :]
    last_row[len(last_row) // 2].set_xlabel(x)
    axes[0].figure.supylabel(y)


def heatmap(
    ax: Axes,
    frame: pd.DataFrame,
    label: str,
    *,
    cmap: str = SEQUENTIAL,
    limits: tuple[float, float] | None = None,
    format: Callable[[float], str] | None = None,
) -> AxesImage:
    """A frame as named cells with a colour bar. `format` prints the values where they fit."""
    values = frame.to_numpy(float)
    colors = colormaps[cmap].with_extremes(bad="#bfc4c9")
    image = ax.imshow(values, colors, aspect="auto", interpolation="nearest", clim=limits)
    name_rows(ax, frame.index, grid=False)
    name_columns(ax, frame.columns)
    ax.spines["bottom"].set_visible(False)
    colour_bar(image, [ax], label)
    if format and values.size <= MOST_PRINTED_CELLS and values.shape[1] <= MOST_PRINTED_COLUMNS:
        assert isinstance(ax.figure, Chart)
        ax.figure.last_steps.append(partial(_print_cells, ax, image, values, format))
    return image


def _print_cells(
    ax: Axes, image: AxesImage, values: np.ndarray, format: Callable[[float], str]
) -> None:
    dark, texts = image.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1] < 0.5, []
    for row, column in np.argwhere(np.isfinite(values)):
        color, text = "white" if dark[row, column] else INK, format(values[row, column])
        texts.append(ax.text(column, row, text, ha="center", va="center", size=7, c=color))
    if any(text.get_window_extent().width > ax.bbox.width / values.shape[1] - 1 for text in texts):
        for printed in texts:
            printed.remove()


def colour_bar(image: AxesImage, axes: Sequence[Axes], label: str) -> Colorbar:
    figure = axes[0].figure
    assert isinstance(figure, Figure)
    shrink = min(1.0, 2.6 / figure.get_figheight())
    bar = figure.colorbar(image, ax=list(axes), label=label, shrink=shrink, aspect=22, pad=0.02)
    bar.ax.spines["outline"].set_visible(False)
    return bar


def around_zero(values: ArrayLike) -> tuple[float, float]:
    """Colour limits that put 0 in the middle."""
    sizes = np.abs(np.asarray(values, float))
    reach = float(sizes[np.isfinite(sizes)].max(initial=0.0)) or 1.0
    return -reach, reach


def name_points(ax: Axes, x: pd.Series, y: pd.Series, names: pd.Series) -> None:
    """Each name takes the nearest free place. One that finds none is left out."""
    ax.margins(0.1)
    ax.autoscale_view()
    figure = ax.figure
    assert isinstance(figure, Chart)
    figure.last_steps.append(partial(_place_names, ax, x, y, names))


def _place_names(ax: Axes, x: pd.Series, y: pd.Series, names: pd.Series) -> None:
    in_points = 72 / ax.figure.dpi
    extent = np.array(ax.bbox.size) * in_points
    data = np.column_stack([x, y]).astype(float)
    known = np.isfinite(data).all(axis=1)
    spots = ax.transLimits.transform(data[known]) * extent
    taken = np.hstack([spots - 2.5, spots + 2.5])
    for point, spot, name in zip(data[known], spots, labels(names[known]), strict=True):
        trial = ax.text(0, 0, name, size=NAME_SIZE)
        half = np.array(trial.get_window_extent().size) * in_points / 2 + [0.5, 0]
        trial.remove()
        for gap, side in product(GAPS, SIDES):
            offset = side * gap / np.linalg.norm(side)
            centre = spot + offset + side * half
            low, high = centre - half, centre + half
            # A name far from its own dot must not seem to belong to another.
            clear = 5 * (gap > GAPS[0])
            hits = ((low - clear < taken[:, 2:]) & (high + clear > taken[:, :2])).all(axis=1)
            if not hits.any() and (low > 0).all() and (high < extent).all():
                _write(ax, name, point, offset, side, joined=gap > GAPS[0])
                taken = np.vstack([taken, [*low, *high]])
                break


def _write(
    ax: Axes, name: str, point: np.ndarray, offset: np.ndarray, side: np.ndarray, joined: bool
) -> None:
    line = {"arrowstyle": "-", "color": GREY, "lw": 0.4, "shrinkA": 0, "relpos": (1 - side) / 2}
    ax.annotate(
        name,
        tuple(point),
        tuple(offset),
        textcoords="offset points",
        ha=("center", "left", "right")[side[0]],
        va=("center", "bottom", "top")[side[1]],
        arrowprops=line if joined else None,
        size=NAME_SIZE,
        in_layout=False,
    )
