"""Wide tables, whose column names say what was rated or by whom, made long."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from affectscope.data.header import SUMMARIES
from affectscope.data.names import clean_name, listed, name_key
from affectscope.data.origin import WIDE_COLUMN, origin, where
from affectscope.errors import InputError
from affectscope.people.attributes import holds_answers, is_about_session
from affectscope.people.exports import QUALTRICS_EXTRAS, own_columns

Fields = dict[str, dict[str, str]]
"""For each column of answers, what its name says, such as `{"concept": "joy"}`."""
_ROW_COLUMNS = ("participant", "concept", "attribute", "concept_a", "concept_b", "excluded")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LOOP_COLUMN = re.compile(r"(\d+)_(.+?)\s*(_1)?")


def pattern_fields(frame: pd.DataFrame, question: Sequence[str]) -> Fields:
    """Read a pattern such as `{concept}_{attribute}` from each column of answers that fits it."""
    pattern, allowed = origin(frame).settings.pattern, ["participant", *question]
    parts = _PLACEHOLDER.split(pattern)
    placeholders = parts[1::2]
    if not placeholders or Counter(placeholders) - Counter(allowed):
        raise InputError(
            f"The pattern {pattern!r} for {where(frame)} must hold one or more of "
            f"{', '.join(f'{{{name}}}' for name in allowed)}, each at most once."
        )
    expression = re.compile(
        "".join(f"(?P<{part}>.+?)" if i % 2 else re.escape(part) for i, part in enumerate(parts)),
        re.IGNORECASE,
    )
    own = own_columns(frame)
    fields = {
        column: match.groupdict()
        for column in frame
        if (match := expression.fullmatch(column))
        and column not in _ROW_COLUMNS
        and column not in own
        and holds_answers(frame, column)
        and not any(map(is_about_session, (column, match.groupdict().get("attribute", ""))))
        and not ("participant" in placeholders and name_key(column) in SUMMARIES)
    }
    if not fields:
        raise InputError(
            f"No column of {where(frame)} fits the pattern {pattern!r}. "
            f"Its columns are {listed(frame.columns)}."
        )
    return fields


def loop_columns(frame: pd.DataFrame) -> dict[str, tuple[int, str]]:
    """The loop number and question of each Qualtrics column such as `12_Valence_1`."""
    return {
        column: (int(match[1]), match[2])
        for column in frame
        if (match := _LOOP_COLUMN.fullmatch(column)) and not re.fullmatch(QUALTRICS_EXTRAS, column)
    }


def loop_fields(frame: pd.DataFrame, loop: Sequence[str]) -> Fields:
    """`loop` names the concepts or, beside a concept column, the attributes."""
    columns = loop_columns(frame)
    numbers = sorted({number for number, _ in columns.values()})
    if len(numbers) != len(loop) or len(set(map(name_key, loop))) < len(loop):
        raise InputError(
            f"{where(frame)} has {len(numbers)} loop numbers in columns such as 1_Valence_1, but "
            f"loop lists {len(set(map(name_key, loop)))} different names. List each once, in the "
            'survey\'s order, and name attention checks under checks, such as { "28_*" = 9 }.'
        )
    named = dict(zip(numbers, loop, strict=True))
    if "concept" not in frame:
        return {c: {"concept": named[n], "attribute": q} for c, (n, q) in columns.items()}
    several = len(columns) > len(numbers)
    return {
        column: {"attribute": f"{named[number]} {question}" if several else named[number]}
        for column, (number, question) in columns.items()
    }


def lengthen(frame: pd.DataFrame, fields: Fields, value: str) -> pd.DataFrame:
    """A row for each cell of the columns in `fields`, with the cell in the column `value`."""
    kept = [column for column in _ROW_COLUMNS if column in frame and column not in fields]
    rows, places = np.divmod(np.arange(len(frame) * len(fields)), len(fields))
    labels = pd.DataFrame(fields.values()).map(clean_name).assign(**{WIDE_COLUMN: list(fields)})
    added = {str(name): cells.array.take(places) for name, cells in labels.items()}
    added[value] = pd.array(frame[list(fields)].to_numpy().ravel(), dtype="str")
    return frame[kept].take(rows).assign(**added)
