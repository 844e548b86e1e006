"""How well the intact model infers the concepts."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from affectscope.neurons.quality import is_near_chance
from affectscope.neurons.report.evidence import evidence
from affectscope.neurons.report.marks import as_percent, row_panels, ticks_at
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.charts import intervals, key, legend, name_points, reference_line
from affectscope.page.results import Column
from affectscope.page.style import BLUE, GREY, VERMILION, new_figure
from affectscope.page.wording import (
    coefficient,
    count,
    fine,
    listing,
    p_value,
    percent,
    plural,
    sentences,
)
from affectscope.settings import PUBLIC

MEASURES = {"accuracy": "Accuracy", "auc": "AUC", "answer_rate": "Answer rate"}


def intact_model(run: R) -> Part | None:
    if not run.has(R.accuracy):
        return None
    means = concept_means(run.accuracy)
    blocks = [*_performance(run, means), *_agreement(run), *texts(run), *_tuning(run)]
    section = Section("accuracy", "Inferring the concepts", blocks)
    detail = sentences(_spread(means), text_counts(run))
    return Part(section, _accuracy_sentence(run, means), [at_chance(run)], detail)


def concept_means(table: pd.DataFrame) -> pd.DataFrame:
    """Each concept's scores averaged over seeds, in the table's order."""
    known = table.dropna(axis="columns", how="all")
    measures = [name for name in ("n", *MEASURES) if name in known]
    return table.groupby("concept", sort=False)[measures].mean().reset_index()


def at_chance(run: R) -> Caution | None:
    """A warning, if mean accuracy is 55% or less, or within two standard errors of a coin's."""
    if not is_near_chance(run):
        return None
    means = concept_means(run.accuracy)
    return Caution(
        "The model is not clearly above chance",
        f"Mean accuracy is {percent(means['accuracy'].mean())}, too close to the 50% of guessing "
        "for the number of texts scored. Unless the prompts have learned the concepts, their "
        "activations and the lesions say nothing about inference. More texts or more tuning "
        "steps may help.",
    )


def _accuracy_sentence(run: R, means: pd.DataFrame) -> str:
    where = "on held-out test texts" if run.model else "as measured elsewhere"
    source = run.settings.data.accuracy
    if source and str(source.path).startswith(f"{PUBLIC}li2023/"):
        where = "on the dev split, which the authors also used to choose checkpoints"
    return (
        "The model tells whether a text expresses a concept with a mean accuracy of "
        f"{percent(means['accuracy'].mean())} {where}"
        + (", where chance is 50%." if run.model else ".")
    )


def _spread(means: pd.DataFrame) -> str:
    mean = means.drop(columns="concept").mean()
    ranked = means.dropna(subset="accuracy").sort_values("accuracy", kind="stable")
    ends = [
        f"{percent(end)} for {listing(ranked['concept'][np.isclose(ranked['accuracy'], end)])}"
        for end in ranked["accuracy"].iloc[[0, -1]]
    ]
    return sentences(
        f"Accuracy runs from {ends[0]} to {ends[1]}." if ranked["accuracy"].nunique() > 1 else "",
        "The mean AUC, the chance that a text with the concept scores higher than one without, is "
        f"{coefficient(mean['auc'])}, and {percent(mean['answer_rate'], 0)} of the answers are "
        "“present”."
        if {"auc", "answer_rate"} <= set(means)
        else "",
    )


def _performance(run: R, means: pd.DataFrame) -> list[Block]:
    n_seeds = run.accuracy["seed"].nunique()
    seeds = f"Means over {n_seeds} seeds." if n_seeds > 1 else "From one seed."
    measures = (
        "Half of each concept's test texts express it. AUC is the chance that such a text scores "
        "higher than one that does not, so it is unmoved by a bias towards one answer. The answer "
        "rate is the share of texts called “present”; an unbiased model is near 50%."
    )
    columns = R.accuracy.shown("concept n accuracy auc answer_rate")
    ranked = means.sort_values("accuracy", ascending=False, kind="stable")
    blocks: list[Block] = [
        measures if run.model else "",
        Plot(
            "accuracy",
            "The intact model's score for each concept",
            f"{seeds} The vertical line marks one half.",
            partial(by_concept, ranked, run.accuracy),
            [R.accuracy],
        ),
    ]
    if run.model or not run.has(R.agreement):
        blocks.append(Table("The intact model's scores", seeds, ranked, columns, [R.accuracy]))
    return blocks


def _agreement(run: R) -> list[Block]:
    if not run.has(R.agreement, R.agreement_correlation):
        return []
    test = run.agreement_correlation.iloc[0]
    result = (
        f"There is {evidence(test['p'], run.alpha)} that the model's accuracy is higher where the "
        f"texts' raters agree more (r = {fine(test['r'])} over {plural(test['n'], 'concept')}, "
        f"{run.level} interval {coefficient(test['ci_low'])} to {coefficient(test['ci_high'])}, "
        f"{p_value(test['p'])})."
    )
    title = "Accuracy against raters' agreement"
    return [
        result if pd.notna(test["p"]) else "",
        Plot(
            "agreement",
            title + run.like("Fig. S1"),
            "Each dot is a concept, with a line of one standard deviation over seeds each way. "
            "Crowded dots may go unnamed.",
            partial(against_agreement, run.agreement),
            [R.agreement, R.agreement_correlation],
        ),
        Table.of(run, R.agreement, title + run.like("Table S1"), ""),
    ]


def text_counts(run: R) -> str:
    if not run.has(R.texts):
        return ""
    total = run.texts[["n", "n_empty", "n_cut"]].sum()
    empty, cut = (_were(total[name]) for name in ("n_empty", "n_cut"))
    return f"Of {plural(total['n'], 'text')}, {empty} empty and {cut} cut for length."


def _were(n: int) -> str:
    return f"{count(n) if n else 'none'} {'was' if n <= 1 else 'were'}"


def texts(run: R) -> list[Block]:
    blocks: list[Block] = []
    if run.has(R.texts):
        columns = R.texts.columns
        caption = "Empty texts are kept, and long ones are cut at the end."
        if repeated := run.facts.get("n_repeated"):
            caption += (
                f" The file put {plural(repeated, 'text')} in several splits. Each is kept in the "
                "last only, so no test text is trained on."
            )
        blocks.append(Table("The texts", caption, run.texts, columns, [R.texts]))
    if run.has(R.samples):
        uses = ("train", "dev", "test", "lesions")
        columns = R.samples.shown("concept") | {
            use: Column(use.capitalize(), count) for use in uses
        }
        few = run.samples.query("test < 20")["concept"]
        caption = sentences(
            "Train counts the different texts that one prompt met in balanced batches, the other "
            "concepts' texts included. Half of each other sample expresses the concept.",
            f"Scores are rough for those with under 20 test texts: {listing(few)}."
            if len(few)
            else "",
        )
        blocks.append(
            Table("Texts used for each concept", caption, run.samples, columns, [R.samples])
        )
    return blocks


def _tuning(run: R) -> list[Block]:
    if not run.has(R.tuning):
        return []
    dev = run.tuning.query("chosen")["dev_accuracy"].mean()
    score = f"Mean accuracy on the dev split, by which to judge tuning settings, is {percent(dev)}."
    if run.tuning["step"].nunique() < 2:
        return [score]
    chosen = "each prompt's checkpoint"
    if run.settings.prompts.shared:
        chosen = "one checkpoint for all of a seed's prompts, by their mean"
    caption = f"The dev split chose {chosen}, so these scores run a little high."
    return [
        score,
        Plot(
            "tuning",
            "Tuning the prompts",
            caption,
            partial(tuning, run.tuning),
            [R.tuning],
        ),
    ]


def by_concept(means: pd.DataFrame, by_seed: pd.DataFrame) -> Figure:
    measures = [name for name in MEASURES if name in means]
    figure, axes = row_panels(means["concept"], [1] * len(measures))
    rows = pd.Index(means["concept"]).get_indexer(by_seed["concept"])
    for ax, measure in zip(axes, measures, strict=True):
        reference_line(ax, 0.5)
        ticks_at(ax, by_seed[measure], rows)
        intervals(ax, means[measure])
        ax.set_xlabel(MEASURES[measure])
        ax.set_xlim(-0.03 if measure == "answer_rate" else None, 1.03)
        if measure != "auc":
            as_percent(ax)
    legend(figure, [key("mean", BLUE), key("one seed", GREY, "|")])
    return figure


def tuning(table: pd.DataFrame) -> Figure:
    figure = new_figure(2.8)
    ax = figure.subplots()
    prompts = table.sort_values("step").groupby(["concept", "seed"])
    curves = [rows[["step", "dev_accuracy"]].to_numpy(float) for _, rows in prompts]
    ax.add_collection(LineCollection(curves, colors=GREY, alpha=0.35, linewidths=0.6))
    chosen = table[table["chosen"].astype(bool)]
    ax.plot(chosen["step"], chosen["dev_accuracy"], "o", color=BLUE, markersize=3, alpha=0.6)
    ax.set(xlabel="Updates", ylabel="Accuracy on the dev split")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    as_percent(ax, "y")
    legend(figure, [key("one prompt", GREY, "", line="-"), key("checkpoint kept", BLUE)])
    return figure


def against_agreement(table: pd.DataFrame) -> Figure:
    figure = new_figure(4.6)
    ax = figure.subplots()
    kappa, mean, spread = table["kappa"], table["accuracy"], table["accuracy_sd"]
    ax.vlines(kappa, mean - spread, mean + spread, colors=BLUE, alpha=0.25, linewidth=1)
    ax.plot(kappa, mean, "o", color=BLUE)
    ax.set(xlabel="Raters' agreement on the label (Cohen's kappa)", ylabel="Model's accuracy")
    as_percent(ax, "y")
    name_points(ax, kappa, mean, table["concept"])
    return figure


def hidden_words(table: pd.DataFrame, chance_accuracy: float) -> Figure:
    figure, axes = row_panels(table["concept"], [1, 1])
    for ax, measure in zip(axes, ("accuracy", "auc"), strict=True):
        reference_line(ax, 0.5 if measure == "auc" else chance_accuracy)
        written, hidden = table[measure], table[f"hidden_{measure}"]
        intervals(ax, written, written, hidden, color=GREY)
        intervals(ax, hidden, color=VERMILION, marker="D")
        ax.set_xlabel(MEASURES[measure])
    as_percent(axes[0])
    legend(figure, [key("as written", GREY), key("words hidden", VERMILION, "D")])
    return figure
