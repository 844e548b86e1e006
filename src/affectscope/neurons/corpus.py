"""A study's labelled texts as tokens, balanced samples of them, and the scores on a sample."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from affectscope.data.names import concept_key, name_key
from affectscope.data.splits import SPLITS
from affectscope.data.texts import read_texts
from affectscope.errors import InputError, did_you_mean
from affectscope.lm.engine import Pairs
from affectscope.lm.source import ModelSource
from affectscope.neurons.interventions import require_finite
from affectscope.neurons.settings import NeuronData, NeuronStudy

FEWEST_TEXTS = 8
POOL_FACTOR = 8
"""All concepts draw negatives from one random pool of this many times their limit. Fewer texts
need encoding, and each concept's negatives are still a random sample of the split."""


@dataclass(frozen=True)
class LabelledTexts:
    concepts: list[str]
    """In alphabetical order, so that the order of a table's rows changes nothing."""
    texts: list[str]
    present: np.ndarray
    """[texts, concepts]: whether the text has that label."""
    split: np.ndarray
    n_repeated: int
    """Texts that the file puts in several splits. They are used in the last of them only."""
    is_other: np.ndarray
    """Whether the text has one of `other_labels`, and no other."""

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == split)


@dataclass(frozen=True)
class Corpus(LabelledTexts):
    tokens: list[np.ndarray]
    cut: np.ndarray
    token_limit: int

    @cached_property
    def digest(self) -> str:
        lengths = np.array([len(text) for text in self.tokens])
        parts = np.concatenate(self.tokens), lengths, self.present, self.split
        names = "\n".join(map(name_key, self.concepts)).encode()
        return hashlib.sha256(names + b"".join(part.tobytes() for part in parts)).hexdigest()

    def counts(self) -> pd.DataFrame:
        empty = [not text.strip() for text in self.texts]
        flags = {"n": 1, "n_empty": empty, "n_cut": self.cut}
        counts = pd.DataFrame(flags).groupby(self.split).sum().reindex(list(SPLITS))
        return counts.rename_axis("split").reset_index()


def read_labelled_texts(data: NeuronData, concepts: Sequence[str], seed: int) -> LabelledTexts:
    if data.texts is None:
        raise InputError("The study has no texts. Set data.texts to a table of text and label.")
    table = read_texts(data.texts, seed)
    concepts = sorted(concepts, key=name_key)
    key = partial(concept_key, data.aliases)
    column = {key(concept): number for number, concept in enumerate(concepts)}
    labels = table["labels"].reset_index(drop=True).explode().dropna()
    keys = {label: key(label) for label in labels.unique()}
    _check_labels(data, concepts, keys)
    columns = labels.map({label: column.get(own) for label, own in keys.items()}).dropna()
    present = np.zeros((len(table), len(concepts)), dtype=bool)
    present[columns.index, columns.to_numpy(dtype=int)] = True

    others = {name_key(label) for label in data.other_labels}
    is_other = np.array(
        [bool(own) and all(keys[one] in others for one in own) for own in table["labels"]]
    )
    split, repeated = table["split"].to_numpy(dtype=str), table.attrs["repeated_across_splits"]
    texts = LabelledTexts(concepts, table["text"].tolist(), present, split, int(repeated), is_other)
    _check_counts(texts, str(data.texts.path))
    return texts


def tokenise(texts: LabelledTexts, source: ModelSource, limit: int) -> Corpus:
    tokens, cut = source.encode(texts.texts, limit)
    return Corpus(**vars(texts), tokens=tokens, cut=cut, token_limit=limit)


def _check_labels(data: NeuronData, concepts: list[str], keys: dict[str, str]) -> None:
    where = data.texts and data.texts.path
    key_of = partial(concept_key, data.aliases)
    known = {key_of(name) for name in [*concepts, *data.other_labels]}
    unrated = [label for label, key in keys.items() if key not in known]
    if absent := [concept for concept in concepts if key_of(concept) not in keys.values()]:
        raise InputError(
            f"{where} has no text labelled {', '.join(map(repr, absent))}."
            f"{did_you_mean(absent[0], unrated)} Add texts, or list the concepts to study in "
            "data.concepts."
        )
    if unrated and not data.concepts:
        raise InputError(
            f"{where} has labels that the ratings lack: {', '.join(map(repr, unrated[:10]))}."
            f"{did_you_mean(unrated[0], concepts)} Rate them, or list them in data.other_labels "
            "to use their texts as negatives only."
        )


def _check_counts(texts: LabelledTexts, where: str) -> None:
    written = np.array([bool(text.strip()) for text in texts.texts])
    rows = [members[written[members]] for members in map(texts.rows, SPLITS)]
    counts = np.array([texts.present[split].sum(axis=0) for split in rows])
    for concept, row in zip(texts.concepts, counts.T, strict=True):
        if row.sum() < FEWEST_TEXTS or not row.all():
            raise InputError(
                f"{where} has too few texts for {concept!r}: {row[0]} train, {row[1]} dev and "
                f"{row[2]} test. A concept needs {FEWEST_TEXTS} different texts or more, with one "
                "in each split. Add texts, or leave it out of data.concepts."
            )
        for split, positives, members in zip(SPLITS, row, rows, strict=True):
            if positives == len(members):
                raise InputError(
                    f"{where}: every {split} text is labelled {concept!r}, so nothing tells it "
                    "apart. Add texts without that label."
                )


@dataclass(frozen=True)
class Sample:
    pairs: Pairs
    present: np.ndarray

    def of(self, concepts: list[int]) -> "Sample":
        """These concepts' part, numbered as they are listed."""
        chosen = np.flatnonzero(np.isin(self.pairs.concepts, concepts))
        numbers = np.array([concepts.index(concept) for concept in self.pairs.concepts[chosen]])
        return Sample(Pairs(numbers, self.pairs.texts[chosen]), self.present[chosen])


def as_written(concept: str) -> str:
    """Within a sentence, so that "Joy" or "JOY" in a table gives the same results as "joy"."""
    # Python lowercases the Turkish dotted capital I to an i and a combining dot.
    return concept.replace("_", " ").replace("\u0130", "i").lower()


def concept_generator(concept: str, *seeds: int) -> np.random.Generator:
    return np.random.default_rng([*seeds, zlib.crc32(name_key(concept).encode())])


def candidates(
    texts: LabelledTexts, split: str, limit: int | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each concept, up to `limit` positives and its negatives in the pool, in random order."""
    stream = seed, SPLITS.index(split)
    shuffled = np.random.default_rng(stream).permutation(texts.rows(split))
    result = []
    for number, concept in enumerate(texts.concepts):
        generator = concept_generator(concept, *stream)
        present = texts.present[shuffled, number]
        positives = generator.permutation(shuffled[present])[:limit]
        negatives = generator.permutation(shuffled[~present][: limit and POOL_FACTOR * limit])
        result.append((positives, negatives))
    return result


def sample_texts(
    settings: NeuronStudy, corpus: Corpus, split: str, limit: int | None
) -> list[np.ndarray]:
    """Return up to `limit` text indices for each concept, first those with no other label.

    Without `data.texts`, all concepts get the same carrier sentences in the same order.
    """
    if not settings.data.texts:
        rows = corpus.rows(split)
        return [rows[present][:limit] for present in corpus.present[rows].T]
    n_labels, chosen = corpus.present.sum(axis=1), []
    for own, _ in candidates(corpus, split, None, settings.samples.seed):
        own = own[[len(corpus.tokens[text]) > 0 for text in own]]
        chosen.append(own[np.argsort(n_labels[own] > 1, kind="stable")][:limit])
    return chosen


def balanced_sample(texts: LabelledTexts, split: str, limit: int | None, seed: int) -> Sample:
    concepts, chosen = [], []
    for number, (positives, negatives) in enumerate(candidates(texts, split, limit, seed)):
        count = min(len(positives), len(negatives))
        concepts += [number] * 2 * count
        chosen += [*positives[:count], *negatives[:count]]
    pairs = Pairs(np.array(concepts), np.array(chosen))
    return Sample(pairs, texts.present[pairs.texts, pairs.concepts])


MEASURES = ["accuracy", "auc", "answer_rate"]


def accuracies(margins: np.ndarray, sample: Sample) -> np.ndarray:
    """Margins [pairs, seeds] to accuracy [concepts, seeds]."""
    correct = pd.DataFrame((margins > 0) == sample.present[:, None])
    return correct.groupby(sample.pairs.concepts).mean().to_numpy()


def areas(scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each column's AUC. Both are [texts, columns], or `present` is [texts, 1]."""
    positives = present.sum(axis=0)
    mean_rank = (pd.DataFrame(scores).rank().to_numpy() * present).sum(axis=0) / positives
    return (mean_rank - (positives + 1) / 2) / (~present).sum(axis=0)


def _areas(margins: np.ndarray, sample: Sample) -> np.ndarray:
    own = (sample.pairs.concepts == concept for concept in np.unique(sample.pairs.concepts))
    return np.array([areas(margins[rows], sample.present[rows, None]) for rows in own])


def score_table(
    margins: np.ndarray, sample: Sample, concepts: Sequence[str], seeds: Sequence[int]
) -> pd.DataFrame:
    """A row for each concept and seed."""
    require_finite(margins)
    answers = pd.DataFrame(margins > 0).groupby(sample.pairs.concepts).mean()
    columns = {
        "concept": np.repeat(concepts, len(seeds)),
        "seed": np.tile(seeds, len(concepts)),
        "n": np.bincount(sample.pairs.concepts).repeat(len(seeds)),
        "accuracy": accuracies(margins, sample).ravel(),
        "auc": _areas(margins, sample).ravel(),
        "answer_rate": answers.to_numpy().ravel(),
    }
    return pd.DataFrame(columns)
