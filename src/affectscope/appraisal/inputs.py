"""Everything that an appraisal study reads, checked before any weights load."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from affectscope.appraisal.judgments import Readers, read_appraisals, read_readers
from affectscope.appraisal.settings import AppraisalsTable, AppraisalStudy, Corpus
from affectscope.appraisal.space import centre, spreads
from affectscope.appraisal.stories import Stories, check_counts, check_splits, read_stories
from affectscope.data.cells import read_text
from affectscope.data.locate import locate
from affectscope.data.names import column_key, text_key
from affectscope.data.record import Record, recording
from affectscope.data.settings import TextsTable
from affectscope.data.texts import read_texts
from affectscope.errors import InputError
from affectscope.people.rdms import read_rdms, shared_emotions
from affectscope.stats.permutation import MIN_CONCEPTS

_TWEETEVAL = ("train_text.txt", "train_labels.txt")


@dataclass(frozen=True)
class OutsideTexts:
    """A sample of another corpus. None of its texts repeats a story."""

    texts: list[str]
    targets: np.ndarray
    """[text, target]: a 0 or 1 for each label, then any appraisals."""


@dataclass(frozen=True)
class Inputs:
    stories: Stories
    appraisals: pd.DataFrame
    """A row for each story, with NaN where nobody rated it."""
    readers: Readers | None
    brain: dict[str, np.ndarray]
    """For each region, [participant, emotion, emotion] in the order of `brain_emotions`."""
    brain_emotions: list[str]
    tweets: OutsideTexts | None
    corpora: dict[str, OutsideTexts]
    record: Record
    checksums: dict[str, str] = field(default_factory=dict)


def read_inputs(settings: AppraisalStudy) -> Inputs:
    data = settings.data
    tables = [data.stories, data.appraisals, data.readers, data.emoji, *data.brain]
    for corpus in settings.transfer.corpora.values():
        tables += [corpus.texts, corpus.stories, corpus.appraisals]
    with recording() as record:
        inputs = _read(settings, record)
    return replace(inputs, checksums=record.checksums(table.path for table in tables if table))


def _read(settings: AppraisalStudy, record: Record) -> Inputs:
    data, seed = settings.data, settings.evaluation.seed
    stories = read_stories(data.stories, data.max_stories, seed, data.concepts)
    check_counts(stories, str(data.stories.path))
    appraisals = _appraisals(data.appraisals, stories)
    check_splits(stories, appraisals, settings.evaluation, str(data.stories.path))
    if data.brain and len(stories.emotions) < MIN_CONCEPTS:
        raise InputError(
            f"Comparing RDMs takes {MIN_CONCEPTS} emotions or more, and {data.stories.path} has "
            f"{len(stories.emotions)}. Add stories of other emotions, or leave out data.brain."
        )
    brain_emotions = shared_emotions(data.brain, stories.emotions)
    n_tweets = settings.multitask.tweets
    return Inputs(
        stories,
        appraisals,
        read_readers(data.readers, stories, list(appraisals.columns)) if data.readers else None,
        read_rdms(data.brain, brain_emotions),
        brain_emotions,
        _sample(_tweets(data.emoji), stories, n_tweets, seed) if data.emoji else None,
        {
            name: _sample(_corpus(corpus), stories, settings.transfer.texts, seed)
            for name, corpus in settings.transfer.corpora.items()
        },
        record,
    )


def _appraisals(source: AppraisalsTable | None, stories: Stories) -> pd.DataFrame:
    """Writers' numbers are no ratings, though they may stand in the same file."""
    means = read_appraisals(source, stories)
    return means.drop(
        columns=[c for c in means if column_key(c) == column_key(stories.writer_column)]
    )


def _labelled(texts: Sequence[str], labels: Sequence[Sequence[str]]) -> OutsideTexts:
    columns = {label: i for i, label in enumerate(sorted(set().union(*labels)))}
    targets = np.zeros((len(texts), len(columns)), np.float32)
    for row, own in enumerate(labels):
        targets[row, [columns[label] for label in own]] = 1
    return OutsideTexts(list(texts), targets)


def _training_texts(source: TextsTable) -> OutsideTexts:
    texts = read_texts(source).query("split == 'train'")
    return _labelled(texts["text"].tolist(), texts["labels"].tolist())


def _tweets(source: TextsTable) -> OutsideTexts:
    folder = locate(source.path)
    if not (folder / _TWEETEVAL[0]).is_file():
        return _training_texts(source)
    texts, labels = (
        read_text(folder / name, source.encoding).removesuffix("\n").split("\n")
        for name in _TWEETEVAL
    )
    if len(texts) != len(labels):
        raise InputError(
            f"{folder} has {len(texts):,} tweets but {len(labels):,} labels. "
            f"{' and '.join(_TWEETEVAL)} need a line for each tweet."
        )
    return _labelled([text.strip() for text in texts], [[label] for label in labels])


def _corpus(corpus: Corpus) -> OutsideTexts:
    if corpus.stories is None:
        assert corpus.texts
        return _training_texts(corpus.texts)
    stories = read_stories(corpus.stories)
    labels = np.eye(len(stories.emotions))[stories.labels]
    rated = _appraisals(corpus.appraisals, stories).to_numpy(float)
    rated = np.where(np.isnan(rated), centre(rated), rated)
    # As variable as the labels, so that one penalty suits both.
    rated = rated * labels.std() / spreads(rated)
    rows = np.arange(len(labels)) if stories.is_test is None else np.flatnonzero(~stories.is_test)
    return OutsideTexts(stories.table["text"][rows].tolist(), np.hstack([labels, rated])[rows])


def _sample(corpus: OutsideTexts, stories: Stories, size: int, seed: int) -> OutsideTexts:
    taken = {"", *map(text_key, stories.texts)}
    order = np.random.default_rng(seed).permutation(len(corpus.texts))
    rows = list(islice((i for i in order if text_key(corpus.texts[i]) not in taken), size))
    if len(rows) < 2:
        raise InputError(
            "data.emoji and each of transfer.corpora need training texts that are not among the "
            "study's own stories. One of them has none."
        )
    return OutsideTexts([corpus.texts[row] for row in rows], corpus.targets[rows])
