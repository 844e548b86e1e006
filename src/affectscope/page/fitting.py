"""Laying a figure out so that none of its text is cut or collides, whatever the names' length."""

import textwrap
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, MaxNLocator

GAP = 4
"""Pixels between two texts."""
ROUNDS = 4
"""Fitting changes the layout, which can call for more fitting."""
X, Y = 0, 1


class Chart(Figure):
    """A figure with steps that need its final layout."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.last_steps: list[Callable[[], None]] = []


def settle(figure: Figure) -> None:
    """Lay the figure out for good. It grows by the room that the fitted text takes."""
    if (engine := figure.get_layout_engine()) and figure.axes:
        engine.execute(figure)
        first = figure.axes[0]
        height, grid = first.bbox.height, first.get_gridspec()
        for _ in range(ROUNDS):
            ticks = [_part_ticks(axis) for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
            if not any([*ticks, _wrap_labels(figure)]):
                break
            engine.execute(figure)
            if (lost := (height - first.bbox.height) * (grid.nrows if grid else 1)) > GAP:
                figure.set_figheight(figure.get_figheight() + lost / figure.dpi)
                engine.execute(figure)
    figure.set_layout_engine(None)
    for step in figure.last_steps if isinstance(figure, Chart) else ():
        step()


def _part_ticks(axis: Axis) -> bool:
    """Numbers that collide become fewer, and names turn upright or shrink. True if any did."""
    along = X if isinstance(axis, XAxis) else Y
    low, high = sorted(axis.get_view_interval())
    labels = [t for t in axis.get_ticklabels() if low <= t.get_position()[along] <= high]
    if len(labels) < 2:
        return False
    places = [t.get_transform().transform(t.get_position())[along] for t in labels]
    sizes = [_thickness(label, along) for label in labels]
    crowding = max(
        (sum(size) / 2 + GAP * (along == X and not labels[0].get_rotation())) / abs(b - a)
        for size, (a, b) in zip(pairwise(sizes), pairwise(places), strict=True)
    )
    if crowding <= 1:
        return False
    if not isinstance(axis.get_major_locator(), FixedLocator):
        whole = all(float(tick).is_integer() for tick in axis.get_majorticklocs())
        bins = max(len(labels) - 2, 1)
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    elif along == X and labels[0].get_rotation() != 90:
        for label in labels:
            label.set(rotation=90, rotation_mode="anchor", ha="right", va="center")
    else:
        axis.set_tick_params(labelsize=0.97 * float(labels[0].get_fontsize()) / crowding)
    return True


def _thickness(label: Text, along: int) -> float:
    """The room that a tick's label needs along its axis."""
    if along == X and not label.get_rotation():
        return label.get_window_extent().width
    figure = label.get_figure(root=True)
    assert figure
    line = float(label.get_fontsize()) * figure.dpi / 72
    return line / np.sin(np.radians(label.get_rotation())) if along == X else line


def _wrap_labels(figure: Figure) -> bool:
    """Break the titles and axis labels that reach the edge or each other. True if any did."""
    texts = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label)]
    texts = [text for text in (*texts, *figure.texts) if text.get_text()]
    boxes = np.array([text.get_window_extent().get_points() for text in texts]).reshape(-1, 2, 2)
    upright = np.array([text.get_rotation() == 90 for text in texts], bool)
    centres, changed = boxes.mean(axis=1), False
    stamps = np.array([text.get_horizontalalignment() == "right" for text in texts], bool)
    for i, text in enumerate(texts):
        along, across = (Y, X) if upright[i] else (X, Y)
        end = min([figure.bbox.height, *boxes[stamps, 0, Y]]) if upright[i] else figure.bbox.width
        in_line = (boxes[:, 0, across] < boxes[i, 1, across]) & (upright == upright[i])
        in_line &= (boxes[:, 1, across] > boxes[i, 0, across]) & (np.arange(len(texts)) != i)
        centre = centres[i, along]
        room = min(2 * centre, 2 * (end - centre), *np.abs(centres[in_line, along] - centre))
        changed |= _wrap(text, (end if stamps[i] else room) - 2 * GAP, along)
    return changed


def _wrap(text: Text, room: float, along: int) -> bool:
    before = text.get_text()
    width = max(map(len, before.splitlines()))
    while width > 4 and (size := text.get_window_extent().size[along]) > room:
        width = max(min(width - 1, int(1.1 * width * room / size)), 4)
        text.set_text(textwrap.fill(before, width))
    return text.get_text() != before
