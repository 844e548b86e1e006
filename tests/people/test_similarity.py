from itertools import combinations

import pytest
from table_files import by_key, write

from affectscope.errors import InputError
from affectscope.people.settings import SimilarityTable
from affectscope.people.similarity import read_similarity

CONCEPTS = ["awe", "fear", "joy", "value"]
JUDGED = dict(zip(combinations(CONCEPTS, 2), [5, 8, 3, 1, 9, 2], strict=True))
EXPECTED = {(1, *pair): value for pair, value in JUDGED.items()}
HEADER = ["concept_a", "concept_b", "similarity"]
PAIRS = [[*pair, value] for pair, value in JUDGED.items()]


@pytest.fixture
def read(tmp_path):
    def read(rows, **settings):
        return read_similarity(SimilarityTable(path=write(tmp_path / "s.csv", rows), **settings))

    return read


def matrix(corner="", diagonal=9, upper=lambda value: value, lower=lambda value: value):
    def cell(a, b):
        return diagonal if a == b else upper(JUDGED[a, b]) if a < b else lower(JUDGED[b, a])

    return [[corner, *CONCEPTS], *([a, *(cell(a, b) for b in CONCEPTS)] for a in CONCEPTS)]


def reflect(value):
    return 10 - value


DISTANCES = matrix(diagonal=0, upper=reflect, lower=reflect)
LAYOUTS = {
    "pairs": ([HEADER, *PAIRS], {}),
    "pairs the other way round": ([["Emotion 2", "Emotion 1", "rating"], *PAIRS], {}),
    "both orders": (
        [HEADER, *([a, b, v + 1] for a, b, v in PAIRS), *([b, a, v - 1] for a, b, v in PAIRS)],
        {},
    ),
    "a column of distances": (
        [[*HEADER[:2], "distance"], *([a, b, 10 - v] for a, b, v in PAIRS)],
        {},
    ),
    "matrix": (matrix(), {}),
    "pivoted matrix": (matrix("concept_a"), {}),
    "matrix with rows in another order": ([matrix()[0], *matrix()[:0:-1]], {}),
    "upper triangle": (matrix("emotion", "", lower=lambda _: ""), {}),
    "triangle padded with zeros": (matrix(upper=lambda _: 0), {}),
    "triangle with short rows": (
        [row[: i + 1 or 1] if i else row for i, row in enumerate(matrix())],
        {},
    ),
    "triangle without its diagonal": (
        [row[:-1] for i, row in enumerate(matrix(diagonal="", upper=lambda _: "")) if i != 1],
        {},
    ),
    "matrix of distances": (DISTANCES, {"distances": True}),
    "a column for each pair": (
        [["age", *(f"{a}-{b}" for a, b in JUDGED)], [30, *JUDGED.values()]],
        {"pattern": "{concept_a}-{concept_b}"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs(read, layout):
    rows, settings = LAYOUTS[layout]
    similarity = read(rows, **settings)
    assert by_key(similarity.pairs) == EXPECTED
    assert len(similarity.pairs) == len(EXPECTED)


def test_distances_are_reflected_within_a_declared_scale(read):
    similarity = read([HEADER, *PAIRS], distances=True, scale=(0, 100))
    assert by_key(similarity.pairs) == {key: 100 - value for key, value in EXPECTED.items()}


def test_a_patterned_matrix_without_ids_is_one_persons(read):
    similarity = read(matrix("concept_a"), pattern="{concept_b}")
    assert (by_key(similarity.pairs), similarity.n_kept) == (EXPECTED, 1)


def test_one_matrix_a_file_is_one_participant_a_file(tmp_path):
    write(tmp_path / "a.csv", matrix())
    write(tmp_path / "b.xlsx", matrix(upper=reflect, lower=reflect))
    second = {(2, *pair): 10 - value for pair, value in JUDGED.items()}
    assert by_key(read_similarity(tmp_path).pairs) == EXPECTED | second


def test_matrices_can_be_stacked_with_a_participant_column(read):
    rows = [["participant", *matrix()[0]], *(["x", *row] for row in matrix()[1:])]
    rows += [["y", *row] for row in matrix(upper=reflect, lower=lambda _: "")[1:]]
    second = {(2, *pair): 10 - value for pair, value in JUDGED.items()}
    assert by_key(read(rows).pairs) == EXPECTED | second


def test_only_kept_participants_of_the_similarity_task_count(read):
    rows = [["participant", "task", "excluded", *HEADER], ["z", "scales", 1, "", "", ""]]
    rows += [[who, "similarity", int(who == "x"), *pair] for who in "xz" for pair in PAIRS]
    similarity = read(rows)
    assert by_key(similarity.pairs) == EXPECTED
    assert (similarity.n_kept, similarity.n_excluded) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (DISTANCES, "look like distances"),
        ([HEADER, *PAIRS[1:], ["awe", "fear", -99]], "'-99' lies far outside"),
        ([HEADER, *PAIRS, *([a, b, v + 1] for a, b, v in PAIRS)], "different answers for 'awe'"),
        ([*matrix()[:-1], ["valeu", 1, 2, 3, 9]], "not both a row and a column"),
        (matrix(upper=lambda value: value if value > 1 else "l"), "row 3, column 'joy': 'l'"),
        ([row[:1] + row[max(i, 1) :] for i, row in enumerate(matrix())], "row 3 has 4 cells"),
        ([[*HEADER[:2], "closeness"], *PAIRS], "no column 'similarity'"),
        ([HEADER, ["joy", "joy", 9]], "no judgment of two different concepts"),
    ],
)
def test_faults_are_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)
