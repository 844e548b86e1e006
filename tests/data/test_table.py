import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import as_text, write, write_workbook

from affectscope.data import cells
from affectscope.data.locate import checksum, locate
from affectscope.data.names import match_names
from affectscope.data.numbers import numbers
from affectscope.data.settings import Table
from affectscope.data.table import names, read_table
from affectscope.errors import InputError

CLEAN = "concept,valence\njoy,7.5\nfear,-2.25\nawe,6\n"
ROWS = [["concept", "valence"], ["joy", 7.5], ["fear", -2.25], ["awe", 6]]
EXPECTED = {"joy": 7.5, "fear": -2.25, "awe": 6}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def valences(path, **settings):
    frame = read_table(Table(path=path, **settings), ["concept", "valence"])
    return dict(zip(names(frame, "concept"), numbers(frame, "valence"), strict=True))


SAVED_AS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "decimal commas below titles": "Study 1, wave 2\nLab, room 3\n\n" + SEMICOLONS,
    "quoted decimal commas": 'concept,valence\njoy,"7,5"\nfear,"-2,25"\nawe,6\n',
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "title and details": "Emotion,\nExported,today\n,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "spaces and case": " Emotion , VALENCE\u00a0\n joy , 7.5\nfear\u200b,-2.25 \nawe,6\n",
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "indented table": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "row names without a header": CLEAN.removeprefix("concept"),
    "typographic numbers": CLEAN.replace("-", "\u2212").replace("6", "\uff16"),
    "note below": CLEAN + "\nCollected in May\n",
    "header repeated": CLEAN.replace("awe", "concept,valence\nawe"),
    "column copied": "concept,valence,Valence\njoy,7.5,7.5\nfear,-2.25,-2.25\nawe,6,6\n",
    "comments left off": CLEAN.replace("valence", "valence,comment").replace("7.5", "7.5,sure"),
    "two qualtrics headers": "Finished,concept,valence\nFinished,Which?,How nice?\n"
    + "".join(f"True,{concept},{value}\n" for concept, value in EXPECTED.items()),
    "three qualtrics headers": CLEAN.replace(
        "joy", 'Which?,"How\nnice?"\n"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"\njoy'
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_values(tmp_path, form):
    assert valences(write(tmp_path / "t.csv", SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("6", "6o"), r"row 4, column 'valence': '6o' is not a number"),
        (CLEAN.replace("6", "inf"), "'inf' is not a number"),
        (CLEAN.replace("7.5", "7,5"), "row 2 has 3 cells, but the header has 2"),
        (CLEAN.replace(",-2.25", ""), "row 3 has 1 cells"),
        (CLEAN.replace("fear", '"fear'), "row 3: a quotation mark"),
        (CLEAN.replace("fear", ""), "row 3: the cell in the column 'concept' is empty"),
        (CLEAN.replace("valence", "valance"), "no column 'valence'. Did you mean 'valance'"),
        (CLEAN + "Total,11.25\n", "row 5: 'Total' looks like a summary"),
        ("concept,valence,valence\njoy,1,2\n", "columns 2 and 3 are both called 'valence'"),
        ("concept,valence\n", "is empty"),
        ("", "is empty"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        valences(write(tmp_path / "t.csv", content))


@pytest.mark.parametrize(
    ("delimiter", "written", "decimal", "value"),
    [
        (",", ["1.234", "2"], None, 1.234),
        (";", ["1,234", "2"], None, 1.234),
        (";", ["1.234", "2.5"], None, 1.234),
        ("\t", ["1,234", "2,5"], None, 1.234),
        (";", ["1.234", "2,5"], None, None),
        (";", ["1.234", "987"], None, None),
        (",", ["1,234", "2"], None, None),
        (";", ["1.234", "2,5"], ",", 1234),
        (",", ["1,234", "2"], ".", 1234),
        (",", ["1,234", "2"], ",", 1.234),
    ],
)
def test_a_number_that_reads_two_ways_is_never_guessed(
    tmp_path, delimiter, written, decimal, value
):
    rows = [["concept", "valence"], ["joy", written[0]], ["fear", written[1]]]
    path = write(tmp_path / "t.csv", as_text(rows, delimiter))
    if value is None:
        with pytest.raises(InputError, match=r"row 2.*thousands separator"):
            valences(path)
    else:
        assert valences(path, decimal=decimal)["joy"] == value


def test_a_workbooks_numbers_do_not_depend_on_the_decimal_setting(tmp_path):
    path = write(tmp_path / "t.xlsx", [ROWS[0], ["joy", 1.234], ["fear", "2,5"]])
    assert valences(path, decimal=",") == valences(path) == {"joy": 1.234, "fear": 2.5}


def test_missing_codes_match_by_value(tmp_path):
    path = write(tmp_path / "t.csv", "concept,valence\na,-99.0\nb,NA\nc,\nd,Skipped\ne,99\n")
    values = list(valences(path, missing=[-99, "skipped"]).values())
    np.testing.assert_array_equal(values, [np.nan] * 4 + [99])


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".xlsx"])
def test_names_stay_as_written(tmp_path, ending):
    concepts = ["NA", "None", "007", "1e3", "true", "喜悦", "<b>x</b>", 'a "b", c', "value"]
    rows = [ROWS[0], *([concept, 1] for concept in concepts), ["'=x", 1]]
    assert list(valences(write(tmp_path / f"t{ending}", rows))) == [*concepts, "=x"]


def test_a_concept_named_like_a_column_is_not_taken_for_the_header(tmp_path):
    path = write(tmp_path / "t.csv", ",size\njoy,1\nemotion,2\nawe,3\n")
    assert read_table(path, ["concept"])["concept"].tolist() == ["joy", "emotion", "awe"]


def test_the_sheet_with_the_table_is_found_or_asked_for(tmp_path):
    notes = [["Notes", "by me"], ["none", "yet"]]
    one = write_workbook(tmp_path / "one.xlsx", {"Notes": notes, "Data": [["Title"], [], *ROWS]})
    two = write_workbook(tmp_path / "two.xlsx", {"Pilot": ROWS[:2], "Main": ROWS})
    assert valences(one) == valences(two, sheet="main") == EXPECTED
    with pytest.raises(InputError, match="sheets 'Pilot', 'Main'"):
        valences(two)


def test_columns_can_be_mapped_over_a_column_of_the_expected_name(tmp_path):
    path = write(tmp_path / "t.csv", "concept,Gefühl,valence\nx,joy,1\n")
    assert valences(path, columns={"emotion": "gefühl"}) == {"joy": 1}


def test_a_mapped_column_is_not_merged_with_its_namesake_in_other_letters(tmp_path):
    path = write(tmp_path / "t.csv", "ID,key\n100,s0\n")
    assert read_table(Table(path=path, columns={"id": "key"}), ["id"])["id"].tolist() == ["s0"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings_need_no_setting(tmp_path, encoding):
    path = tmp_path / "t.csv"
    path.write_bytes("concept,valence\r\nfierté,1\r\nÄrger,2\r\n".encode(encoding))
    assert valences(path) == {"fierté": 1, "Ärger": 2}


def test_another_encoding_needs_its_setting(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes("concept,valence\nрадость,1\nстрах,2\n".encode("cp1251"))  # noqa: RUF001
    with pytest.raises(InputError, match=r"not utf-8 text.*set its encoding"):
        valences(path)
    assert valences(path, encoding="cp1251") == {"радость": 1, "страх": 2}


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff")))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = write(tmp_path_factory.getbasetemp() / "any.txt", text)
    assert cells.read_text(path, None) == text


def test_a_gzipped_table_is_read_within_the_same_limit(tmp_path, monkeypatch):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress((CLEAN + "\n" * 5000).encode()))
    assert valences(path) == EXPECTED
    monkeypatch.setattr(cells, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="a table may hold"):
        valences(path)


def test_a_folder_is_stacked_by_column_name_and_faults_name_their_file(tmp_path):
    write(tmp_path / "a.csv", ROWS[:2])
    write(tmp_path / "deeper" / "b.xlsx", [row[::-1] for row in [ROWS[0], *ROWS[2:]]])
    for other in ("README.txt", "._a.csv", "metadata.json"):
        write(tmp_path / other, "not a table")
    write(tmp_path / "abandoned.txt", "")
    assert valences(tmp_path) == EXPECTED
    write(tmp_path / "c.csv", "concept,valence\n\nrage,high\n")
    with pytest.raises(InputError, match=r"c\.csv, row 3"):
        valences(tmp_path)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_an_oversized_file_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(cells, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="a table may hold"):
        valences(write(tmp_path / name, ROWS))


@pytest.mark.parametrize(
    ("name", "message"), [("t.xlsx", "as a .xlsx"), ("t.rds", "Save it as"), ("t.zip", "Unpack")]
)
def test_other_formats_say_what_to_do(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=message):
        valences(tmp_path / name)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    decimal_comma=st.booleans(),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, decimal_comma):
    text = as_text([ROWS[0], *([f"c{i}", value] for i, value in enumerate(values))])
    if decimal_comma:
        text = text.replace(",", ";").replace(".", ",")
    path = write(tmp_path_factory.getbasetemp() / "numbers.csv", text)
    assert list(valences(path).values()) == values


@given(st.text(alphabet='ab1 ,;\t"\n.-', max_size=40))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, junk):
    path = write(tmp_path_factory.getbasetemp() / "junk.csv", "concept,valence\n" + junk)
    try:
        assert all(valences(path))
    except InputError as error:
        assert str(path) in str(error)


def test_names_match_whatever_their_case_spacing_and_unicode_form():
    places = {"where": "texts", "reference_where": "ratings"}
    found = match_names([" JOY", "fierte\u0301"], ["Fierté", "joy", "grief"], **places)
    assert found == {" JOY": "joy", "fierte\u0301": "Fierté"}
    with pytest.raises(InputError, match=r"'greif' is in texts but not in ratings.*mean 'grief'"):
        match_names(["joy", "greif"], ["joy", "grief"], **places)


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    write(tmp_path / "ratings.csv", CLEAN)
    with pytest.raises(InputError, match=r"Did you mean 'ratings\.csv'"):
        locate(tmp_path / "rating.csv")


def test_a_folders_checksum_follows_its_contents_but_not_its_place(tmp_path):
    for folder, content in {"a": CLEAN, "b": CLEAN, "c": SEMICOLONS}.items():
        write(tmp_path / folder / "t.csv", content)
    write(tmp_path / "b" / ".DS_Store", "x")
    assert checksum(tmp_path / "a") == checksum(tmp_path / "b") != checksum(tmp_path / "c")
