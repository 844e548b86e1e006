"""What a study asks of its model: which prompts to tune, on which texts, for how long."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from torch import Tensor

from affectscope.errors import InputError
from affectscope.lm.layouts import MOST_SPECIAL_TOKENS, Layout
from affectscope.lm.loading import is_small
from affectscope.lm.source import ModelSource, open_model
from affectscope.neurons.corpus import (
    Corpus,
    Sample,
    balanced_sample,
    candidates,
    concept_generator,
    read_labelled_texts,
    tokenise,
)
from affectscope.neurons.settings import NeuronStudy, Prompts, Samples, Tuning

OUTPUT_SAMPLE = 8
"""Positive training texts for each concept, over which neurons' usual outputs are measured."""
SEEDS_TOGETHER = 4
"""Separate prompts for one concept take the same number of steps, so they can share batches."""


@dataclass(frozen=True)
class Group:
    """Prompts that are tuned in the same batches: each of these concepts with each seed."""

    concepts: list[int]
    seeds: list[int]


@dataclass(frozen=True)
class Recipe:
    source: ModelSource
    corpus: Corpus
    prompts: Prompts
    tuning: Tuning
    samples: Samples
    layout: Layout
    precision: str

    @property
    def length(self) -> int:
        return prompt_length(self.source, self.prompts)

    @property
    def identity(self) -> dict[str, str]:
        """What every result depends on: the weights, their precision, and the labelled tokens."""
        revision, texts = self.source.revision, self.corpus.digest
        identity = {"model": revision, "precision": self.precision, "texts": texts}
        # Version 0.1 read these models otherwise, so what it stored for them must not be reused.
        config = self.source.config
        turned = getattr(config, "is_causal" if self.source.causal else "is_decoder", None)
        rounded = self.precision == "bf16" and not is_small(self.source)
        return identity | (
            {"loading": "2"} if rounded or turned == (not self.source.causal) else {}
        )

    def groups(self) -> dict[str, Group]:
        concepts, seeds = list(range(len(self.corpus.concepts))), self.prompts.seeds
        if self.prompts.shared:
            return {f"seed-{seed}": Group(concepts, [seed]) for seed in seeds}
        parts = [seeds[i : i + SEEDS_TOGETHER] for i in range(0, len(seeds), SEEDS_TOGETHER)]
        return {
            f"concept-{concept}-seeds-{'-'.join(map(str, part))}": Group([concept], part)
            for concept in concepts
            for part in parts
        }

    @cached_property
    def training_texts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return candidates(self.corpus, "train", self.samples.train, self.samples.seed)

    @cached_property
    def dev(self) -> Sample:
        return balanced_sample(self.corpus, "dev", self.samples.dev, self.samples.seed)

    @cached_property
    def test(self) -> Sample:
        return balanced_sample(self.corpus, "test", self.samples.test, self.samples.seed)

    @cached_property
    def lesion_sample(self) -> Sample:
        return balanced_sample(self.corpus, "test", self.samples.lesions, self.samples.seed)

    @cached_property
    def output_sample(self) -> Sample:
        limit = min(OUTPUT_SAMPLE, self.samples.train or OUTPUT_SAMPLE)
        return balanced_sample(self.corpus, "train", limit, self.samples.seed)

    @property
    def practice_steps(self) -> int:
        return -(-self.tuning.steps // 2) if self.prompts.start == "neutral" else 0

    def steps(self, group: Group) -> int:
        """With those of any practice."""
        if not self.tuning.epochs:
            return self.practice_steps + self.tuning.steps
        positives, _ = self.training_texts[group.concepts[0]]
        return -(-self.tuning.epochs * 2 * len(positives) // self.tuning.batch)

    def checkpoints(self, group: Group) -> np.ndarray:
        """Counted from the end of any practice."""
        shares = np.arange(1, self.tuning.checkpoints + 1) / self.tuning.checkpoints
        return np.unique(np.ceil(shares * (self.steps(group) - self.practice_steps)).astype(int))

    def draws(self, group: Group) -> np.ndarray:
        """Texts as [steps, prompts, batch]: positives then negatives, each in shuffled passes."""
        shape = self.steps(group), self.tuning.batch // 2
        prompts = []
        for concept in group.concepts:
            for seed in group.seeds:
                halves = []
                for half, texts in enumerate(self.training_texts[concept]):
                    generator = concept_generator(self.corpus.concepts[concept], seed, 1 + half)
                    passes = np.tile(texts, (shape[0] * shape[1] // len(texts) + 1, 1))
                    halves.append(np.resize(generator.permuted(passes, axis=1), shape))
                prompts.append(np.hstack(halves))
        return np.stack(prompts, axis=1)

    def texts_met(self, concept: int) -> int:
        """How many different texts one of the concept's prompts is tuned on."""
        return len(np.unique(self.draws(Group([concept], self.prompts.seeds[:1]))))

    def texts_to_cache(self) -> np.ndarray:
        training = [half for halves in self.training_texts for half in halves]
        return np.unique(np.concatenate([self.dev.pairs.texts, *training]))

    def text_rows(self, texts: np.ndarray) -> int:
        return sum(self.layout.text_rows(self.corpus.tokens[text]) for text in texts)

    def cache_rows(self) -> int:
        return 0 if self.layout.joint else self.text_rows(self.texts_to_cache())

    def scoring_rows(self, sample: Sample, seeds: int, cached: bool = False) -> int:
        """Token positions that pass through the model: the measure of its work."""
        prompts = seeds * len(sample.pairs) * self.layout.prompt_rows(self.length)
        if self.layout.joint:
            return prompts + seeds * self.text_rows(sample.pairs.texts)
        return prompts + (0 if cached else self.text_rows(np.unique(sample.pairs.texts)))

    def step_rows(self, group: Group) -> float:
        """The positions that pass through the model in one update."""
        dev, prompts = self.dev.of(group.concepts), len(group.concepts) * self.tuning.batch
        return self.scoring_rows(dev, len(group.seeds), cached=True) * prompts / len(dev.pairs)

    def tuning_rows(self, group: Group) -> int:
        """Those of all updates and checkpoints. A backward pass counts as a second forward one."""
        scoring = self.scoring_rows(self.dev.of(group.concepts), len(group.seeds), cached=True)
        updates = 2 * self.steps(group) * self.step_rows(group)
        return round(updates + scoring * len(self.checkpoints(group)))


def read_recipe(
    settings: NeuronStudy, concepts: Sequence[str], commits: Mapping[str, str] | None = None
) -> Recipe:
    """Checks the texts against the model's tokenizer and shape. No weights are loaded."""
    texts = read_labelled_texts(settings.data, concepts, settings.samples.seed)
    model, prompts = settings.model, settings.prompts
    source = open_model(model.name, (commits or {}).get(model.asked, model.revision))
    source.require_neurons("Tuning prompts", before=settings.recording.site == "before")
    layout = Layout.of(source, prompts)
    room = source.longest_sequence - prompt_length(source, prompts) - MOST_SPECIAL_TOKENS
    if room < 1:
        raise InputError(
            f"{source.name} takes {source.longest_sequence} tokens, which leaves no room for a "
            "text beside the prompt. Lower prompts.length."
        )
    corpus = tokenise(texts, source, min(model.max_text_tokens, room))
    return Recipe(
        source, corpus, prompts, settings.tuning, settings.samples, layout, model.precision
    )


RANDOM_SPREAD = 0.02
MARKER_TOKENS = 40


def template_tokens(source: ModelSource, prompts: Prompts) -> tuple[list[int], list[int]]:
    before, after = prompts.template.split("{}")
    return source.tokens(f" {before.strip()}" if before.strip() else ""), source.tokens(after)


def prompt_length(source: ModelSource, prompts: Prompts) -> int:
    if prompts.start == "random":
        return prompts.length
    return max(prompts.length, 1 + sum(map(len, template_tokens(source, prompts))))


def concept_slot(source: ModelSource, prompts: Prompts) -> int:
    """The vector that stands where the template has `{}`."""
    return prompt_length(source, prompts) - len(template_tokens(source, prompts)[1]) - 1


def starting_prompts(
    source: ModelSource, words: Tensor, corpus: Corpus, prompts: Prompts, seed: int
) -> np.ndarray:
    """[concepts, length, d], from the model's word embeddings `words` and training texts alone."""
    shape = prompt_length(source, prompts), words.shape[1]
    # With a shared base the noise is shared too, or the offsets would start as noise.
    names = [""] * len(corpus.concepts) if prompts.shared else corpus.concepts
    start = np.stack(
        [concept_generator(name, seed).normal(0, RANDOM_SPREAD, shape) for name in names]
    )
    if prompts.start != "random":
        table = words.cpu().numpy()
        before, after = template_tokens(source, prompts)
        slot = concept_slot(source, prompts)
        start[:, slot - len(before) : slot] = table[before]
        start[:, slot] = _concept_vectors(table, corpus, seed)
        start[:, slot + 1 :] = table[after]
    return start.astype(np.float32)


def _concept_vectors(table: np.ndarray, corpus: Corpus, seed: int) -> np.ndarray:
    """From the mean word, one word's length towards the tokens that mark each concept's texts.

    Each seed weighs the texts afresh (a Bayesian bootstrap), so that seeds do not agree merely
    because they start alike.
    """
    train = corpus.rows("train")
    tokens = [np.unique(corpus.tokens[text]) for text in train]
    weights = np.random.default_rng(seed).exponential(size=len(train))
    lengths = [len(text) for text in tokens]
    entries = weights.repeat(lengths), np.concatenate(tokens), np.cumsum([0, *lengths])
    occurs = sparse.csr_array(entries, shape=(len(train), len(table)))
    present = corpus.present[train].astype(float)
    observed = (occurs.T @ present).T
    expected = np.outer(weights @ present / weights.sum(), occurs.sum(axis=0))
    excess = (observed - expected) / np.sqrt(expected + 1)
    markers = np.argsort(-excess, axis=1, kind="stable")[:, :MARKER_TOKENS]
    shares = np.take_along_axis(excess, markers, axis=1).clip(min=1e-9)
    centre = table.mean(axis=0)
    direction = np.einsum("ct,ctd->cd", shares, table[markers] - centre)
    typical = np.median(np.linalg.norm(table[np.unique(markers)] - centre, axis=1))
    unit = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    return centre + typical * unit
