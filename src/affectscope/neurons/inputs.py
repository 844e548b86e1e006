"""Reading and checking all that a neuron study needs, before any weights load."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.data.activations import read_activations
from affectscope.data.names import match_names
from affectscope.data.record import Record, recording
from affectscope.errors import InputError
from affectscope.neurons.agreement import read_kappas
from affectscope.neurons.covariates import select_covariates
from affectscope.neurons.geometry import States
from affectscope.neurons.human import HumanData, load_human_data
from affectscope.neurons.imported import read_accuracy, read_lesions
from affectscope.neurons.masks import mask_sizes
from affectscope.neurons.rsa import align
from affectscope.neurons.settings import NeuronData, NeuronStudy
from affectscope.neurons.text_ratings import with_text_ratings
from affectscope.people.rdms import read_rdms

if TYPE_CHECKING:
    from affectscope.neurons.names.naming import Naming
    from affectscope.neurons.prompts.tuning import Recipe


@dataclass(frozen=True)
class Inputs:
    human: HumanData
    sizes: list[int]
    record: Record
    recipe: "Recipe | None"
    """None where all that a model would give was made elsewhere."""
    activations: xr.DataArray | None
    accuracy: pd.DataFrame | None
    lesion_scores: pd.DataFrame | None
    kappas: pd.Series | None
    brain: dict[str, np.ndarray]
    """For each region, [participant, concept, concept] in the order of the ratings."""
    naming: "Naming | None"
    covariates: list[str]
    checksums: dict[str, str] = field(default_factory=dict)

    @property
    def task(self) -> "Recipe | Naming | None":
        return self.recipe or self.naming


def read_inputs(settings: NeuronStudy, commits: Mapping[str, str] | None = None) -> Inputs:
    data = settings.data
    tables = [
        data.texts,
        *data.ratings,
        *data.brain,
        data.text_ratings,
        data.similarity,
        data.agreement,
        data.accuracy,
        data.lesions,
    ]
    locations = [table.path for table in tables if table] + [data.activations]
    with recording() as record:
        inputs = _read(settings, commits or {}, record)
    return replace(inputs, checksums=record.checksums(filter(None, locations)))


def _read(settings: NeuronStudy, commits: Mapping[str, str], record: Record) -> Inputs:
    data = settings.data
    if (data.texts or settings.asks_names) and (data.accuracy or data.lesions):
        raise InputError(
            "With data.texts, the model's accuracy and lesions are measured here. Remove either "
            "data.texts, or data.accuracy and data.lesions."
        )
    human = load_human_data(
        with_text_ratings(data, settings.samples.seed), settings.inference.alpha
    )
    concepts, attributes = list(human.scores.index), list(human.scores.columns)
    covariates = select_covariates(human.scores, settings.inference)
    match_names(
        settings.extras.words, concepts, where="extras.words", reference_where="the ratings"
    )
    kappas = read_kappas(data.agreement, concepts) if data.agreement else None
    accuracy = read_accuracy(data.accuracy, concepts) if data.accuracy else None
    lesion_scores = read_lesions(data.lesions, concepts, attributes) if data.lesions else None

    brain = read_rdms(data.brain, concepts)
    recipe, naming, n_neurons = None, None, 0
    # The tasks are imported here because a study with no model does without torch.
    if settings.asks_names:
        from affectscope.neurons.names.naming import read_naming

        naming = read_naming(settings, concepts, commits)
        n_neurons = naming.source.n_neurons
    elif data.texts or (not data.activations and _expects_model(settings)):
        from affectscope.neurons.prompts.recipe import read_recipe

        recipe = read_recipe(settings, concepts, commits)
        n_neurons = recipe.source.n_neurons
    activations = None
    if data.activations:
        activations = _activations(data, human, recipe)
        n_neurons = activations.sizes["neuron"]
    if lesion_scores is None:
        sizes = mask_sizes(settings.lesions, n_neurons) if n_neurons else []
    else:
        lesioned = sorted(lesion_scores["n_neurons"].unique().tolist())
        sizes = sorted(lesioned, key=lambda size: size != settings.lesions.sizes[0])
    return Inputs(
        human=human,
        sizes=sizes,
        record=record,
        recipe=recipe,
        activations=activations,
        accuracy=accuracy,
        lesion_scores=lesion_scores,
        kappas=kappas,
        brain=brain,
        naming=naming,
        covariates=covariates,
    )


def _expects_model(settings: NeuronStudy) -> bool:
    """Otherwise ratings and similarity judgments make a study by themselves."""
    data, named = settings.data, settings.model_fields_set & {"model", "task", "replicates"}
    return bool(named or data.brain or data.accuracy or data.lesions)


def _activations(data: NeuronData, human: HumanData, recipe: "Recipe | None") -> xr.DataArray:
    layers = recipe.source.n_layers if recipe else data.layers
    activations = read_activations(str(data.activations), layers)
    if recipe and activations.sizes["neuron"] != recipe.source.n_neurons:
        raise InputError(
            f"{data.activations} holds {activations.sizes['neuron']:,} neurons, but "
            f"{recipe.source.name} has {recipe.source.n_neurons:,}. Set model.name to their model."
        )
    if data.concepts:
        spelling = match_names(
            human.scores.index,
            activations["concept"].to_numpy().tolist(),
            where="data.concepts",
            reference_where=str(data.activations),
        )
        activations = activations.sel(concept=list(spelling.values()))
    align(activations, human.scores)
    return activations


@dataclass(frozen=True)
class Measurements:
    """What the analysis is given, whether a model ran here or elsewhere."""

    activations: xr.DataArray | None
    lesion_scores: pd.DataFrame | None
    tables: dict[str, pd.DataFrame]
    covariates: pd.DataFrame | None = None
    other_representations: dict[str, xr.DataArray] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    states: dict[str, States] = field(default_factory=dict)
    """By site, if the task gives more than its activations."""
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    controls: dict[str, np.ndarray] = field(default_factory=dict)
    """Vectors [layer, concept, unit] under each control, and under `MATCHED`."""
