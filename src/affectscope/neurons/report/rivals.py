"""The tests against rival explanations: correlated attributes, near-synonyms and words alone."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from affectscope.neurons.covariates import MIN_CORRELATION
from affectscope.neurons.gains import HIDDEN_NAMES, SHUFFLED_WORDS, UNTRAINED_MODEL
from affectscope.neurons.report.marks import Coding, estimates, in_order, row_panels
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Part, Plot, Section, Table
from affectscope.page.charts import legend
from affectscope.page.style import panel_title
from affectscope.page.wording import coefficient, count, listing, sentences

BASELINES = {
    "name embeddings": "the model's input vectors for the concepts' names, before any layer",
    "bag of words": "how often each token occurs in a concept's training texts",
    SHUFFLED_WORDS: "the model's vectors for texts whose words were put in random order",
    UNTRAINED_MODEL: "the vectors of a copy of the model with random weights",
    HIDDEN_NAMES: "the model's vectors for texts in which the concepts' names were hidden",
}


def describe_covariates(run: R) -> str:
    """Return which attributes the conditional tests held constant, and how they were chosen."""
    if "covariates" not in run.facts or not run.has(R.findings):
        return ""
    covariates = listing(run.facts["covariates"])
    if run.settings.inference.covariates != "auto":
        return f"As specified, the conditional tests hold {covariates or 'nothing'} constant."
    if not covariates:
        return (
            f"No two attributes correlate as much as {coefficient(MIN_CORRELATION)}, so the "
            "conditional tests hold nothing constant."
        )
    return (
        f"The conditional tests hold {covariates} constant. It was chosen from the ratings alone, "
        "as the attribute that correlates most with the others."
    )


def describe_baselines(run: R) -> str:
    names = run.baseline_gains["baseline"].unique()
    definitions = (f"{BASELINES[name]} ({name})" for name in names if name != HIDDEN_NAMES)
    limit = run.settings.samples.controls
    is_sampled = limit and run.has(R.naming) and run.naming["n_train"].max() > limit
    controls = [name for name in names if name in (HIDDEN_NAMES, SHUFFLED_WORDS, UNTRAINED_MODEL)]
    return sentences(
        f"The word baselines were {listing(definitions)}.",
        f"The same comparison was made with {BASELINES[HIDDEN_NAMES]} ({HIDDEN_NAMES}); it shows "
        "how much the names contribute, and is not a baseline that the model must beat."
        if HIDDEN_NAMES in names
        else "",
        f"For {listing(controls)}, both sides used the same {count(limit)} training texts of a "
        "concept, at most."
        if limit and is_sampled and controls
        else "",
    )


def build_rivals_part(run: R) -> Part | None:
    if not run.has(R.decoding_tests):
        return None
    blocks: list[Block] = [
        sentences(
            "A model that holds one attribute also predicts every attribute that correlates with "
            "it, so a test of each attribute by itself overstates how many the model holds.",
            describe_covariates(run),
            "The distinct attributes are those that each pass with the other distinct ones held "
            "constant. Each stands for the group that goes with it: the run does not show that "
            "the model holds this member of the group and not another.",
        ),
        Table.of(
            run,
            R.decoding_tests,
            "Prediction by itself, beyond the covariates, and beyond the distinct attributes",
            "In the rows “distinct”, p and q allow for the choice of both attribute and layer. "
            "The last column repeats a test with each group of near-synonyms left out together "
            "and counted as one concept, which has about half the power.",
        ),
    ]
    if run.has(R.baseline_gains):
        caption = (
            "The gain is the model's held-out r less the baseline's, in Fisher's z. The upper half "
            f"of the layers is pooled, so no layer is chosen. Lines are {run.level} intervals over "
            "concepts."
        )
        title = "The model's gain over words alone"
        draw = partial(draw_gains, run.baseline_gains, run.attributes, Coding.of(run))
        blocks += [
            sentences(
                "An attribute may be predictable from the words alone. It counts as beyond words "
                "only if it is represented and the model beats every word baseline.",
                describe_baselines(run),
            ),
            Plot("baseline_gains", title, caption, draw, [R.baseline_gains]),
            Table.of(run, R.baseline_gains, title, caption),
        ]
    return Part(Section("rivals", "Rival explanations", blocks))


def draw_gains(table: pd.DataFrame, attributes: list[str], coding: Coding) -> Figure:
    baselines = table.groupby("baseline", sort=False)
    figure, axes = row_panels(attributes, [1] * len(baselines))
    for ax, (name, rows) in zip(axes, baselines, strict=True):
        estimates(ax, in_order(rows, "attribute", attributes), "gain", coding, "attribute")
        ax.set(title=panel_title(name), xlabel="Gain (z)")
    legend(figure, coding.keys(), 6)
    return figure
