"""The report's sections, and the first: what was studied, what was found, what to beware of."""

from dataclasses import replace
from functools import partial

from affectscope.neurons.report import (
    accuracy,
    answer,
    explorer,
    extras,
    interventions,
    layers,
    lesions,
    methods,
    mirroring,
    ratings,
    replication,
    weights,
)
from affectscope.neurons.report.headline import summarize_findings
from affectscope.neurons.report.migration import migrate_results, predates_findings
from affectscope.neurons.report.rivals import build_rivals_part, describe_covariates
from affectscope.neurons.report.template_scores import build_template_part
from affectscope.neurons.report.terms import terms
from affectscope.neurons.report.used import used_settings
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Caution, Part, Section
from affectscope.page.record import record
from affectscope.page.wording import listing, plural, sentences

TOPICS = (
    accuracy.intact_model,
    interventions.naming,
    ratings.ratings,
    layers.correlations,
    layers.layers,
    build_rivals_part,
    interventions.interventions,
    mirroring.mirroring,
    explorer.explorer,
    lesions.lesions,
    weights.weights,
    interventions.link,
    weights.link,
    extras.representations,
    extras.dose_response,
    extras.least_related,
    extras.hidden_words,
    replication.against_paper,
    replication.published_procedures,
    methods.methods,
)
RESTS_ON = {
    "layers": ("ratings",),
    "neurons": ("ratings", "representations"),
    "interventions": ("accuracy", "ratings"),
    "lesions": ("accuracy", "ratings"),
    "weights": ("ratings",),
    "link": ("ratings", "lesions"),
    "need_link": ("ratings", "interventions"),
}
"""For a section, the others whose warnings undercut its finding too."""
DESCRIPTIVE_SECTIONS = ("accuracy", "ratings")
"""They test nothing. The summary's verdicts come from the table `findings` alone."""
EARLIER_VERSION = Caution(
    "This run predates the tests against rival explanations",
    "Do not cite its counts of attributes, its interventions, or its tests of brain data from "
    "several participants. Run the study again into the same folder.",
)


def _scope(run: R) -> str:
    if "n_layers" not in run.facts:
        return (
            f"This study describes {run.source} ratings of {plural(len(run.concepts), 'concept')} "
            f"on {plural(len(run.attributes), 'attribute')}. No model was run."
        )
    if run.settings.task.dev_only:
        return f"This run scores how well {run.model} names {plural(len(run.concepts), 'concept')}."
    subject = f"the language model {run.model}" if run.model else "a language model"
    names = {R.accuracy: "accuracies", R.attribute_effects: "lesion results"}
    elsewhere = listing(["activations", *(names[name] for name in run.present(*names))])
    depth = f" in {run.facts['n_layers']} layers" if run.facts["n_layers"] > 1 else ""
    return sentences(
        f"This study compares how {subject} represents {plural(len(run.concepts), 'concept')} "
        f"with {run.source} ratings of them on {plural(len(run.attributes), 'attribute')}.",
        f"It looks at {plural(run.facts['n_neurons'], 'neuron')}{depth}."
        if "n_neurons" in run.facts
        else f"It looks at the output of {plural(run.facts['n_layers'], 'layer')}. The model has "
        "no plain feed-forward neurons (it is a mixture of experts, or the like), so lesions, the "
        "tests of single neurons and the neuron explorer are left out.",
        "" if run.model else f"No model was run here: the {elsewhere} were made elsewhere.",
    )


def sections(run: R) -> list[Section]:
    """The summary, then a section for each topic that the run has tables for."""
    run = migrate_results(run)
    found = parts(run)
    summary: list[Block] = [
        *answer.answer(run, partial(beware, found)),
        *([EARLIER_VERSION] if predates_findings(run) else []),
        *(summarize_findings(run.findings, run.alpha) if run.has(R.findings) else []),
        sentences(_scope(run), describe_covariates(run)),
    ]
    body = []
    for part in found:
        is_descriptive = part.section.id in DESCRIPTIVE_SECTIONS
        summary += (part if is_descriptive else replace(part, finding="")).summary()
        lead = [] if is_descriptive else part.list_findings()
        body.append(replace(part.section, blocks=[*part.warnings, *lead, *part.section.blocks]))
    return [
        Section("summary", "Summary", [*summary, terms(run)]),
        *body,
        record(run.provenance, used_settings(run)),
    ]


def beware(found: list[Part], *topics: str) -> str:
    """Names the warnings that must go wherever these sections' findings are repeated."""
    bearing = {*topics, *(other for topic in topics for other in RESTS_ON.get(topic, ()))}
    names = dict.fromkeys(
        f"{caution.topic[0].lower()}{caution.topic[1:]}"
        for part in found
        if part.section.id in bearing
        for caution in part.warnings
    )
    return f"Beware: {'; '.join(names)}." if names else ""


def parts(run: R) -> list[Part]:
    topics = [build_template_part] if run.settings.task.dev_only else TOPICS
    return [part for topic in topics if (part := topic(run))]
