"""One writer's texts stay in one split."""

import numpy as np
import pandas as pd
import pytest

from affectscope import InputError
from affectscope.data.texts import read_texts


def build_texts(writer_count=20):
    index = np.arange(120)
    return pd.DataFrame(
        {
            "text": [f"text {number}" for number in index],
            "label": np.resize(["joy", "fear", "anger"], 120),
            "writer": [f"w{number}" for number in index * writer_count // 120],
        }
    )


def count_splits_by_writer(table, **settings):
    splits = read_texts({"path": table, **settings}).set_index("text")["split"]
    return table["text"].map(splits).groupby(table["writer"]).nunique()


def test_read_texts_writer_column_keeps_writers_in_one_split():
    table = build_texts()
    assert count_splits_by_writer(table).max() == 1
    assert count_splits_by_writer(table, keep_writers_together=False).max() > 1
    assert read_texts(table).groupby("split")["labels"].nunique().tolist() == [3, 3, 3]


def test_read_texts_given_split_drops_training_texts_of_test_writers():
    table = build_texts().assign(split=["train"] * 99 + ["test"] * 21)
    actual = set(read_texts(table)["text"])
    assert set(table["text"]) - actual == {"text 96", "text 97", "text 98"}


def test_read_texts_too_few_writers_names_setting():
    with pytest.raises(InputError, match="keep_writers_together = false"):
        read_texts(build_texts(writer_count=2))
