"""What names and prompts both do before they intervene: choose the texts, and the neurons."""

import numpy as np
import pandas as pd

from affectscope.neurons.corpus import Corpus, sample_texts
from affectscope.neurons.covariates import select_covariates
from affectscope.neurons.geometry import States
from affectscope.neurons.interventions import FEWEST_CONCEPTS, Design
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.runner import Run
from affectscope.running.shards import Shards, digest
from affectscope.running.stage import Stage, Worker


def build_designs(
    settings: NeuronStudy, corpus: Corpus, scores: pd.DataFrame, possible: list[str]
) -> list[Design]:
    """Return the marginal design and then the conditional one, as far as the study allows each.

    `possible` lists the methods that the task and the model support.
    """
    methods = [method for method in settings.interventions.methods if method in possible]
    if not methods or len(scores) < FEWEST_CONCEPTS or settings.task.dev_only:
        return []
    alpha = settings.inference.alpha
    texts = sample_texts(settings, corpus, "test", settings.samples.lesions)
    allowed = settings.interventions.model_copy(update={"methods": methods})
    marginal = Design.of(scores, corpus.concepts, texts, allowed, alpha)
    if not settings.data.texts:  # No verdict is possible when the model can copy the name.
        return [marginal]
    conditional = marginal.condition_on(select_covariates(scores, settings.inference), alpha)
    return [marginal, conditional] if conditional else [marginal]


def choose_held_neurons(run: Run, design: Design, neurons: States) -> Shards:
    """A unit for each fold, named by its number, with `neurons` [condition, count]."""
    identity = {**design.identity, "neurons": digest(neurons.vectors)}

    def choose(unit: str, worker: Worker) -> dict[str, np.ndarray]:
        return {"neurons": design.masks(neurons, design.folds[int(unit)])}

    units = [str(number) for number in range(len(design.folds))]
    return run.stage(Stage(design.qualify_name("masks"), identity, units, choose, local=True))
