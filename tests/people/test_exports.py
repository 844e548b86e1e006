"""Lab software's exports give the tidy table's values, and unclear tables a setting that does."""

import json
import re
import tomllib

import numpy as np
import pandas as pd
import pingouin
import pytest
from table_files import write

import affectscope
from affectscope.errors import InputError
from affectscope.people.similarity import read_similarity

CONCEPTS = ["joy", "fear", "anger", "pride", "calm", "grief"]
RNG = np.random.default_rng(1)
TIDY = pd.DataFrame(
    {
        "participant": np.repeat(["P1", "P2", "P3", "P4"], 6),
        "concept": np.concatenate([RNG.permutation(CONCEPTS) for _ in range(4)]),
        "valence": RNG.integers(1, 8, 24),
        "arousal": RNG.integers(1, 8, 24),
    }
)
MEANS = TIDY.drop(columns="participant").groupby("concept").mean()
LONG = TIDY.melt(["participant", "concept"], var_name="dimension", value_name="response")
LONG = LONG.sort_values("participant", kind="stable", ignore_index=True)
SECONDS, TRIAL = RNG.uniform(1, 4, 24).round(4), np.tile(np.arange(6), 4)
ITEM = TIDY["concept"].map(CONCEPTS.index) + 1


def after_each(rows, **cells):
    """Another row after each row, such as a fixation cross's."""
    extra = rows.filter(["participant"]).assign(**cells)
    return pd.concat([rows.astype(object), extra]).sort_index(kind="stable")


def counted(rows):
    return rows.assign(trial_index=rows.groupby("participant").cumcount().to_numpy(), rt=900)


def psychopy(rows):
    own = {"trials.thisRepN": 0, "word.started": 7.5, "psychopyVersion": "2024.2.4"}
    return after_each(rows.assign(**own), **{"key_resp.keys": "space", "frameRate": 59.9})


def gorilla():
    rows = LONG.rename(columns={"participant": "Participant Private ID", "response": "Response"})
    rows = rows.assign(**{"Zone Type": "response_slider_endValue", "Reaction Time": 5})
    moved = rows.assign(**{"Zone Type": "response_slider", "Response": 4})
    shown = rows.assign(**{"Zone Type": "continue_button", "Response": ""})
    return pd.concat([shown, moved, rows]).to_csv(index=False) + "END OF FILE\n"


SLIDERS = after_each(LONG.assign(trial_type="html-slider-response"), response="j", trial_type="key")
PACKED = TIDY[["participant", "concept"]].assign(
    response=list(map(json.dumps, TIDY[["valence", "arousal"]].to_dict("records")))
)
ANSWERS = {"valence": "valence.response", "arousal": "arousal.response"}
EXPORTS = {
    "PsychoPy": psychopy(TIDY.rename(columns=ANSWERS).assign(**{"valence.rt": SECONDS}, no=ITEM)),
    "PsychoPy with the loop's copies": psychopy(
        TIDY.rename(columns=ANSWERS).assign(**{"trials.valence.response": TIDY["valence"]})
    ),
    "PsychoPy with one slider": psychopy(LONG.rename(columns={"response": "slider.response"})),
    "jsPsych sliders": counted(SLIDERS),
    "jsPsych sessions without ids": counted(SLIDERS).drop(columns="participant"),
    "jsPsych likert": counted(after_each(PACKED, response='{"age": 30}')),
    "jsPsych likert with one question": counted(
        LONG.assign(response=[json.dumps({"Q0": answer}) for answer in LONG["response"]])
    ),
    "Gorilla": gorilla(),
    "Gorilla by way of R": gorilla().replace("Zone Type", "Zone.Type").replace("t Private ", "t."),
    "OpenSesame": TIDY.rename(columns={"participant": "subject_nr"}).assign(
        opensesame_version="4.0", count_form=TRIAL, time_form=SECONDS, response_time=SECONDS
    ),
    "Qualtrics with ticked boxes": TIDY.rename(columns={"participant": "ResponseId"}).assign(
        Q7=["1,2", "3", "2,4"] * 8, **{"Q3_Page Submit": SECONDS, "Progress": 100}
    ),
    "SPSS": TIDY.assign(**{"filter_$": [0, 1] * 12}),
    "item numbers": TIDY.assign(item=ITEM),
    "item numbers, and a concept typed twice": TIDY.assign(
        item=ITEM, concept=TIDY["concept"].mask(TIDY.index == 7, TIDY["concept"].str.upper())
    ),
    "dates": TIDY.assign(Datum=[f"{day}.03.2026" for day in range(1, 25)]),
    "a trial counter": TIDY.assign(Durchgang=TRIAL),
    "labelled ends": TIDY.replace({1: "1 - strongly disagree", 7: "7 - strongly agree"}),
}


def save(path, table):
    return write(path, table if isinstance(table, str) else table.to_csv(index=False))


def assert_tidy(scored):
    pd.testing.assert_frame_equal(scored.scores, MEANS, check_like=True, check_names=False)
    assert scored.n_kept == 4


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_tidy_tables_means(tmp_path, name):
    assert_tidy(affectscope.ratings(save(tmp_path / "t.csv", EXPORTS[name])))


def test_jspsych_json_from_jatos(tmp_path):
    rows = counted(PACKED.assign(response=PACKED["response"].map(json.loads)))
    lines = [own.to_json(orient="records") for _, own in rows.groupby("participant")]
    assert_tidy(affectscope.ratings(write(tmp_path / "results.txt", "\n".join(lines))))


def test_jspsych_stimuli_can_be_the_concepts(tmp_path):
    rows = "preload,0,,\nkey,1,Hello,j\nslider,2,<p>joy</p>,80\nkey,3,+,null\nslider,4,fear,12\n"
    path = write(tmp_path / "t.csv", "trial_type,trial_index,stimulus,response\n" + rows)
    scored = affectscope.ratings({"path": path, "columns": {"concept": "stimulus"}})
    assert scored.scores.to_dict() == {"response": {"joy": 80, "fear": 12}}


def test_similarities_from_jspsych(tmp_path):
    rows = "0,,,\n1,joy,awe,8\n2,,,j\n3,joy,fear,2\n"
    path = write(tmp_path / "t.csv", "trial_index,word1,word2,response\n" + rows)
    assert read_similarity(path).pairs["similarity"].tolist() == [8, 2]


def test_old_qualtrics_names_its_columns_in_the_second_row(tmp_path):
    content = (
        "V1,V7,V8,V10,joy_valence,fear_valence,\nResponseID,Status,StartDate,Finished,Joy?,Fear?,\n"
        "R_1,0,2020-01-01,1,7,2,\nR_2,0,2020-01-01,1,6,3,\nR_3,1,2020-01-01,1,1,7,\n"
    )
    path = write(tmp_path / "t.csv", content)
    scored = affectscope.ratings({"path": path, "pattern": "{concept}_{attribute}"})
    assert scored.scores["valence"].to_dict() == {"joy": 6.5, "fear": 2.5}
    assert (scored.n_kept, scored.n_excluded) == (2, 1)


@pytest.mark.parametrize("word", ["#NULL!", " "])
def test_spss_marks_for_no_answer_hide_no_column(tmp_path, word):
    rows = TIDY.assign(arousal=TIDY["arousal"].astype(object).where(TIDY.index < 6, word))
    scored = affectscope.ratings(save(tmp_path / "t.csv", rows))
    assert scored.scores["arousal"].to_dict() == dict(TIDY[["concept", "arousal"]][:6].to_numpy())


def test_two_raters_who_agree_are_too_few_to_show_an_item_number(tmp_path):
    rows = TIDY.assign(arousal=ITEM)[TIDY["participant"] < "P3"]
    with pytest.raises(InputError, match="'arousal' has one value for each concept"):
        affectscope.ratings(save(tmp_path / "t.csv", rows))


@pytest.mark.parametrize("position", [1, 3])
def test_one_raters_rising_answers_are_no_count_of_trials(tmp_path, position):
    rows = TIDY.drop(columns="arousal")
    rows.insert(position, "arousal", [*range(2, 8), *["#NULL!"] * 18])
    scored = affectscope.ratings(save(tmp_path / "t.csv", rows))
    assert scored.scores["arousal"].tolist() == [2, 3, 4, 5, 6, 7]


def test_an_item_number_beside_one_rating_makes_no_long_table(tmp_path):
    rows = TIDY.drop(columns="arousal").rename(columns={"valence": "rating"}).assign(item=ITEM)
    rows.loc[7, "concept"] += "."
    scored = affectscope.ratings(save(tmp_path / "t.csv", rows))
    assert scored.scores.to_dict() == {"rating": MEANS["valence"].to_dict()}


UNCLEAR = {
    "seconds": TIDY.assign(Latenz=SECONDS),
    "milliseconds": TIDY.assign(Duration=(1000 * SECONDS).round(), Latenz=(900 * SECONDS).round()),
    "a coded group": TIDY.assign(Seite=RNG.integers(1, 3, 24)),
    "a code for each concept": TIDY.assign(Kategorie=ITEM % 3),
    "a shuffled order": TIDY.assign(Platz=np.concatenate([RNG.permutation(6) for _ in range(4)])),
    "ticked boxes": TIDY.assign(Q7=["1,2", "3", "2,4", "4"] * 6),
    "codes for ids": TIDY.rename(columns={"participant": "VP"}),
    "numbers for ids": TIDY.assign(VP=np.repeat([1, 2, 3, 4], 6)).drop(columns="participant"),
    "ids in a long table": LONG.rename(columns={"participant": "Code"}),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_an_unclear_table_is_refused_with_the_setting_that_settles_it(tmp_path, name):
    path = save(tmp_path / "t.csv", UNCLEAR[name])
    with pytest.raises(InputError) as refusal:
        affectscope.ratings(path)
    advice = re.search(r"\w+ = (\[.*?\]|\{.*?\})", str(refusal.value))[0]
    assert_tidy(affectscope.ratings({"path": path, **tomllib.loads(advice)}))


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5, 6], [3, 0, 5, 1, 2, 4]])
def test_row_numbers_in_a_short_table_of_means_are_no_attribute(tmp_path, numbers):
    with pytest.raises(InputError, match=r'attributes = \["valence", "arousal"\]'):
        affectscope.ratings(save(tmp_path / "t.csv", MEANS.reset_index().assign(Rang=numbers)))


def test_a_counter_never_stands_in_for_answers_in_words(tmp_path):
    words = {number: f"degree {'abcdefg'[number - 1]}" for number in range(1, 8)}
    path = save(tmp_path / "t.csv", TIDY.replace(words).assign(Durchgang=TRIAL))
    with pytest.raises(InputError, match="labels = "):
        affectscope.ratings(path)
    assert_tidy(affectscope.ratings({"path": path, "labels": {v: k for k, v in words.items()}}))


def test_of_published_norms_only_the_means_are_taken_unasked(tmp_path):
    norms = MEANS.add_suffix(".M").assign(**{"valence.SD": 1.5, "valence.N": 20}).reset_index()
    assert list(affectscope.ratings(save(tmp_path / "t.csv", norms)).scores) == list(norms)[1:3]
    with pytest.raises(InputError, match=r'attributes = \["valence.M", "arousal.M"\]'):
        affectscope.ratings(save(tmp_path / "t.csv", norms.assign(known=SECONDS[:6])))


def test_files_are_no_participants_if_a_column_names_the_same_people_in_each(tmp_path):
    rows = TIDY.rename(columns={"participant": "VP"})
    for number, concepts in enumerate([CONCEPTS[:3], CONCEPTS[3:]]):
        save(tmp_path / f"day{number}.csv", rows[rows["concept"].isin(concepts)])
    with pytest.raises(InputError, match='participant = "VP"'):
        affectscope.ratings(tmp_path)


def test_ratings_names_what_it_read_and_left_out_but_never_reads_its_own_output(command, tmp_path):
    for person, rows in TIDY.assign(rt=900).groupby("participant"):
        save(tmp_path / f"{person}.csv", rows.drop(columns="participant"))
    write(tmp_path / "consent.pdf", "signed")
    write(tmp_path / "run/run.json", "{}")
    write(tmp_path / "run/results/attribute_scores.csv", MEANS.to_csv())
    for _ in range(2):
        said = command("ratings", tmp_path, "--out", tmp_path / "means.csv").err
        for part in ("4 kept", "by file", "'valence', 'arousal'", "out: 'rt'", "'consent.pdf'"):
            assert part in said
    assert_tidy(affectscope.ratings(tmp_path))
    assert (
        "also an input" in command("ratings", tmp_path, "--out", tmp_path / "P1.csv", status=2).err
    )


def test_raters_who_differ_more_than_the_concepts_have_no_reliability(command, tmp_path):
    rows = TIDY[["participant", "concept"]].assign(v=(ITEM + np.repeat([0, 1, 3, 4], 6)) % 6)
    path = save(tmp_path / "t.csv", rows)
    assert affectscope.ratings(path).reliability[["icc", "ci_low"]].to_numpy().tolist() == [[0, 0]]
    assert "v has no measurable reliability" in command("ratings", path).err


def test_anonymous_raters_get_the_one_way_icc(tmp_path):
    rows = TIDY.assign(valence=TIDY["valence"] + ITEM)
    expected = pingouin.intraclass_corr(rows, "concept", "participant", "valence")["ICC"][3]
    found = affectscope.ratings(save(tmp_path / "t.csv", rows[["concept", "valence"]])).reliability
    assert (found["icc_type"][0], found["icc"][0]) == ("ICC(1,k)", pytest.approx(expected))


def result(who, value, task="scales", **cells):
    """One attempt, as the browser tasks save it."""
    empty = dict.fromkeys(["concept_a", "concept_b", "similarity", "excluded"], "")
    answers = {"concept": CONCEPTS[:3], "attribute": task, "value": value}
    columns = {"participant": who, "task": task, **answers, **empty, "slot": 0}
    return pd.DataFrame({**columns, "milliseconds": 100 * value, **cells}).to_csv(index=False)


FIRST, OTHER = result("a", 2), result("b", 4)
ATTEMPTS = {
    "one export": {"all.txt": FIRST + OTHER + result("a", 9)},
    "a second that fails a check": {"all.txt": FIRST + OTHER + result("a", 9, excluded=1)},
    "a second in another slot": {"all.txt": FIRST + OTHER + result("a", 9, slot=1)},
    "numbered files": {"9.txt": FIRST, "10.txt": result("a", 9), "11.txt": OTHER},
    "downloads": {"a.csv": FIRST, "a (1).csv": result("a", 9), "b.csv": OTHER, "c.csv": OTHER},
    "timed, after an unfinished one": {
        "all.txt": result("a", 1, "unfinished_scales", attempt="x", finished_at="")
        + result("a", 9, attempt="z", finished_at="2026-01-02")
        + result("a", 2, attempt="y", finished_at="2026-01-01")
        + result("b", 4, attempt="w", finished_at="2026-01-01")
    },
}


@pytest.mark.parametrize("case", ATTEMPTS)
def test_the_first_finished_attempt_is_kept_and_the_rest_are_counted(tmp_path, case):
    for name, content in ATTEMPTS[case].items():
        write(tmp_path / name, content)
    scored = affectscope.ratings(tmp_path)
    assert scored.scores["scales"].tolist() == [3, 3, 3]
    assert (scored.n_kept, scored.n_excluded) == (2, 0)
    assert any(note.endswith("by the same id, left out: 1.") for note in scored.notes)


def test_people_are_counted_in_each_task_since_their_ids_may_differ(command, tmp_path):
    tasks = ["scales", "pictures", "recall"]
    path = write(tmp_path / "t.csv", "".join(result(f"id-{task}", 3, task) for task in tasks))
    said = command("ratings", path).err
    assert re.findall(r"in (\w+): 1 kept", said) == tasks
    assert "3 kept" not in said
