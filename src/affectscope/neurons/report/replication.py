"""A replication's comparison with Li et al., and their own procedures."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from affectscope.neurons.report import lesion_figures as lesions
from affectscope.neurons.report import weights as link
from affectscope.neurons.report.marks import Coding
from affectscope.neurons.report.mirroring import single_neuron_plots
from affectscope.neurons.report.weights import weights_figure
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.results import Column
from affectscope.page.wording import (
    MINUS,
    coefficient,
    count,
    fine,
    listing,
    number,
    percent,
    plural,
    sentences,
)

ROUNDING, RELATIVE_ROUNDING = 0.001, 0.005
"""The paper prints three decimals, and some of its values come from random resampling."""
COMPARISON_ONLY = "The paper's procedure: for comparison, not valid inference"
NOT_VALID = Caution(
    "For comparison only",
    "These figures repeat the paper's own procedures, and are not valid inference. They treat "
    "pairs of concepts, or tasks and seeds that share one mask, as independent observations, so "
    "they find effects far too often when there are none. Draw conclusions from the sections "
    "above.",
)


def against_paper(run: R) -> Part | None:
    if not run.present(R.claims, R.reproduction):
        return None
    blocks: list[Block] = [
        "Two questions are kept apart here: whether the paper's procedures give the paper's "
        "numbers, and whether its claims hold under a valid test.",
        "This run tuned its own prompts, so its numbers for the model are a new sample and need "
        "not equal the paper's."
        if run.model
        else "",
    ]
    if run.has(R.claims):
        caption = "A claim that does not survive is unproven, which is not the same as false."
        blocks.append(
            Table.of(
                run, R.claims, "Which claims survive", caption, "claim survives paper valid_test"
            )
        )
    if run.has(R.reproduction):
        blocks += _numbers(run.reproduction)
    finding = sentences(
        _survival(run.claims) if run.has(R.claims) else "",
        _unreproduced(run.reproduction) if run.has(R.reproduction) and not run.model else "",
    )
    return Part(Section("paper", "The paper against this run", blocks), finding)


def _survival(claims: pd.DataFrame) -> str:
    outcomes = {
        "yes": "support",
        "partly": "partly support",
        "no": "do not support",
        "untested": "cannot decide",
    }
    groups = [
        f"{words} {len(own)} ({'; '.join(f'{c[0].lower()}{c[1:-1]}' for c in own)})"
        for outcome, words in outcomes.items()
        if len(own := claims.loc[claims["survives"] == outcome, "claim"])
    ]
    return f"Of {plural(len(claims), 'claim')} in Li et al. (2023), valid tests {listing(groups)}."


def _agrees(table: pd.DataFrame) -> np.ndarray:
    paper, ours = table["paper"].to_numpy(), table["ours"].to_numpy()
    counts = (paper % 1 == 0) & (ours % 1 == 0)
    room = np.maximum(ROUNDING, RELATIVE_ROUNDING * np.abs(paper))
    return np.where(counts, paper == ours, np.abs(paper - ours) <= room)


def _unreproduced(table: pd.DataFrame) -> str:
    names = [
        f"“{row.quantity}” ({_quantity(row.paper)} there, {_quantity(row.ours)} here)"
        for row in table[~_agrees(table)].itertuples()
    ]
    start = f"Its own procedures reproduce {count(len(table) - len(names))} of {count(len(table))}"
    return f"{start} compared numbers" + (f", but not {listing(names, most=4)}." if names else ".")


def _numbers(table: pd.DataFrame) -> list[Block]:
    columns = {
        "quantity": Column("Quantity"),
        "paper": Column("The paper", _quantity),
        "ours": Column("This run", _quantity),
        "agrees": Column("Reproduced"),
        "section": Column("Where"),
    }
    titles = {False: "The paper's numbers and ours", True: "The same, row by row"}
    caption = (
        "Both columns follow the paper's own procedures. A count is reproduced if it is the same, "
        f"and another number if it is within {fine(ROUNDING)} or {percent(RELATIVE_ROUNDING)}."
    )
    marked = table.assign(agrees=np.where(_agrees(table), "yes", "✗ NO"))
    return [
        Table(titles[bool(detail)], caption, rows, columns, [R.reproduction], unfolded=not detail)
        for detail, rows in marked.groupby("detail")
    ]


def _quantity(value: float) -> str:
    """The quantities range from counts to tiny p-values."""
    if float(value).is_integer():
        return count(value)
    return (
        f"{value:.1e}".replace("-", MINUS)
        if abs(value) < 1e-4
        else number(value, 4 if abs(value) < 1 else 3)
    )


def published_procedures(run: R) -> Part | None:
    coding = Coding(None, Coding.of(run).groups)
    blocks = [
        *_neurons(run),
        *_concepts(run, coding),
        *_attributes(run, coding),
        *_link(run, coding),
        *_dips(run),
    ]
    if not blocks:
        return None
    labelled = [
        replace(b, label=COMPARISON_ONLY) if isinstance(b, Plot | Table) else b for b in blocks
    ]
    return Part(
        Section("published", "The paper's procedures, for comparison", [NOT_VALID, *labelled])
    )


def _neurons(run: R) -> list[Block]:
    if not run.has(R.published_neurons, R.published_neuron_counts):
        return []
    test = "q < .01 by a normal test of tau, which takes the pairs of concepts as independent."
    return single_neuron_plots(run, R.published_neurons, R.published_neuron_counts, test)


def _by_size(run: R, source: str, unit: str, original: str, coding: Coding) -> list[Block]:
    table = run[source]
    if table["n_neurons"].nunique() < 2:
        return []
    return [
        Plot(
            f"{source}_by_size",
            f"The drop for each {unit} at every size" + run.like(original),
            f"N is the number of neurons lesioned. {_marked(table, 'The same test')}",
            partial(lesions.by_size, table, unit, list(table[unit].unique()), coding),
            [source],
        )
    ]


def _marked(table: pd.DataFrame, test: str) -> str:
    return (
        f"{test} marks {count(table['significant'].sum())} of {count(len(table))} as significant."
    )


def _concepts(run: R, coding: Coding) -> list[Block]:
    source, levels = R.published_concept_effects, R.published_concept_accuracy
    if not run.has(source, levels):
        return []
    effects, size = run.at_main_size(source), run.main_size(source)
    accuracy = run[levels][run[levels]["n_neurons"].isin([0, size])]
    plot = Plot(
        source,
        f"Accuracy and drop for each concept, with {count(size)} neurons lesioned"
        + run.like("Fig. 3"),
        "Accuracy has one standard error each way, and the drop a 95% interval. "
        + _marked(effects, "A paired t-test over seeds and attributes"),
        partial(lesions.by_concept, effects, accuracy, coding),
        [source, levels],
    )
    return [plot, *_by_size(run, source, "concept", "Fig. S9", coding)]


def _attributes(run: R, coding: Coding) -> list[Block]:
    source = R.published_attribute_effects
    if not run.has(source):
        return []
    effects = run.at_main_size(source)
    plot = Plot(
        source,
        f"The drop for each attribute, with {count(run.main_size(source))} neurons lesioned"
        + run.like("Fig. 4a"),
        "With 95% intervals. " + _marked(effects, "A paired t-test over concepts and seeds"),
        partial(lesions.by_attribute, effects, coding),
        [source],
    )
    return [plot, *_by_size(run, source, "attribute", "Fig. S10", coding)]


def _link(run: R, coding: Coding) -> list[Block]:
    blocks: list[Block] = []
    if run.has(R.published_weights):
        table = run.published_weights
        blocks.append(
            Plot(
                "published_weights",
                "Each attribute's weight" + run.like("Fig. 4b"),
                "With 95% intervals. "
                + _marked(table, "Resampling the participants but not the concepts"),
                partial(weights_figure, table, None, coding),
                [R.published_weights],
            )
        )
    sources = [R.published_drops, R.published_concept_fits, R.published_weight_effect]
    if run.has(*sources):
        drops, fits, main = map(run.at_main_size, sources)
        test, by_size = main.iloc[0], run.published_weight_effect
        caption = sentences(
            f"With {count(test['n_neurons'])} neurons lesioned, the concepts' mean r is "
            f"{coefficient(test['r'], 3)}, t({count(test['df'])}) = {number(test['t'])}, by a "
            "test of Fisher's z that takes the concepts as independent.",
            "At the right is that mean at every size, with 95% intervals."
            if len(by_size) > 1
            else "",
        )
        draw = partial(link.over_concepts, drops, fits, by_size)
        title = "Drop against weight" + run.like("Figs. 4c and 4d")
        blocks.append(Plot("published_weight_effect", title, caption, draw, sources))
    return blocks


def _dips(run: R) -> list[Block]:
    if not run.has(R.published_dips):
        return []
    table = run.published_dips
    caption = (
        "Whether the concepts' drops fall into more than one cluster. The smallest p is "
        f"{fine(table['p'].min())}. With so few concepts the test has little power, so it cannot "
        "show that they are all affected alike."
    )
    return [Table.of(run, R.published_dips, "Hartigan's dip test" + run.like("Table S2"), caption)]
