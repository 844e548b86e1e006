import numpy as np
import pandas as pd
import pytest

from affectscope.errors import InputError
from affectscope.running.shards import Shards, key_of, pack_tables, unpack_tables

ARRAYS = {
    "file": np.arange(6, dtype=np.float16).reshape(2, 3).T,
    "names": np.array(["NA", "喜"]),
    "scalar": np.array(True),
}


@pytest.fixture
def shards(tmp_path):
    shards = Shards(tmp_path, "stage", "key", ("a", "b"))
    shards.save("a", ARRAYS, device="cpu", seconds=1.0)
    return shards


def assert_intact(arrays):
    assert list(arrays) == list(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_a_shard_is_an_ordinary_npz(shards):
    assert_intact(shards.load("a"))
    with np.load(shards.path("a"), allow_pickle=False) as plain:
        assert_intact({name: plain[name] for name in ARRAYS})
    assert list(shards.records()) == ["a"]


def test_an_array_that_needs_pickling_is_refused(shards):
    with pytest.raises(ValueError, match="pickle"):
        shards.save("b", {"x": np.array([{}])}, device="cpu", seconds=1.0)
    assert list(shards.folder.iterdir()) == [shards.path("a")]


def test_a_shard_cut_off_anywhere_counts_as_absent(shards):
    whole = shards.path("a").read_bytes()
    for length in range(len(whole)):
        shards.path("a").write_bytes(whole[:length])
        assert shards.record("a") is None
    with pytest.raises(InputError, match=r"a\.npz is missing or damaged"):
        shards.load("a")


@pytest.mark.parametrize("bits", [0x01, 0xFF])
def test_no_changed_byte_changes_what_is_read(shards, bits):
    whole = shards.path("a").read_bytes()
    for at in range(len(whole)):
        shards.path("a").write_bytes(whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :])
        if shards.record("a"):
            assert_intact(shards.load("a"))


def test_a_shard_under_another_units_name_counts_as_absent(shards):
    shards.path("a").rename(shards.path("b"))
    assert shards.records() == {}


def test_tables_keep_their_types_text_and_index():
    table = pd.DataFrame(
        {"n": np.int8([1, 2]), "x": [np.nan, 0.1], "ok": [True, False], "note": ["", "=x"]},
        index=pd.Index(["NA", "007"], name="concept"),
    )
    tables = unpack_tables(pack_tables({"full": table, "empty": table[:0]}))
    pd.testing.assert_frame_equal(tables["full"], table, check_exact=True)
    assert list(tables["empty"]) == list(table)


def test_keys_follow_values():
    assert key_of({"a": np.int64(1), "b": {"y", "x"}}) == key_of({"a": 1, "b": ["x", "y"]})
    assert key_of(np.arange(5000)) != key_of(np.arange(5000).clip(1))
    with pytest.raises(TypeError):
        key_of(object())
