"""The stages that read the neurons: under the prompts, and over the texts."""

from functools import partial

import numpy as np
import xarray as xr

from affectscope.data.activations import label_activations
from affectscope.lm.loading import load_network, untrained_network
from affectscope.lm.recording import neuron_outputs, prompt_activations, text_activations
from affectscope.neurons.prompts.recipe import Recipe
from affectscope.neurons.prompts.tuning import Tuned, open_engine
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.runner import Run
from affectscope.running.shards import Shards
from affectscope.running.stage import Stage, Worker


def _record(tuned: Tuned, before: bool, unit: str, worker: Worker) -> dict[str, np.ndarray]:
    prompts = tuned.vectors(unit)
    # Concepts may differ by less than bf16 can hold, and recording costs little.
    network = load_network(tuned.recipe.source, worker.device, tuned.recipe.precision, exact=True)
    with open_engine(tuned.recipe, worker, network) as engine:
        by_seed = [prompt_activations(engine, seed, before) for seed in prompts.swapaxes(0, 1)]
    return _shard(tuned.recipe, np.stack(by_seed, axis=1), tuned.recipe.prompts.seeds)


def _shard(recipe: Recipe, values: np.ndarray, seeds: list[int]) -> dict[str, np.ndarray]:
    """In the layout that `data.activations` reads."""
    labels = {
        "concepts": recipe.corpus.concepts,
        "seeds": seeds,
        "n_layers": recipe.source.n_layers,
    }
    return {"activations": values} | {name: np.array(value) for name, value in labels.items()}


def record_activations(run: Run, tuned: Tuned, site: str) -> Shards:
    """The unit `prompts`, and `start` for the untrained prompts if they start from the data."""
    units = ["prompts", "start"] if tuned.recipe.prompts.start == "data" else ["prompts"]
    work = partial(_record, tuned, site == "before")
    return run.stage(Stage("activations", {"prompts": tuned.identity, "site": site}, units, work))


def load_activations(shards: Shards, unit: str, recipe: Recipe) -> xr.DataArray:
    shard = shards.load(unit)
    concepts, n_layers = recipe.corpus.concepts, recipe.source.n_layers
    return label_activations(shard["activations"], concepts, shard["seeds"].tolist(), n_layers)


def _outputs(tuned: Tuned, unit: str, worker: Worker) -> dict[str, np.ndarray]:
    recipe = tuned.recipe
    with open_engine(recipe, worker) as engine:
        mean, magnitude = neuron_outputs(
            engine, tuned.vectors(), recipe.corpus.tokens, recipe.output_sample.pairs
        )
    return {"mean": mean, "magnitude": magnitude}


def measure_outputs(run: Run, tuned: Tuned) -> dict[str, np.ndarray]:
    """Each neuron's `mean` and `magnitude`."""
    stage = Stage("outputs", {"prompts": tuned.identity}, ["all"], partial(_outputs, tuned))
    return run.stage(stage).load("all")


def _text_means(recipe: Recipe, before: bool, unit: str, worker: Worker) -> dict[str, np.ndarray]:
    tokens = recipe.corpus.tokens
    members = [[text for text in own if len(tokens[text])] for own, _ in recipe.training_texts]
    texts = np.unique(np.concatenate(members)).astype(int)
    weights = np.array([np.isin(texts, own) / max(len(own), 1) for own in members])
    network = None
    if unit == "untrained":
        network = untrained_network(recipe.source, worker.device, recipe.precision, seed=0)
    with open_engine(recipe, worker, network) as engine:
        means = text_activations(engine, [tokens[text] for text in texts], weights, before)
    return _shard(recipe, means[:, None], [0])


def text_representations(
    run: Run, recipe: Recipe, settings: NeuronStudy
) -> dict[str, xr.DataArray]:
    """The untrained model is read beside the trained one, so it brings the text means with it."""
    extras, site = settings.extras, settings.recording.site
    if not (extras.text_means or extras.untrained_model):
        return {}
    names = {"trained": "text means"}
    if extras.untrained_model:
        names["untrained"] = "untrained model"
    identity = {
        **recipe.identity,
        "layout": recipe.prompts.model_dump(include={"layout", "positions"}),
        "samples": recipe.samples.model_dump(include={"train", "seed"}),
        "site": site,
    }
    work = partial(_text_means, recipe, site == "before")
    shards = run.stage(Stage("text-means", identity, [*names], work))
    return {name: load_activations(shards, unit, recipe) for unit, name in names.items()}
