import numpy as np
import pytest
from table_files import as_text, by_key, write

from affectscope.data.record import recording
from affectscope.errors import InputError
from affectscope.people.ratings import read_ratings
from affectscope.people.settings import RatingsTable

CONCEPTS = ["joy", "fear", "awe", "grief"]
ATTRIBUTES = ["valence", "arousal"]
ANSWERS = np.random.default_rng(0).integers(1, 10, (3, 4, 2)).tolist()
EXPECTED = {
    (p + 1, concept, attribute): ANSWERS[p][c][a]
    for p in range(3)
    for c, concept in enumerate(CONCEPTS)
    for a, attribute in enumerate(ATTRIBUTES)
}
WIDE = [["participant", "concept", *ATTRIBUTES]] + [
    [f"secret{p}", concept, *ANSWERS[p][c]] for p in range(3) for c, concept in enumerate(CONCEPTS)
]
LONG = [["participant", "concept", "attribute", "value"]] + [
    [f"secret{p}", concept, attribute, value] for (p, concept, attribute), value in EXPECTED.items()
]


@pytest.fixture
def read(tmp_path):
    def read(rows, **settings):
        return read_ratings(RatingsTable(path=write(tmp_path / "r.csv", rows), **settings))

    return read


def with_column(rows, name, cells):
    return [[*row, cell] for row, cell in zip(rows, [name, *cells], strict=True)]


def with_cell(rows, row, column, cell):
    changed = [list(cells) for cells in rows]
    changed[row][column] = cell
    return changed


def one_row_each(name):
    header = [name(c, a) for c in range(4) for a in ATTRIBUTES]
    rows = [[f"R_{p}", 20 + p, 300, *np.ravel(ANSWERS[p])] for p in range(3)]
    return [["ResponseId", "age", "response_time", *header], *rows]


LAYOUTS = {
    "wide": (WIDE, {}),
    "long": (LONG, {}),
    "long under other names": ([["Subject ID", "Emotion", "Item", "Rating"], *LONG[1:]], {}),
    "ids under a name for ids": ([["sona_id", *WIDE[0][1:]], *WIDE[1:]], {}),
    "instruction screens": ([*LONG, ["secret1", "", "", ""]], {}),
    "a drop-out": ([*WIDE, ["secret9", "", "", ""]], {}),
    "rows copied": (WIDE + WIDE[2:5], {}),
    "names in another case": (with_cell(with_cell(LONG, 1, 1, " JOY"), 1, 2, "Valence."), {}),
    "a column for each concept and attribute": (
        one_row_each(lambda c, a: f"{a}_{CONCEPTS[c]}"),
        {"pattern": "{attribute}_{concept}"},
    ),
    "a column for each concept": (
        [["participant", "attribute", *CONCEPTS]]
        + [[p, ATTRIBUTES[a], *np.array(ANSWERS)[p, :, a]] for p in range(3) for a in range(2)],
        {"pattern": "{concept}"},
    ),
    "a column for each rater": (
        [["concept", "attribute", "mean", "rater 1", "rater 2", "rater 3"]]
        + [
            [c, a, 5, *(EXPECTED[p, c, a] for p in (1, 2, 3))] for c in CONCEPTS for a in ATTRIBUTES
        ],
        {"pattern": "{participant}"},
    ),
    "qualtrics loop": (
        one_row_each(lambda c, a: f"{c + 8}_{a[:3]} _1"),
        {"loop": CONCEPTS, "columns": {"valence": "val", "arousal": "aro"}},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_ratings(read, layout):
    rows, settings = LAYOUTS[layout]
    ratings = read(rows, **settings)
    assert by_key(ratings.values) == EXPECTED
    assert len(ratings.values) == len(EXPECTED)
    assert (ratings.n_kept, ratings.n_excluded, ratings.has_participants) == (3, 0, True)
    assert "secret" not in repr(ratings) and not ratings.values.attrs


def test_each_file_without_ids_is_a_participant_and_a_second_download_is_not(tmp_path):
    for name, p in {"a.csv": 0, "a (1).csv": 0, "b.xlsx": 1, "c.tsv": 2}.items():
        write(tmp_path / name, [row[1:] for row in [WIDE[0], *WIDE[1 + 4 * p : 5 + 4 * p]]])
    assert by_key(read_ratings(tmp_path).values) == EXPECTED


@pytest.mark.parametrize("copies", [1, 2])
def test_a_table_of_means_has_no_participants(read, copies):
    rows = [[i, concept, 30, i / 2, 20 * i] for i, concept in enumerate([*CONCEPTS, "calm"], 1)]
    with recording() as record:
        ratings = read([["Nummer", "concept", "n", "valence", "duration"], *rows * copies])
    assert not ratings.has_participants
    assert "r.csv: columns left out: 'Nummer', 'n'." in record.notes
    assert by_key(ratings.values)[1, "awe", "duration"] == 60


def test_anonymous_ratings_of_different_concepts_come_from_different_people(read):
    ratings = read([row[1:] for row in WIDE])
    assert ratings.n_kept == 12
    assert sorted(by_key(ratings.values).values()) == sorted(EXPECTED.values())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", [25] * 12),
        ("Alter", np.repeat([25, 31, 44], 4)),
        ("rt", range(900, 912)),
        ("item", [1, 2, 3, 4] * 3),
        ("trial", [1, 2, 3, 4] * 3),
        ("Zeile", range(1, 13)),
        ("stimulusId", [1, 2, 3, 4] * 3),
        ("comment", ["2 hard", *["fine"] * 11]),
        ("started", ["2024-05-01 10:00"] * 12),
        ("code", [f"5f3a{i}" for i in range(12)]),
    ],
)
def test_columns_about_the_session_are_not_attributes(read, name, cells):
    with recording() as record:
        assert by_key(read(with_column(WIDE, name, cells)).values) == EXPECTED
    assert f"r.csv: columns left out: {name!r}." in record.notes


@pytest.mark.parametrize("name", ["duration", "age", "value", "Rating", "attention", "item"])
def test_a_rated_attribute_may_have_any_name(read, name):
    ratings = read(with_column(WIDE, name, [1, 5, 9, 3, 2, 6] * 2))
    assert list(ratings.values["attribute"].unique()) == [*ATTRIBUTES, name]


def test_a_column_far_off_the_scale_needs_a_decision(read):
    rows = with_column(WIDE, "Latenz", [900, 1250, 870] * 4)
    with pytest.raises(InputError, match=r"'Latenz'.*attributes"):
        read(rows)
    assert by_key(read(rows, ignore=["lat*"]).values) == EXPECTED
    assert by_key(read(rows, attributes=ATTRIBUTES).values) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (with_cell(WIDE, 3, 2, "7o"), {}, "row 4, column 'valence': '7o' is not a number"),
        (with_cell(WIDE, 3, 2, -99), {}, "row 4, column 'valence': '-99' lies far outside"),
        (with_cell(LONG, 2, 3, 999), {}, "row 3, column 'value': '999' lies far outside"),
        (with_cell(WIDE, 3, 2, 55), {}, "'55' lies far outside"),
        (with_cell(WIDE, 3, 2, 0), {"scale": (1, 9)}, "'0' is outside the scale 1 to 9"),
        (with_cell(WIDE, 3, 0, ""), {}, "row 4: the cell in the column 'participant' is empty"),
        ([*WIDE, ["secret0", "joy", 4.5, 1]], {}, "row 2 and .*row 14 give different answers"),
        ([["concept", "size"], ["a", 1], ["b", 2], ["c", 3], ["A", 4]], {}, "different answers"),
        (with_cell(LONG, 0, 3, "mean"), {}, "no column 'value'"),
        ([["concept", "valence"], ["joy", "high"]], {}, "no column of ratings"),
        (with_column(WIDE, "", [1, 2, 3] * 4), {}, "unnamed column 5 holds numbers"),
        (with_column(WIDE, "excluded", ["maybe"] * 12), {}, "'maybe' is unclear"),
        (with_column(WIDE, "excluded", [1] * 12), {}, "every participant is excluded"),
        (WIDE, {"attributes": ["valance"]}, "Did you mean 'valence'"),
        (WIDE, {"ignore": ["arousel"]}, "Did you mean 'arousal'"),
        (WIDE, {"exclude": {"participant": "secret1"}}, "may not list participants' ids"),
        (with_column(WIDE[:1] + WIDE[1::4], "Alter", [25, 31, 44]), {}, "'Alter'.*attributes"),
        (WIDE, {"checks": {"catch": 1}}, "checks names 'catch'"),
        (WIDE, {"columns": {"joy": "Q7"}}, "no column 'Q7'"),
        (LAYOUTS["qualtrics loop"][0], {}, "numbered loop columns"),
        (LAYOUTS["qualtrics loop"][0], {"loop": CONCEPTS[:3]}, "4 loop numbers.*lists 3"),
        (WIDE, {"pattern": "{word}"}, "must hold one or more of"),
    ],
)
def test_faults_are_named(read, rows, settings, message):
    with pytest.raises(InputError, match=message):
        read(rows, **settings)


@pytest.mark.parametrize(
    "values", [[-3, 1, 2, 3], [-3, -2, -1, 0, 1, 2], [5, 20, 35, 88], [-9, -4, 0, 8], [1, 50, 99]]
)
def test_ordinary_answers_are_not_taken_for_codes(read, values):
    rows = [["concept", "size"], *([f"c{i}", value] for i, value in enumerate(values))]
    assert read(rows).values["value"].tolist() == values


def test_repeated_trials_are_averaged_on_request(read):
    ratings = read([*WIDE, ["secret0", "joy", 1, ""]], average_repeats=True)
    mean = (EXPECTED[1, "joy", "valence"] + 1) / 2
    assert by_key(ratings.values) == EXPECTED | {(1, "joy", "valence"): mean}


@pytest.mark.parametrize("fill", [None, 5])
def test_not_applicable_is_counted_and_filled_but_missing_is_not(read, fill):
    rows = with_cell(with_cell(with_cell(WIDE, 1, 2, -99), 2, 2, "n/a"), 3, 2, -1)
    ratings = read(rows, not_applicable=[-99], missing=[-1], not_applicable_value=fill)
    assert ratings.n_not_applicable == 2
    assert [by_key(ratings.values).get((1, c, "valence")) for c in CONCEPTS[:3]] == [
        fill,
        fill,
        None,
    ]


QUALTRICS = with_cell(WIDE, 0, 0, "ResponseId")
EXCLUSIONS = {
    "marked": (with_column(WIDE, "Excluded", ["no"] * 11 + ["TRUE"]), {}),
    "by a column's value": (
        with_column(WIDE, "done", [1] * 8 + [0] * 4),
        {"exclude": {"done": False}},
    ),
    "a check in one row each": (
        with_column(WIDE, "catch", [4, "", "", "", "4.0", "", "", "", 5, "", "", ""]),
        {"checks": {"catch": 4}},
    ),
    "a check left empty": (with_column(WIDE, "catch", [4] * 8 + [""] * 4), {"checks": {"c*h": 4}}),
    "a check among the concepts": (
        WIDE + [[f"secret{p}", "Press 9", 9, 9 - p // 2] for p in range(3)],
        {"checks": {"press 9": 9}},
    ),
    "a check among the attributes": (
        LONG + [[f"secret{p}", "joy", "catch", 1 + p] for p in (1, 2, 3)],
        {"checks": {"catch": [2, 3]}},
    ),
    "a qualtrics preview": (with_column(WIDE, "Status", ["IP"] * 8 + ["Survey Preview"] * 4), {}),
    **{
        f"the qualtrics status {code}": (
            with_column(QUALTRICS, "Status", [0] * 4 + [16] * 4 + [code] * 4),
            {},
        )
        for code in (1, 2, 8, 9, 12, 17, 40)
    },
    "imported spam": (with_column(WIDE, "Status", ["Imported"] * 8 + ["Imported Spam"] * 4), {}),
    "the preview channel": (
        with_column(QUALTRICS, "DistributionChannel", ["anonymous"] * 8 + ["preview"] * 4),
        {},
    ),
}


@pytest.mark.parametrize("way", EXCLUSIONS)
def test_an_excluded_participant_is_left_out_and_counted(read, way):
    rows, settings = EXCLUSIONS[way]
    ratings = read(rows, **settings)
    assert by_key(ratings.values) == {key: v for key, v in EXPECTED.items() if key[0] < 3}
    assert (ratings.n_kept, ratings.n_excluded) == (2, 1)


@pytest.mark.parametrize(("rows", "answers"), [(WIDE, [1, 2, 4, 8]), (QUALTRICS, [1, 2, 3, 8])])
def test_a_rating_of_status_excludes_nobody(read, rows, answers):
    ratings = read(with_column(rows, "Status", [*answers * 2, *answers[::-1]]))
    assert ratings.n_excluded == 0
    assert "Status" in set(ratings.values["attribute"])


def test_a_folder_of_mixed_tasks_excludes_by_task(tmp_path):
    header = (
        "participant,task,concept,attribute,value,concept_a,concept_b,similarity,excluded,event"
    )
    files = {
        "1/data.txt": ["a,scales,joy,valence,8,,,,,", "b,scales,joy,valence,7,,,,,"],
        "2/data.txt": ["a,recall,joy,control,1,,,,attention_check,private"],
        "3.csv": ["b,recall,joy,control,3,,,,,private"],
        "4.csv": ["c,similarity,,,,joy,awe,5,attention_check,"],
    }
    for name, rows in files.items():
        write(tmp_path / name, "".join(f"\n{header}\n{row}\n" for row in rows))
    write(tmp_path / "5.csv", as_text([["concept_a", "concept_b", "similarity"], ["x", "y", 1]]))
    ratings = read_ratings(tmp_path)
    recall = {(2, "joy", "control"): 3}
    assert by_key(ratings.values) == {(1, "joy", "valence"): 8, (2, "joy", "valence"): 7} | recall
    assert (ratings.n_kept, ratings.n_excluded) == (2, 1)
    assert "private" not in repr(ratings)
    only_recall = read_ratings(RatingsTable(path=tmp_path, task="recall"))
    assert by_key(only_recall.values) == {(1, "joy", "control"): 3}
