"""How well the intact model names the concepts of dev and test texts."""

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from affectscope.neurons.corpus import areas
from affectscope.neurons.names.naming import Naming
from affectscope.neurons.names.states import TEXTS_AT_ONCE, read_each_text, run_text_stage
from affectscope.neurons.results import NeuronResults as R
from affectscope.page.results import Tables
from affectscope.running.runner import Run


def compute_naming_tables(
    run: Run, naming: Naming, name_means: np.ndarray, cached_scores: dict[int, np.ndarray]
) -> Tables:
    """Return `naming` and `hidden_words` or, with `task.dev_only`, `template_scores` alone.

    `cached_scores` has the raw scores of the texts that another stage has read, by text index.
    """
    settings = naming.settings
    missing = {
        split: np.setdiff1d(indices, list(cached_scores))
        for split, indices in naming.scored.items()
    }
    texts = {split: naming.get_texts(indices) for split, indices in missing.items()}
    computed = _score_texts(run, "answers", naming, texts)
    raw_scores = cached_scores | dict(
        zip(np.concatenate([*missing.values()]), computed, strict=True)
    )
    scores = {
        split: log_softmax([raw_scores[index] for index in indices] - name_means, axis=1)
        for split, indices in naming.scored.items()
    }
    present = {split: naming.corpus.present[indices] for split, indices in naming.scored.items()}
    table = pd.DataFrame(
        {"concept": naming.corpus.concepts, "n_train": [len(own) for own in naming.training]}
    )
    dev_auc = areas(scores["dev"], present["dev"])
    if settings.task.dev_only:
        return {R.template_scores: table.assign(n=present["dev"].sum(axis=0), dev_auc=dev_auc)}

    labels = present["test"]
    table = table.assign(
        n=labels.sum(axis=0),
        auc=areas(scores["test"], labels),
        named=_compute_recall(scores["test"], labels),
        dev_auc=dev_auc,
    )
    if not (settings.extras.hide_words and settings.data.texts):
        return {R.naming: table}

    test_texts = naming.get_texts(naming.scored["test"])
    hidden_texts = np.array(naming.hide_names(test_texts), dtype=object)
    changed = hidden_texts != np.array(test_texts, dtype=object)
    hidden_scores = scores["test"].copy()
    if changed.any():
        rescored = _score_texts(run, "hidden-words", naming, {"test": list(hidden_texts[changed])})
        hidden_scores[changed] = log_softmax(rescored - name_means, axis=1)
    hidden_table = table[["concept", "n"]].assign(
        n_changed=labels[changed].sum(axis=0),
        accuracy=table["named"],
        hidden_accuracy=_compute_recall(hidden_scores, labels),
        auc=table["auc"],
        hidden_auc=areas(hidden_scores, labels),
    )
    return {R.naming: table, R.hidden_words: hidden_table}


def _score_texts(
    run: Run, stage_name: str, naming: Naming, texts: dict[str, list[str]]
) -> np.ndarray:
    """Return the raw scores [text, concept] of each split's texts in turn."""
    blocks = {
        f"{split}-{start}": split_texts[start : start + TEXTS_AT_ONCE]
        for split, split_texts in texts.items()
        for start in range(0, len(split_texts), TEXTS_AT_ONCE)
    }
    shards = run_text_stage(run, stage_name, naming, sites=[], groups=blocks, work=read_each_text)
    return np.concatenate([shard["scores"] for shard in shards])


def _compute_recall(scores: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return the fraction of each concept's texts for which its name has the highest score."""
    predicted = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
    return (predicted & present).sum(axis=0) / present.sum(axis=0)
