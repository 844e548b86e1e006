"""The table of predictions for new texts, whichever study's model makes them."""

import codecs
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from affectscope.data.cells import OTHER_FORMATS, TABLE_FILES, ending
from affectscope.data.header import Expected
from affectscope.data.names import listed
from affectscope.data.origin import origin
from affectscope.data.settings import Table
from affectscope.data.table import NO_TEXT, read_table
from affectscope.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")
_IF_LINES = "If there is no header and each line is a text, give the file the ending .txt."


class Predictor(NamedTuple):
    emotions: Sequence[str]
    other_columns: Sequence[str]
    score: Callable[[list[str]], tuple[np.ndarray, np.ndarray]]
    """To [texts, emotions' probabilities and other columns], and whether each text was cut."""


def prediction_table(predictor: Predictor, given: Sequence[Any]) -> pd.DataFrame:
    """An empty or missing text keeps its row, with no emotion and no numbers."""
    texts = ["" if pd.isna(text) is True else text for text in given]
    if others := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"predict takes texts, and {others[0]!r} is not one.")
    if invalid := [text for text in texts if _SURROGATE.search(text)]:
        raise InputError(f"The text {invalid[0]!r} has a lone surrogate. Decode it as UTF-8.")
    written = np.array([text if text.strip() else None for text in texts], object)
    rows, distinct = pd.factorize(written)
    columns = [*(f"p_{name}" for name in predictor.emotions), *predictor.other_columns]
    # The last row serves the empty texts, which `factorize` numbers -1.
    values = np.full((len(distinct) + 1, len(columns)), np.nan)
    emotions, notes = np.full(len(values), "", object), np.full(len(values), "empty", object)
    if len(distinct):
        values[:-1], cut = predictor.score(distinct.tolist())
        likeliest = values[:-1, : len(predictor.emotions)].argmax(axis=1)
        emotions[:-1], notes[:-1] = (
            np.array(predictor.emotions)[likeliest],
            np.where(cut, "cut", ""),
        )
    table = pd.DataFrame({"text": texts, "emotion": emotions[rows]}, dtype=str)
    table = table.join(pd.DataFrame(values[rows], columns=columns))
    return table.assign(note=pd.Series(notes[rows], dtype=str))


def is_table_file(path: Path) -> bool:
    """A `.txt` file holds one text a line, unless it starts as a table of texts does."""
    if ending(path) != ".txt":
        return ending(path) in (*TABLE_FILES, *OTHER_FORMATS, ".json")
    with path.open("rb") as file:
        first = file.readline(10_000).removeprefix(codecs.BOM_UTF8)
    names = [name.strip(b'"\r\n').lower() for name in re.split(b"[\t,;]", first)]
    return len(names) > 1 and b"text" in names


def table_of_texts(source: pd.DataFrame | Path, column: str | None) -> tuple[pd.DataFrame, list]:
    """A table as it is written, and the texts in its `column`."""
    if isinstance(source, pd.DataFrame):
        return source, source.iloc[:, _text_column(source, column, "The data frame")].tolist()
    settings = Table(path=source, columns={"text": column} if column else {})
    try:
        frame = read_table(settings, optional=["text"], every_row=True)
    except InputError as error:
        raise InputError(f"{error} {_IF_LINES}") from None
    frame = frame.rename(columns=origin(frame).written).reset_index(drop=True)
    frame.attrs = {}
    texts = frame.iloc[:, _text_column(frame, column, str(source))]
    return frame, texts.mask(texts.isin(NO_TEXT), "").tolist()


def _text_column(table: pd.DataFrame, column: str | None, where: str) -> int:
    """The named column, or one called `text`, or else the only one that holds sentences."""
    names = list(map(str, table.columns))
    ours = Expected([], ["text"], {"text": column} if column else {}).rename(names)
    if "text" in ours:
        return ours.index("text")
    prose = [i for i in range(len(names)) if _holds_sentences(table.iloc[:, i])]
    # A file without a header would lose its first text.
    if len(prose) == 1 and not column and re.fullmatch(r"\w+([ .-]\w+)?", names[prose[0]]):
        return prose[0]
    raise InputError(
        f"{where} has no column {column or 'text'!r}. Its columns are {listed(names)}. Name the "
        f"one to score with --column (in Python, column=). {_IF_LINES}"
    )


def _holds_sentences(cells: pd.Series) -> bool:
    texts = [cell for cell in cells.head(1000) if isinstance(cell, str) and cell not in NO_TEXT]
    # Two spaces between words, or a run of letters in a script that is written without spaces.
    sentence = re.compile(r"[^\W\d]{2}\W+\w+\W+[^\W\d]|[\u0e00-\u0e7f\u3040-\u9fff]{6}")
    return 2 * sum(bool(sentence.search(text)) for text in texts) > sum(map(bool, texts))


def beside(table: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The table's rows with their predictions, which give way where a column's name is taken."""
    added = predictions.drop(columns="text").set_axis(table.index)
    while taken := added.columns.intersection(table.columns).tolist():
        added = added.rename(columns={name: f"predicted_{name}" for name in taken})
    return pd.concat([table, added], axis=1)
