"""Each attribute's weight in similarity judgments, and whether lesion effects follow it."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from affectscope.neurons.link import explain_untested_link
from affectscope.neurons.quality import explain_weak_model
from affectscope.neurons.reach import Floor
from affectscope.neurons.report.evidence import (
    cannot_tell,
    evidence,
    interval_level,
    passing,
)
from affectscope.neurons.report.headline import describe_question
from affectscope.neurons.report.marks import DROP, LESIONED, Coding, estimates, row_panels
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Part, Plot, Section, Table
from affectscope.page.charts import (
    intervals,
    key,
    legend,
    name_points,
    reference_line,
)
from affectscope.page.style import BLUE, GREY, PALE, new_figure
from affectscope.page.wording import (
    coefficient,
    count,
    listing,
    p_value,
    percent,
    plural,
    sentences,
)

LINK_CLAIM = "attributes with more weight have more costly lesions"
WEIGHT = "Weight in similarity judgments (tau)"


def weights(run: R) -> Part | None:
    if not run.has(R.attribute_weights, R.noise_ceiling):
        return None
    table, ceiling = run.attribute_weights, run.noise_ceiling.iloc[0]
    band = ceiling if pd.notna(ceiling["lower"]) else None
    verdicts = describe_question(run.findings, "weighty", run.alpha)
    finding = sentences(verdicts, _heaviest(table, band))
    resampled = f"{run.rater}s and concepts" if ceiling["n_participants"] > 1 else "concepts"
    columns = R.attribute_weights.shown("attribute tau ci_low ci_high p q unique")
    intervals = f"{run.level} intervals come from resampling {resampled}."
    if doubtful := passing(table[table["ci_low"] <= 0], run.alpha):
        doubt = (
            f"For {listing(doubtful)} the one-sided test passes but the interval includes 0, "
            "so that evidence is weak."
        )
        finding = sentences(finding, doubt)
    blocks: list[Block] = [
        sentences(
            "An attribute's weight says how far concepts that differ on it are also judged "
            "unalike.",
            "Its unique part is what remains with the other attributes held constant; attributes "
            "that are nearly the same leave each other little. It is not tested, and a value "
            "above 0 can be borrowed from a similar attribute."
            if len(table) > 1
            else "",
            _coverage(run, ceiling),
        ),
        Plot(
            "attribute_weights",
            "Each attribute's weight in the similarity judgments" + run.like("Fig. 4b"),
            sentences(
                intervals,
                ""
                if band is None
                else "The noise ceiling is the weight that a perfect "
                "account of the judgments would reach, given how much the raters disagree.",
            ),
            partial(weights_figure, table, band, Coding.of(run)),
            [R.attribute_weights, R.noise_ceiling],
        ),
        Table("The attributes' weights", intervals, table, columns, [R.attribute_weights]),
    ]
    if run.has(R.conditional_weights):
        caption = (
            "r is how well the judgments predict, for concepts that were left out, the part of an "
            "attribute's ratings that the attributes held constant do not. An attribute can pass "
            "here with a tau near 0, if a stronger attribute hides it."
        )
        title = f"The weights beyond {listing(run.facts['covariates'])}"
        blocks.append(Table.of(run, R.conditional_weights, title, caption, "attribute r p q"))
    return Part(Section("weights", "Weights in similarity judgments", blocks), finding)


def _heaviest(table: pd.DataFrame, ceiling: pd.Series | None) -> str:
    if table["tau"].isna().all():
        return ""
    top = table.loc[table["tau"].idxmax()]
    which = f"The largest weight, for {top['attribute']}," if len(table) > 1 else "The weight"
    limit = ""
    if ceiling is not None:
        limit = (
            f", against a noise ceiling of {coefficient(ceiling['lower'])} to "
            f"{coefficient(ceiling['upper'])}"
        )
    return f"{which} is tau = {coefficient(top['tau'])}{limit}."


def _coverage(run: R, ceiling: pd.Series) -> str:
    judged = (
        f"The judgments cover {plural(ceiling['n_pairs'] - ceiling['n_unjudged_pairs'], 'pair')}"
    )
    if ceiling["n_unjudged_pairs"]:
        judged += f" out of {count(ceiling['n_pairs'])}"
    if ceiling["n_participants"] < 2:
        return f"{judged}. There is one set of them, so no noise ceiling can be estimated."
    return (
        f"{judged}, and come from {plural(ceiling['n_participants'], run.rater)} who judged "
        f"{percent(ceiling['share_judged'])} of the pairs on average."
    )


def describe_redundancy(test: pd.Series) -> str:
    """`test` is a row of a table of links."""
    r = test.get("redundancy_r")
    return sentences(
        "An attribute that correlates with many others gets both a high weight and a large effect, "
        "whatever the model holds. A valid test holds that redundancy constant.",
        f"Here, weight and redundancy correlate {coefficient(r)}." if pd.notna(r) else "",
    )


def link(run: R) -> Part | None:
    if not run.has(R.weight_effect):
        return None
    by_size, test = run.weight_effect, run.at_main_size(R.weight_effect).iloc[0]
    title = "Do drops in accuracy follow the weights?"
    if by_size["p"].isna().all():
        finding = cannot_tell(LINK_CLAIM, explain_untested_link(by_size))
        return Part(Section("link", title, [describe_redundancy(test)]), finding)
    points = run.at_main_size(R.attribute_effects)[["attribute", "drop"]].merge(
        run.attribute_weights[["attribute", "tau"]]
    )
    shown = by_size if len(by_size) > 1 else by_size.drop(columns="p_any_size")
    intervals = f"Intervals are {interval_level(by_size)}, to match the one-sided test."
    blocks: list[Block] = [
        "If the model leans on the attributes that weigh most in the similarity judgments, the "
        "drop should rise with the weight. Attributes are the units of this test, and it allows "
        "for their being correlated, so a handful of attributes gives it little power.",
        describe_redundancy(test),
        Plot(
            "weight_effect",
            "Lesion effect against weight" + run.like("Figs. 4c and 4d"),
            sentences(
                "Each dot is an attribute, named if there is room, with lesions of "
                f"{count(test['n_neurons'])} neurons.",
                f"At the right is the correlation at every size. {intervals}"
                if len(by_size) > 1
                else "",
            ),
            partial(over_attributes, points, by_size, Coding.of(run)),
            [R.weight_effect, R.attribute_effects, R.attribute_weights],
        ),
        Table(
            "The correlation of drop with weight",
            intervals,
            shown,
            R.weight_effect.shown("n_neurons raw_r r ci_low ci_high p p_any_size"),
            [R.weight_effect],
        ),
    ]
    return Part(Section("link", title, blocks), _link_sentence(run))


def _link_sentence(run: R) -> str:
    """With several sizes, the verdict rests on the p that allows for all of them."""
    by_size, test = run.weight_effect, run.at_main_size(R.weight_effect).iloc[0]
    claim = LINK_CLAIM
    numbers = (
        f"partial r = {coefficient(test['r'])} over {plural(test['n_attributes'], 'attribute')}, "
        f"{percent(test['ci_level'], 0)} interval {coefficient(test['ci_low'])} to "
        f"{coefficient(test['ci_high'])}, {p_value(test['p'])}"
    )
    floor = Floor.of_link(by_size, run.settings.inference)
    obstacle = (floor and floor.obstacle(run.alpha)) or explain_weak_model(run)
    if obstacle and not test["p_any_size"] <= run.alpha:
        return cannot_tell(f"{claim} ({numbers})" if pd.notna(test["p"]) else claim, obstacle)
    if len(by_size) == 1:
        return f"There is {evidence(test['p'], run.alpha)} that {claim} ({numbers})."
    return sentences(
        f"Allowing for the choice among {len(by_size)} sizes, there is "
        f"{evidence(test['p_any_size'], run.alpha)} that {claim} ({p_value(test['p_any_size'])}).",
        f"At {count(test['n_neurons'])} neurons alone, {numbers}." if pd.notna(test["p"]) else "",
    )


def weights_figure(table: pd.DataFrame, ceiling: pd.Series | None, coding: Coding) -> Figure:
    has_unique = "unique" in table and len(table) > 1 and table["unique"].notna().any()
    figure, axes = row_panels(table["attribute"], [2, 1] if has_unique else [1])
    estimates(axes[0], table, "tau", coding, "attribute")
    axes[0].set_xlabel("Weight (Kendall's tau with judged dissimilarity)")
    keys = coding.keys()
    if ceiling is not None:
        axes[0].axvspan(ceiling["lower"], ceiling["upper"], color=PALE, zorder=0)
        keys.append(key("noise ceiling", PALE, "s"))
    if has_unique:
        reference_line(axes[1])
        colors = coding.colors(table["attribute"])
        intervals(axes[1], table["unique"], color=colors, marker="x")
        axes[1].set_xlabel("Unique part (partial rho)")
    legend(figure, keys, 6)
    return figure


def over_attributes(attributes: pd.DataFrame, by_size: pd.DataFrame, coding: Coding) -> Figure:
    """`attributes` has attribute, tau and drop."""
    figure = _with_sizes(by_size, "Correlation over attributes (r)")
    ax = figure.axes[0]
    weight, drop = attributes["tau"], 100 * attributes["drop"]
    ax.scatter(weight, drop, 24, coding.colors(attributes["attribute"]), zorder=3)
    name_points(ax, weight, drop, attributes["attribute"])
    if keys := coding.group_keys():
        legend(figure, keys)
    return figure


def over_concepts(drops: pd.DataFrame, fits: pd.DataFrame, by_size: pd.DataFrame) -> Figure:
    figure = _with_sizes(by_size, "Mean correlation over concepts (r)")
    ax = figure.axes[0]
    ax.plot(drops["weight"], 100 * drops["drop"], "o", color=GREY, ms=2.2, mew=0, alpha=0.6)
    ends = np.array([drops["weight"].min(), drops["weight"].max()])
    lines = [
        np.column_stack([ends, 100 * (a + b * ends)])
        for a, b in fits[["intercept", "slope"]].to_numpy()
    ]
    ax.add_collection(LineCollection(lines, colors=BLUE, alpha=0.55, linewidths=0.8, zorder=3))
    legend(
        figure,
        [
            key("a concept and an attribute", GREY, "."),
            key("a concept's fitted line", BLUE, "", line="-"),
        ],
    )
    return figure


def _with_sizes(by_size: pd.DataFrame, label: str) -> Figure:
    """Empty axes of drop against weight and, given several sizes, the correlation at each."""
    figure = new_figure(3.7)
    widths = [3, 2] if len(by_size) > 1 else [1]
    axes = figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0]
    axes[0].set(xlabel=WEIGHT, ylabel=DROP)
    for ax in axes:
        ax.axhline(0, color=GREY, linewidth=0.7)
    if len(by_size) > 1:
        rows = by_size.sort_values("n_neurons")
        axes[1].vlines(rows["n_neurons"], rows["ci_low"], rows["ci_high"], colors=BLUE, linewidth=1)
        axes[1].plot(rows["n_neurons"], rows["r"], color=BLUE, marker="o")
        axes[1].set(xlabel=LESIONED, ylabel=label)
    return figure
