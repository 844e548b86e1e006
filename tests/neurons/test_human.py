from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from affectscope.errors import InputError
from affectscope.neurons.human import load_human_data
from affectscope.neurons.settings import NeuronData
from affectscope.people.scores import score_ratings

CONCEPTS = ["joy", "fear", "anger", "awe", "grief", "calm"]


def rate(attributes, concepts=CONCEPTS, people=4, seed=0):
    rows = pd.DataFrame(product(range(people), concepts), columns=["participant", "concept"])
    rng = np.random.default_rng(seed)
    return rows.assign(**{name: rng.integers(1, 10, len(rows)) * 1.0 for name in attributes})


def judge(concepts=CONCEPTS):
    rows = [(person, *pair) for person in range(3) for pair in combinations(concepts, 2)]
    pairs = pd.DataFrame(rows, columns=["participant", "concept_a", "concept_b"])
    return pairs.assign(similarity=np.resize([1, 9, 4, 6, 2, 7, 3], len(pairs)))


@pytest.fixture
def save(tmp_path):
    def write(frame, name="ratings", **settings):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        return {"path": tmp_path / f"{name}.csv", **settings}

    return write


def load(**data):
    return load_human_data(NeuronData.model_validate(data))


def means(frame):
    return frame.drop(columns="participant").groupby("concept", sort=False).mean()


def test_scores_are_plain_means_of_the_kept_answers_with_gaps_in_different_places(save):
    frame = rate(["valence", "arousal"])
    frame.loc[[7, 14], "valence"] = frame.loc[[8], "arousal"] = np.nan
    scored = score_ratings(save(frame.assign(excluded=frame["participant"] == 3))["path"])
    pd.testing.assert_frame_equal(scored.scores, means(frame[frame["participant"] < 3]))
    assert (scored.n_kept, scored.n_excluded, scored.loadings) == (3, 1, None)
    assert scored.reliability["n_raters"].tolist() == pytest.approx([16 / 6, 17 / 6])


def test_each_attribute_gets_the_icc_of_its_own_design(save):
    recall = rate(["control"], people=3).assign(participant=np.arange(18) + 10)
    human = load(ratings=save(pd.concat([rate(["valence"]), recall]), group="mixed"))
    assert human.tables["reliability"][["group", "icc_type"]].to_numpy().tolist() == [
        ["mixed", "ICC(2,k)"],
        ["mixed", "ICC(1,k)"],
    ]


def test_a_table_of_means_has_no_reliability_and_no_participants(save):
    human = load(ratings=save(means(rate(["valence"])).reset_index()))
    assert human.tables["reliability"]["icc"].isna().tolist() == [True]
    assert human.tables["participants"].empty


def test_tables_are_joined_by_name(save):
    first, second, pairs = rate(["valence"]), rate(["arousal"], seed=1), judge()
    plain = load(ratings=[save(first), save(second, "b")], similarity=save(pairs, "pairs"))
    second = second[::-1].assign(concept=lambda rows: rows["concept"].str.upper())
    swapped = pairs.rename(columns={"concept_a": "concept_b", "concept_b": "concept_a"})
    swapped = swapped.sort_values(["participant", "similarity"])
    mixed = load(ratings=[save(first), save(second, "b")], similarity=save(swapped, "pairs"))
    pd.testing.assert_frame_equal(mixed.scores, plain.scores)
    pd.testing.assert_frame_equal(mixed.distances, plain.distances)
    assert plain.distances.to_numpy().ravel().tolist() == (10 - pairs["similarity"]).tolist()


def test_other_labels_are_dropped_from_every_table(save):
    labels = [*CONCEPTS, "Neutral"]
    human = load(ratings=save(rate(["valence"], labels)), similarity=save(judge(labels), "pairs"))
    assert human.scores.index.tolist() == CONCEPTS
    assert human.distances.columns.tolist() == list(combinations(CONCEPTS, 2))


def test_a_study_may_choose_among_concepts_and_attributes(save):
    frame = rate(["valence", "arousal"]).assign(flat=5)
    human = load(
        ratings=[save(frame), save(rate(["size"], CONCEPTS[:2]), "unused")],
        similarity=save(judge(), "pairs"),
        concepts=["Calm", "awe", "joy", "fear"],
        attributes=["Arousal"],
    )
    expected = means(frame).loc[["calm", "awe", "joy", "fear"], ["arousal"]]
    pd.testing.assert_frame_equal(human.scores, expected)
    assert human.distances["calm", "awe"].iloc[0] == 10 - judge()["similarity"][13]


def test_rescaling_runs_from_zero_to_one(save):
    frame = rate(["valence"])
    plain = means(frame)
    expected = (plain - plain.min()) / (plain.max() - plain.min())
    pd.testing.assert_frame_equal(load(ratings=save(frame, rescale=True)).scores, expected)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (rate(["size"], CONCEPTS[1:]), r"'joy' is in .*ratings.csv but not in .*second.csv"),
        (rate(["size"], [*CONCEPTS, "pride"]), r"'pride' is in .*second.csv but not in .*ratings"),
        (rate(["Valence"]), "'Valence' is in both"),
        (rate([]).assign(size=5), r"second.csv: .*'size' has the same score for every concept"),
        (
            rate(["size", "age of use"]).assign(size=lambda f: f["size"][f["concept"] != "awe"]),
            r"second.csv: .*'size' has no score for 'awe'",
        ),
    ],
)
def test_a_second_table_that_does_not_fit_is_named(save, second, message):
    with pytest.raises(InputError, match=message):
        load(ratings=[save(rate(["valence"])), save(second, "second", rescale=True)])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (judge(CONCEPTS[1:]), r"'joy' is in .*ratings.csv but not in .*pairs.csv"),
        (judge([*CONCEPTS, "pride"]), r"'pride' is in .*pairs.csv"),
        (judge().assign(similarity=5), "every pair is judged equally alike"),
        (
            judge().assign(similarity=lambda f: f["similarity"][f["concept_a"] != "joy"]),
            "no judgment of 'joy'",
        ),
    ],
)
def test_similarities_that_do_not_fit_are_named(save, pairs, message):
    with pytest.raises(InputError, match=message):
        load(ratings=save(rate(["valence"])), similarity=save(pairs, "pairs"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"concepts": CONCEPTS[:3]}, "concepts, and there are 3"),
        ({"concepts": [*CONCEPTS, "pride"]}, "'pride' is in data.concepts"),
        ({"attributes": ["valance"]}, "Did you mean 'valence'"),
        ({"ratings": []}, "no ratings"),
    ],
)
def test_settings_that_do_not_fit_are_named(save, settings, message):
    with pytest.raises(InputError, match=message):
        load(**{"ratings": save(rate(["valence"]))} | settings)


@pytest.fixture
def items():
    """Three items follow one factor of the concepts and two follow another."""
    rng = np.random.default_rng(0)
    factors = np.tile([[-2, 1], [-1, -1], [0, 0], [0, 0], [1, -1], [2, 1]], (30, 1))
    answers = np.repeat(factors, [3, 2], axis=1) + 0.5 * rng.normal(size=(180, 5))
    return rate([], people=30).join(pd.DataFrame(answers).add_prefix("q")), factors[:6]


def test_components_recover_the_factors_despite_gaps(save, items):
    frame, factors = items
    frame.loc[frame.index[::7], "q1"] = np.nan
    human = load(ratings=save(frame, components="auto", component_names=["big", "small"]))
    r = np.corrcoef(human.scores[["big", "small"]], factors, rowvar=False)
    assert min(r[0, 2], r[1, 3]) > 0.98
    assert list(human.tables["loadings"]) == ["item", "big", "small"]
    assert human.tables["components"]["kept"].tolist() == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"components": 6}, "no more than 5"),
        ({}, {"components": 2, "component_names": ["one"]}, "2 components, but component_names"),
        (
            {"q0": [1, 2, None] * 60, "q1": [None, None, 1, None, None, 2] * 30},
            {"components": 2, "attributes": "q*"},
            "nobody answered both 'q0' and 'q1'",
        ),
        ({"q3": 4}, {"components": 2, "attributes": "q*"}, "'q3' do not vary"),
    ],
)
def test_impossible_components_are_refused(save, items, columns, settings, message):
    with pytest.raises(InputError, match=message):
        load(ratings=save(items[0].assign(**columns), **settings))
