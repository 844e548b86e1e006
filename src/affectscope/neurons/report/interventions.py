"""How well the model names the concepts, and whether it needs each attribute to do so."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from affectscope.neurons.findings import CAN_COPY_NAMES
from affectscope.neurons.interventions import FEWEST_CONCEPTS, get_primary_method
from affectscope.neurons.link import explain_untested_link
from affectscope.neurons.quality import explain_weak_model, is_near_chance
from affectscope.neurons.report import accuracy
from affectscope.neurons.report.evidence import (
    cannot_tell,
    evidence,
    interval_level,
    too_few,
)
from affectscope.neurons.report.headline import describe_question
from affectscope.neurons.report.marks import (
    Coding,
    as_percent,
    estimates,
    in_order,
    row_panels,
    ticks_at,
)
from affectscope.neurons.report.migration import predates_findings
from affectscope.neurons.report.weights import describe_redundancy
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.charts import (
    around_zero,
    heatmap,
    intervals,
    key,
    label_grid,
    legend,
    map_figure,
    name_points,
    panel_grid,
    reference_line,
)
from affectscope.page.style import BLUE, DIVERGING, GREY, new_figure, panel_title
from affectscope.page.wording import (
    coefficient,
    fine,
    listing,
    p_value,
    percent,
    plural,
    sentences,
)

AXES = {
    "erase": "Tracking lost",
    "steer": "Shift in implied rating (SD)",
    "lesion": "Tracking lost",
}
NOUNS = {"erase": "erasure", "steer": "steering", "lesion": "lesions"}
PROMPT_LESIONS = (
    "These lesions hold neurons at their usual values, and only where the model gives its answer. "
    "They ask which distinctions are lost. The paper's lesions, in the section “Lesions”, act on "
    "the whole text and ask whether accuracy falls."
)


def naming(run: R) -> Part | None:
    if not run.has(R.naming):
        return None
    table, chance = (
        run.naming.sort_values("auc", ascending=False, kind="stable"),
        1 / len(run.naming),
    )
    mean = table.drop(columns="concept").mean()
    finding = (
        "With no tuning, the right name is the model's first choice for "
        f"{percent(mean['named'], 0)} of a concept's test texts (chance: {percent(chance, 0)})."
    )
    detail = sentences(
        "The mean AUC, the chance that a name scores higher on one of its own texts than on "
        f"another, is {coefficient(mean['auc'])}.",
        accuracy.text_counts(run) if run.settings.data.texts else "",
    )
    blocks: list[Block] = [
        f"The mean AUC on the dev split is {fine(mean['dev_auc'])}.",
        Plot(
            "naming",
            "How well the intact model names each concept",
            "The vertical lines mark chance.",
            partial(by_concept, table),
            [R.naming],
        ),
        Table("The intact model's scores", "", table, R.naming.columns, [R.naming]),
        *accuracy.texts(run),
    ]
    weak = Caution(
        "The model is close to chance",
        "It hardly tells the concepts apart, so the interventions have little to take away. Try "
        "another template or a larger model, comparing them with task.dev_only = true.",
    )
    copied = Caution(
        "The study has no texts",
        "Each concept's own name, in a few sentences, stands for it. The results are about these "
        "words, which the model can simply repeat, and not about inferring a concept from a text.",
    )
    few = Caution("No interventions", f"They need {FEWEST_CONCEPTS} concepts or more.")
    applies = {
        weak: is_near_chance(run),
        copied: not run.settings.data.texts,
        few: len(table) < FEWEST_CONCEPTS,
    }
    return Part(
        Section("accuracy", "Naming the concepts", blocks),
        finding,
        [c for c in applies if applies[c]],
        detail,
    )


def _by_method(run: R, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        str(m): in_order(rows, "attribute", run.attributes)
        for m, rows in table.groupby("method", sort=False)
    }


def interventions(run: R) -> Part | None:
    if not run.has(R.interventions):
        return None
    methods, controls = (
        _by_method(run, run.interventions),
        int(run.interventions["n_controls"].min()),
    )
    primary = get_primary_method(methods)
    secondary = [NOUNS[method] for method in methods if method != primary]
    finding = sentences(
        describe_question(run.findings, "needed", run.alpha) if primary else "",
        f"The results of {listing(secondary)} are exploratory, and carry no verdict."
        * bool(secondary),
    )
    first = methods[primary] if primary else next(iter(methods.values()))
    columns = (
        "attribute method tracking effect ci_low ci_high control_effect detectable p q "
        "accuracy_change accuracy_ci_low accuracy_ci_high"
    )
    sample = "each concept's texts" if predates_findings(run) else "the concepts"
    note = (
        f"Lines are {run.level} intervals, with {sample} as a sample. q is corrected "
        "over the attributes, within each method."
    )
    blocks: list[Block] = [
        "A text's implied rating is the mean of the concepts' ratings, weighted by how likely the "
        "model finds each concept. Tracking is the slope of the implied rating on the true "
        "concept's rating: 1 is perfect, and 0 is none. Each intervention is made from some "
        f"concepts and tried on the others. It must do more than {plural(controls, 'control')}, "
        "made in the same way from shuffled ratings, so an interval above 0 is not enough.",
        "It must also be specific: an intervention that blurs all the answers lowers the tracking "
        "of any ratings, so this attribute must lose a larger share of its tracking than shuffled "
        "ratings do. Tracking can fall while accuracy stays the same or rises."
        * (not predates_findings(run)),
        *[PROMPT_LESIONS] * (not run.settings.asks_names),
        Plot(
            "interventions",
            "The effect of each intervention",
            note,
            partial(effects, methods, Coding.of(run)),
            [R.interventions],
        ),
        Table.of(
            run,
            R.interventions,
            "The interventions",
            "“Could find” is the effect above which the attribute would have passed by itself. "
            "Changes in accuracy are in percentage points, among the concepts of a text's fold.",
            columns,
        ),
        *_list_conditional_blocks(run, columns),
        *_dissociations(run),
    ]
    if run.has(R.steering_doses):
        caption = (
            "A dose is a multiple of the usual push. Only a dose of 1 is tested against the "
            f"controls. The bands are {run.level} intervals."
        )
        draw = partial(dose_curves, run.steering_doses, run.attributes)
        blocks.append(
            Plot(
                "steering_doses", "Dose and response in steering", caption, draw, [R.steering_doses]
            )
        )
    shortage = too_few(controls, "control", "interventions.controls", first, run.alpha)
    return Part(Section("interventions", "What the model needs", blocks), finding, [shortage])


def _list_conditional_blocks(run: R, columns: str) -> list[Block]:
    if not run.has(R.conditional_interventions):
        return []
    title = f"The effects beyond {listing(run.facts['covariates'])}"
    caption = (
        "Each intervention is made from, and scored on, the part of an attribute's ratings that "
        "the attributes held constant do not predict."
    )
    draw = partial(effects, _by_method(run, run.conditional_interventions), Coding.of(run))
    return [
        Plot("conditional_interventions", title, caption, draw, [R.conditional_interventions]),
        Table.of(run, R.conditional_interventions, title, caption, columns),
    ]


def _dissociations(run: R) -> list[Block]:
    plots: list[Block] = []
    for method, rows in run.dissociation.groupby("method", sort=False):
        matrix = rows.pivot(index="attribute", columns="outcome", values="effect")
        caption = (
            "An intervention that is specific to its attribute darkens only the diagonal. "
            "Correlated attributes share their effects. These cells are not tested."
        )
        draw = partial(dissociation, matrix.loc[run.attributes, run.attributes], AXES[str(method)])
        title = f"Which attributes are affected by {NOUNS[str(method)]}"
        plots.append(Plot(f"dissociation_{method}", title, caption, draw, [R.dissociation]))
    return plots if len(run.attributes) > 1 else []


def link(run: R) -> Part | None:
    if not run.has(R.intervention_link):
        return None
    title = "Does the need follow the weights?"
    claim = "attributes with more weight have larger effects"
    table = run.intervention_link
    method = get_primary_method(set(table["method"])) or table["method"].iloc[0]
    rows = table[table["method"] == method]
    test = rows.iloc[0]
    obstacle = explain_untested_link(rows) if pd.isna(test["p"]) else ""
    if run.settings.asks_names and not run.settings.data.texts:
        obstacle = CAN_COPY_NAMES
    if obstacle:
        section = Section("need_link", title, [describe_redundancy(test)])
        return Part(section, cannot_tell(claim, obstacle))
    numbers = f"{NOUNS[method]}: partial r = {coefficient(test['r'])}, {p_value(test['p'])}"
    finding = (
        f"There is {evidence(test['p'], run.alpha)} that {claim} ({numbers}). With "
        f"{plural(test['n_attributes'], 'attribute')} as its cases, this test has little power."
    )
    if test["p"] > run.alpha and (weakness := explain_weak_model(run)):
        finding = cannot_tell(f"{claim} ({numbers})", weakness)
    points = _by_method(run, run.interventions.merge(run.attribute_weights[["attribute", "tau"]]))
    blocks: list[Block] = [
        sentences(
            describe_redundancy(test),
            "It also holds the intact tracking constant, because an attribute that the answers "
            "follow closely has more to lose.",
        ),
        Plot(
            "intervention_link",
            "Effect against weight",
            "Nothing is held constant in these plots.",
            partial(against_weight, points, Coding.of(run)),
            [R.interventions, R.attribute_weights],
        ),
        Table.of(
            run,
            R.intervention_link,
            "The correlation of effect with weight",
            f"Intervals are {interval_level(table)}, to match the one-sided test.",
            "method raw_r r ci_low ci_high p q",
        ),
    ]
    return Part(Section("need_link", title, blocks), finding)


def by_concept(table: pd.DataFrame) -> Figure:
    figure, axes = row_panels(table["concept"], [1, 1])
    for ax, column, label, chance in zip(
        axes, ("auc", "named"), ("AUC", "First choice"), (0.5, 1 / len(table)), strict=True
    ):
        reference_line(ax, chance)
        intervals(ax, table[column])
        ax.set_xlabel(label)
    as_percent(axes[1])
    return figure


def effects(methods: dict[str, pd.DataFrame], coding: Coding) -> Figure:
    figure, axes = row_panels(next(iter(methods.values()))["attribute"], [1] * len(methods))
    for ax, (method, rows) in zip(axes, methods.items(), strict=True):
        ticks_at(ax, rows["control_effect"])
        estimates(ax, rows, "effect", coding, "attribute")
        ax.set(title=NOUNS[method].capitalize(), xlabel=AXES[method])
    legend(figure, [*coding.keys(), key("controls' mean", GREY, "|")], 6)
    return figure


def dissociation(matrix: pd.DataFrame, label: str) -> Figure:
    figure = map_figure(matrix)
    ax = figure.subplots()
    heatmap(ax, matrix, label, cmap=DIVERGING, limits=around_zero(matrix), format=coefficient)
    ax.set(xlabel="Attribute that is scored", ylabel="Attribute changed")
    return figure


def dose_curves(table: pd.DataFrame, attributes: list[str]) -> Figure:
    figure, axes = panel_grid(len(attributes), 5, 1.3, sharex=True, sharey=True)
    for ax, attribute in zip(axes, attributes, strict=True):
        rows = table[table["attribute"] == attribute]
        ax.axhline(0, color=GREY, linewidth=0.5)
        ax.fill_between(
            rows["dose"], rows["ci_low"], rows["ci_high"], color=BLUE, alpha=0.2, linewidth=0
        )
        ax.plot(rows["dose"], rows["effect"], color=BLUE, marker="o", markersize=3)
        ax.set_title(panel_title(attribute))
    label_grid(axes, "Dose (0 is intact)", AXES["steer"])
    return figure


def against_weight(methods: dict[str, pd.DataFrame], coding: Coding) -> Figure:
    figure = new_figure(3.2)
    for ax, (method, rows) in zip(
        figure.subplots(1, len(methods), squeeze=False)[0], methods.items(), strict=True
    ):
        ax.scatter(rows["tau"], rows["effect"], 20, coding.colors(rows["attribute"]), zorder=3)
        ax.set(title=NOUNS[method].capitalize(), xlabel="Weight (tau)", ylabel=AXES[method])
        name_points(ax, rows["tau"], rows["effect"], rows["attribute"])
    return figure
