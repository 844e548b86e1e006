"""How figures look, and how they become files."""

import io
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unicodedata import east_asian_width

import matplotlib.style
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from affectscope.page.fitting import Chart, settle

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
ORANGE, PURPLE, SKY = "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#1f2429", "#6b747d", "#d5dade"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
MARKERS = "osD^vPX"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
WIDTH = 7.2
"""Inches: a journal's full text width."""
ROW = 0.19
"""Inches for one labelled row."""
DPI = 200
LONGEST_LABEL = 32
# The first one installed sets Latin text; the rest supply other scripts.
FONTS = (
    "Arial",
    "Liberation Sans",
    "DejaVu Sans",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Leelawadee UI",
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Droid Sans Fallback",
)


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return Chart(figsize=(width, height), layout="constrained")


def labels(names: Iterable[object]) -> list[str]:
    """Names short enough for an axis, numbered where shortening makes two the same."""
    texts = [re.sub(r"[\x00-\x20]+", " ", str(name)) for name in names]
    short = [_shortened(text) for text in texts]
    uses = Counter(map(_shortened, set(texts)))
    return [f"{text} ({place})" if uses[text] > 1 else text for place, text in enumerate(short, 1)]


def _shortened(text: str) -> str:
    """The middle gives way, since names often differ at the end."""
    room = LONGEST_LABEL * len(text) // max(text_width(text), 1)
    return text if len(text) <= room else f"{text[: room - room // 3 - 1]}…{text[-(room // 3) :]}"


def text_width(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(1 + (east_asian_width(character) in "WF") for character in text)


def panel_title(name: object, width: int = 18) -> str:
    (text,) = labels([name])
    return textwrap.fill(text, width * len(text) // max(text_width(text), 1) or 1)


def render(draw: Callable[[], Figure], stamp: str = "") -> dict[str, bytes]:
    """A figure as PNG and SVG."""
    with laid_out(draw, stamp) as figure:
        return {"png": _saved(figure, "png"), "svg": _saved(figure, "svg", metadata={"Date": None})}


@contextmanager
def laid_out(draw: Callable[[], Figure], stamp: str = "") -> Iterator[Figure]:
    """A figure ready to save. The caller's own matplotlib settings neither apply nor change."""
    with matplotlib.style.context(_settings(), after_reset=True), warnings.catch_warnings():
        # The SVG, which the page shows, keeps text as text and so needs no font from here.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = draw()
        if stamp:
            figure.suptitle(stamp, x=0.995, ha="right", size=7, color=VERMILION)
        settle(figure)
        yield figure


def _saved(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=DPI, **options)
    return buffer.getvalue()


def _settings() -> dict[str, Any]:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": [*(font for font in FONTS if font in installed), "sans-serif"],
        "font.sans-serif": ["Arial", "DejaVu Sans"],
        "font.size": 8.5,
        "text.parse_math": False,
        "text.color": INK,
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.linewidth": 0.6,
        "axes.labelcolor": INK,
        "axes.titlesize": 8.5,
        "axes.titley": 1.0,
        "axes.axisbelow": True,
        "axes.formatter.useoffset": False,
        "figure.labelsize": 8.5,
        "grid.color": "#e9ecef",
        "grid.linewidth": 0.6,
        "legend.frameon": False,
        "legend.fontsize": 8,
        "lines.linewidth": 1.2,
        "lines.markersize": 4.5,
        "svg.fonttype": "none",
        "svg.hashsalt": "affectscope",
        **{f"{axis}tick.color": GREY for axis in "xy"},
        **{f"{axis}tick.labelcolor": INK for axis in "xy"},
        **{f"{axis}tick.labelsize": 8 for axis in "xy"},
        **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
        **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    }
