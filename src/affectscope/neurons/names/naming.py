"""What a study asks of its model: which texts, in which template, with which names as answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, cycle
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.names import match_names, name_key
from affectscope.errors import InputError
from affectscope.lm.answers import Reading
from affectscope.lm.batches import across_cores, longest_first, rows_for_two_cores
from affectscope.lm.loading import load_network, untrained_network
from affectscope.lm.questions import NAME, Names, Question, Template
from affectscope.lm.source import ModelSource, open_model
from affectscope.neurons.corpus import (
    Corpus,
    LabelledTexts,
    as_written,
    read_labelled_texts,
    sample_texts,
    tokenise,
)
from affectscope.neurons.intervening import build_designs
from affectscope.neurons.interventions import Design
from affectscope.neurons.settings import NeuronStudy, Task
from affectscope.neurons.text_controls import hide_words
from affectscope.running.shards import digest
from affectscope.running.stage import Worker

SENTENCE_SPLITS = (
    "train",
    "test",
    "train",
    "dev",
    "train",
    "test",
    "train",
    "test",
    "train",
    "train",
)
NEUTRAL_TEXTS = 200
RETOKENISED = 8
"""Tokens kept spare, since a text may split differently inside the template."""


def list_wordings(task: Task, concepts: Sequence[str]) -> list[list[str]]:
    spelt = match_names(task.names, concepts, where="task.names", reference_where="the ratings")
    given = {spelt[name]: words for name, words in task.names.items()}
    return [given.get(concept, [as_written(concept)]) for concept in concepts]


@dataclass(frozen=True)
class Answers:
    """The concepts' wordings. A concept's score is that of any of them."""

    template: Template
    names: Names
    owners: np.ndarray

    @classmethod
    def of(cls, source: ModelSource, settings: NeuronStudy, concepts: Sequence[str]) -> "Answers":
        task, wordings = settings.task, list_wordings(settings.task, concepts)
        template = Template.of(source, task.template, task.chat)
        names = template.names([word.strip() for own in wordings for word in own])
        return cls(template, names, np.repeat(np.arange(len(concepts)), [*map(len, wordings)]))

    def among(self, concepts: np.ndarray) -> tuple[np.ndarray, Names]:
        """These concepts' wordings, and the tokens that tell them apart."""
        words = np.flatnonzero(np.isin(self.owners, concepts))
        return words, self.names.choice(words.tolist())

    def of_concepts(
        self, scores: np.ndarray, words: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """[..., wording] gives [..., concept]."""
        starts = np.flatnonzero(np.diff(self.owners[words], prepend=-1))
        return np.logaddexp.reduceat(scores.astype(float), starts, axis=-1)


@dataclass(frozen=True)
class Naming:
    source: ModelSource
    corpus: Corpus
    answers: Answers
    settings: NeuronStudy

    @property
    def identity(self) -> dict[str, Any]:
        """What every result depends on, besides the tokens that its unit is named after."""
        return {
            "model": self.source.revision,
            "precision": self.settings.model.precision,
            "names": [self.answers.names.spellings, self.answers.owners],
        }

    def texts(self, split: str, limit: int | None) -> list[np.ndarray]:
        return sample_texts(self.settings, self.corpus, split, limit)

    @cached_property
    def training(self) -> list[np.ndarray]:
        return self.texts("train", self.settings.samples.train)

    @cached_property
    def scored(self) -> dict[str, np.ndarray]:
        limits = {"dev": self.settings.samples.dev}
        if not self.settings.task.dev_only:
            limits["test"] = self.settings.samples.test
        return {
            split: np.unique(np.concatenate(self.texts(split, n))) for split, n in limits.items()
        }

    @cached_property
    def neutral(self) -> np.ndarray:
        rows = np.flatnonzero(self.corpus.is_other & (self.corpus.split == "train"))
        rows = np.array(sorted(rows, key=self.corpus.texts.__getitem__), int)
        return np.random.default_rng(self.settings.samples.seed).permutation(rows)[:NEUTRAL_TEXTS]

    def get_texts(self, indices: np.ndarray) -> list[str]:
        """Return the corpus's texts at `indices`, truncated to the token limit."""
        corpus = self.corpus
        decode = self.source.tokenizer.decode
        return [decode(corpus.tokens[i]) if corpus.cut[i] else corpus.texts[i] for i in indices]

    def hide_names(self, texts: list[str]) -> list[str]:
        """Hide every concept's name and wordings in every text, so that a gap names no concept."""
        task, extras = self.settings.task, self.settings.extras
        names = map(as_written, self.corpus.concepts)
        return hide_words(texts, chain(names, *task.names.values(), *extras.words.values()))

    def encode_texts(self, texts: list[str]) -> list[Question]:
        return self.answers.template.questions(texts, self.corpus.token_limit)[0]

    def questions(self, indices: np.ndarray) -> list[Question]:
        return self.encode_texts(self.get_texts(indices))

    def rows(self, texts: np.ndarray) -> int:
        """Token positions that pass through the model: the measure of its work."""
        added = self.answers.template.length + len(self.answers.names.nodes) - 1
        return sum(len(self.corpus.tokens[text]) + added for text in texts)


def unit_name(questions: Sequence[Question]) -> str:
    return digest(*(question.tokens for question in questions))[:16]


def over_readings(
    source: ModelSource,
    precision: str,
    questions: Sequence[Question],
    worker: Worker,
    work: Callable[[Reading], dict[str, np.ndarray]],
    sites: Sequence[str] = (),
    untrained: bool = False,
    extra_rows: int = 0,
) -> dict[str, np.ndarray]:
    """`work` on batches of the questions. Its arrays have a row for each, here in order.

    `sites` names the `Reading.states` that `work` reads, besides `residual`. `extra_rows` is the
    work that `work` adds for each question, by which the batches are balanced among the cores.
    """
    load = untrained_network if untrained else load_network
    network = load(source, worker.device, precision)
    pooled = any(site.startswith("pooled") for site in sites)
    record_neurons = any(not site.endswith("residual") for site in sites)
    lengths = np.array([len(question.tokens) for question in questions])
    costs = lengths + extra_rows
    max_cost = -(-rows_for_two_cores(network, lengths.sum()) * costs.sum() // lengths.sum())
    batches = longest_first(costs, max_cost)

    def run(batch: np.ndarray) -> dict[str, np.ndarray]:
        found = work(Reading(network, [questions[row] for row in batch], pooled, record_neurons))
        worker.advance(len(batch) / len(questions))
        return found

    with across_cores(worker.cores, network.device) as each:
        parts, order = list(each(run, batches)), np.argsort(np.concatenate(batches))
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def read_naming(
    settings: NeuronStudy, concepts: Sequence[str], commits: Mapping[str, str]
) -> Naming:
    """Checks the texts and names against the model's tokenizer and shape. No weights are loaded."""
    model = settings.model
    if settings.data.texts:
        texts = read_labelled_texts(settings.data, concepts, settings.samples.seed)
    else:
        texts = _sentences(settings, sorted(concepts, key=name_key))
    source = open_model(model.name, commits.get(model.asked, model.revision))
    if settings.geometry.site == "neurons":
        source.require_neurons('geometry.site = "neurons"')
    if settings.recording.site == "before":
        source.require_neurons('recording.site = "before"', before=True)
    answers = Answers.of(source, settings, texts.concepts)
    fixed = answers.template.length + max(map(len, answers.names.spellings))
    room = source.longest_sequence - fixed - RETOKENISED
    if room < 1:
        raise InputError(
            f"{source.name} takes {source.longest_sequence} tokens, which leaves no room for a "
            "text. Shorten task.template."
        )
    naming = Naming(
        source, tokenise(texts, source, min(model.max_text_tokens, room)), answers, settings
    )
    if (wanted := settings.geometry.remove_neutral) >= max(len(naming.neutral), 1):
        raise InputError(
            f"geometry.remove_neutral = {wanted} needs more training texts than that with one of "
            f"data.other_labels, and there are {len(naming.neutral)}. Add some, or lower it."
        )
    return naming


def _sentences(settings: NeuronStudy, concepts: list[str]) -> LabelledTexts:
    """Each name in each sentence that `samples` uses. All concepts share sentences and splits."""
    samples = settings.samples
    splits = np.resize(SENTENCE_SPLITS, len(settings.task.sentences))
    intervention_limits = [samples.lesions] if settings.interventions.methods else []
    limits = {
        "train": [samples.train],
        "dev": [samples.dev],
        "test": [samples.test, *intervention_limits],
    }
    used = np.zeros(len(splits), dtype=bool)
    for split, split_limits in limits.items():
        for limit in split_limits:
            used[np.flatnonzero(splits == split)[:limit]] = True
    sentences = list(compress(settings.task.sentences, used))
    texts = [
        sentence.replace(NAME, word)
        for own in list_wordings(settings.task, concepts)
        for sentence, word in zip(sentences, cycle(own))
    ]
    present = np.eye(len(concepts), dtype=bool).repeat(len(sentences), axis=0)
    text_splits = np.tile(splits[used], len(concepts))
    return LabelledTexts(concepts, texts, present, text_splits, 0, np.zeros(len(texts), bool))


def build_naming_designs(naming: Naming, scores: pd.DataFrame) -> list[Design]:
    methods = ["erase", "steer", *["lesion"] * bool(naming.source.n_neurons)]
    return build_designs(naming.settings, naming.corpus, scores, methods)
