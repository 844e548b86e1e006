"""No text in any figure is cut by its edge or lies over other text."""

from itertools import combinations

import numpy as np
from matplotlib.path import Path
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Affine2D
from report_runs import NAMES, extras, results, typed

from affectscope.neurons.report import sections
from affectscope.neurons.report.comparison import comparison_page, comparison_tables
from affectscope.page.blocks import Plot
from affectscope.page.style import laid_out, new_figure

STAMP = "Smoke run · Model-labelled data"
SIZES = (1000, 1100, 1200, 1300, 1400)


def long_names(count, start):
    return tuple(f"{start} with somewhat wordy and common name {n}" for n in range(count))


FEW = {"concepts": long_names(13, "Emotion"), "attributes": long_names(3, "Mood"), "layers": 32}


def drawn_texts(figure):
    """Every text that a saved figure shows, which leaves out the ticks past an axis's ends."""
    found = []
    for text in figure.findobj(Text):
        text.draw = lambda renderer, text=text: found.append(text)
    figure.draw_without_rendering()
    for text in found:
        if isinstance(text, Annotation):
            text.get_window_extent()  # which puts it by its point
    return [text for text in found if text.get_visible() and text.get_text().strip()]


def outline(text):
    """Its corners in pixels, less the empty margin of the letters' boxes."""
    angle, centre = text.get_rotation(), Text.get_window_extent(text).get_points().mean(axis=0)
    text.set_rotation(0)
    half = Text.get_window_extent(text).size / 2 - [0, 1]
    corners = half * [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]
    return Path(Affine2D().rotate_deg(angle).transform(corners) + centre)


def faults(draw, stamp=STAMP):
    with laid_out(draw, stamp) as figure:
        texts = drawn_texts(figure)
        outlines = [outline(text) for text in texts]
    names = [text.get_text() for text in texts]
    low, high = (
        np.array([end(one.vertices, axis=0) for one in outlines]) for end in (np.min, np.max)
    )
    cut = (low < -0.5).any(axis=1) | (high > figure.bbox.size + 0.5).any(axis=1)
    near = ((low[:, None] < high) & (high[:, None] > low)).all(axis=2)
    return [f"{names[i]!r} is cut" for i in np.flatnonzero(cut)] + [
        f"{names[i]!r} is over {names[j]!r}"
        for i, j in combinations(range(len(texts)), 2)
        if near[i, j] and outlines[i].intersects_path(outlines[j])
    ]


def faults_by_figure(all_sections):
    plots = [b for section in all_sections for b in section.blocks if isinstance(b, Plot)]
    assert len(plots) > 8
    found = {plot.name: faults(plot.draw, f"{plot.label} · {STAMP}") for plot in plots}
    return {name: own[:3] for name, own in found.items() if own}


def test_cut_and_overlapping_text_is_noticed():
    def draw():
        figure = new_figure(1)
        for x, text in ((0.1, "one"), (0.11, "two"), (0.5, "apart"), (0.99, "outside")):
            figure.text(x, 0.5, text)
        return figure

    assert faults(draw, "") == ["'outside' is cut", "'one' is over 'two'"]


def test_a_replication_with_every_extra():
    tables, facts = results(**FEW, sizes=SIZES, controls=3, replicates=True)
    run = typed(tables | extras(tables), facts, replicates="li2023")
    assert faults_by_figure(sections(run)) == {}


def test_a_study_with_names():
    design = FEW | {"attributes": long_names(5, "Mood")}
    run = typed(*results(**design, controls=2, names=True), **NAMES)
    assert faults_by_figure(sections(run)) == {}


def test_a_comparison():
    names = typed(*results(**FEW, controls=2, names=True), **NAMES, size="smoke")
    prompts = typed(*results(**FEW, sizes=SIZES, controls=3, replicates=True), model_labelled=True)
    runs = dict(zip(long_names(4, "Model"), [names, prompts] * 2, strict=True))
    assert faults_by_figure(comparison_page(runs, comparison_tables(runs)).sections) == {}
