import numpy as np
import pandas as pd
import pytest
from appraisal_toys import EMOTIONS, make_stories, write_study

from affectscope.appraisal.inputs import read_inputs
from affectscope.appraisal.scores import prediction_table, reader_outcomes
from affectscope.appraisal.settings import Evaluation
from affectscope.appraisal.stories import held_out_sets
from affectscope.config.load import load_study
from affectscope.errors import InputError

STORIES = make_stories()
RATED = 'appraisals = "stories.csv"'
WIDE = STORIES[["id", "pleasant", "attention"]]
JUDGMENTS = {
    "wide": ("appraisals", WIDE),
    "long": ("appraisals", WIDE.melt("id", var_name="attribute")),
    "readers": (
        "readers",
        WIDE.assign(emotion=STORIES["emotion"])[["id", "emotion", *WIDE.columns[1:]]],
    ),
}


def read(folder, stories=STORIES, data=RATED, rest="", **tables):
    study = write_study(folder, stories, data, rest)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return read_inputs(load_study(study).settings)


def judged(folder, kind, table, settings=""):
    """What is read from a table of appraisals or readers, as one array."""
    data = f'{kind} = {{ path = "r.csv"{settings} }}\n' + RATED * (kind == "readers")
    inputs = read(folder, data=data, r=table)
    if kind == "appraisals":
        return inputs.appraisals.to_numpy()
    return np.append(inputs.readers.votes, inputs.readers.appraisals)


@pytest.mark.parametrize("layout", ["by id", "by text", "raters", "long", "own id"])
def test_appraisals_in_any_layout_and_order_join_the_right_stories(tmp_path, layout):
    wide = WIDE
    raters = [wide.assign(pleasant=wide["pleasant"] + i, rater=i, age=30 + i) for i in (-1, 1)]
    ratings = {
        "by id": wide.rename(columns={"id": "Story ID"}),
        "by text": STORIES[["text", "pleasant", "attention"]],
        "raters": pd.concat(raters),
        "long": wide.melt("id", var_name="attribute"),
        "own id": wide.assign(story_id=wide["id"], id=49 - wide["id"]),
    }[layout].sample(frac=1, random_state=0)
    inputs = read(tmp_path, data='appraisals = "ratings.csv"', ratings=ratings)
    expected = STORIES.set_index("text").loc[inputs.stories.texts, ["attention", "pleasant"]]
    np.testing.assert_allclose(inputs.appraisals.sort_index(axis=1), expected)


def test_a_join_on_the_wrong_id_is_refused_and_a_named_id_wins(tmp_path):
    with pytest.raises(InputError, match="its id is one story's, and its text is another's"):
        judged(tmp_path, "appraisals", STORIES.assign(id=49 - STORIES["id"]))
    with pytest.raises(InputError, match="two kinds of id"):
        read(tmp_path, STORIES.assign(text_id=49 - WIDE["id"]), 'appraisals = "r.csv"', r=WIDE)
    other = WIDE.assign(text_id=49 - WIDE["id"])
    named = judged(tmp_path, "appraisals", other, ', columns = { id = "id" }')
    np.testing.assert_array_equal(named, judged(tmp_path, "appraisals", WIDE))


@pytest.mark.parametrize("layout", JUDGMENTS)
def test_a_rating_off_the_scale_is_refused(tmp_path, layout):
    kind, table = JUDGMENTS[layout]
    coded = table.copy()
    coded.iloc[3, -1] = -99
    with pytest.raises(InputError, match=r"row 5, .*-99.0' lies far outside"):
        judged(tmp_path, kind, coded)
    with pytest.raises(InputError, match="outside the scale -2 to 3"):
        judged(tmp_path, kind, table, ", scale = [-2, 3]")
    judged(tmp_path, kind, pd.concat([table, coded]), ", missing = -99, scale = [-2, 6]")


@pytest.mark.parametrize("layout", JUDGMENTS)
def test_excluded_raters_are_left_out(tmp_path, layout):
    kind, table = JUDGMENTS[layout]
    careless = table.assign(**{table.columns[-1]: -99})
    by_row = pd.concat([table.assign(excluded=0), careless.assign(excluded=1)])
    by_person = pd.concat([table.assign(rater="a"), careless.assign(rater="b")], ignore_index=True)
    by_person["Exclude"] = np.where(by_person.index == len(table), "yes", "")
    for rows in (by_row, by_person):
        np.testing.assert_array_equal(judged(tmp_path, kind, rows), judged(tmp_path, kind, table))


def test_one_marked_row_excludes_a_raters_whole_file(tmp_path):
    (tmp_path / "raters").mkdir()
    marked = WIDE.assign(pleasant=3, excluded=WIDE["id"] == 7)
    tables = {"raters/a": WIDE, "raters/b": marked}
    found = read(tmp_path, data='appraisals = "raters"', **tables).appraisals
    pd.testing.assert_frame_equal(found, read(tmp_path).appraisals)


@pytest.mark.parametrize("setting", ['attributes = "pleas*"', 'ignore = ["attention", "notes"]'])
def test_appraisals_are_chosen_in_a_long_table_too(tmp_path, setting):
    long = WIDE.assign(notes="fine").melt("id", var_name="attribute")
    np.testing.assert_array_equal(
        judged(tmp_path, "appraisals", long, f", {setting}"),
        judged(tmp_path, "appraisals", WIDE[["id", "pleasant"]]),
    )


def test_files_named_train_and_test_give_the_split(tmp_path):
    is_test = STORIES["id"] % 5 == 0
    expected = read(tmp_path, STORIES.assign(split=np.where(is_test, "test", "train"))).stories
    (tmp_path / "parts").mkdir()
    STORIES[is_test].to_csv(tmp_path / "parts/Test.csv", index=False)
    STORIES[~is_test].to_csv(tmp_path / "parts/train.csv", index=False)
    settings = load_study(tmp_path, {"data.stories": str(tmp_path / "parts")}).settings
    pd.testing.assert_frame_equal(read_inputs(settings).stories.table, expected.table)


def test_the_order_of_the_file_changes_nothing(tmp_path):
    tables = [read(tmp_path, rows).stories.table for rows in (STORIES, STORIES[::-1])]
    pd.testing.assert_frame_equal(*tables)


def test_empty_stories_and_repeats_of_test_stories_are_left_out_and_counted(tmp_path):
    stories = STORIES.assign(split=np.where(STORIES["id"] % 5, "train", "Test"))
    stories.loc[1, "text"] = stories.loc[0, "text"].upper() + "."
    stories.loc[2, "text"] = ""
    kept = read(tmp_path, stories).stories
    assert {why: n for why, n in kept.left_out.items() if n} == {"empty": 1, "repeats_test": 1}
    assert set(STORIES["id"].astype(str)) - set(kept.table["id"]) == {"1", "2"}


def test_a_story_with_a_gap_or_no_ratings_at_all_is_kept(tmp_path):
    ratings = WIDE.assign(pleasant=WIDE["pleasant"].mask(WIDE["id"] == 3, -99)).drop(index=7)
    inputs = read(tmp_path, data='appraisals = { path = "r.csv", missing = -99 }', r=ratings)
    found = inputs.appraisals.set_axis(inputs.stories.table["id"].astype(int)).sort_index()
    expected = ratings.set_index("id").replace(-99, np.nan).reindex(range(50))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("column", ["writer", "Author", "subject", "PROLIFIC_PID"])
def test_a_writer_stays_in_one_fold_and_is_no_appraisal(tmp_path, column):
    stories = STORIES.assign(**{column: STORIES["id"] % 12})
    stories.loc[1, "text"] = stories.loc[0, "text"]  # which links writers 0 and 1
    inputs = read(tmp_path, stories)
    assert list(inputs.appraisals) == ["pleasant", "attention"]
    family = (inputs.stories.table["id"].astype(int) % 12).replace(1, 0)
    splits = held_out_sets(inputs.stories, Evaluation()).values()
    assert len(splits) == 30
    assert not any(set(family[is_test]) & set(family[~is_test]) for is_test in splits)


def test_a_repeated_id_beside_the_stories_own_is_their_writer(tmp_path):
    stories = STORIES.assign(story_id=STORIES["id"], id=STORIES["id"] % 12)
    assert read(tmp_path, stories, data="").stories.n_writers == 12


@pytest.mark.parametrize(
    "stories",
    [
        STORIES.assign(annotator=STORIES["id"] % 2),
        pd.concat([STORIES.assign(participant=name) for name in "ab"]),
    ],
)
def test_raters_are_not_taken_for_writers(tmp_path, stories):
    assert read(tmp_path, stories).stories.n_writers == 0


def test_a_given_split_does_not_train_on_its_test_writers_unless_told_to(tmp_path):
    is_test = STORIES["id"] % 10 == 0
    writers = STORIES["id"].mask(STORIES["id"] % 10 == 1, STORIES["id"] - 1).map("w{}".format)
    stories = STORIES.assign(split=np.where(is_test, "test", "train"), writer=writers)
    stories.loc[[0, 2], "writer"] = ""  # two unknown writers are not one
    kept = read(tmp_path, stories).stories
    assert set(range(50)) - set(kept.table["id"].astype(int)) == {11, 21, 31, 41}
    assert kept.left_out["by_test_writers"] == 4
    table = {"path": str(tmp_path / "stories.csv"), "keep_writers_together": False}
    inputs = read_inputs(load_study(tmp_path, {"data.stories": table}).settings)
    assert inputs.appraisals.shape == (50, 2)


def test_concepts_choose_the_emotions(tmp_path):
    inputs = read(tmp_path, data=f'{RATED}\nreaders = "stories.csv"\nconcepts = ["Joy", "fear"]')
    assert inputs.stories.emotions == ["fear", "joy"]
    assert inputs.stories.left_out["other_emotions"] == 30
    assert inputs.readers.votes.sum(axis=0).tolist() == [10, 10, 0]
    with pytest.raises(InputError, match=r"'fera' is in data.concepts .* Did you mean 'fear'"):
        read(tmp_path, data='concepts = ["joy", "fera"]')


def test_no_story_reaches_training_through_another_corpus(tmp_path):
    other = pd.concat([STORIES, make_stories(seed=1)])[["text", "emotion"]]
    rest = '[transfer.corpora.other]\nstories = "other.csv"'
    inputs = read(tmp_path, data='emoji = "other.csv"', rest=rest, other=other)
    for corpus in (inputs.tweets, inputs.corpora["other"]):
        assert len(corpus.texts) > 20
        assert not set(corpus.texts) & set(STORIES["text"])


def test_readers_guesses_and_vote_counts_agree(tmp_path):
    guesses = pd.DataFrame({"id": np.tile(STORIES["id"], 3)})
    guesses["emotion"] = np.random.default_rng(0).choice([*EMOTIONS, "Neutral"], len(guesses))
    counts = pd.crosstab(guesses["id"], guesses["emotion"].str.upper()).reset_index()
    long, wide = (read(tmp_path, data='readers = "r.csv"', r=r).readers for r in (guesses, counts))
    np.testing.assert_array_equal(long.votes, wide.votes)
    assert long.votes[:, -1].sum() == (guesses["emotion"] == "Neutral").sum()
    extras = {"": counts.index[::-1], "X": counts.index, "n_readers": 3, "Leser": 3, "mood": 1}
    cluttered = counts.assign(**extras, n_correct=1)
    found = read(tmp_path, data='readers = { path = "r.csv", ignore = "mood" }', r=cluttered)
    np.testing.assert_array_equal(found.readers.votes, long.votes)
    assert found.readers.other_answers == ["NEUTRAL"]


def test_a_code_for_no_answer_is_no_wrong_guess(tmp_path):
    guesses = pd.concat([STORIES, STORIES.assign(emotion=-99)])[["id", "emotion"]]
    readers = read(tmp_path, data='readers = { path = "r.csv", missing = -99 }', r=guesses).readers
    assert readers.votes.sum(axis=0).tolist() == [10] * 5 + [0]


@pytest.mark.parametrize(
    ("stories", "message"),
    [
        (STORIES.drop(columns="emotion"), "no column 'emotion'"),
        (STORIES[:43], "fewer than 4 different training stories of 'pride'"),
        (STORIES.assign(id=STORIES["id"] // 2), "row 3: an earlier row has the same id"),
        (STORIES.assign(split="train"), "no story has the split 'test'"),
        (STORIES.assign(split=["test", *["train"] * 49]), "no test story of 'fear'"),
        (
            STORIES.assign(pleasant=STORIES["pleasant"][10:]),
            "no rating of 'pleasant' for any story of 'anger'",
        ),
        (
            STORIES.assign(pleasant=STORIES["pleasant"][1::2], split=["test", "train"] * 25),
            "Too few stories have a rating of 'pleasant'",
        ),
        (STORIES.assign(writer_id=STORIES["id"] % 3), "fewer than 5 writers in the column"),
        (STORIES.assign(writer="of " + STORIES["emotion"]), "fewer than 2 writers of"),
        (STORIES.assign(code=STORIES["id"] // 10 + 0.5), "'code' is the same for all stories"),
    ],
)
def test_a_fault_in_the_stories_is_named(tmp_path, stories, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, stories)


def test_a_rating_of_an_unknown_story_and_unknown_features_are_named(tmp_path):
    with pytest.raises(InputError, match="row 51, column 'id': '50' names no story"):
        read(tmp_path, data='appraisals = "r.csv"', r=STORIES.assign(id=STORIES["id"] + 1))
    with pytest.raises(InputError, match="Did you mean 'words'"):
        read(tmp_path, rest='[default]\nfeatures = ["word"]')


def test_campero2017_has_thirty_splits_of_eight_and_two(real_data):
    settings = load_study("campero2017", {"transfer.corpora": {}}).settings
    stories = read_inputs(settings).stories
    splits = np.array(list(held_out_sets(stories, settings.evaluation).values()))
    assert splits.shape == (30, 200)
    assert (splits @ np.eye(20)[stories.labels] == 2).all()
    assert not any("NAMEVAR" in text for text in stories.texts)


def test_envent_readers_score_as_the_corpus_documents(real_data):
    inputs = read_inputs(load_study("envent").settings)
    stories = inputs.stories
    outcomes = reader_outcomes(inputs.readers, stories.is_test, inputs.appraisals.to_numpy())
    inference = load_study("envent", {"inference.bootstraps": 19}).settings.inference
    table = prediction_table(outcomes, stories.labels, stories.families, inference)
    np.testing.assert_allclose(table["appraisal_rmse"], [1.567, 1.256], atol=1e-3)
    np.testing.assert_allclose(table["macro_f1"], [0.492, 0.56], atol=0.007)
