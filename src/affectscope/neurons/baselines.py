"""Vectors for the concepts that owe nothing to the model's layers."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from affectscope.lm.loading import load_network
from affectscope.lm.source import ModelSource
from affectscope.neurons.corpus import Corpus, as_written
from affectscope.neurons.settings import NeuronStudy
from affectscope.running.runner import Run
from affectscope.running.stage import Stage, Worker


def baselines(
    run: Run,
    source: ModelSource,
    corpus: Corpus,
    texts: Sequence[np.ndarray],
    settings: NeuronStudy,
    wordings: Sequence[Sequence[str]] | None = None,
) -> dict[str, np.ndarray]:
    """Each is [concept, unit]. `texts` has each concept's training texts.

    `wordings` has the words that stand for each concept; by default, its name.
    """
    wordings = wordings or [[as_written(concept)] for concept in corpus.concepts]
    names = [[token for word in own for token in source.tokens(f" {word}")] for own in wordings]
    work = partial(_embeddings, source, settings.model.precision, names)
    stage = Stage("embeddings", {"model": source.revision, "names": names}, ["names"], work)
    found = {"name embeddings": run.stage(stage).load("names")["vectors"]}
    return found | ({"bag of words": _bag_of_words(corpus, texts)} if settings.data.texts else {})


def _embeddings(
    source: ModelSource, precision: str, names: list[list[int]], unit: str, worker: Worker
) -> dict[str, np.ndarray]:
    words = load_network(source, worker.device, precision).embeddings.words
    return {"vectors": np.stack([words[name].float().mean(0).cpu().numpy() for name in names])}


def _bag_of_words(corpus: Corpus, texts: Sequence[np.ndarray]) -> np.ndarray:
    """The share of a concept's texts that hold each token, standardised over texts."""
    used = [np.concatenate([np.unique(corpus.tokens[text]) for text in own]) for own in texts]
    vocabulary = np.unique(np.concatenate(used))
    counts = [np.bincount(vocabulary.searchsorted(own), minlength=len(vocabulary)) for own in used]
    shares = np.array(counts) / np.array([len(own) for own in texts])[:, None]
    mean = shares.mean(axis=0)
    return (shares - mean) / np.sqrt(mean * (1 - mean)).clip(min=1e-9)
