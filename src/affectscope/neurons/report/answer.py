"""The figure that opens the report: the table `findings` as a grid of verdicts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from affectscope.neurons.findings import CANNOT_TELL, NO_EVIDENCE, SUPPORTED
from affectscope.neurons.report.headline import (
    get_section_id,
    list_supported,
    select_distinct_rows,
    select_rows,
)
from affectscope.neurons.report.marks import in_order
from affectscope.neurons.report.migration import predates_findings
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Plot
from affectscope.page.charts import key, legend, name_rows, rows_figure
from affectscope.page.style import BLUE, GREY, INK, PALE, labels, text_width
from affectscope.page.wording import MISSING, coefficient, level, listing, sentences

CELL_COLORS = {SUPPORTED: BLUE, NO_EVIDENCE: "#f4f6f7", CANNOT_TELL: "#f6e3b4"}
TEXT_COLORS = {SUPPORTED: "white", NO_EVIDENCE: GREY, CANNOT_TELL: INK}
SCOPE_TITLES = {"marginal": "by\nitself", "distinct": "\ndistinct", "beyond_words": "beyond\nwords"}
SYNONYM_MARK = "\N{DAGGER}"
MAX_HEADING_WIDTH = 10
MAX_GROUP_WIDTH = 12
ROW_LABEL_WIDTH = 16
"""Longer attribute names widen the figure, so that the cells keep their size."""
CHARACTER_INCHES = 0.07


def answer(run: R, beware: Callable[..., str]) -> list[Block]:
    """`beware` names the warnings that bear on the sections with the given ids."""
    if not run.has(R.findings):
        return []
    findings = run.findings
    questions = list(findings["question"].unique())
    caption = sentences(
        *(_describe_statistics(findings, question) for question in questions),
        f"{SYNONYM_MARK} does not pass when near-synonyms count as one concept."
        * bool(_fails_with_synonyms(findings, run.alpha).any()),
        beware(*(get_section_id(findings, question) for question in questions)),
    )
    sources = [R.findings]
    if predates_findings(run):
        sources = run.present(
            R.layer_decoding, R.interventions, R.attribute_effects, R.attribute_weights
        )
    title = f"Which attributes are {listing(questions)}"
    return [Plot("answer", title, caption, partial(draw_findings, findings, run.alpha), sources)]


def _describe_statistics(findings: pd.DataFrame, question: str) -> str:
    rows = findings[(findings["question"] == question) & (findings["statistic"] != "")]
    first, *others = (group for _, group in rows.groupby("statistic", sort=False))
    text = f"{question.capitalize()}: {first['statistic'].iloc[0]}"
    if question == "represented" and first["chance"].notna().any():
        text += f" (by itself, {coefficient(first['chance'].median())} by chance)"
    for group in others:
        scope = "words" if group["scope"].iloc[0] == "beyond_words" else group["rival"].iloc[0]
        text += f"; beyond {scope}, {group['statistic'].iloc[0]}"
    return f"{text}."


def _fails_with_synonyms(rows: pd.DataFrame, alpha: float) -> pd.Series:
    return (rows["verdict"] == SUPPORTED) & (rows["synonym_q"] > alpha)


def _group_attributes(findings: pd.DataFrame) -> list[list[str]]:
    """Return each distinct attribute with those that go with it, and then all the others."""
    distinct = select_distinct_rows(findings)
    groups = [
        [name, *distinct.loc[distinct["goes_with"] == name, "attribute"]]
        for name in list_supported(distinct)
    ]
    grouped = {name for group in groups for name in group}
    others = [name for name in findings["attribute"].unique() if name not in grouped]
    return [*groups, others] if others else groups


def _list_columns(findings: pd.DataFrame, question: str) -> dict[str, pd.DataFrame]:
    """Return each scope's rows by its heading. Without covariates, `conditional` is omitted."""
    columns = {}
    for scope, rows in findings[findings["question"] == question].groupby("scope", sort=False):
        if scope != "conditional":
            columns[SCOPE_TITLES[str(scope)]] = rows
        elif len(beyond := rows[rows["rival"] != ""]):
            columns[f"beyond\n{_truncate(beyond['rival'].iloc[0], MAX_HEADING_WIDTH)}"] = beyond
        elif rows["p"].isna().all():
            columns["beyond\nothers"] = rows
    return columns


def draw_findings(findings: pd.DataFrame, alpha: float) -> Figure:
    groups = _group_attributes(findings)
    attributes = [name for group in groups for name in group]
    distinct = in_order(select_rows(findings, "represented", "distinct"), "attribute", attributes)
    panels = {
        question: _list_columns(findings, question) for question in findings["question"].unique()
    }
    widths = [float(len(columns)) for columns in panels.values()]
    has_groups = distinct["goes_with_r"].notna().any()
    if has_groups:
        widths.insert(0, 1.9)
    figure = rows_figure(len(attributes), extra=1.15)
    extra_characters = max(map(text_width, labels(attributes))) - ROW_LABEL_WIDTH
    figure.set_figwidth(figure.get_figwidth() + CHARACTER_INCHES * max(extra_characters, 0))
    axes = list(figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])
    for ax in axes:
        ax.set(xticks=[], yticks=[], ylim=(len(attributes) - 0.5, -0.5))
        ax.spines[:].set_visible(False)
        for boundary in np.cumsum([len(group) for group in groups[:-1]]):
            ax.axhline(boundary - 0.5, color=INK, linewidth=0.6)
    name_rows(axes[0], attributes, grid=False)
    for label, verdict in zip(axes[0].get_yticklabels(), distinct["verdict"], strict=True):
        label.set_fontweight("bold" if verdict == SUPPORTED else "normal")
    if has_groups:
        _draw_groups(axes.pop(0), distinct)
    for ax, (question, columns) in zip(axes, panels.items(), strict=True):
        _set_headings(ax, list(columns))
        ax.set_title(question.capitalize(), weight="bold", size=10, y=1, pad=31)
        for index, rows in enumerate(columns.values()):
            digits = 3 if question == "needed" else 2
            _draw_column(ax, index, in_order(rows, "attribute", attributes), digits, alpha)
    names = {
        SUPPORTED: f"evidence (q ≤ {level(alpha)})",
        NO_EVIDENCE: "no evidence",
        CANNOT_TELL: "cannot tell",
    }
    keys = [key(name, CELL_COLORS[verdict], "s") for verdict, name in names.items()]
    for entry in keys:
        entry.set(markersize=9, markeredgecolor=PALE)
    legend(figure, keys, 3)
    return figure


def _truncate(name: str, max_width: int) -> str:
    (text,) = labels([name])
    length = max_width * len(text) // max(text_width(text), 1)
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _set_headings(ax: Axes, headings: list[str]) -> None:
    ax.xaxis.tick_top()
    ax.set_xticks(range(len(headings)), headings)
    ax.tick_params(axis="x", length=0, labelsize=7.5)
    ax.set_xlim(-0.5, len(headings) - 0.5)


def _draw_groups(ax: Axes, distinct: pd.DataFrame) -> None:
    _set_headings(ax, ["goes with (r)"])
    for row, (name, r) in enumerate(
        zip(distinct["goes_with"], distinct["goes_with_r"], strict=True)
    ):
        if name:
            text = f"{_truncate(name, MAX_GROUP_WIDTH)} ({coefficient(r)})"
            ax.text(0, row, text, ha="center", va="center", size=7.5, color=GREY)


def _draw_column(ax: Axes, column: int, rows: pd.DataFrame, digits: int, alpha: float) -> None:
    colors = [CELL_COLORS.get(verdict, "white") for verdict in rows["verdict"]]
    ax.barh(rows.index, 0.94, height=0.88, left=column - 0.47, color=colors)
    marks = np.where(_fails_with_synonyms(rows, alpha), SYNONYM_MARK, "")
    for row, (verdict, effect) in enumerate(zip(rows["verdict"], rows["effect"], strict=True)):
        text = coefficient(effect, digits) + marks[row]
        if verdict == CANNOT_TELL and text == MISSING:
            text = "?"
        color = TEXT_COLORS.get(verdict, GREY)
        ax.text(column, row, text, ha="center", va="center", size=7.5, color=color)
