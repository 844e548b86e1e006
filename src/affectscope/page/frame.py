"""Turns sections into one self-contained HTML file, and saves its figures beside it."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from affectscope.page.blocks import Caution, Page, Plot, Section, Table
from affectscope.page.record import RECORD, record
from affectscope.page.style import render
from affectscope.page.wording import MISSING
from affectscope.running.folder import RunFolder

REPORT = "report.html"
FIGURE_LIST = "figures/contents.json"
MOST_NAME_COLUMNS = 2
"""That stay in view while a table scrolls sideways."""
SMOKE = Caution(
    "Smoke run",
    "The study was shrunk to a short trial that shows whether every stage works. "
    "Its numbers are not results and should not be reported.",
)
MODEL_LABELLED = Caution(
    "Model-labelled data",
    "The texts' labels and the ratings come from a language model, not from people. "
    "Nothing here is evidence about human judgment.",
)
FROM_FIGURES = Caution(
    "The brain matrices were read from figures",
    "Skerry and Saxe released no numbers, so each matrix was recovered from the colours of a heat "
    "map. The values are ranks of group means over 22 participants. They support rank statistics "
    "over emotions, but no test over participants and no noise ceiling.",
)


def banners(settings: Mapping[str, Any]) -> list[Caution]:
    """What a reader must know before trusting any number of this run."""
    applies = {SMOKE: settings["size"] == "smoke", MODEL_LABELLED: settings["model_labelled"]}
    return [banner for banner, shown in applies.items() if shown]


def run_page(study: str, sections: Sequence[Section], provenance: Mapping[str, Any]) -> Page:
    """A run's sections under its title and banners, ending with a record of the run.

    A study that knows which of its settings were used gives its own record.
    """
    settings = provenance["settings"]
    if sections[-1].id != RECORD:
        sections = [*sections, record(provenance, settings)]
    return Page(
        title=settings["title"] or provenance["name"],
        subtitle=f"{study} · {provenance['name']}",
        sections=sections,
        banners=banners(settings),
        stamp=" · ".join(banner.topic for banner in banners(settings)),
    )


def write_page(folder: RunFolder, page: Page) -> Path:
    """Write `report.html`, and each figure as `figures/NAME.png` and `.svg`."""

    def stamp(label: str = "") -> str:
        return " · ".join(filter(None, [label, page.stamp]))

    sections = [section for section in page.sections if section.blocks]
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    images = {}
    for plot in plots:
        files = render(plot.draw, stamp(plot.label))
        for suffix, content in files.items():
            folder.write(f"figures/{plot.name}.{suffix}", content)
        images[plot.name] = base64.b64encode(files["svg"]).decode()
    _replace_figure_list(folder, list(images))
    html = _template().render(page=page, sections=sections, images=images, stamp=stamp)
    folder.write(REPORT, html.encode())
    return folder.path / REPORT


def _replace_figure_list(folder: RunFolder, names: list[str]) -> None:
    """Remove the figures that only an earlier report had, and no file of the user's."""
    listed = folder.path / FIGURE_LIST
    stale = set(json.loads(listed.read_bytes())) - set(names) if listed.exists() else set()
    for path in listed.parent.glob("*"):
        if path.stem in stale and path.suffix in (".png", ".svg"):
            path.unlink()
    folder.write(FIGURE_LIST, json.dumps(names).encode())


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("affectscope.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(kind=lambda block: type(block).__name__, cells=_cells)
    return environment.get_template("page.html")


def _cells(table: Table) -> dict[str, Any]:
    shown = {name: column for name, column in table.columns.items() if name in table.frame}
    texts = [
        [MISSING if pd.isna(value) else column.format(value) for value in table.frame[name]]
        for name, column in shown.items()
    ]
    numeric = [column.format is not str for column in shown.values()]
    n_names = min([*numeric, True].index(True), MOST_NAME_COLUMNS) or 1
    classes = [
        " ".join(["n"] * is_number + ["name"] * (place < n_names))
        for place, is_number in enumerate(numeric)
    ]
    return {
        "headings": [column.heading for column in shown.values()],
        "classes": classes,
        "layout": f"names-{n_names}" if any(numeric) else "prose",
        "rows": list(zip(*texts, strict=True)),
    }
