"""The optional analyses that go beyond the paper."""

from functools import partial

import pandas as pd

from affectscope.neurons.quality import explain_weak_model
from affectscope.neurons.report import accuracy
from affectscope.neurons.report import lesion_figures as lesions
from affectscope.neurons.report import mirroring as neurons
from affectscope.neurons.report.evidence import passing, resolution, verdict
from affectscope.neurons.report.lesions import effects_table, interval_note
from affectscope.neurons.report.marks import Coding
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Plot, Section, Table
from affectscope.page.wording import (
    coefficient,
    count,
    listing,
    p_value,
    percent,
    plural,
    sentences,
)

REPRESENTATIONS = {
    "prompts": "“Prompts” are the activations that the rest of this report uses.",
    "tuned prompts": "“Tuned prompts” are those tuned in this run, in place of the supplied file.",
    "untrained prompts": "“Untrained prompts” are the same prompts before any tuning; what they "
    "show is due to their starting words.",
    "text means": "“Text means” are the mean activations over each concept's training texts, "
    "with no prompt.",
    "untrained model": "“Untrained model” is those means in a copy of the model with random "
    "weights; what it shows is due to the texts' words, not to anything the model has learned.",
}


def representations(run: R) -> Part | None:
    if not run.has(R.representations):
        return None
    table = run.at_main_size(R.representations)
    kinds = dict(list(table.groupby("representation", sort=False)))
    tallies = [
        f"{len(passing(rows, run.alpha)) or 'none'} with the {name}" for name, rows in kinds.items()
    ]
    finding = (
        f"Attributes with evidence of mirroring, out of {len(run.attributes)}: {listing(tallies)}."
    )
    columns = R.representations.shown(
        "representation attribute mean_top_rho chance_rho p q n_significant"
    )
    caption = f"The top {count(run.main_size(R.representations))} neurons are chosen anew in each."
    blocks: list[Block] = [
        sentences(*(REPRESENTATIONS[str(name)] for name in kinds)),
        Plot(
            "representations",
            "How well each representation mirrors the attributes",
            f"{caption} Compare a dot with its own chance level, which differs between panels.",
            partial(neurons.representations, table, Coding.of(run)),
            run.present(R.representations, R.representation_agreement),
        ),
        Table("The representations", caption, table, columns, [R.representations]),
    ]
    cautions = [
        _without_learning(run, kinds, name) for name in ("untrained prompts", "untrained model")
    ]
    section = Section("representations", "Other representations", blocks)
    return Part(section, finding, cautions, _agreement(run))


def _agreement(run: R) -> str:
    if not run.has(R.representation_agreement):
        return ""
    agreements = [
        f"tau = {coefficient(row.tau)} for the {row.representation} ({p_value(row.p)})"
        for row in run.representation_agreement.itertuples()
    ]
    return f"Agreement with the prompts on which concepts are alike is {listing(agreements)}."


def _without_learning(run: R, kinds: dict[object, pd.DataFrame], name: str) -> Caution | None:
    if name not in kinds or not (found := passing(kinds[name], run.alpha)):
        return None
    lesson = "tuning taught the prompts" if name == "untrained prompts" else "the model has learned"
    mirror = "mirror" if name.endswith("s") else "mirrors"
    main = passing(kinds["prompts"], run.alpha)
    if shared := [attribute for attribute in found if attribute in main]:
        return Caution(
            f"The {name} also {mirror} some attributes",
            f"This holds for {listing(shared)}. There, mirroring is no proof of what {lesson}.",
        )
    return Caution(
        f"The {name} {mirror} some attributes",
        f"This holds for {listing(found)}, where the main activations show no evidence. "
        f"Mirroring can thus arise without learning, and is no proof of what {lesson}.",
    )


def dosed_controls(run: R) -> str:
    """How many of the lesions' controls the dose curves use."""
    used = run.dose_response.query("condition == 'control'")["mask"].nunique()
    made = run.at_main_size(R.attribute_effects)["n_controls"].min()
    some = "all" if used == made else f"{count(used)} of the"
    return f"{some} {plural(made, 'control mask')}"


def dose_response(run: R) -> Part | None:
    if not run.has(R.dose_response):
        return None
    table = run.at_main_size(R.dose_response)
    means = table.pivot_table("accuracy", "dose", "condition")
    # A dose of 0 is the lesion, whose own finding gives its scores against all the controls.
    steps = [
        f"{percent(row['selective'])}"
        + (f" (controls: {percent(row['control'])})" if pd.notna(row.get("control")) else "")
        + f" at {dose:g}"
        for dose, row in means.drop(index=[0, 1], errors="ignore").iterrows()
    ]
    finding = sentences(
        "With the attributes' neurons scaled by a dose, where 1 is intact, mean accuracy is "
        f"{listing(steps, most=50)}." * bool(steps),
        f"The curves use {dosed_controls(run)}, and are not tested.",
    )
    plots = [
        Plot(
            f"dose_response_{measure}",
            f"{accuracy.MEASURES[measure]} as the top neurons are turned down or up",
            f"Masks of {count(run.main_size(R.dose_response))} neurons; means over concepts and "
            f"seeds. Every panel shows the same controls: {dosed_controls(run)}.",
            partial(lesions.dose_response, table, measure),
            [R.dose_response],
        )
        for measure in accuracy.MEASURES
    ]
    introduction = (
        "A dose of 0 is the full lesion, 1 leaves the neurons as they are, and more than 1 "
        "amplifies them. If the model relies on an attribute's neurons, its curve should fall "
        "away from the controls' as the dose goes down."
    )
    return Part(Section("doses", "Dose and response", [introduction, *plots]), finding)


def least_related(run: R) -> Part | None:
    if not run.has(R.least_related):
        return None
    effects = run.at_main_size(R.least_related)
    claim = "lesioning the least related neurons lowers accuracy more than control lesions do"
    top = run.at_main_size(R.attribute_effects)["selective_accuracy"].mean()
    detail = (
        f"Mean accuracy is {percent(effects['selective_accuracy'].mean())} without them, and "
        f"{percent(top)} without the most related."
    )
    title = "The cost of lesioning the least related neurons"
    blocks: list[Block] = [
        "This is a check on the lesions. The neurons whose tau with an attribute is nearest to 0 "
        "should cost no more than the controls. If they cost more, something other than "
        "mirroring makes a lesion costly.",
        resolution(int(effects["n_controls"].min()), "control mask", len(effects), run.alpha),
        Plot(
            "least_related",
            title,
            f"Masks of {count(run.main_size(R.least_related))} neurons. {interval_note(effects)}",
            partial(lesions.by_attribute, effects, Coding.of(run)),
            [R.least_related],
        ),
        effects_table(title, run, R.least_related),
    ]
    section = Section("least-related", "The least related neurons", blocks)
    return Part(
        section, verdict(effects, claim, run.alpha, weakness=explain_weak_model(run)), detail=detail
    )


def hidden_words(run: R) -> Part | None:
    if not run.has(R.hidden_words):
        return None
    table = run.hidden_words
    mean, total = table.drop(columns="concept").mean(), table[["n", "n_changed"]].sum()
    finding = "No test text holds a concept's own words, so hiding them changed nothing."
    if total["n_changed"]:
        finding = (
            f"Hiding the concepts' own words changed {percent(total['n_changed'] / total['n'])} "
            f"of the test texts. Mean accuracy went from {percent(mean['accuracy'])} to "
            f"{percent(mean['hidden_accuracy'])}, and AUC from {coefficient(mean['auc'])} to "
            f"{coefficient(mean['hidden_auc'])}."
        )
    title, caption = (
        "Scores with the concepts' words hidden",
        "Over all test texts, changed or not.",
    )
    chance_accuracy = 1 / len(table) if run.settings.asks_names else 0.5
    blocks: list[Block] = [
        "A model could answer by spotting a concept's name in the text. Here the test texts are "
        "scored again with those names, any further words that the study lists, and words that "
        "begin with them, replaced by dots. Synonyms that are not listed remain.",
        Plot(
            "hidden_words",
            title,
            caption,
            partial(accuracy.hidden_words, table, chance_accuracy),
            [R.hidden_words],
        ),
        Table.of(run, R.hidden_words, title, caption),
    ]
    return Part(Section("hidden-words", "Hidden words", blocks), finding)
