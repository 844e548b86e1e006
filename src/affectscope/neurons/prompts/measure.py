"""All that a study measures with prompts: from tuning to lesion scores."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from affectscope.neurons.baselines import baselines
from affectscope.neurons.corpus import MEASURES
from affectscope.neurons.geometry import States, places
from affectscope.neurons.inputs import Inputs, Measurements
from affectscope.neurons.intervention_effects import compute_intervention_tables
from affectscope.neurons.masks import Mask, choose_masks, mask_covariates, spared_count
from affectscope.neurons.prompts.recipe import Recipe
from affectscope.neurons.prompts.recording import (
    load_activations,
    measure_outputs,
    record_activations,
    text_representations,
)
from affectscope.neurons.prompts.scoring import INTACT, Lesion, Scored, score
from affectscope.neurons.prompts.tracking import build_prompt_designs, lesioned_answers
from affectscope.neurons.prompts.tuning import tune_prompts, tuning_table
from affectscope.neurons.results import NeuronResults as R
from affectscope.neurons.settings import NeuronStudy
from affectscope.neurons.text_controls import hide_words
from affectscope.page.results import Tables
from affectscope.running.runner import Run


def measure(run: Run, settings: NeuronStudy, inputs: Inputs, recipe: Recipe) -> Measurements:
    designs = build_prompt_designs(settings, recipe, inputs.human.scores)
    tracked = ["answer-means"] if designs else []
    tracked += [
        design.qualify_name(name) for design in designs for name in ("masks", "interventions")
    ]
    run.plan(["prompts", "test", "activations", "outputs", "lesions", *tracked])
    tuned = tune_prompts(run, recipe)
    tested = score(run, "test", tuned, recipe.test, INTACT)
    recorded = record_activations(run, tuned, settings.recording.site)
    outputs = measure_outputs(run, tuned)

    activations, others = load_activations(recorded, "prompts", recipe), {}
    if inputs.activations is not None:
        activations, others["tuned prompts"] = inputs.activations, activations
    if "start" in recorded.units:
        others["untrained prompts"] = load_activations(recorded, "start", recipe)

    masks = choose_masks(
        activations,
        inputs.human.scores,
        outputs["magnitude"],
        settings.lesions,
        settings.extras.least_related,
        settings.inference.alpha,
    )
    lesions = INTACT | {mask.name: Lesion(mask.neurons) for mask in masks}
    dosed = dosed_masks(masks, inputs.sizes[0], inputs.human.scores.shape[1])
    lesions |= dose_lesions(dosed, settings.extras.doses)
    baseline = outputs["mean"] if settings.lesions.ablation == "mean" else None
    lesioned = score(run, "lesions", tuned, recipe.lesion_sample, lesions, baseline)

    tuning = tuning_table(tuned)
    dev = tuning.loc[tuning["chosen"], ["concept", "seed", "dev_accuracy"]]
    tables: Tables = {
        R.accuracy: tested.table("intact").merge(dev),
        R.tuning: tuning,
        R.texts: recipe.corpus.counts(),
        R.samples: _sample_sizes(recipe),
        R.lesion_baseline: lesioned.table("intact"),
    }
    facts = _facts(recipe, settings)
    if designs:
        rows = places(recipe.corpus.concepts, activations.get_index("concept"))
        neurons = States.of(activations.isel(concept=rows))
        facts |= designs[0].facts(recipe.source.n_layers)
        for design in designs:
            answers = lesioned_answers(run, tuned, design, neurons)
            tables |= compute_intervention_tables(design, answers, settings.inference)
    if settings.extras.doses:
        tables[R.dose_response] = dose_response(lesioned, dosed, settings.extras.doses)
    if settings.extras.hide_words:
        tables[R.hidden_words] = hidden_words(run, tested, settings.extras.words)
    others |= text_representations(run, recipe, settings)
    positives = [own for own, _ in recipe.training_texts]
    return Measurements(
        activations=activations,
        other_representations=others,
        lesion_scores=_lesion_scores(lesioned, masks),
        covariates=mask_covariates(masks, outputs["magnitude"], recipe.source.n_layers),
        tables=tables,
        facts=facts,
        baselines=baselines(run, recipe.source, recipe.corpus, positives, settings),
    )


def _lesion_scores(lesioned: Scored, masks: Iterable[Mask]) -> pd.DataFrame:
    tables = [
        lesioned.table(mask.name).assign(
            mask=mask.name,
            condition=mask.condition,
            attribute=mask.attribute,
            n_neurons=len(mask.neurons),
        )
        for mask in masks
    ]
    return pd.concat(tables, ignore_index=True)


def _sample_sizes(recipe: Recipe) -> pd.DataFrame:
    samples = {"dev": recipe.dev, "test": recipe.test, "lesions": recipe.lesion_sample}
    return pd.DataFrame(
        {
            "concept": recipe.corpus.concepts,
            "train": [recipe.texts_met(concept) for concept in range(len(recipe.corpus.concepts))],
            **{name: np.bincount(sample.pairs.concepts) for name, sample in samples.items()},
        }
    )


def _facts(recipe: Recipe, settings: NeuronStudy) -> dict[str, Any]:
    source = recipe.source
    return {
        "prompt_length": recipe.length,
        "practice_steps": recipe.practice_steps,
        "n_spared": spared_count(settings.lesions, source.n_neurons),
    }


def dosed_masks(masks: Sequence[Mask], size: int, n_attributes: int) -> list[Mask]:
    """The selective masks of one size, and as many controls."""
    return [
        mask
        for mask in masks
        if len(mask.neurons) == size
        and mask.condition in ("selective", "control")
        and mask.number < n_attributes
    ]


def _dose_name(mask: Mask, dose: float) -> str:
    return {0.0: mask.name, 1.0: "intact"}.get(dose, f"{mask.name}-dose-{dose}")


def dose_lesions(masks: Sequence[Mask], doses: Sequence[float]) -> dict[str, Lesion]:
    graded = [dose for dose in doses if dose not in (0, 1)]
    return {_dose_name(mask, dose): Lesion(mask.neurons, dose) for mask in masks for dose in graded}


def dose_response(lesioned: Scored, masks: Sequence[Mask], doses: Sequence[float]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "condition": mask.condition,
            "attribute": mask.attribute,
            "mask": mask.name,
            "n_neurons": len(mask.neurons),
            "dose": dose,
            **lesioned.table(_dose_name(mask, dose))[MEASURES].mean(),
        }
        for mask in masks
        for dose in sorted({0.0, 1.0, *doses})
    )


def hidden_words(run: Run, tested: Scored, words: Mapping[str, list[str]]) -> pd.DataFrame:
    """Every concept's words are hidden from every text, so a gap does not name its concept."""
    recipe, pairs = tested.tuned.recipe, tested.sample.pairs
    corpus = recipe.corpus
    shown = [corpus.texts[text] for text in pairs.texts]
    hidden = hide_words(shown, chain(corpus.concepts, *words.values()))
    tokens = list(corpus.tokens)
    encoded, _ = recipe.source.encode(hidden, corpus.token_limit)
    for text, new_tokens in zip(pairs.texts, encoded, strict=True):
        tokens[text] = new_tokens
    rescored = score(run, "hidden-words", tested.tuned, tested.sample, INTACT, texts=tokens)
    before, after = (
        scored.table("intact").groupby("concept", sort=False)[["accuracy", "auc"]].mean()
        for scored in (tested, rescored)
    )
    changed = [old != new for old, new in zip(shown, hidden, strict=True)]
    counts = np.bincount(pairs.concepts), np.bincount(pairs.concepts, changed).astype(int)
    table = before.assign(n=counts[0], n_changed=counts[1]).join(after.add_prefix("hidden_"))
    return table.reset_index()
