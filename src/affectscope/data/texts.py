"""Labelled texts, with splits that share no text."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from affectscope.data.cells import read_text, split_rows
from affectscope.data.header import UNNAMED, missing_column
from affectscope.data.locate import locate
from affectscope.data.names import column_key, name_key, one_spelling, text_key
from affectscope.data.numbers import is_answered, is_code
from affectscope.data.origin import note_left_out, refuse, where
from affectscope.data.record import note
from affectscope.data.settings import TextsTable
from affectscope.data.splits import SPLITS, given_splits, hold_out
from affectscope.data.table import read_table
from affectscope.data.writers import (
    WRITER_COLUMNS,
    find_families,
    find_writer_column,
    index_writers,
)
from affectscope.errors import InputError

_SEPARATORS = re.compile("[,;|\n\u3001\uff0c\uff1b]")
_LABEL_COLUMN = re.compile(
    r"label|(label|emotion|concept)s?\d+|(primary|first|second(ary)?|third)(label|emotion)"
)
_LIST = re.compile(r"(?:\w*\(|\[|\{)(.*?)(?:, dtype=.*)?[)\]}]", re.DOTALL)
_GOEMOTIONS_LABELS = "emotions.txt"


class Row(NamedTuple):
    text: str
    labels: tuple[str, ...]
    split: str
    writer: int | None = None


def text_labels(source: TextsTable) -> list[str]:
    return sorted({label for row in _rows(source) for label in row.labels})


def read_texts(source: TextsTable | str | Path, seed: int = 0) -> pd.DataFrame:
    """The columns `text`, `labels` (a sorted tuple) and `split`, one row a distinct text.

    Rows that repeat a text pool their labels; each empty text stays a row. A text that the file
    puts in several splits stays only in the last of train, dev and test. `attrs` counts those as
    `repeated_across_splits`, and the rows that were pooled as `repeated_rows`. The same holds
    for a writer's texts.
    """
    source = TextsTable.model_validate(source)
    rows = _rows(source)
    texts = _pool_repeats(rows)
    n_pooled = len(rows) - len(texts)
    spellings = pd.Series([name_key(text) or f" {i}" for i, text in enumerate(texts["text"])])
    same = [text_key(text) or f" {i}" for i, text in enumerate(texts["text"].tolist())]
    texts["key"] = spellings.groupby(same).transform("min")
    leaked = _find_leaked_texts(texts)
    retained = texts[~leaked]
    has_writers = any(row.writer is not None for row in rows)
    if has_writers:
        retained = _group_by_writer(retained, rows, source)
    result = _complete_splits(retained, source.held_out, seed)
    if has_writers:
        _check_writer_splits(result, source)
    result.attrs = {
        "repeated_across_splits": texts["key"][leaked].nunique(),
        "repeated_rows": n_pooled,
    }
    return result


def normalize_texts(frame: pd.DataFrame, source: TextsTable) -> pd.Series:
    """Return the column `text` of `frame` as `read_texts` gives it."""
    return source.replaced(frame["text"].str.normalize("NFC").str.replace("\u00a0", " "))


def _find_leaked_texts(texts: pd.DataFrame) -> pd.Series:
    """Return whether each text's `key` also occurs in a later split."""
    rank = texts["split"].map(SPLITS.index)
    return rank < rank.groupby(texts["key"]).transform("max")


def _group_by_writer(texts: pd.DataFrame, rows: list[Row], source: TextsTable) -> pd.DataFrame:
    """Give one `key` to texts that writers connect, and keep each such family's last split."""
    authorship = pd.DataFrame(rows).merge(texts[["text", "split", "key"]][texts["text"] != ""])
    key_indices, keys = pd.factorize(authorship["key"])
    families = find_families(key_indices, pd.factorize(authorship["writer"])[0])
    family_keys = pd.Series(keys, keys).groupby(families).transform("min")
    texts = texts.assign(key=texts["key"].map(family_keys).fillna(texts["key"]))
    leaked = _find_leaked_texts(texts)
    message = f"each of {authorship['writer'].nunique():,} writers has texts in one split only"
    if leaked.any():
        message += f"; texts left out because their writer is in a later split: {leaked.sum():,}"
    note(source.path, message)
    return texts[~leaked]


def _check_writer_splits(texts: pd.DataFrame, source: TextsTable) -> None:
    if empty := [split for split in SPLITS if not (texts["split"] == split).any()]:
        raise InputError(
            f"{source.path}: with each writer's texts in one split, no {empty[0]} text remains. "
            "Add texts by more writers, or set data.texts.keep_writers_together = false."
        )


def _rows(source: TextsTable) -> list[Row]:
    path = locate(source.path)
    is_goemotions = (path / _GOEMOTIONS_LABELS).is_file()
    return _goemotions_rows(path, source.encoding) if is_goemotions else _table_rows(source)


def _table_rows(source: TextsTable) -> list[Row]:
    frame = read_table(source, ["text"], ["label", "split", *WRITER_COLUMNS, "participant"])
    columns = [c for c in frame if _LABEL_COLUMN.fullmatch(column_key(c))]
    columns.sort(key=lambda column: (column != "label", column_key(column)))
    labels = _listed_labels(frame, columns, source) if columns else _ticked_labels(frame)
    _refuse_split_texts(frame)
    writer = find_writer_column(frame, "text") if source.keep_writers_together else ""
    note_left_out(frame, ["text", "split", writer, *(columns or set().union(*labels))])
    texts = normalize_texts(frame, source).tolist()
    writers = index_writers(frame, writer).tolist() if writer else [None] * len(frame)
    return list(map(Row, texts, labels, given_splits(frame).tolist(), writers))


def _refuse_split_texts(frame: pd.DataFrame) -> None:
    """The end of a text that holds the delimiter lands in the next column."""
    for column in frame.columns[frame.columns.get_loc("text") + 1 :][:1]:
        if column.startswith(UNNAMED):
            remedy = "Put quotation marks around the text, or name that column"
            refuse(frame, frame[column] != "", f"may be the end of the text. {remedy}", column)


def _listed_labels(
    frame: pd.DataFrame, columns: list[str], source: TextsTable
) -> list[tuple[str, ...]]:
    """Labels from the first column and from any others, in which `NA` is no label."""
    given = [frame[columns[0]].mask(is_code(frame[columns[0]], source.missing), "")]
    given += [frame[column].where(is_answered(frame, column), "") for column in columns[1:]]
    parts = {cell: split_labels(cell) for cells in given for cell in cells.unique().tolist()}
    rows = zip(*(cells.tolist() for cells in given), strict=True)
    labels = [[label for cell in row for label in parts[cell]] for row in rows]
    remedy = "Give it one (neutral, if no concept applies), or delete the row"
    refuse(frame, [not row for row in labels], f"the text has no label. {remedy}")
    written = pd.Series([label for row in labels for label in row], dtype=str)
    spelling = dict(zip(written.tolist(), one_spelling(written).tolist(), strict=True))
    return [tuple(spelling[label] for label in row) for row in labels]


def split_labels(cell: str) -> list[str]:
    if (found := _LIST.fullmatch(cell)) and re.match(r"c\(|\w+\(\[|\W", cell):
        # A list, as JSON, Python, NumPy or R prints it.
        if quoted := re.findall(r"""(['"])(.*?)\1(?![^\s,)\]])""", found[1]):
            return [label.strip() for _, label in quoted if name_key(label)]
        cell = re.sub(r"(?<=\d)\s+(?=\d)", ",", found[1].strip("[]"))
    return [part.strip() for part in _SEPARATORS.split(cell) if name_key(part)]


def _ticked_labels(frame: pd.DataFrame) -> list[tuple[str, ...]]:
    """Labels from a column of 0 and 1 for each."""
    ticked = {}
    for column in frame.columns.drop(["text", "split"], errors="ignore"):
        yes, no = is_code(frame[column], ["1", "x"]), is_code(frame[column], ["0", ""])
        if yes.any() and (yes | no).mean() > 0.8:
            refuse(frame, ~(yes | no), "is not 0 or 1", column)
            ticked[column] = yes
    if len(ticked) < 2:
        raise missing_column("label", "label", list(frame), where(frame))
    labels = np.array(list(ticked), object)
    return [tuple(labels[row]) for row in np.column_stack(list(ticked.values()))]


def _goemotions_rows(folder: Path, encoding: str | None) -> list[Row]:
    """A TSV without a header for each split: the text, then line numbers of the list of labels."""
    listing = read_text(folder / _GOEMOTIONS_LABELS, encoding).splitlines()
    labels = {str(number): label.strip() for number, label in enumerate(listing)}
    rows = []
    for split in SPLITS:
        path = locate(folder / f"{split}.tsv")
        for number, row in enumerate(split_rows(read_text(path, encoding), "\t", path), 1):
            if not any(row):
                continue
            try:
                rows.append(Row(row[0].strip(), tuple(labels[n] for n in row[1].split(",")), split))
            except (IndexError, KeyError):
                raise InputError(
                    f"{path}, row {number}: the second cell must hold line numbers of "
                    f"{_GOEMOTIONS_LABELS}, from 0 and joined by commas."
                ) from None
    return rows


def _pool_repeats(rows: list[Row]) -> pd.DataFrame:
    pooled: dict[tuple[str, str, int], set[str]] = defaultdict(set)
    for number, (text, labels, split, _) in enumerate(rows):
        pooled[text, split, -1 if text else number].update(labels)
    return pd.DataFrame(
        [(text, tuple(sorted(labels)), split) for (text, split, _), labels in pooled.items()],
        columns=["text", "labels", "split"],
    )


def _complete_splits(texts: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    """Take dev and test out of train if the file names none, whatever the order of its rows."""
    if absent := [split for split in SPLITS[1:] if not (texts["split"] == split).any()]:
        train = texts[texts["split"] == "train"]
        groups: dict[str, frozenset[str]] = defaultdict(frozenset)
        for key, labels in sorted(zip(train["key"].tolist(), train["labels"], strict=True)):
            groups[key] |= {label.casefold() for label in labels}
        drawn = dict(zip(groups, hold_out(list(groups.values()), absent, share, seed), strict=True))
        texts = texts.assign(split=texts["key"].map(drawn).fillna(texts["split"]))
    return texts.drop(columns="key").reset_index(drop=True)
