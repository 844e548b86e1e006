"""Scoring new texts with a finished neuron study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from affectscope.errors import InputError
from affectscope.lm.answers import Reading
from affectscope.lm.batches import across_cores
from affectscope.lm.engine import Engine, Pairs
from affectscope.lm.layouts import Layout
from affectscope.lm.loading import load_network
from affectscope.lm.source import ModelSource, open_model
from affectscope.neurons.names.naming import Answers, over_readings
from affectscope.neurons.prompts.tuning import gather
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.folder import RunFolder
from affectscope.running.predictions import Predictor
from affectscope.running.settings import Execution
from affectscope.running.stage import Worker, usable_cores, usable_devices


def predictor(folder: RunFolder, device: str) -> Predictor:
    provenance = folder.provenance()
    settings, facts = NeuronStudy.model_validate(provenance["settings"]), provenance["facts"]
    if "model" not in facts:
        raise InputError(f"The run in {folder.path} ran no model, so it cannot score texts.")
    source = open_model(facts["model"]["name"], facts["model"]["revision"])
    if source.revision != facts["model"]["revision"]:
        raise InputError(f"{source.name} has changed since the run. Run the study again.")
    worker = Worker(usable_devices(device)[0], usable_cores(Execution()), 0)
    if settings.asks_names:
        return _by_names(source, settings, facts, worker)
    return _by_prompts(folder, source, settings, facts, worker)


def _by_names(
    source: ModelSource, settings: NeuronStudy, facts: Mapping[str, Any], worker: Worker
) -> Predictor:
    """The probabilities sum to 1 over the concepts, once each name's usual score is taken off."""
    answers = Answers.of(source, settings, facts["concepts"])

    def work(reading: Reading) -> dict[str, np.ndarray]:
        return {"scores": answers.of_concepts(reading.scores(answers.names)[:, 0])}

    def score(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        questions, cut = answers.template.questions(texts, facts["token_limit"])
        found = over_readings(source, settings.model.precision, questions, worker, work)
        return softmax(found["scores"] - facts["name_means"], axis=1), cut

    return Predictor(facts["concepts"], [], score)


def _by_prompts(
    folder: RunFolder,
    source: ModelSource,
    settings: NeuronStudy,
    facts: Mapping[str, Any],
    worker: Worker,
) -> Predictor:
    """Each concept is a question of its own, asked at even odds: the probabilities need not sum
    to 1. They come from the mean logit difference over seeds."""
    prompts = gather(folder.shards("prompts"), settings.prompts.seeds, "prompts")
    network = load_network(source, worker.device, settings.model.precision)
    layout, concepts = Layout.of(source, settings.prompts), facts["concepts"]

    def score(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        tokens, cut = source.encode(texts, facts["token_limit"])
        text, concept = np.divmod(np.arange(len(texts) * len(concepts)), len(concepts))
        with across_cores(worker.cores, network.device) as each:
            margins = Engine(network, layout, each).margins(prompts, tokens, Pairs(concept, text))
        return expit(margins.mean(axis=1).reshape(len(texts), -1).astype(float)), cut

    return Predictor(concepts, [], score)
