"""Text cells as numbers, with decimal points or commas and codes for no answer."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from affectscope.data.names import as_setting, name_key
from affectscope.data.origin import origin, refuse

NO_ANSWER = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", "none", "undefined"),
    *(".", "-", "\u2013", "\u2014"),
)
_PLAIN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_STARTS_AS_NUMBER = r"[+-]?[.,]?[0-9][0-9,]*\.?[0-9,]*(?:e[+-]?[0-9]+)?(?:$|[ %(=]|-[a-z]|/[0-9]+$)"
_EITHER_WAY = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_POINT, _WORDS = r"(?P<number>[+-]?[0-9]{1,3})", r"(?P<label>[^\W\d]{2}\D*?)"
_LABELLED = [
    re.compile(r"(?P<number>-?[0-9.]+) = (?P<label>.+)", re.DOTALL),
    re.compile(rf"\(?{_POINT}[\s\-\u2013\u2014=:.()]+{_WORDS}\)?"),
    re.compile(rf"{_WORDS}(?:\s*[=(]|[\s:\-\u2013\u2014]*\s)\s*{_POINT}\)?"),
]
"""As in `7 - strongly agree`, `7 (strongly agree)` and `strongly agree (7)`."""
_OFF_SCALE = re.compile(
    r".*(applicable|n.t (know|apply|say)|prefer not|rather not|no (answer|opinion|response)"
    r"|refused|missing|skipped|keine angabe|weiss nicht).*|n/?a"
)
_TWO_READINGS = (
    'may have a decimal mark or a thousands separator. Set decimal = "." or decimal = "," for this '
    "table in the study file"
)
_BOXES_OR_NUMBER = 'may list ticked boxes. If so, set ignore = ["{}"]; for a number, decimal = ","'


def numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    """A column of `read_table` as floats, NaN for no answer. Any other text is an error."""
    codes, cells = _distinct(frame, column)
    plain = _with_decimal_point(frame, column, codes, cells)
    readable = plain.str.fullmatch(_PLAIN).to_numpy(bool)
    values = np.full(len(cells), np.nan)
    values[readable] = np.array(plain[readable].tolist(), dtype=float)
    if (wrong := (cells != "").to_numpy() & ~np.isfinite(values)).any():
        cell = as_setting(frame[column].iloc[wrong[codes].argmax()][:60])
        fault = (
            "is not a number. Correct it; or, if it is a point of the scale, give its number: "
            f'labels = {{ {cell} = ... }}; or, only if it means "no answer", set missing = [{cell}]'
        )
        refuse(frame, wrong[codes], fault, column)
    return pd.Series(values[codes], index=frame.index, name=column)


def rough_numbers(frame: pd.DataFrame, column: str) -> pd.Series:
    """What a column's numbers are like, before it is known to hold any. NaN for any other cell."""
    codes, cells = _distinct(frame, column)
    values = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").to_numpy(float)
    return pd.Series(values[codes], frame.index)


def is_answered(frame: pd.DataFrame, column: str) -> np.ndarray:
    codes, cells = _distinct(frame, column)
    return (cells != "").to_numpy()[codes]


def holds_numbers(frame: pd.DataFrame, column: str) -> bool:
    """Even with slips among them, or with one word in most of the rows."""
    codes, cells = _distinct(frame, column)
    answered, numeric = (cells != "").to_numpy(), cells.str.match(_STARTS_AS_NUMBER).to_numpy(bool)
    by_row = 0 < numeric[codes].sum() >= 0.3 * answered[codes].sum()
    return bool(by_row or 2 * numeric.sum() > answered.sum())


def is_code(cells: pd.Series, codes: Iterable[str]) -> np.ndarray:
    """Which cells hold one of the codes.

    -99 equals -99.0, 1 equals `true` and `yes`, and `9 - extremely` is both 9 and `extremely`.
    """
    wanted = {_code_key(code) for code in codes}
    if not wanted:
        return np.zeros(len(cells), bool)
    positions, distinct = pd.factorize(cells)
    found = np.zeros(len(distinct), bool)
    plain = np.asarray(distinct.str.fullmatch(_PLAIN), bool)
    found[plain] = [float(cell) in wanted for cell in distinct[plain].tolist()]
    others = distinct[~plain].tolist()
    parts = _labelled(others)
    found[~plain] = [
        not wanted.isdisjoint(map(_code_key, (cell, *parts.get(cell, ())))) for cell in others
    ]
    return found[positions]


def _code_key(cell: str) -> str | float:
    key = name_key(cell).replace("\u2212", "-")
    number = _TRUTH.get(key, key).replace(",", ".")
    return float(number) if re.fullmatch(_PLAIN, number) else key


def _labelled(cells: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The number and label of each cell that has both. In `5 min` and `7 min`, it is a unit."""
    parts = {
        cell: (match["number"], match["label"])
        for cell in cells
        if (match := next(filter(None, (form.fullmatch(cell[:200]) for form in _LABELLED)), None))
    }
    uses = Counter(label for _, label in set(parts.values()))
    return {cell: pair for cell, pair in parts.items() if uses[pair[1]] == 1 or " = " in cell}


def _distinct(frame: pd.DataFrame, column: str) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the distinct cells, and those without labels; "" for no answer."""
    settings = origin(frame).settings
    codes, distinct = pd.factorize(frame[column])
    cells = pd.Series(distinct, dtype=str).str.normalize("NFKC").str.lower()
    cells = cells.str.replace("\u2212", "-").str.removeprefix("'")
    cells = cells.mask(cells.isin(NO_ANSWER).to_numpy() | is_code(cells, settings.missing), "")
    for label, number in settings.labels.items():
        cells = cells.mask(is_code(cells, [label]), f"{number:g}")
    points = {
        cell: number
        for cell, (number, label) in _labelled(cells[~cells.str.fullmatch(_PLAIN)].tolist()).items()
        if not _OFF_SCALE.fullmatch(name_key(label))
    }
    return codes, cells.map(lambda cell: points.get(cell, cell)) if points else cells


def _with_decimal_point(
    frame: pd.DataFrame, column: str, codes: np.ndarray, cells: pd.Series
) -> pd.Series:
    if decimal := origin(frame).settings.decimal:
        thousands = "," if decimal == "." else "."
        grouped = rf"[+-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]+)?"
        cells = cells.mask(cells.str.fullmatch(grouped), cells.str.replace(thousands, ""))
    else:
        refuse(frame, _doubtful(frame, cells)[codes], _TWO_READINGS, column)
        if "," in origin(frame).delimiters:
            refuse(frame, _ticked_boxes(cells)[codes], _BOXES_OR_NUMBER.format(column), column)
    return cells.str.replace(",", ".")


def _ticked_boxes(cells: pd.Series) -> np.ndarray:
    """The cells with commas, if all are rising lists such as `1,2`."""
    has_comma = cells.str.contains(",").to_numpy(bool)
    lists = [cell.split(",") for cell in cells[has_comma]]
    if not all(re.fullmatch("[1-9][0-9]?", box) for boxes in lists for box in boxes):
        return has_comma & False
    return has_comma & all(int(a) < int(b) for boxes in lists for a, b in pairwise(boxes))


def _doubtful(frame: pd.DataFrame, cells: pd.Series) -> np.ndarray:
    """Cells such as 1,234 whose mark the rest of the table does not show to be decimal."""
    either_way = cells.str.fullmatch(_EITHER_WAY).to_numpy(bool)
    if not either_way.any():
        return either_way
    has_comma = cells.str.contains(",").to_numpy(bool)
    semicolons = ";" in origin(frame).delimiters
    plain_file = not semicolons and not has_comma.any()
    if plain_file and _shows_decimal(cells, "."):
        return np.zeros(len(cells), bool)
    everything = pd.concat([frame[column] for column in frame.select_dtypes(exclude="number")])
    points, commas = (_shows_decimal(everything, mark) for mark in ".,")
    if semicolons:
        commas_are_decimal = commas or not points
        has_hundreds = cells.str.fullmatch("[0-9]{3}").any()
        points_are_decimal = not commas and (points or not has_hundreds)
    else:
        commas_are_decimal, points_are_decimal = commas and not points, points or not commas
    return either_way & ~np.where(has_comma, commas_are_decimal, points_are_decimal)


def _shows_decimal(cells: pd.Series, mark: str) -> bool:
    fractions = cells[cells.str.fullmatch(f"[+-]?[0-9]*[{mark}][0-9]+")]
    return not fractions.str.fullmatch(_EITHER_WAY).all()
