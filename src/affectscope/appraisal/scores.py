"""Accuracy, macro-F1 and appraisal error, with intervals that resample stories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from affectscope.appraisal.compare import TEXT, Guess
from affectscope.appraisal.judgments import Readers
from affectscope.appraisal.space import centre
from affectscope.appraisal.stories import Stories
from affectscope.settings import Inference
from affectscope.stats.judgments import defined_mean
from affectscope.stats.permutation import interval

ONE_READER, VOTE, CHANCE = "one reader", "readers together", "chance"


@dataclass(frozen=True)
class Outcome:
    """A model's held-out answers, averaged over the splits that tested each story."""

    features: str
    input: str
    role: str
    shares: np.ndarray
    """[story, emotion + 1], the last for any other answer. A row sums to 1, or 0 if untested."""
    squared_errors: np.ndarray | None = None
    """[story, appraisal], NaN if untested or unrated."""
    appraisals: np.ndarray | None = None
    probabilities: np.ndarray | None = None


def pool_splits(
    splits: Sequence[tuple[np.ndarray, Sequence[Guess]]], n_emotions: int, rated: np.ndarray
) -> list[Outcome]:
    """`splits` holds which stories each split tested, and every model's guesses for them."""
    tested = np.concatenate([np.flatnonzero(is_test) for is_test, _ in splits])
    outcomes = []
    for guesses in zip(*(guesses for _, guesses in splits), strict=True):
        first = guesses[0]
        answers = np.eye(n_emotions + 1)[np.concatenate([guess.emotions for guess in guesses])]
        shares = np.nan_to_num(_story_means(answers, tested, len(rated)))
        errors = appraisals = probabilities = None
        if first.appraisals is not None:
            predicted = np.concatenate([np.asarray(guess.appraisals) for guess in guesses])
            errors = _story_means(np.square(predicted - rated[tested]), tested, len(rated))
            appraisals = _story_means(predicted, tested, len(rated))
        if first.probabilities is not None:
            each = np.concatenate([np.asarray(guess.probabilities) for guess in guesses])
            probabilities = _story_means(each, tested, len(rated))
        about = first.features, first.input, first.role
        outcomes.append(Outcome(*about, shares, errors, appraisals, probabilities))
    return outcomes


def _story_means(values: np.ndarray, stories: np.ndarray, n_stories: int) -> np.ndarray:
    return pd.DataFrame(values).groupby(stories).mean().reindex(range(n_stories)).to_numpy()


def reader_outcomes(readers: Readers, tested: np.ndarray, rated: np.ndarray) -> list[Outcome]:
    """One reader at a time, and the readers' plurality (ties shared) and mean ratings."""
    votes = readers.votes * tested[:, None]
    if not votes.any():
        return []
    winners = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
    alone = together = means = None
    if readers.appraisals is not None:
        truth = np.where(tested[:, None], rated, np.nan)
        errors = np.square(readers.appraisals - truth[readers.stories])
        alone = _story_means(errors, readers.stories, len(rated))
        means = _story_means(readers.appraisals, readers.stories, len(rated))
        together = np.square(means - truth)
    return [
        Outcome(ONE_READER, TEXT, "human", _shares(votes), alone),
        Outcome(VOTE, TEXT, "human", _shares(winners), together, means),
    ]


def chance_outcome(labels: np.ndarray, splits: Sequence[np.ndarray], rated: np.ndarray) -> Outcome:
    """Always the commonest emotion (ties shared), and the training stories' mean ratings."""
    tested = np.concatenate([np.flatnonzero(is_test) for is_test in splits])
    counts = np.bincount(labels[np.unique(tested)], minlength=labels.max() + 2)
    shares = np.zeros((len(labels), len(counts)))
    shares[tested] = _shares(counts[None] == counts.max())
    errors = [np.square(rated[is_test] - centre(rated[~is_test])) for is_test in splits]
    by_story = _story_means(np.concatenate(errors), tested, len(labels)) if rated.size else None
    return Outcome(CHANCE, TEXT, "chance", shares, by_story)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)


def prediction_table(
    outcomes: Sequence[Outcome], labels: np.ndarray, families: np.ndarray, inference: Inference
) -> pd.DataFrame:
    """`difference` is a row's accuracy less that of `default` on the same input and stories."""
    tested = outcomes[0].shares.any(axis=1)
    weights, alpha = _resample(families[tested], inference)
    labels = labels[tested]
    defaults = {
        one.input: _correct(one.shares[tested], labels) for one in outcomes if one.role == "default"
    }
    rows = []
    for outcome in outcomes:
        shares = outcome.shares[tested]
        correct = _correct(shares, labels)
        draws = {
            "accuracy": _mean(weights, correct),
            "macro_f1": _macro_f1(weights, shares, labels),
        }
        if outcome.squared_errors is not None:
            mean_squares = _mean(weights, outcome.squared_errors[tested])
            draws["appraisal_rmse"] = np.sqrt(mean_squares).mean(axis=1)
        if outcome.role != "default" and outcome.input in defaults:
            draws["difference"] = _mean(weights, correct - defaults[outcome.input])
        about = {"features": outcome.features, "input": outcome.input, "role": outcome.role}
        rows.append(about | _summary(draws, alpha) | {"n": shares.any(axis=1).sum()})
    table = pd.DataFrame(rows).rename(
        columns={"accuracy_low": "ci_low", "accuracy_high": "ci_high"}
    )
    first = ["features", "input", "accuracy", "macro_f1", "ci_low", "ci_high"]
    return table[[*first, *table.columns.drop(first)]]


def _resample(families: np.ndarray, inference: Inference) -> tuple[np.ndarray, float]:
    """Weights [1 + draw, story], first the stories as they are, and the share of draws to cut.

    A family is drawn whole. With few of them, as with a dozen writers, plain percentiles are too
    close together, so they are moved out to where Student's t would put them.
    """
    family_of_story, distinct = pd.factorize(families)
    rng, n = np.random.default_rng(inference.seed), len(distinct)
    drawn = rng.multinomial(n, np.full(n, 1 / n), size=inference.bootstraps)
    freedom = max(n - 1, 1)
    reach = np.sqrt(n / freedom) * stats.t.isf(inference.alpha / 2, freedom)
    return np.vstack([np.ones(n), drawn])[:, family_of_story], 2 * stats.norm.sf(reach)


def _correct(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(shares.any(axis=1), shares[np.arange(len(labels)), labels], np.nan)


def _mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values))


def _macro_f1(weights: np.ndarray, shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    answers = shares[:, :-1]
    truth = np.eye(answers.shape[1])[labels] * shares.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return defined_mean((2 * weights @ (answers * truth) / (weights @ (answers + truth))).T)


def _summary(draws: Mapping[str, np.ndarray], alpha: float) -> dict[str, float]:
    summary: dict[str, float] = {}
    for name, values in draws.items():
        low, high = map(float, interval(values[1:], alpha).values())
        summary |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    return summary


def confusion_table(
    outcomes: Sequence[Outcome], labels: np.ndarray, emotions: Sequence[str]
) -> pd.DataFrame:
    """The share of each emotion's stories that got each answer, from `default` and one reader."""
    tables = []
    for outcome in outcomes:
        if outcome.features in ("default", ONE_READER) and outcome.input == TEXT:
            counts = np.eye(len(emotions))[labels].T @ outcome.shares
            pairs = pd.MultiIndex.from_product([emotions, emotions], names=["emotion", "answer"])
            shares = pd.DataFrame({"share": _shares(counts)[:, :-1].ravel()}, pairs).reset_index()
            tables.append(shares.assign(features=outcome.features))
    return pd.concat(tables, ignore_index=True)[["features", "emotion", "answer", "share"]]


def appraisal_table(
    outcomes: Sequence[Outcome], rated: pd.DataFrame, families: np.ndarray, inference: Inference
) -> pd.DataFrame:
    """Chance and single readers have an error but no correlation."""
    tested = outcomes[0].shares.any(axis=1)
    weights, alpha = _resample(families[tested], inference)
    tables = []
    for outcome in outcomes:
        if (errors := outcome.squared_errors) is None:
            continue
        columns = {"appraisal": rated.columns, "rmse": np.sqrt(defined_mean(errors))}
        if outcome.appraisals is not None:
            r = _correlations(weights, outcome.appraisals[tested], rated.to_numpy(float)[tested])
            columns |= {"r": r[0], **interval(r[1:], alpha)}
        n = np.sum(~np.isnan(errors), axis=0)
        tables.append(pd.DataFrame({"features": outcome.features, **columns, "n": n}))
    return pd.concat(tables, ignore_index=True)


def _correlations(weights: np.ndarray, predicted: np.ndarray, rated: np.ndarray) -> np.ndarray:
    """Pearson's r [draw, appraisal] over the stories that have both values."""
    gaps = np.isnan(predicted + rated)
    x, y = (np.where(gaps, np.nan, values - defined_mean(values)) for values in (predicted, rated))

    def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _mean(weights, a * b) - _mean(weights, a) * _mean(weights, b)

    scale = covariance(x, x) * covariance(y, y)
    return covariance(x, y) / np.sqrt(np.where(scale > 1e-14, scale, np.nan))


def story_table(default: Outcome, stories: Stories, appraisals: Sequence[str]) -> pd.DataFrame:
    """The columns of numbers are named as `predict` names them."""
    assert default.probabilities is not None
    rows, emotions = stories.table, np.array(stories.emotions)
    about = {
        "story": rows["id"].mask(rows["id"] == "", rows["written"]),
        "emotion": rows["emotion"],
        "predicted": emotions[default.probabilities.argmax(axis=1)],
        "correct": _correct(default.shares, stories.labels),
    }
    parts = [
        pd.DataFrame(about),
        pd.DataFrame(default.probabilities, columns=emotions).add_prefix("p_"),
    ]
    if default.appraisals is not None:
        parts.append(pd.DataFrame(default.appraisals, columns=appraisals).add_prefix("appraisal_"))
    return pd.concat(parts, axis=1).dropna(subset="correct").reset_index(drop=True)
