"""Which neurons mirror each attribute."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from affectscope.neurons.quality import explain_weak_model
from affectscope.neurons.reach import Floor
from affectscope.neurons.report.evidence import UNADJUSTED, passing, resolution, too_few, verdict
from affectscope.neurons.report.marks import Coding, as_percent, in_order, row_panels, ticks_at
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.charts import (
    colour_bar,
    heatmap,
    intervals,
    key,
    label_grid,
    legend,
    map_figure,
    name_rows,
    panel_grid,
)
from affectscope.page.style import GREY, INK, PALE, SEQUENTIAL, new_figure, panel_title
from affectscope.page.wording import (
    coefficient,
    count,
    level,
    number,
    percent,
    sentences,
)

FEW_CONCEPTS = 8
WEAK_SEED_AGREEMENT = 0.1
CHANCE = "expected by chance"


def mirroring(run: R) -> Part | None:
    if not run.has(R.attribute_rsa, R.top_neurons):
        return None
    table, size = run.at_main_size(R.attribute_rsa), run.main_size(R.attribute_rsa)
    claim = f"the top {count(size)} neurons mirror the ratings better than chance"
    floor = Floor.of_shuffles(len(run.concepts), "concept", run.settings.inference)
    disagreement = _seeds_disagree(run)
    weakness = explain_weak_model(run) or (f"{disagreement.topic}." if disagreement else "")
    finding = sentences(
        verdict(table, claim, run.alpha, floor=floor, weakness=weakness),
        UNADJUSTED * bool(passing(table, run.alpha)),
    )
    shuffles = run.settings.inference.permutations
    introduction = sentences(
        "Among so many neurons, some fit any ratings by luck. Each attribute's top neurons are "
        "therefore compared with the top neurons found after shuffling which concept has which "
        "rating.",
        resolution(shuffles, "shuffle", len(table), run.alpha)
        if math.factorial(len(run.concepts)) > shuffles
        else "",
        "These tests are of a top set as a whole. A single neuron's p can be far smaller, because "
        "the most extreme shuffles of all neurons are pooled (see Methods).",
    )
    blocks = [introduction, _sets(run, size), _table(run), *_maps(run, size), *_significant(run)]
    cautions = [
        too_few(shuffles, "shuffle", "inference.permutations", table, run.alpha),
        _few_concepts(run),
        disagreement,
    ]
    section = Section("neurons", "Neurons that mirror the attributes", blocks)
    return Part(section, finding, cautions, sentences(_single(run), _stability(run)))


def _single(run: R) -> str:
    passed = run.at_main_size(R.attribute_rsa)["n_significant"].sum()
    if not passed:
        return "No single neuron passes correction by itself."
    return (
        f"Of {count(run.facts['n_neurons'] * len(run.attributes))} tests of one neuron against "
        f"one attribute, {count(passed)} {'passes' if passed == 1 else 'pass'} correction."
    )


def _stability(run: R) -> str:
    if not run.has(R.stability):
        return "With one seed, it is unknown whether a repeat would pick the same neurons."
    mean = run.at_main_size(R.stability)[["overlap", "chance"]].mean()
    return (
        f"Two halves of the {run.repeats} pick {percent(mean['overlap'], 0)} of the same top "
        f"neurons, on average (chance: {percent(mean['chance'], 0)})."
    )


def _few_concepts(run: R) -> Caution | None:
    if len(run.concepts) >= FEW_CONCEPTS:
        return None
    return Caution(
        "Few concepts",
        f"With {len(run.concepts)} concepts, many neurons fit any ratings by luck and the "
        f"concepts can be put in only {count(math.factorial(len(run.concepts)))} orders. The "
        "tests allow for that, but can detect only very strong effects.",
    )


def repeats(run: R) -> str:
    return "halves of the texts" if run.settings.asks_names else "seeds"


def _seeds_disagree(run: R) -> Caution | None:
    agreement = run.facts.get("seed_agreement")
    if agreement is None or not agreement < WEAK_SEED_AGREEMENT:
        return None
    return Caution(
        f"The {repeats(run)} disagree",
        f"Two {repeats(run)} barely agree on which concepts are alike over all neurons (mean tau = "
        f"{coefficient(agreement)}). Much of the activations is noise, which only more "
        f"{run.repeats} average out.",
    )


def _sets(run: R, size: int) -> Plot:
    unique, stability = (
        run.at_main_size(name) if run.has(name) else None
        for name in (R.unique_effects, R.stability)
    )
    agreement = run.facts.get("seed_agreement")
    caption = sentences(
        "The fit is the mean Spearman's rho between each attribute and its best neurons: about "
        f"{count(size)}, taken as an equal share (one at least) of blocks of scattered neurons.",
        ""
        if unique is None
        else "The unique part is the same, with neurons chosen and scored "
        "after the other attributes are partialled out. It is not tested.",
        ""
        if stability is None
        else f"The overlap is the share of top neurons common to two halves of the {run.repeats}.",
        ""
        if agreement is None
        else f"Over all neurons, two {repeats(run)} agree on which concepts are "
        f"alike with a mean tau of {coefficient(agreement)}.",
    )
    return Plot(
        "attribute_rsa",
        "How well the top neurons mirror each attribute",
        caption,
        partial(top_sets, run.at_main_size(R.attribute_rsa), unique, stability, Coding.of(run)),
        run.present(R.attribute_rsa, R.unique_effects, R.stability),
    )


def _table(run: R) -> Table:
    table: pd.DataFrame = run.attribute_rsa
    keys = ["attribute", "n_neurons"]
    if run.has(R.stability):
        table = table.merge(run.stability[[*keys, "overlap"]], "left", keys)
    columns = {
        **R.attribute_rsa.shown("attribute n_neurons mean_top_tau mean_top_rho chance_rho p q"),
        **R.stability.shown("overlap"),
        **R.attribute_rsa.shown("n_significant"),
    }
    caption = f"“Pass alone” counts single neurons with q ≤ {level(run.alpha)}, out of all neurons."
    sources = run.present(R.attribute_rsa, R.stability)
    return Table("Each attribute's top neurons", caption, table, columns, sources)


def _maps(run: R, size: int) -> list[Block]:
    if run.facts["n_layers"] == 1:
        return []
    draw = partial(layer_map, run.top_neurons, run.facts["n_layers"])
    sizes = sorted(run.attribute_rsa["n_neurons"].unique())
    blocks: list[Block] = [
        Plot(
            "top_neurons",
            f"Where each attribute's top {count(size)} neurons lie" + run.like("Fig. 2c"),
            "Each layer's neurons are piled up by rank. Layers count from 0, nearest the input. "
            "Every attribute has a top set, whether or not it beats chance.",
            partial(draw, [size]),
            [R.top_neurons],
        )
    ]
    if len(sizes) > 1:
        title = "The top neurons at every size" + run.like("Fig. S7")
        caption = "Each band of colour adds the neurons that the next size brings in."
        blocks.append(
            Plot("top_neurons_by_size", title, caption, partial(draw, sizes), [R.top_neurons])
        )
    return blocks


def _significant(run: R) -> list[Block]:
    if not run.has(R.significant_neurons):
        return []
    test = f"q ≤ {level(run.alpha)}, from shuffling the concepts."
    pooled = (
        f"The correction is over all attributes together, so up to about {percent(run.alpha, 0)} "
        "of all these neurons may be false discoveries, and a few for one attribute prove "
        "nothing about it."
    )
    return single_neuron_plots(run, R.significant_neurons, R.neuron_counts, f"{test} {pooled}")


def single_neuron_plots(run: R, neurons: str, counts: str, test: str) -> list[Block]:
    """The neurons that pass `test`, from the tables with these names."""
    shape = run.facts["n_layers"], run.facts["layer_width"]
    return [
        Plot(
            neurons,
            "Neurons that pass by themselves" + run.like("Fig. S5"),
            f"Each dot is a neuron with {test}",
            partial(significant_taus, run[neurons], run.attributes, *shape, Coding.of(run)),
            [neurons],
        ),
        Plot(
            counts,
            "How many pass in each layer" + run.like("Fig. S6"),
            f"Counts of neurons with {test}",
            partial(layer_counts, run[counts]),
            [counts],
        ),
    ]


def top_sets(
    rsa: pd.DataFrame, unique: pd.DataFrame | None, stability: pd.DataFrame | None, coding: Coding
) -> Figure:
    panels = [
        (rsa.rename(columns={"chance_rho": "chance"}), "mean_top_rho", "Fit (mean rho)"),
        (unique, "mean_top_rho", "Unique part (partial rho)"),
        (stability, "overlap", "Overlap between halves"),
    ]
    shown = [(table, value, label) for table, value, label in panels if table is not None]
    figure, axes = row_panels(rsa["attribute"], [1] * len(shown))
    colors = coding.colors(rsa["attribute"])
    for ax, (table, value, label) in zip(axes, shown, strict=True):
        rows = in_order(table, "attribute", rsa["attribute"])
        ticks_at(ax, rows["chance"])
        if table is unique or table is stability:
            intervals(ax, rows[value], color=colors, marker="x")
        else:
            intervals(ax, rows[value], filled=rows["q"] <= coding.alpha, color=colors)
        if table is stability:
            as_percent(ax)
        ax.update_datalim([(0, 0)])
        ax.set_xlabel(label)
    legend(figure, [*coding.fill_keys(), key(CHANCE, GREY, "|"), *coding.group_keys()], 6)
    return figure


def representations(table: pd.DataFrame, coding: Coding) -> Figure:
    attributes = table["attribute"].drop_duplicates()
    kinds = table.groupby("representation", sort=False)
    figure, axes = row_panels(attributes, [1] * len(kinds))
    colors = coding.colors(attributes)
    for ax, (name, part) in zip(axes, kinds, strict=True):
        rows = in_order(part, "attribute", attributes)
        ticks_at(ax, rows["chance_rho"])
        intervals(ax, rows["mean_top_rho"], filled=rows["q"] <= coding.alpha, color=colors)
        ax.update_datalim([(0, 0), (table["mean_top_rho"].fillna(0).max(), 0)])
        ax.set(title=str(name).capitalize(), xlabel="Fit (mean rho)")
    legend(figure, [*coding.fill_keys(), key(CHANCE, GREY, "|"), *coding.group_keys()], 6)
    return figure


def layer_map(top: pd.DataFrame, n_layers: int, sizes: Sequence[int]) -> Figure:
    """Each layer's top neurons piled up by rank. Several sizes are shown as bands of colour."""
    largest = max(sizes)
    kept = top[top["rank"] <= largest].sort_values("rank", kind="stable")
    kept = kept.assign(height=kept.groupby(["attribute", "layer"]).cumcount())
    tallest = int(kept["height"].max()) + 1
    colors = colormaps[SEQUENTIAL]
    edges = np.array([0, *sorted(sizes)]) + 0.5
    norm = BoundaryNorm(edges, colors.N) if len(sizes) > 1 else Normalize(0, largest)
    attributes = top["attribute"].unique()
    figure, axes = panel_grid(len(attributes), 5, 1.25, sharex=True, sharey=True)
    for ax, attribute in zip(axes, attributes, strict=True):
        rows = kept[kept["attribute"] == attribute]
        ranks = np.full((tallest, n_layers), np.nan)
        ranks[rows["height"], rows["layer"]] = rows["rank"]
        extent = (-0.5, n_layers - 0.5, 0, tallest)
        image = ax.imshow(
            ranks,
            colors,
            norm,
            aspect="auto",
            interpolation="nearest",
            origin="lower",
            extent=extent,
        )
        ax.set_title(panel_title(attribute))
    axes[0].xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes[0].yaxis.set_major_locator(MaxNLocator(3, integer=True))
    bar = colour_bar(image, axes, "Rank (1 is closest to the attribute)")
    if len(sizes) > 1:
        bar.set_ticks(list(edges[1:]), labels=[count(size) for size in sorted(sizes)])
    label_grid(axes, "Layer", "Neurons")
    return figure


def layer_counts(counts: pd.DataFrame) -> Figure:
    table = counts.pivot(index="attribute", columns="layer", values="n_significant")
    table = table.reindex(counts["attribute"].unique())
    figure = map_figure(table)
    ax = figure.subplots()
    limits = (0, max(1, counts["n_significant"].max()))
    heatmap(ax, table, "Neurons", cmap="Blues", limits=limits, format=count)
    ax.set_xlabel("Layer")
    return figure


def significant_taus(
    neurons: pd.DataFrame, attributes: Sequence[str], n_layers: int, width: int, coding: Coding
) -> Figure:
    """A strip for each attribute, in which a dot's height is its neuron's tau."""
    figure = new_figure(min(0.32 * len(attributes), 9) + 1)
    ax = figure.subplots()
    name_rows(ax, attributes, grid=False)
    low, high = neurons["tau"].min(), neurons["tau"].max()
    heights = 0.9 * (neurons["tau"] - low) / ((high - low) or 1)
    size = 1.2 if len(neurons) > 2000 else 3.5
    for row, (name, color) in enumerate(zip(attributes, coding.colors(attributes), strict=True)):
        own = (neurons["attribute"] == name).to_numpy()
        places = neurons["neuron"][own] / width - 0.5, row + 0.45 - heights[own]
        ax.plot(*places, "o", color=color, markersize=size, markeredgewidth=0, rasterized=True)
    ax.hlines(np.arange(len(attributes)) + 0.5, -0.5, n_layers - 0.5, colors=PALE, linewidth=0.5)
    ax.vlines(np.arange(n_layers) + 0.5, -0.5, len(attributes) - 0.5, colors=PALE, linewidth=0.5)
    ax.xaxis.set_major_locator(MaxNLocator(14, integer=True, min_n_ticks=1))
    ax.set(xlim=(-0.5, n_layers - 0.5), xlabel="Layer (its neurons in order)")
    scale = f"Each strip runs from tau = {number(low)} at its foot to {number(high)} at its top"
    ax.set_title(scale, loc="left", color=INK)
    return figure
