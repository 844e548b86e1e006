"""The model's stages one at a time, for notebooks. They share a run folder with the full study."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.errors import InputError
from affectscope.neurons.human import load_human_data
from affectscope.neurons.prompts.recipe import Recipe, read_recipe
from affectscope.neurons.prompts.recording import (
    load_activations,
    measure_outputs,
    record_activations,
)
from affectscope.neurons.prompts.scoring import INTACT, Lesion, score
from affectscope.neurons.prompts.tuning import Tuned, tune_prompts, tuning_table
from affectscope.neurons.settings import NeuronStudy
from affectscope.neurons.text_ratings import with_text_ratings
from affectscope.running.folder import RunFolder
from affectscope.running.runner import Run, open_run, owner_of
from affectscope.running.settings import Study


def _recipe(study: Study[NeuronStudy], out: Path) -> Recipe:
    data = study.settings.data
    if study.settings.asks_names:
        raise InputError(f"{study.source} asks for names, so it has no prompts. Use `run`.")
    seed = study.settings.samples.seed
    concepts = data.concepts or list(load_human_data(with_text_ratings(data, seed)).scores.index)
    return read_recipe(study.settings, concepts, RunFolder(out).commits())


@contextmanager
def _tuned(
    study: Study[NeuronStudy], recipe: Recipe, out: Path, progress: bool
) -> Iterator[tuple[Run, Tuned]]:
    model = study.settings.model
    owner, commits = owner_of(study, model.name), {model.asked: recipe.source.revision}
    with open_run(study, out, owner, progress, aside=True, commits=commits) as run:
        yield run, tune_prompts(run, recipe)


def tune(study: Study[NeuronStudy], out: Path, progress: bool) -> xr.Dataset:
    with _tuned(study, _recipe(study, out), out, progress) as (_, tuned):
        coords = {"concept": tuned.recipe.corpus.concepts, "seed": study.settings.prompts.seeds}
        prompts = xr.DataArray(tuned.vectors(), coords, ("concept", "seed", "position", "feature"))
        chosen = tuning_table(tuned).query("chosen").set_index(["concept", "seed"])
        dev_accuracy = chosen["dev_accuracy"].to_xarray().sel(coords)
        return xr.Dataset({"prompts": prompts, "dev_accuracy": dev_accuracy})


def record(study: Study[NeuronStudy], out: Path, progress: bool) -> xr.DataArray:
    with _tuned(study, _recipe(study, out), out, progress) as (run, tuned):
        shards = record_activations(run, tuned, study.settings.recording.site)
        return load_activations(shards, "prompts", tuned.recipe)


def lesion(
    study: Study[NeuronStudy],
    out: Path,
    masks: Mapping[str, Sequence[int]],
    dose: float,
    progress: bool,
) -> pd.DataFrame:
    recipe, lesions = _recipe(study, out), dict(INTACT)
    if not isinstance(masks, Mapping) or "intact" in masks or not 0 <= dose < np.inf:
        raise InputError('Give masks as {"name": neurons}, none "intact", and a dose of 0 or more.')
    for name, listed in masks.items():
        neurons, count = np.unique(listed), recipe.source.n_neurons
        if neurons.dtype.kind not in "iuf" or not np.isin(neurons, np.arange(count)).all():
            raise InputError(f"The mask {name!r} must list neuron numbers, 0 to {count - 1}.")
        lesions[name] = Lesion(neurons.astype(np.int32), float(dose))
    with _tuned(study, recipe, out, progress) as (run, tuned):
        by_mean = study.settings.lesions.ablation == "mean"
        baseline = measure_outputs(run, tuned)["mean"] if by_mean else None
        scored = score(run, "lesions", tuned, recipe.lesion_sample, lesions, baseline)
        tables = pd.concat({name: scored.table(name) for name in lesions}, names=["mask"])
        return tables.reset_index(level=0).reset_index(drop=True)
