"""What a report is made of. Every string is plain text, which the page escapes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from affectscope.page.results import Column, Name, Results


@dataclass(frozen=True)
class Finding:
    """An entry of a summary: a topic, and what the numbers say about it."""

    topic: str
    text: str
    section: str = ""
    """The id of the section that holds the evidence."""
    detail: str = ""
    """Starts folded, so it holds nothing that qualifies `text`."""


@dataclass(frozen=True)
class Caution:
    """A boxed warning."""

    topic: str
    text: str
    folded: bool = field(default=False, compare=False)
    """Only the topic shows at first."""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    heading: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Plot:
    """A numbered figure, also saved as `figures/<name>.png` and `.svg`."""

    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]
    """Called while the report's style is in force."""
    sources: Sequence[str]
    """The tables in `results/` behind it, without `.csv`."""
    label: str = ""
    """A warning that stays with the figure when it is copied out of the page."""


@dataclass(frozen=True)
class Table:
    """A numbered table of those `columns` that the frame has. A long one starts folded."""

    title: str
    caption: str
    frame: pd.DataFrame
    columns: Mapping[str, Column]
    sources: Sequence[str] = ()
    label: str = ""
    unfolded: bool = False

    @classmethod
    def of(cls, run: Results, name: Name, title: str, caption: str, columns: str = "") -> "Table":
        """A stored table, with all of its columns or those named."""
        return cls(title, caption, run[name], name.shown(columns) or name.columns, [name])


@dataclass(frozen=True)
class Widget:
    """A template of this package, and the values that it is filled with."""

    template: str
    values: Mapping[str, Any]


Block = str | Finding | Caution | Bullets | Heading | Plot | Table | Widget
"""A bare string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """A section without blocks is left out."""

    id: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Part:
    """A section, and what the summary says of it: one finding, or several by topic."""

    section: Section
    finding: str | Mapping[str, str] = ""
    cautions: Sequence[Caution | None] = ()
    detail: str = ""
    """More on a single finding, which the summary folds."""

    @property
    def warnings(self) -> list[Caution]:
        return list(filter(None, self.cautions))

    def list_findings(self, anchor: str = "") -> list[Finding]:
        title = self.section.title if anchor else "Result"
        topics = {title: self.finding} if isinstance(self.finding, str) else self.finding
        return [Finding(name, text, anchor, self.detail) for name, text in topics.items() if text]

    def summary(self) -> list[Block]:
        warnings = (replace(caution, folded=True) for caution in self.warnings)
        return [*self.list_findings(self.section.id), *warnings]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    banners: Sequence[Caution] = field(default_factory=tuple)
    """Shown at the top."""
    stamp: str = ""
    """Put on every figure and table."""
