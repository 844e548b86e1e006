import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectscope.data.writing import csv_text, write_csv
from affectscope.errors import InputError


def cells(frame):
    return list(csv.reader(io.StringIO(csv_text(frame), newline="")))


@pytest.mark.parametrize("dtype", [str, object, "category"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "\r=1", "-1+1"])
def test_a_formula_becomes_text_in_cells_and_headers(text, dtype):
    frame = pd.DataFrame({text: pd.Series([text, "joy", None], dtype=dtype), "n": -1})
    before = frame.copy()
    assert cells(frame) == [[f"'{text}", "n"], [f"'{text}", "-1"], ["joy", "-1"], ["", "-1"]]
    pd.testing.assert_frame_equal(frame, before)


def test_numbers_are_untouched():
    frame = pd.DataFrame({"x": [-0.1 - 0.2, np.nan], "mixed": [-3, "-2.5e-3"], "-1": ["007", "NA"]})
    assert csv_text(frame) == "x,mixed,-1\n-0.30000000000000004,-3,007\n,-2.5e-3,NA\n"


@given(st.lists(st.text("=+-@ ,\"'\r\n\ta1é", max_size=5), max_size=5))
def test_any_text_stays_in_its_own_cell(texts):
    rows = cells(pd.DataFrame({"text": pd.Series(texts, dtype=str), "n": range(len(texts))}))[1:]
    assert [row[1] for row in rows] == [str(n) for n in range(len(texts))]
    for (cell, _), text in zip(rows, texts, strict=True):
        assert cell in (text, f"'{text}")
        assert not cell.startswith(("=", "@"))


def test_a_path_and_a_stream_get_the_same_text(tmp_path):
    frame, stream = pd.DataFrame({"concept": ["喜"], "n": [1]}), io.StringIO()
    write_csv(frame, tmp_path / "new/table.csv")
    write_csv(frame, stream)
    write_csv(frame, stream, header=False)
    assert (
        stream.getvalue().encode() == (tmp_path / "new/table.csv").read_bytes() + "喜,1\n".encode()
    )


def test_an_unwritable_path_is_named_and_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match=r"Cannot write .*folder"):
        write_csv(pd.DataFrame({"n": [1]}), tmp_path / "folder")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder"]
