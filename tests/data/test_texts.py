from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import write

from affectscope.data.splits import SPLITS, hold_out
from affectscope.data.texts import read_texts
from affectscope.errors import InputError

HEADER = ["text", "label"]
TEN_EACH = [[f"{label} text {i}", label] for label in ("joy", "fear", "怒り") for i in range(10)]


@pytest.fixture
def read(tmp_path):
    return lambda rows, name="t.csv", seed=0: read_texts(write(tmp_path / name, rows), seed)


def column(texts, name):
    return dict(zip(texts["text"], texts[name], strict=True))


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ["a", "joy, awe"], ["b", "awe"]],
        [HEADER, ["a", "joy;awe;"], ["b", "awe"]],
        [HEADER, ["a", "['joy', 'awe']"], ["b", '["awe"]']],
        [["Sentence", "Emotion"], ["a", "joy"], ["b", "awe"], [" a", "AWE "], ["b", "awe"]],
        [[*HEADER, "label 2"], ["a", "joy", "awe"], ["b", "awe", ""]],
        [["id", "text", "joy", "awe"], [1, "a", 1, 1], [2, "b", 0, 1]],
    ],
)
def test_several_labels_can_be_written_in_any_way(read, rows):
    texts = read(rows)
    assert column(texts, "labels") == {"a": ("awe", "joy"), "b": ("awe",)}
    assert len(texts) == 2


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_texts_and_labels_stay_as_written(read, name):
    rows = [["None", "None"], ['"Hi," she said; then\nleft', "007"], ["12", "NA"], ["#x", "喜"]]
    assert column(read([HEADER, *rows], name), "labels") == {t: (label,) for t, label in rows}


@pytest.mark.parametrize(
    "written", [['"Never" again', "so it goes"], ['"It began', "and went on", 'and ended"']]
)
def test_quotation_marks_in_unquoted_tsv_are_text(read, written):
    content = "text\tlabel\n" + "".join(f"{text}\tjoy\n" for text in written)
    assert read(content, "t.tsv")["text"].tolist() == written


def test_empty_and_very_long_texts_are_kept(read):
    texts = read([HEADER, ["", "joy"], ["word " * 50_000 + ".", "joy"], [" ", "fear"], *TEN_EACH])
    assert texts["text"].str.len().tolist()[:3] == [0, 250_001, 0]


def test_ten_texts_a_concept_fill_every_split(read):
    texts = read([HEADER, *TEN_EACH])
    for _, splits in texts.groupby("labels")["split"]:
        assert Counter(splits) == {"train": 6, "dev": 2, "test": 2}


def test_splits_follow_the_seed_but_not_the_order_of_rows(read):
    splits = column(read([HEADER, *TEN_EACH]), "split")
    assert column(read([HEADER, *TEN_EACH[::-1]]), "split") == splits
    assert column(read([HEADER, *TEN_EACH], seed=1), "split") != splits


def test_texts_that_differ_in_case_or_spacing_share_a_split(read):
    repeats = [[text.upper().replace(" ", "  "), "awe"] for text, _ in TEN_EACH]
    splits = read([HEADER, *TEN_EACH, *repeats])["split"].tolist()
    assert splits[:30] == splits[30:]


@given(st.lists(st.sets(st.sampled_from("abcd"), min_size=1), max_size=60), st.integers(0, 99))
def test_every_label_reaches_every_split_among_texts_with_several_labels(mixed, seed):
    labels = [frozenset(item) for item in [*mixed, *"abcd" * 3]]
    splits = hold_out(labels, ["dev", "test"], 0.15, seed)
    for label in "abcd":
        assert {s for s, item in zip(splits, labels, strict=True) if label in item} == set(SPLITS)


def test_given_splits_are_kept_and_a_leaked_text_stays_only_in_the_later(read):
    rows = [["a", "Training"], ["b", "val"], ["c", "Validation"], ["d", "TEST"]]
    rows += [["D", "train"], ["d", "valid"], ["b", "train"], ["a", "train"]]
    texts = read([["text", "split", "label"], *([*row, "joy"] for row in rows)])
    assert texts["split"].tolist() == ["train", "dev", "dev", "test"]
    assert texts["text"].tolist() == list("abcd")
    assert texts.attrs == {"repeated_across_splits": 2, "repeated_rows": 1}


def test_dev_comes_out_of_train_when_only_train_and_test_files_are_given(tmp_path):
    write(tmp_path / "train.csv", [HEADER, *TEN_EACH])
    write(tmp_path / "Test.csv", [HEADER, ["held out", "joy"]])
    texts = read_texts(tmp_path)
    assert Counter(texts["split"]) == {"train": 24, "dev": 6, "test": 1}
    assert column(texts, "split")["held out"] == "test"


def test_the_goemotions_layout_names_its_labels(tmp_path):
    write(tmp_path / "emotions.txt", "joy\nfear\nneutral")
    for split, labels in zip(SPLITS, ["0,1", "2", "1"], strict=True):
        write(tmp_path / f"{split}.tsv", f'"a ""{split}"" text"\t{labels}\tid\n')
    assert read_texts(tmp_path).to_numpy().tolist() == [
        ['a "train" text', ("fear", "joy"), "train"],
        ['a "dev" text', ("neutral",), "dev"],
        ['a "test" text', ("fear",), "test"],
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ["a", ""], ["b", "joy"]], "row 2: the text has no label"),
        ([["text", "category"], ["a", "joy"]], "no column 'label'"),
        (
            [[*HEADER, "split"], ["a", "joy", "train"], ["b", "joy", ""]],
            "row 3: .*'split' is empty",
        ),
        ([[*HEADER, "split"], ["a", "joy", "train"], ["b", "joy", "x"]], "row 3.*'x' is no split"),
        ([[*HEADER, "split"], ["a", "joy", "test"]], "no text has the split 'train'"),
        ("text,label\nWell, then,joy\n", "row 2 has 3 cells"),
    ],
)
def test_faults_are_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)
