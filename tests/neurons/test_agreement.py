from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn.metrics import cohen_kappa_score

from affectscope.errors import InputError
from affectscope.neurons.agreement import agreement_tables, correlation_test, read_kappas
from affectscope.settings import Inference
from affectscope.stats.reliability import cohen_kappa

CONCEPTS = ["joy", "fear", "anger", "awe"]


def saved(frame, folder):
    frame.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


@pytest.fixture
def two_raters():
    rng = np.random.default_rng(0)
    truth = rng.random((80, 4)) < 0.3
    ticks = np.vstack([truth ^ (rng.random(truth.shape) < slips) for slips in (0.05, 0.25)])
    frame = pd.DataFrame(ticks.astype(int), columns=CONCEPTS)
    frame = frame.assign(text=[f"text {i % 80}" for i in frame.index], rater=np.repeat([*"ab"], 80))
    expected = [cohen_kappa_score(frame[name][:80], frame[name][80:]) for name in CONCEPTS]
    return frame.sample(frac=1, random_state=0), expected


def test_a_column_for_each_concept_gives_scikit_learns_kappa(two_raters, tmp_path):
    frame, expected = two_raters
    assert read_kappas(saved(frame, tmp_path), CONCEPTS).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("a_row_each", [False, True])
def test_a_column_of_labels_gives_the_same(two_raters, tmp_path, a_row_each):
    frame, expected = two_raters
    labels = [[c.title() for c in CONCEPTS if row[c]] or ["neutral"] for _, row in frame.iterrows()]
    frame = frame[["text", "rater"]].assign(label=labels)
    frame = frame.explode("label") if a_row_each else frame.assign(label=joined(labels))
    assert read_kappas(saved(frame, tmp_path), CONCEPTS).tolist() == pytest.approx(expected)


def joined(labels):
    return [", ".join(row) for row in labels]


@given(st.integers(0, 10_000))
def test_with_more_raters_a_texts_pairs_share_one_unit_of_weight(seed):
    rng = np.random.default_rng(seed)
    texts, ticks = rng.integers(15, size=50), rng.random((50, 1)) < 0.5
    pairs = [list(combinations(ticks[texts == text, 0], 2)) for text in range(15)]
    first, second, weight = zip(*[(*two, 1 / len(of)) for of in pairs for two in of], strict=True)
    theirs = cohen_kappa_score(first, second, sample_weight=weight)
    assert cohen_kappa(texts, ticks) == pytest.approx([theirs])


def test_goemotions_rater_file(real_data):
    path = real_data / "goemotions" / "ratings_sample.csv"
    rows = pd.read_csv(path).query("not example_very_unclear")
    twice = rows.groupby("id").filter(lambda judgments: len(judgments) == 2).groupby("id")
    concepts = ["gratitude", "admiration", "approval"]
    expected = [cohen_kappa_score(twice[c].first(), twice[c].last()) for c in concepts]
    assert read_kappas(path, concepts).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[frame["rater"] == "a"], "no text has two raters"),
        (lambda frame: frame.drop(columns="awe"), "'awe' is in the ratings but not in"),
        (lambda frame: frame.assign(joy=3), "row 2.*'joy' must be 0 or 1"),
        (lambda frame: frame.drop(columns="text"), "needs the columns concept and kappa"),
        (lambda _: pd.DataFrame({"concept": CONCEPTS, "kappa": 45}), "between -1 and 1"),
    ],
)
def test_unusable_tables_are_refused(two_raters, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_kappas(saved(change(two_raters[0]), tmp_path), CONCEPTS)


def test_given_kappas_meet_accuracies_by_name(tmp_path):
    kappas, means = [0.1, 0.5, 0.2, 0.4], np.array([0.6, 0.9, 0.75, 0.7])
    table = pd.DataFrame({"Emotion": [c.upper() for c in CONCEPTS], "kappa": kappas})[::-1]
    accuracy = pd.DataFrame({"concept": CONCEPTS * 2, "accuracy": [*means - 0.01, *means + 0.01]})
    tables = agreement_tables(
        read_kappas(saved(table, tmp_path), accuracy["concept"].unique()), accuracy, Inference()
    )
    assert tables["agreement"]["kappa"].tolist() == kappas
    assert tables["agreement"]["accuracy_sd"].tolist() == pytest.approx([0.01 * 2**0.5] * 4)
    theirs, ours = pearsonr(kappas, means), tables["agreement_correlation"].iloc[0]
    expected = [theirs.statistic, *theirs.confidence_interval()]
    assert ours[["r", "ci_low", "ci_high"]].tolist() == pytest.approx(expected)


def test_the_correlation_test_holds_its_level_with_no_effect():
    rng = np.random.default_rng(1)
    p = [
        correlation_test(*rng.lognormal(size=(2, 8)), Inference(permutations=99, seed=seed))["p"]
        for seed in range(2000)
    ]
    assert 0.035 <= np.mean(np.array(p) <= 0.05) <= 0.065
