"""Arrays, frames and series given to the Python interface."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import affectscope
from affectscope import InputError

CONCEPTS = list("abcdef")


@pytest.fixture
def activations():
    values = np.random.default_rng(0).normal(size=(6, 2, 3, 8))
    return xr.DataArray(values, {"concept": CONCEPTS}, ("concept", "seed", "layer", "unit"))


@pytest.fixture
def ratings():
    return pd.DataFrame({"concept": CONCEPTS, "valence": [3.5, 1.5, 8.0, 2.5, 6.5, 5.0]})


@pytest.fixture
def stored_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "lab"))
    return "names/run"


def test_rsa_reads_dimensions_by_name(activations, ratings):
    expected = affectscope.rsa(activations, ratings, permutations=19)
    actual = affectscope.rsa(activations.transpose(), ratings, permutations=19)
    xr.testing.assert_equal(actual, expected)
    assert list(actual["layer"]) == [0] * 8 + [1] * 8 + [2] * 8


def test_rsa_unnamed_layer_dimension_is_refused(activations, ratings):
    with pytest.raises(InputError, match="have the dimensions"):
        affectscope.rsa(activations.rename(layer="block"), ratings)


def test_rsa_sorted_frame_matches_unsorted(activations, ratings):
    actual = affectscope.rsa(activations, ratings.sort_values("valence"), permutations=19)
    xr.testing.assert_equal(actual, affectscope.rsa(activations, ratings, permutations=19))


def test_predict_series_keeps_index(stored_run):
    texts = pd.Series(["w1 w40", "w2 w41"], index=["second", "first"])
    pd.testing.assert_series_equal(
        affectscope.predict(stored_run, texts)["text"], texts, check_names=False
    )


@pytest.mark.parametrize(
    ("text", "message"), [("names/texts.csv", "names a file"), ("w1 \ud83d", "lone surrogate")]
)
def test_predict_file_name_or_surrogate_is_refused(stored_run, text, message):
    with pytest.raises(InputError, match=message):
        affectscope.predict(stored_run, text)
