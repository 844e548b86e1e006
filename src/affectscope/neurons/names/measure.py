"""All that a study measures by asking for names."""

from typing import Any

import numpy as np

from affectscope.data.activations import label_activations
from affectscope.lm.loading import fetch_weights
from affectscope.neurons.baselines import baselines
from affectscope.neurons.inputs import Inputs, Measurements
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.names.changes import changed_answers
from affectscope.neurons.names.controls import record_control_vectors
from affectscope.neurons.names.naming import Naming, build_naming_designs, list_wordings
from affectscope.neurons.names.scores import compute_naming_tables
from affectscope.neurons.names.states import record_states
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.running.runner import Run


def measure(run: Run, inputs: Inputs, naming: Naming) -> Measurements:
    settings, source, corpus = naming.settings, naming.source, naming.corpus
    designs = build_naming_designs(naming, inputs.human.scores)
    lesioned = [design for design in designs if "lesion" in design.settings.methods]
    masks = [design.qualify_name("masks") for design in lesioned]
    run.plan(["states", *masks, *(["interventions"] if designs else []), "answers"])
    if settings.execution.executor == "slurm":
        fetch_weights(source)  # which the nodes cannot
    recorded = record_states(run, naming)
    tables: Tables = {R.texts: corpus.counts()}
    facts: dict[str, Any] = {"name_means": recorded.name_means, "n_layers": source.n_layers}
    intact_scores: dict[int, np.ndarray] = {}
    if designs:
        answers, intact_scores = changed_answers(run, naming, designs, recorded)
        for design, design_answers in zip(designs, answers, strict=True):
            tables |= compute_intervention_tables(design, design_answers, settings.inference)
        facts |= designs[0].facts(source.n_layers)
    tables |= compute_naming_tables(run, naming, recorded.name_means, intact_scores)
    if settings.task.dev_only:
        return Measurements(activations=None, lesion_scores=None, tables=tables, facts=facts)
    activations = None
    if neurons := recorded.compared.get("neurons"):
        values = neurons.mean[:, None] + neurons.spread[:, None] * neurons.vectors
        halves = values.transpose(2, 0, 1, 3).reshape(len(corpus.concepts), 2, -1)
        activations = label_activations(halves, corpus.concepts, [1, 2], source.n_layers)
    return Measurements(
        activations=activations,
        lesion_scores=None,
        tables=tables,
        facts=facts,
        states=recorded.compared,
        baselines=baselines(
            run,
            source,
            corpus,
            naming.training,
            settings,
            list_wordings(settings.task, corpus.concepts),
        ),
        # Last, because the untrained model replaces the trained one in memory.
        controls=record_control_vectors(run, naming, recorded),
    )
