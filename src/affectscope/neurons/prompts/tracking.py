"""The stages that lesion the prompts' answer position, for the test of tracking.

A text is put to the prompts of every concept in its fold. The seeds take the texts in turn, so
more seeds add no work.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from affectscope.lm.answers import Hold
from affectscope.lm.batches import rows_for_a_pass, rows_for_two_cores, split_by_cost
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.prompt_answers import PromptReading
from affectscope.neurons.geometry import States
from affectscope.neurons.intervening import build_designs, choose_held_neurons
from affectscope.neurons.interventions import INTACT, Design
from affectscope.neurons.prompts.recipe import Recipe
from affectscope.neurons.prompts.tuning import Tuned, open_engine
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.runner import Run
from affectscope.running.shards import Shards, digest
from affectscope.running.stage import Stage, Worker

UNIT_PAIRS = 256


def build_prompt_designs(
    settings: NeuronStudy, recipe: Recipe, scores: pd.DataFrame
) -> list[Design]:
    """Lesions alone: a prompt is recorded without a text, so it gives no direction among texts."""
    return build_designs(settings, recipe.corpus, scores, ["lesion"])


def _batches(engine: Engine, recipe: Recipe, pairs: Pairs) -> list[np.ndarray]:
    """Every pair holds a copy of its text's keys and values."""
    layout = engine.layout
    rows = np.array([layout.text_rows(recipe.corpus.tokens[text]) for text in pairs.texts])
    costs = rows + layout.prompt_rows(recipe.length)
    return split_by_cost(costs, rows_for_two_cores(engine.network, costs.sum()))


def _usual_outputs(tuned: Tuned, unit: str, worker: Worker) -> dict[str, np.ndarray]:
    """For each seed, since the same neuron can work at another level under another seed."""
    recipe, pairs = tuned.recipe, tuned.recipe.output_sample.pairs
    pairs, prompts = pairs[np.argsort(pairs.texts, kind="stable")], tuned.vectors()
    with open_engine(recipe, worker) as engine:

        def total(seed: int, batch: np.ndarray) -> np.ndarray:
            reading = PromptReading(engine, prompts[:, seed], recipe.corpus.tokens, pairs[batch])
            worker.advance(len(batch) / len(pairs) / prompts.shape[1])
            return reading.neurons.sum(0).cpu().numpy()

        batches = _batches(engine, recipe, pairs)
        totals = [sum(engine.each(partial(total, s), batches)) for s in range(prompts.shape[1])]
    return {"means": np.array(totals) / len(pairs)}


@dataclass(frozen=True)
class _Lesioner:
    tuned: Tuned
    design: Design
    masks: Shards
    means: Shards
    units: dict[str, tuple[int, int, np.ndarray]]
    """A fold, a seed, and the places of some of the fold's texts."""

    @cached_property
    def prompts(self) -> np.ndarray:
        return self.tuned.vectors()

    def __call__(self, unit: str, worker: Worker) -> dict[str, np.ndarray]:
        (number, seed, places), recipe = self.units[unit], self.tuned.recipe
        fold = self.design.folds[number]
        layers = self.design.layers("lesion", recipe.source.n_layers)
        texts, prompts = fold.texts[places], self.prompts[:, seed]
        pairs = Pairs(np.tile(fold.concepts, len(texts)), texts.repeat(len(fold.concepts)))
        masks = self.masks.load(str(number))["neurons"]
        means = self.means.load("all")["means"][seed]
        with open_engine(recipe, worker) as engine:

            def margins(batch: np.ndarray) -> np.ndarray:
                reading = PromptReading(engine, prompts, recipe.corpus.tokens, pairs[batch])
                rows = len(masks) * len(batch) * reading.branch_rows
                passes = min(-(-rows // rows_for_a_pass(engine.network)), len(masks))
                parts = np.array_split(masks, passes)
                lesioned = [reading.lesioned(Hold(layers, part, means)) for part in parts]
                worker.advance(len(batch) / len(pairs))
                return np.column_stack([reading.margins, *lesioned])

            found = np.concatenate(list(engine.each(margins, _batches(engine, recipe, pairs))))
        return {"margins": found.reshape(len(texts), len(fold.concepts), -1).swapaxes(1, 2)}


def lesioned_answers(
    run: Run, tuned: Tuned, design: Design, neurons: States
) -> dict[str, list[np.ndarray]]:
    """For `intact` and `lesion`: each fold's margins [text, condition, concept]."""
    seeds, identity = len(tuned.recipe.prompts.seeds), {"prompts": tuned.identity}
    means = run.stage(Stage("answer-means", identity, ["all"], partial(_usual_outputs, tuned)))
    masks = choose_held_neurons(run, design, neurons)
    units = {}
    for number, fold in enumerate(design.folds):
        for seed in range(seeds):
            own = np.flatnonzero((np.arange(len(fold.texts)) + number) % seeds == seed)
            step = max(UNIT_PAIRS // len(fold.concepts), 1)
            for places in (own[start : start + step] for start in range(0, len(own), step)):
                units[f"{number}-{seed}-{digest(fold.texts[places])[:12]}"] = number, seed, places
    lesioner = _Lesioner(tuned, design, masks, means, units)
    name = design.qualify_name("interventions")
    shards = run.stage(Stage(name, {**identity, "masks": masks.key}, [*units], lesioner))
    found = [
        np.empty((len(fold.texts), 1 + len(design.ratings), len(fold.concepts)))
        for fold in design.folds
    ]
    for unit, (number, _, places) in units.items():
        found[number][places] = shards.load(unit)["margins"]
    return {INTACT: [one[:, :1] for one in found], "lesion": [one[:, 1:] for one in found]}
