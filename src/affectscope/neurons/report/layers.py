"""How each layer arranges the concepts, and which attributes can be read from it."""

from functools import partial

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from affectscope.neurons.geometry import best_layers
from affectscope.neurons.quality import explain_weak_model, has_unreliable_vectors
from affectscope.neurons.reach import Floor
from affectscope.neurons.report.evidence import verdict
from affectscope.neurons.report.headline import describe_question
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table, Widget
from affectscope.page.charts import (
    heatmap,
    key,
    label_grid,
    legend,
    map_figure,
    name_points,
    panel_grid,
)
from affectscope.page.frame import FROM_FIGURES
from affectscope.page.style import (
    BLUE,
    DIVERGING,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    SEQUENTIAL,
    labels,
    new_figure,
    panel_title,
)
from affectscope.page.wording import coefficient, level, p_value, plural, sentences

BASELINES = {"name embeddings": ORANGE, "bag of words": GREEN}
MAP_DEPTH = 2 / 3


def best_distances(run: R) -> pd.DataFrame:
    kinds = run.layer_rsa.groupby("kind", sort=False)
    return pd.concat([best_layers(rows, "target", "tau") for _, rows in kinds])


def _of_kind(run: R, kind: str) -> pd.DataFrame:
    return run.layer_rsa[run.layer_rsa["kind"] == kind]


def layers(run: R) -> Part | None:
    if not run.has(R.layer_rsa, R.layer_decoding):
        return None
    best = best_layers(run.layer_decoding, "attribute", "r")
    finding = sentences(describe_question(run.findings, "represented", run.alpha), _brain(run))
    choice = (
        "Every p allows for the choice of layer: a result is compared with the best layer of each "
        "shuffle of the concepts. The best layer's own value still runs a little high, and its "
        "interval does not allow for the choice."
    )
    blocks: list[Block] = [f"Layers count from 0, nearest the input. {choice}"]
    blocks += [*_curves(run), *_maps(run), *_tables(run, best)]
    public = [str(b.path) for b in run.settings.data.brain]
    cautions = [
        _unreliable(run),
        FROM_FIGURES if any(path.startswith("public:skerry2015") for path in public) else None,
    ]
    section = Section("layers", "What each layer represents", blocks)
    return Part(section, finding, cautions, _similarity(run))


def _similarity(run: R) -> str:
    if (
        rows := best_layers(_of_kind(run, "similarity"), "target", "tau").dropna(subset="tau")
    ).empty:
        return ""
    row, others = rows.iloc[0], []
    if pd.notna(row["ceiling_low"]):
        others.append(
            f"noise ceiling {coefficient(row['ceiling_low'])} to {coefficient(row['ceiling_high'])}"
        )
    if run.has(R.baselines):
        own = run.baselines[run.baselines["kind"] == "similarity"]
        others += [f"{one.baseline} {coefficient(one.tau)}" for one in own.itertuples()]
    return (
        f"The layer closest to the {run.source} similarity judgments is {row['layer']}, with tau = "
        f"{coefficient(row['tau'])} ({'; '.join([p_value(row['p']), *others])})."
    )


def _brain(run: R) -> str:
    if (rows := best_layers(_of_kind(run, "brain"), "target", "tau")).empty:
        return ""
    rows = rows.rename(columns={"target": "brain region"})
    claim = "some layer arranges the concepts as the region does"
    floor = Floor.of_shuffles(len(run.concepts), "concept", run.settings.inference)
    group_sizes = [size for size in run.facts.get("brain_matrices", {}).values() if size > 1]
    if group_sizes and 0.5 ** min(group_sizes) > floor.p:
        floor = Floor(0.5 ** min(group_sizes), min(group_sizes), "participant")
    return verdict(rows, claim, run.alpha, "brain region", floor, explain_weak_model(run))


def _unreliable(run: R) -> Caution | None:
    if not has_unreliable_vectors(run):
        return None
    best = run.layer_rsa["reliability"].max()
    return Caution(
        "The model's arrangement of the concepts is unreliable",
        f"Two halves of the {run.repeats} agree on it with a tau of {coefficient(best)} at best. "
        f"That weakens every comparison, and more {run.repeats} would help.",
    )


def _curves(run: R) -> list[Block]:
    if run.facts["n_layers"] == 1:
        return []
    baselines = run.get(
        R.baselines, pd.DataFrame(columns=["baseline", "target", "kind", "tau", "r"])
    )
    rated = baselines[baselines["kind"] == "attribute"]
    filled = f"Dots mark the layers with q ≤ {level(run.alpha)}."
    decoding = run.layer_decoding.rename(columns={"attribute": "target"})
    plots: list[Block] = [
        Plot(
            "layer_decoding",
            "How well each layer predicts each attribute",
            "Each concept's distance from the others' mean rating is predicted from them. "
            f"{filled} The highest of many layers runs above a single baseline by chance alone.",
            partial(curves, decoding, "r", rated, run.alpha),
            run.present(R.layer_decoding, R.baselines),
        )
    ]
    titles = {
        "similarity": f"Each layer against the {run.source} similarity judgments",
        "brain": "Each layer against each brain region",
        "attribute": "Each layer against the differences in each attribute",
    }
    for kind, title in titles.items():
        if len(rows := _of_kind(run, kind)):
            draw = partial(curves, rows, "tau", baselines[baselines["kind"] == kind], run.alpha)
            caption = f"The shaded band is a {run.level} interval. {filled}"
            plots.append(
                Plot(
                    f"layer_rsa_{kind}", title, caption, draw, run.present(R.layer_rsa, R.baselines)
                )
            )
    return plots


def _maps(run: R) -> list[Block]:
    table = run.concept_map
    people, model = table[table["layer"].isna()], table.dropna(subset="layer")
    shown = int(
        min(model["layer"], key=lambda layer: abs(layer + 1 - MAP_DEPTH * run.facts["n_layers"]))
    )
    basis = "similarity judgments" if len(_of_kind(run, "similarity")) else "ratings"
    title = f"{run.source.capitalize()} {basis}"
    caption = (
        f"Concepts that are alike lie close together. Layer {shown} is shown because it is two "
        "thirds of the way through the model. Its map is turned to match the other, and each keeps "
        "only two dimensions. A concept has the same colour in both."
    )
    draw = partial(
        maps, {title: people, f"The model, layer {shown}": model[model["layer"] == shown]}
    )
    blocks: list[Block] = [
        Plot("concept_map", "Two maps of the concepts", caption, draw, [R.concept_map])
    ]
    if model["layer"].nunique() > 1:
        data = {
            "concepts": list(people["concept"]),
            "labels": labels(people["concept"]),
            "title": title,
            "people": people[["x", "y"]].round(3).to_numpy().tolist(),
            "colors": _colors(people),
            "layers": [
                [int(n), own[["x", "y"]].round(3).to_numpy().tolist()]
                for n, own in model.groupby("layer")
            ],
            "shown": shown,
        }
        blocks.append(Widget("maps.html", {"data": data}))
    return blocks


def _tables(run: R, best: pd.DataFrame) -> list[Block]:
    rsa = best_distances(run).dropna(axis=1, how="all")
    columns = R.layer_rsa.shown(
        "target layer tau ci_low ci_high p q reliability ceiling_low ceiling_high"
    )
    caption = f"Reliability is the tau between two halves of the {run.repeats}."
    blocks: list[Block] = [
        Table(
            "Held-out prediction in the best layer",
            "",
            best,
            R.layer_decoding.shown("attribute layer r chance p q"),
            [R.layer_decoding],
        ),
        Table("Distances in the best layer", caption, rsa, columns, [R.layer_rsa]),
    ]
    if run.has(R.baselines):
        caption = (
            "Name embeddings are the model's input vectors for the concepts' names, before any "
            "layer. A bag of words is how often each token occurs in a concept's training texts."
        )
        blocks.append(
            Table.of(
                run, R.baselines, "The baselines", caption, "baseline target tau q r decoding_q"
            )
        )
    return blocks


def correlations(run: R) -> Part | None:
    if not run.has(R.attribute_correlations) or len(run.attributes) < 2:
        return None
    table = run.attribute_correlations
    pairs = table[table["attribute"] < table["other"]]
    top = pairs.loc[pairs["r"].abs().idxmax()]
    text = (
        "What holds for one attribute may be due to another that goes with it. The closest pair is "
        f"{top['attribute']} and {top['other']} (r = {coefficient(top['r'])})."
    )
    matrix = table.pivot(index="attribute", columns="other", values="r").loc[
        run.attributes, run.attributes
    ]
    caption = f"Pearson's r over {plural(len(run.concepts), 'concept')}."
    draw = partial(correlation_map, matrix)
    plot = Plot(
        "attribute_correlations",
        "The attributes' correlations",
        caption,
        draw,
        [R.attribute_correlations],
    )
    return Part(Section("correlations", "How the attributes go together", [text, plot]))


def correlation_map(matrix: pd.DataFrame) -> Figure:
    figure = map_figure(matrix)
    heatmap(figure.subplots(), matrix, "r", cmap=DIVERGING, limits=(-1, 1), format=coefficient)
    return figure


def curves(table: pd.DataFrame, value: str, baselines: pd.DataFrame, alpha: float) -> Figure:
    targets = table.groupby("target", sort=False)
    alone = len(targets) == 1
    figure, axes = panel_grid(
        len(targets), 5 if len(targets) > 8 else 4, 2.2 if alone else 1.3, sharex=True, sharey=True
    )
    keys = [key("the model", BLUE, line="-")]
    for ax, (name, rows) in zip(axes, targets, strict=True):
        _curve(ax, rows, value, alpha)
        for row in baselines[baselines["target"] == name].itertuples():
            ax.axhline(
                getattr(row, value), color=BASELINES[row.baseline], linewidth=0.9, linestyle="--"
            )
        if alone and "reliability" in rows:
            ax.plot(rows["layer"], rows["reliability"], color=GREY, linewidth=0.8)
        ax.set_title(panel_title(name))
    keys += [key(name, BASELINES[name], "", line="--") for name in baselines["baseline"].unique()]
    drawn = table.dropna(axis=1, how="all")
    keys += [key("reliability", GREY, "", line="-")] * (alone and "reliability" in drawn)
    keys += [key("noise ceiling", PALE, "s")] * ("ceiling_low" in drawn)
    axes[0].xaxis.set_major_locator(MaxNLocator(10 if alone else 3, integer=True))
    label_grid(axes, "Layer", {"r": "Held-out r", "tau": "Kendall's tau"}[value])
    legend(figure, keys, 5)
    return figure


def _curve(ax: Axes, rows: pd.DataFrame, value: str, alpha: float) -> None:
    ax.axhline(0, color=GREY, linewidth=0.5)
    if "ci_low" in rows:
        ax.fill_between(
            rows["layer"], rows["ci_low"], rows["ci_high"], color=BLUE, alpha=0.15, linewidth=0
        )
        if pd.notna(rows["ceiling_low"].iloc[0]):
            ax.axhspan(*rows[["ceiling_low", "ceiling_high"]].iloc[0], color=PALE, zorder=0)
    ax.plot(
        rows["layer"],
        rows[value],
        color=BLUE,
        marker="o",
        markersize=2.5,
        markevery=list(rows["q"] <= alpha),
    )


def _colors(points: pd.DataFrame) -> list[str]:
    """By the place along the first axis of people's map."""
    return [to_hex(color) for color in colormaps[SEQUENTIAL](0.9 * points["x"].rank(pct=True))]


def maps(panels: dict[str, pd.DataFrame]) -> Figure:
    figure, colors = new_figure(3.8), _colors(next(iter(panels.values())))
    for ax, (title, points) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        ax.scatter(points["x"], points["y"], 22, colors, zorder=3)
        ax.set(title=title, xticks=[], yticks=[])
        ax.spines[:].set(visible=True, color=PALE)
        name_points(ax, points["x"], points["y"], points["concept"])
    return figure
