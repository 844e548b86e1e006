"""Files as their authors saved them give the prepared tables' values."""

import pandas as pd
import pytest
from table_files import by_key

from affectscope.data.texts import read_texts
from affectscope.people.ratings import read_ratings
from affectscope.people.settings import RatingsTable, SimilarityTable
from affectscope.people.similarity import read_similarity

RAW = "li2023/Data/raw_data"
FACES = ["happy", "anger", "sad", "fear", "surprise", "disgust"]


def prepared_ratings(path):
    """The kept participants' ratings, by pandas alone."""
    table = pd.read_csv(path).query("excluded == 0").filter(regex="^(?!exclu)")
    table["participant"] = table["participant"].rank(method="dense").astype(int)
    return by_key(table.melt(["participant", "emotion"]).replace(-99, 5))


@pytest.mark.parametrize(
    ("raw", "prepared", "columns", "counts"),
    [
        ("affective", "affect", {"arousal": "Arousal", "valence": "Valence"}, (30, 5)),
        ("physical", "face", {f"{face}-face": face for face in FACES}, (30, 6)),
    ],
)
def test_qualtrics_loops_over_concepts(upstream, real_data, raw, prepared, columns, counts):
    expected = prepared_ratings(real_data / f"li2023/ratings_{prepared}.csv")
    ratings = read_ratings(
        RatingsTable(
            path=upstream / RAW / f"emotional_featuers/{raw}_features/rawdata.csv",
            loop=sorted({concept for _, concept, _ in expected}),
            checks={"28_*": 9},
            columns=columns,
        )
    )
    assert by_key(ratings.values) == expected
    assert (ratings.n_kept, ratings.n_excluded) == counts


def test_qualtrics_loop_over_items_below_three_header_rows(upstream, real_data):
    ratings = read_ratings(
        RatingsTable(
            path=upstream / RAW / "emotional_featuers/appraisal_features/rawdata.csv",
            loop=[f"item{number:02}" for number in range(1, 39)],
            checks={"42_Item_1": 4, "43_Item_1": -99},
            exclude={"Specific Event": "n/a"},
            not_applicable=-99,
            not_applicable_value=5,
        )
    )
    values = ratings.values.assign(concept=ratings.values["concept"].str.lower())
    assert by_key(values) == prepared_ratings(real_data / "li2023/ratings_appraisal.csv")
    assert (ratings.n_kept, ratings.n_excluded) == (299, 30)


def test_workbook_of_distances_with_a_column_for_each_participant(upstream, real_data):
    similarity = read_similarity(
        SimilarityTable(
            path=upstream / RAW / "subjective_comparison/data.xlsx",
            columns={"concept_a": "EmoPair_1", "concept_b": "EmoPair_2"},
            pattern="raw_{participant}",
            distances=True,
        )
    )
    prepared = by_key(pd.read_csv(real_data / "li2023/similarity_judgments.csv"))
    assert by_key(similarity.pairs) == {(p, *sorted(pair)): v for (p, *pair), v in prepared.items()}


def test_goemotions_keeps_its_test_split_whole_and_leaks_nothing(real_data):
    texts = read_texts("public:goemotions")
    official = pd.read_csv(real_data / "goemotions/test.tsv", sep="\t", header=None)[0]
    assert set(texts.query("split == 'test'")["text"]) == set(official.str.strip())
    assert texts["text"].is_unique
    assert texts["labels"].explode().nunique() == 28
    assert texts.set_index("text")["labels"]["I've never been this sad in my life!"] == ("sadness",)
