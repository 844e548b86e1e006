"""A neuron study from its inputs to its results."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from affectscope.neurons.agreement import agreement_tables
from affectscope.neurons.conditional import compute_conditional_weights, compute_decoding_tests
from affectscope.neurons.effects import lesion_effects
from affectscope.neurons.estimate import plan_study
from affectscope.neurons.findings import Evidence, build_findings
from affectscope.neurons.gains import compute_baseline_gains
from affectscope.neurons.geometry import States, geometry_tables
from affectscope.neurons.inputs import Inputs, Measurements, read_inputs
from affectscope.neurons.link import compute_intervention_link, compute_lesion_link
from affectscope.neurons.published.tables import published_tables
from affectscope.neurons.results import VECTORS
from affectscope.neurons.results import NeuronResults as R
from affectscope.neurons.rsa import (
    attribute_rsa,
    neuron_rsa,
    rdm_agreement,
    rsa_tables,
    seed_agreement,
)
from affectscope.neurons.settings import NeuronStudy
from affectscope.neurons.weights import attribute_weights
from affectscope.page.results import Tables
from affectscope.running.plan import Plan, Prepared
from affectscope.running.runner import Run, open_run, owner_of
from affectscope.running.settings import Study
from affectscope.running.shards import digest
from affectscope.running.stage import Stage
from affectscope.settings import Inference


def prepare(study: Study[NeuronStudy], commits: Mapping[str, str]) -> Prepared:
    inputs = read_inputs(study.settings, commits)
    estimate = cache(partial(plan_study, study.settings, inputs))
    return Prepared(study.settings.execution, estimate, partial(_run, study, inputs, estimate))


def _run(
    study: Study[NeuronStudy],
    inputs: Inputs,
    estimate: Callable[[], Plan],
    out: Path,
    progress: bool,
) -> None:
    settings, task = study.settings, inputs.task
    owner = owner_of(study, settings.model.name if task else None)
    commits = {settings.model.asked: task.source.revision} if task else {}
    with open_run(study, out, owner, progress, commits=commits, estimate=estimate) as run:
        measured = _measure(run, settings, inputs)
        tables = inputs.human.tables | measured.tables
        if not settings.task.dev_only:
            tables = analyse(run, settings, inputs, measured)
            evidence = Evidence.of(tables, settings, inputs.covariates, inputs.sizes)
            tables[R.findings] = build_findings(evidence)
        run.publish(R.checked(tables), _facts(inputs, measured), inputs.checksums)


def _measure(run: Run, settings: NeuronStudy, inputs: Inputs) -> Measurements:
    # The tasks are imported here because a study with no model does without torch.
    if inputs.naming:
        from affectscope.neurons.names import measure as names

        return names.measure(run, inputs, inputs.naming)
    if inputs.recipe:
        from affectscope.neurons.prompts import measure as prompts

        return prompts.measure(run, settings, inputs, inputs.recipe)
    tables: Tables = {} if inputs.accuracy is None else {R.accuracy: inputs.accuracy}
    return Measurements(inputs.activations, inputs.lesion_scores, tables)


def _facts(inputs: Inputs, measured: Measurements) -> dict[str, Any]:
    n_concepts, n_attributes = inputs.human.scores.shape
    facts: dict[str, Any] = {
        "n_concepts": n_concepts,
        "n_attributes": n_attributes,
        "sizes": inputs.sizes,
    }
    facts["covariates"] = inputs.covariates
    if (activations := measured.activations) is not None:
        facts |= {
            "n_layers": int(activations["layer"].max()) + 1,
            "layer_width": int(activations["unit"].max()) + 1,
            "n_neurons": activations.sizes["neuron"],
            "n_repeats": activations.sizes["seed"],
            "seed_agreement": seed_agreement(activations),
        }
    if inputs.brain:
        facts["brain_matrices"] = {region: len(rdms) for region, rdms in inputs.brain.items()}
    if task := inputs.task:
        facts |= {
            "model": {n: getattr(task.source, n) for n in ("name", "revision", "family", "causal")},
            "concepts": task.corpus.concepts,
            "n_repeated": task.corpus.n_repeated,
            "token_limit": task.corpus.token_limit,
        }
    return facts | {"reading": inputs.record.stored_notes} | measured.facts


def _layers(
    run: Run,
    settings: NeuronStudy,
    inputs: Inputs,
    measured: Measurements,
    identity: Mapping[str, Any],
) -> Tables:
    sites = measured.states
    if not sites:
        assert measured.activations is not None
        sites = {"neurons": States.of(measured.activations)}
    identity = {
        **identity,
        "states": {site: digest(one.vectors, one.mean) for site, one in sites.items()},
        "baselines": digest(*measured.baselines.values()),
        "controls": {name: digest(vectors) for name, vectors in measured.controls.items()},
        "site": settings.geometry.site,
    }
    scores = inputs.human.scores
    run.stage(
        Stage(VECTORS, identity, [*sites], lambda site, _: sites[site].exported(scores), local=True)
    )
    states = sites.get(settings.geometry.site) or sites["neurons"]
    inference = settings.inference

    def compute_tables() -> Tables:
        tables = geometry_tables(states, measured.baselines, inputs.human, inputs.brain, inference)
        tables[R.decoding_tests] = compute_decoding_tests(
            states, tables[R.layer_decoding], scores, inputs.covariates, inference
        )
        return tables | compute_baseline_gains(
            states, measured.baselines, measured.controls, scores, inference
        )

    return run.tables("layers", identity, compute_tables)


def analyse(run: Run, settings: NeuronStudy, inputs: Inputs, measured: Measurements) -> Tables:
    human, inference, activations = inputs.human, settings.inference, measured.activations
    scores, others = human.scores, measured.other_representations
    identity = {"data": settings.data, "files": inputs.checksums, "inference": inference}
    identity["answers"] = human.digest
    tables = human.tables | measured.tables

    def compute_weights() -> Tables:
        conditional = compute_conditional_weights(human, inputs.covariates, inference)
        return attribute_weights(human, inference) | conditional

    tables |= run.tables("weights", identity, compute_weights)
    correlations = scores.corr().rename_axis(index="attribute", columns="other").stack()
    tables[R.attribute_correlations] = correlations.reset_index(name="r")
    if activations is None and not measured.states:
        return tables

    tables |= _layers(run, settings, inputs, measured, identity)
    if R.interventions in tables and R.attribute_weights in tables:
        effects, weights = tables[R.interventions], tables[R.attribute_weights]
        tables[R.intervention_link] = compute_intervention_link(effects, weights, scores, inference)
    if activations is None:
        return tables
    rsa = cache(lambda: neuron_rsa(activations, scores, inference))
    identity |= {"activations": digest(activations.to_numpy()), "sizes": inputs.sizes}
    tables |= run.tables(
        "rsa", identity, lambda: rsa_tables(rsa(), activations, scores, inputs.sizes, inference)
    )
    if others:
        identity |= {"others": {name: digest(values.to_numpy()) for name, values in others.items()}}
        own = tables[R.attribute_rsa].query("n_neurons == @inputs.sizes[0]")
        tables |= run.tables(
            "representations", identity, lambda: _compare(own, measured, scores, inference)
        )

    lesion_scores = measured.lesion_scores
    if lesion_scores is not None:
        tables |= _effects(lesion_scores, measured.covariates, scores, inference)
        lesion_scores = lesion_scores[lesion_scores["condition"] != "least related"]
        if R.attribute_weights in tables:
            effects, weights = tables[R.attribute_effects], tables[R.attribute_weights]
            tables |= compute_lesion_link(effects, weights, scores, inference)
    accuracy = tables.get(R.accuracy)
    if inputs.kappas is not None and accuracy is not None:
        tables |= agreement_tables(inputs.kappas, accuracy, inference)
    if settings.replicates:
        tables |= published_tables(
            human, activations, rsa(), accuracy, lesion_scores, tables, inference
        )
    return tables


def _compare(
    own: pd.DataFrame, measured: Measurements, scores: pd.DataFrame, inference: Inference
) -> Tables:
    assert measured.activations is not None
    size, others = int(own["n_neurons"].iloc[0]), measured.other_representations
    fits = {name: attribute_rsa(values, scores, size, inference) for name, values in others.items()}
    agreements = [
        (name, *rdm_agreement(measured.activations, values, inference))
        for name, values in others.items()
    ]
    stacked = pd.concat({"prompts": own} | fits, names=["representation"])
    return {
        R.representations: stacked.reset_index(level=0).reset_index(drop=True),
        R.representation_agreement: pd.DataFrame(
            agreements, columns=["representation", "tau", "p"]
        ),
    }


def _effects(
    lesion_scores: pd.DataFrame,
    covariates: pd.DataFrame | None,
    scores: pd.DataFrame,
    inference: Inference,
) -> Tables:
    def against_controls(condition: str) -> Tables:
        rows = lesion_scores[lesion_scores["condition"].isin([condition, "control"])]
        rows = rows.assign(condition=rows["condition"].replace(condition, "selective"))
        return lesion_effects(rows, covariates, inference, scores)

    tables = against_controls("selective")
    if (lesion_scores["condition"] == "least related").any():
        tables[R.least_related] = against_controls("least related")[R.attribute_effects]
    return tables
