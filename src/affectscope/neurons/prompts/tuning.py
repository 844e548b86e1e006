"""Tuning soft prompts on a frozen model. The dev split chooses the checkpoint."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from affectscope.errors import InputError
from affectscope.lm.batches import GRADIENT_ROWS, across_cores
from affectscope.lm.engine import Engine
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.loading import fetch_weights, load_network
from affectscope.lm.network import Network
from affectscope.lm.text_cache import TextCache
from affectscope.neurons.corpus import accuracies
from affectscope.neurons.prompts.estimate import cache_allowance
from affectscope.neurons.prompts.learners import (
    Learner,
    NeutralPrompts,
    SeparatePrompts,
    SharedPrompts,
)
from affectscope.neurons.prompts.recipe import Group, Recipe, concept_slot, starting_prompts
from affectscope.running.runner import Run
from affectscope.running.shards import Shards
from affectscope.running.stage import Stage, Worker

SECONDS_BETWEEN_SAVES = 60
NOBODY = Worker("cpu", 1, 0)
_ONE_PREPARES = threading.Lock()
"""Units that run side by side share the model and the encoded texts."""


def _learner(recipe: Recipe, group: Group, start: Tensor) -> Learner:
    if recipe.prompts.start == "neutral":
        slot = concept_slot(recipe.source, recipe.prompts)
        return NeutralPrompts(start, recipe.tuning, recipe.practice_steps, slot)
    kind = SharedPrompts if recipe.prompts.shared else SeparatePrompts
    return kind(start, recipe.tuning, recipe.steps(group))


def tune(
    engine: Engine,
    recipe: Recipe,
    group: Group,
    cache: TextCache | None = None,
    worker: Worker = NOBODY,
) -> dict[str, np.ndarray]:
    """`start` and `prompts` as [concepts, seeds, length, d]; the checkpoints' `steps`, their
    `dev_accuracy` [checkpoints, concepts, seeds], and the `chosen` one for each prompt."""
    corpus, tuning, words = recipe.corpus, recipe.tuning, engine.network.embeddings.words
    starts = [
        starting_prompts(recipe.source, words, corpus, recipe.prompts, s) for s in group.seeds
    ]
    start = np.stack(starts, axis=1)[group.concepts]
    learner = _learner(recipe, group, torch.from_numpy(start).flatten(0, 1).to(words.device))
    draws, checkpoints = recipe.draws(group), recipe.checkpoints(group)
    present = np.broadcast_to(np.arange(tuning.batch) < tuning.batch // 2, draws.shape[1:])
    dev, recall = recipe.dev.of(group.concepts), cache.recall if cache else None

    best, chosen, history = start.copy(), np.zeros(start.shape[:2], dtype=int), []
    if saved := worker.resume():
        best, chosen, history = saved["best"], saved["chosen"], list(saved["history"])
        for number, tensor in enumerate(learner.state):
            tensor.copy_(torch.from_numpy(saved[str(number)]))
        worker.advance(learner.done / max(len(draws), 1))
    last_saved = time.monotonic()

    def save() -> float:
        state = {str(number): tensor.cpu().numpy() for number, tensor in enumerate(learner.state)}
        worker.save(state | {"best": best, "chosen": chosen, "history": np.array(history)})
        return time.monotonic()

    for last in checkpoints[len(history) :]:
        for step in range(learner.done, recipe.practice_steps + last):
            seed = group.concepts[0], group.seeds[0], step
            gradients = prompt_gradients(
                engine,
                learner.vectors(),
                corpus.tokens,
                draws[step],
                present,
                recall,
                tuning.dropout,
                seed,
            )
            learner.step(gradients)
            worker.advance(1 / len(draws))
            if time.monotonic() - last_saved > SECONDS_BETWEEN_SAVES:
                last_saved = save()
        current = learner.vectors().cpu().numpy().reshape(start.shape)
        if not np.isfinite(current).all():
            raise InputError("Tuning diverged. Lower tuning.learning_rate, or set tuning.clip.")
        history.append(
            accuracies(engine.margins(current, corpus.tokens, dev.pairs, recall=recall), dev)
        )
        # Prompts with a shared base are kept together, or their differences would mix checkpoints.
        merit = np.mean(history, axis=1, keepdims=True) if recipe.prompts.shared else history
        chosen[:] = np.argmax(merit, axis=0)
        newest = chosen == len(history) - 1
        best[newest] = current[newest]
        last_saved = save()
    return {
        "concepts": np.array(group.concepts),
        "seeds": np.array(group.seeds),
        "start": learner.start.cpu().numpy().reshape(start.shape),
        "prompts": best,
        "steps": checkpoints,
        "dev_accuracy": np.array(history),
        "chosen": chosen,
    }


@contextmanager
def open_engine(recipe: Recipe, worker: Worker, network: Network | None = None) -> Iterator[Engine]:
    network = network or load_network(recipe.source, worker.device, recipe.precision)
    with across_cores(worker.cores, network.device) as each:
        yield Engine(network, recipe.layout, each)


@dataclass(frozen=True)
class Tuned:
    """A study's prompts, where they are stored."""

    recipe: Recipe
    shards: Shards

    @property
    def identity(self) -> list[object]:
        return [self.shards.key, self.shards.units]

    def vectors(self, name: str = "prompts") -> np.ndarray:
        return gather(self.shards, self.recipe.prompts.seeds, name)


def by_seed(shards: Shards, name: str = "prompts") -> dict[int, np.ndarray]:
    """One of the tuning stage's arrays, as [concepts, ...] for each seed."""
    found: dict[int, dict[int, np.ndarray]] = {}
    for shard in map(shards.load, shards.units):
        for seed, column in zip(shard["seeds"].tolist(), shard[name].swapaxes(0, 1), strict=True):
            found.setdefault(seed, {}).update(zip(shard["concepts"].tolist(), column, strict=True))
    return {seed: np.array([own[c] for c in sorted(own)]) for seed, own in found.items()}


def gather(shards: Shards, seeds: list[int], name: str) -> np.ndarray:
    found = by_seed(shards, name)
    return np.stack([found[seed] for seed in seeds], axis=1)


@dataclass
class _Tuner:
    """Keeps the encoded texts from one unit to the next, and no longer than the stage."""

    recipe: Recipe
    folder: Path
    cache: TextCache | None = None

    def __call__(self, unit: str, worker: Worker) -> dict[str, np.ndarray]:
        recipe, group, share = self.recipe, self.recipe.groups()[unit], 0.0
        with _ONE_PREPARES, open_engine(recipe, worker) as engine:
            if self.cache is None and not recipe.layout.joint:
                share = recipe.cache_rows() / (recipe.cache_rows() + recipe.tuning_rows(group))
                self.cache = TextCache(
                    engine,
                    recipe.corpus.tokens,
                    recipe.texts_to_cache(),
                    cache_allowance(recipe, worker.memory_gb),
                    self.folder,
                    lambda done: worker.advance(share * done),
                )
        with open_engine(recipe, worker) as engine:
            rest = replace(worker, advance=lambda done: worker.advance((1 - share) * done))
            return tune(engine, recipe, group, self.cache, rest)


def tune_prompts(run: Run, recipe: Recipe) -> Tuned:
    if run.study.settings.execution.executor == "slurm":
        fetch_weights(recipe.source)  # which the nodes cannot
    unused = set() if recipe.practice_steps else {"after_practice"}
    identity = {
        **recipe.identity,
        "prompts": recipe.prompts.model_dump(exclude={"seeds"}),
        "tuning": recipe.tuning.model_dump(exclude=unused),
        "samples": recipe.samples.model_dump(include={"train", "dev", "seed"}),
    }
    groups, tuner = recipe.groups(), _Tuner(recipe, run.folder.path)
    passes = recipe.step_rows(next(iter(groups.values()))) / GRADIENT_ROWS
    stage = Stage("prompts", identity, [*groups], tuner, busy_cores=max(math.ceil(passes), 2))
    return Tuned(recipe, run.stage(stage))


def tuning_table(tuned: Tuned) -> pd.DataFrame:
    rows = []
    for shard in map(tuned.shards.load, tuned.shards.units):
        for (checkpoint, concept, seed), accuracy in np.ndenumerate(shard["dev_accuracy"]):
            rows.append(
                {
                    "concept": tuned.recipe.corpus.concepts[shard["concepts"][concept]],
                    "seed": shard["seeds"][seed],
                    "step": shard["steps"][checkpoint],
                    "dev_accuracy": accuracy,
                    "chosen": shard["chosen"][concept, seed] == checkpoint,
                }
            )
    return pd.DataFrame(rows).sort_values(["concept", "seed", "step"], ignore_index=True)
