"""Every format gives the values of the same table as CSV."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from table_files import write

import affectscope
from affectscope.data.numbers import numbers
from affectscope.data.settings import Table
from affectscope.data.table import read_table
from affectscope.data.texts import read_texts, split_labels
from affectscope.errors import InputError

RATED = pd.DataFrame(
    {
        "participant": [1, 1, 1, 2, 2, 2],
        "concept": ["joy", "fierté", "awe"] * 2,
        "valence": [7, 1.234, 4, 6, np.nan, 5],
    }
)
MEANS = {"joy": 6.5, "fierté": 1.234, "awe": 4.5}


def save_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("ratings")
    for i, row in enumerate([list(frame), *frame.to_numpy().tolist()]):
        for j, cell in enumerate(row):
            sheet.write(i, j, None if pd.isna(cell) else cell)
    book.save(path)


SAVE = {
    "t.xls": save_xls,
    "t.sav": pyreadstat.write_sav,
    "t.dta": pyreadstat.write_dta,
    "t.parquet": lambda frame, path: frame.set_index("concept").to_parquet(path),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "t.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "write.table.csv": lambda frame, path: frame.to_csv(path, index_label=False, na_rep="NA"),
    "read.csv.csv": lambda frame, path: frame.set_axis([3, 4, 9, 12, 20, 31]).to_csv(
        path, index_label="X"
    ),
}


@pytest.mark.parametrize("name", SAVE)
def test_a_format_is_read_alone_and_in_a_folder(tmp_path, name):
    SAVE[name](RATED, tmp_path / name)
    for path in (tmp_path / name, tmp_path):
        scored = affectscope.ratings(path)
        assert scored.scores.to_dict() == {"valence": MEANS}
        assert scored.n_kept == 2


@pytest.mark.parametrize("ending", ["xls", "xlsx", "sav", "dta", "parquet", "jsonl"])
def test_a_damaged_file_is_named(tmp_path, ending):
    (path := tmp_path / f"t.{ending}").write_text("concept,valence\njoy,1\n")
    with pytest.raises(InputError, match=f"t.{ending} cannot be read"):
        affectscope.ratings(path)


def test_a_stray_cell_far_from_the_table_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.load_workbook(write(tmp_path / "t.xlsx", [["concept", "v"], ["joy", 1]]))
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="over 20,000,000 cells"):
        read_table(tmp_path / "t.xlsx")


def test_spss_labels_name_the_concepts_and_its_missing_codes_are_no_answers(tmp_path):
    frame = RATED.assign(concept=[1, 2, 3] * 2, valence=[7, 1, 4, 6, 9, 5], sex=[1, 1, 1, 2, 2, 2])
    labels = {
        "concept": {1: "joy", 2: "fear", 3: "awe"},
        "valence": {1: "very bad", 7: "very good", 9: "don't know"},
        "sex": {1: "female", 2: "male"},
    }
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"valence": [9]})
    assert affectscope.ratings(path).scores.to_dict() == {
        "valence": {"joy": 6.5, "fear": 1, "awe": 4.5}
    }
    for answer in ("male", 2):
        assert affectscope.ratings({"path": path, "exclude": {"sex": answer}}).n_excluded == 1
    pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    with pytest.raises(InputError, match=r"9 = don't know.* is not a number"):
        affectscope.ratings(path)
    assert affectscope.ratings({"path": path, "missing": 9}).scores["valence"]["fear"] == 1


def test_statas_lettered_missing_codes_are_no_answers(tmp_path):
    frame = RATED.assign(valence=[7.0, 1.234, 4.0, 6.0, "a", 5.0])
    pyreadstat.write_dta(frame, tmp_path / "t.dta", missing_user_values={"valence": ["a"]})
    assert affectscope.ratings(tmp_path / "t.dta").scores["valence"].to_dict() == MEANS


def answers(folder, cells, **settings):
    path = write(folder / "t.csv", [["concept", "v"], *(["joy", cell] for cell in cells)])
    return numbers(read_table(Table(path=path, **settings), ["concept"]), "v").tolist()


@pytest.mark.parametrize(
    "form",
    [
        "{} - {}",
        "{}-{}",
        "{} = {}",
        "{}: {}",
        "{}. {}",
        "{} ({})",
        "({}) {}",
        "{}\n{}",
        "{1} ({0})",
        "{1} {0}",
        "{1}={0}",
        "{1} - {0}",
    ],
)
def test_a_labelled_answer_is_its_number(tmp_path, form):
    cells = [form.format(-3, "Strongly disagree"), "0", form.format(3, "très d'accord")]
    assert answers(tmp_path, cells) == [-3, 0, 3]


@pytest.mark.parametrize("cells", [["5 min", "7 min"], ["2 or 3"], ["3-4"], ["8 - don't know"]])
def test_words_beside_a_number_are_not_always_its_label(tmp_path, cells):
    with pytest.raises(InputError, match="is not a number"):
        answers(tmp_path, ["1", *cells])


def test_answers_in_words_take_their_numbers_from_a_setting(tmp_path):
    cells = ["Never", "2", "always"]
    with pytest.raises(InputError, match=r'labels = \{ "Never" = '):
        answers(tmp_path, cells)
    assert answers(tmp_path, cells, labels={"never": 1, "Always": 3}) == [1, 2, 3]


LABELS = ["joy", "mixed feelings"]


@pytest.mark.parametrize(
    "printed",
    [
        LABELS,
        tuple(LABELS),
        np.array(LABELS),
        repr(np.array(LABELS)),
        list(np.array(LABELS)),
        json.dumps(LABELS),
        'c("joy", "mixed feelings")',
        "[joy, mixed feelings]",
    ],
)
def test_a_printed_list_gives_its_labels(printed):
    assert split_labels(str(printed)) == LABELS


def test_brackets_within_a_label_make_no_list():
    assert split_labels("joy (mild)") == ["joy (mild)"]
    assert split_labels(str(np.array([2, 15]))) == ["2", "15"]


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_lists_of_labels_in_typed_files(tmp_path, name):
    frame = pd.DataFrame({"text": ["a", "b"], "labels": [LABELS, ["awe"]]})
    frame.to_parquet(tmp_path / name) if name == "t.parquet" else SAVE[name](frame, tmp_path / name)
    assert read_texts(tmp_path / name)["labels"].tolist() == [tuple(LABELS), ("awe",)]


@pytest.mark.parametrize(
    "names", [("label", "label2"), ("Emotion", "emotion 2"), ("emotion_1", "emotion_2")]
)
def test_a_second_column_of_labels_is_read_and_na_is_no_label(tmp_path, names):
    rows = [["text", *names], ["a", "joy", "awe"], ["b", "joy", "NA"], ["c", "awe", ""]]
    texts = read_texts(write(tmp_path / "t.csv", rows))
    assert texts["labels"].tolist() == [("awe", "joy"), ("joy",), ("awe",)]


def test_each_missing_text_stays_an_empty_text(tmp_path):
    rows = [["text", "label"], ["NA", "joy"], ["NA", "awe"], ["nan", "joy"], ["None", "joy"]]
    assert read_texts(write(tmp_path / "t.csv", rows))["text"].tolist() == ["", "", "", "None"]


@pytest.mark.parametrize("end", ["|", ""])
def test_a_text_never_loses_its_end_to_a_stray_delimiter(tmp_path, end):
    content = f"label|text|\njoy|We won.|\nfear|A noise | then steps.{end}\n"
    with pytest.raises(InputError, match=r"row 3.*quotation marks"):
        read_texts(write(tmp_path / "t.csv", content))
