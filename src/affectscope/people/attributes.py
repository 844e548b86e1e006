"""Which columns hold ratings. A table that leaves this in doubt is refused, never guessed at."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from affectscope.data.header import UNNAMED
from affectscope.data.names import as_setting, column_key, listed, matching, name_key, one_spelling
from affectscope.data.numbers import holds_numbers, rough_numbers
from affectscope.data.origin import origin, where
from affectscope.errors import InputError, did_you_mean
from affectscope.people.exports import holds_ticked_boxes, own_columns

STRUCTURE = ["participant", "concept", "attribute", "excluded", "task"]
_ABOUT_ROWS = re.compile(
    r"#|no|nr|n|index|row|seed|trial|timestamp|date|exclusionreason|comments?|notes?|remarks?"
)
_ID = re.compile(r"(?i:.*[\s_.\-]p?id)|.*[a-z]I[Dd]")
_ABOUT_PEOPLE = re.compile(r"age|sex|gender|education")
_ABOUT_SESSIONS = re.compile(
    r"session|block|group|condition|list|slot|version|consent|finished|rt(ms)?|(milli)?seconds"
    r"|(reaction|response)time|time(elapsed|taken|spent)|trial(index|number|no|nr)"
    r"|attentioncheck\d*"
)
_MEANS, _SPREADS = {"m", "mean", "avg", "average"}, {"sd", "std", "stdev", "sem", "variance", "rt"}
_BESIDE_THEM = {"se", "var", "ci", "n", "rat"}
"""Words in the names of published norms' columns, such as `V.Mean`, `V.SD` and `V.N`."""
_NO_RATING = "no rating"
ENOUGH = 8
"""So many numbers show what kind a column holds."""


def named_by(setting: str, pattern: str, names: Iterable[str], frame: pd.DataFrame) -> list[str]:
    """The names that a setting's pattern fits. To fit none is an error."""
    names = list(names)
    if found := matching(pattern, names):
        return found
    raise InputError(
        f"The setting {setting} names {pattern!r}, which is not in {where(frame)}."
        f"{did_you_mean(pattern, names)} The names there are {listed(names)}."
    )


def chosen_attributes(names: Iterable[str], frame: pd.DataFrame) -> list[str]:
    """Those of `names` that the settings `attributes` and `ignore` leave."""
    source, names = origin(frame).settings, list(names)
    known = [*names, *origin(frame).written]
    ignored = {name for p in source.ignore for name in named_by("ignore", p, known, frame)}
    named = [name for p in source.attributes for name in named_by("attributes", p, names, frame)]
    return [name for name in dict.fromkeys(named or names) if name not in ignored]


def attribute_columns(frame: pd.DataFrame, studied: Sequence[str] = ()) -> list[str]:
    """The columns of ratings, in a table with a row for each participant and concept.

    `studied` are the study's own attributes, which settle any doubt.
    """
    columns, doubts = sort_columns(frame)
    if keys := set(map(name_key, studied)):
        columns = [c for c in frame if c in columns or (c in doubts and name_key(c) in keys)]
    elif doubts:
        raise InputError(
            f"{where(frame)}: it is unclear which columns hold ratings. "
            f"{' '.join(f'{column!r} {why}.' for column, why in list(doubts.items())[:12])} "
            f"Set attributes = {as_setting(map(str.strip, columns or ['...']))}, and add to that "
            "list only what people rated."
        )
    if not columns:
        raise InputError(
            f"{where(frame)} has no column of ratings, which must be numbers. Its columns are "
            f"{listed(frame.columns.drop('participant'))}. List the right ones under attributes, "
            'and give the numbers of any answers in words: labels = { "agree" = 4, ... }.'
        )
    if unnamed := [column for column in columns if column.startswith(UNNAMED)]:
        raise InputError(f"{where(frame)}: the {unnamed[0]} holds numbers. Name it or delete it.")
    return columns


def sort_columns(frame: pd.DataFrame) -> tuple[list[str], dict[str, str]]:
    """The columns that plainly hold ratings, and those that might, each with its doubt."""
    columns = chosen_attributes(frame.columns.difference(STRUCTURE, sort=False), frame)
    if origin(frame).settings.attributes:
        return columns, {}
    has_people, own = frame["participant"].nunique() > 1, own_columns(frame) | _statistics(columns)
    frame = frame if has_people else frame.drop_duplicates()
    values = {
        column: rough_numbers(frame, column).dropna()
        for column in columns
        if column not in own and holds_answers(frame, column)
        if not (has_people and _ABOUT_SESSIONS.fullmatch(column_key(column)))
        if not holds_ticked_boxes(frame, column)
    }
    if has_people:
        frame = frame.assign(concept=one_spelling(frame["concept"]))
        kinds = {column: _role_among_answers(frame, column, values[column]) for column in values}
    else:
        kinds = _roles_among_means(values)
    kinds = {c: kind for c, kind in kinds.items() if not _counts_rows(frame, c, values[c])}
    if all(kinds.values()) and all(c in own or holds_numbers(frame, c) for c in columns):
        # Nothing else can hold the ratings, so the likeliest columns only look odd by chance.
        likeliest = [column for column in kinds if kinds[column] != _NO_RATING] or kinds
        kinds = {column: "" for column in likeliest if not is_about_session(column)}
    kinds |= _off_the_common_scale({c: values[c] for c in kinds if not kinds[c]}, has_people)
    doubts = {column: kind for column, kind in kinds.items() if kind not in ("", _NO_RATING)}
    return [column for column, kind in kinds.items() if not kind], doubts


def _counts_rows(frame: pd.DataFrame, column: str, values: pd.Series) -> bool:
    """The running number that leads a table, under any name, or none, or R's name for none."""
    position = frame.columns.get_loc(column)
    from_r = column in ("X", "...1") and values.is_unique and not (values % 1).any()
    if position == 0 and (from_r or column.startswith(UNNAMED)):
        return True
    return position < frame.columns.get_loc("concept") and is_running_number(frame, column)


def _roles_among_means(values: dict[str, pd.Series]) -> dict[str, str]:
    """Each column's doubt, or nothing. A few whole ratings may be a ranking by chance."""
    has_decimals = any((cells % 1).any() for cells in values.values())
    means = [column for column in values if _words(column) & _MEANS] or values
    return {column: "is not called a mean" * (column not in means) for column in values} | {
        column: "looks like row numbers"
        for column, cells in values.items()
        if (len(cells) >= ENOUGH or (has_decimals and cells.min() <= 1)) and _is_ranking(cells)
    }


def _role_among_answers(frame: pd.DataFrame, column: str, values: pd.Series) -> str:
    """Empty if the numbers vary as answers do; else `_NO_RATING`, or a doubt."""
    by_person, by_concept = values.groupby(frame["participant"]), values.groupby(frame["concept"])
    rows_each, steps = by_person.size(), by_person.diff().dropna()
    if not steps.any() and (is_about_session(column) or rows_each.median() > 2):
        return _NO_RATING
    if not steps.any() and len(steps) > 2:
        return "has one value for each person"
    if by_concept.nunique().max() == 1 and (n_agreeing := len(values) - by_concept.ngroups) > 2:
        is_item = n_agreeing >= ENOUGH and _is_ranking(by_concept.first())
        return _NO_RATING if is_item or values.nunique() == 1 else "has one value for each concept"
    # A count either starts afresh for each person, or goes on through the table.
    counts = values.nunique() in (rows_each.max(), len(values)) and rows_each.median() > 3
    if counts and len(rows_each) > 1 and all(_is_ranking(own) for _, own in by_person):
        return _NO_RATING if (steps == 1).all() else "looks like the order of the trials"
    if rows_each.median() >= ENOUGH and (steps >= 0).all():
        return "only rises, like the number of a block"
    return ""


def _is_ranking(values: pd.Series) -> bool:
    return bool((np.diff(np.sort(values)) == 1).all())


def _off_the_common_scale(values: dict[str, pd.Series], has_people: bool) -> dict[str, str]:
    """Times, ages, counts and coded groups differ from ratings in size or in their steps."""
    values = {column: cells for column, cells in values.items() if len(cells)}
    is_graded = any(cells.nunique() > 4 for cells in values.values())
    enough = all(len(cells) >= ENOUGH for cells in values.values())

    def kind(cells: pd.Series) -> tuple[bool, bool, bool, bool]:
        """Each mark is one that ratings have less often."""
        size, whole = cells.abs().quantile(0.75), (cells % 1 == 0).mean()
        odd_steps = whole < 0.5 if has_people else whole == 1
        binary = enough and is_graded and has_people and cells.nunique() <= 2
        return size > 100, binary, odd_steps and enough, size > 11 and has_people

    kinds = {column: kind(cells) for column, cells in values.items()}
    counts = Counter(kinds.values())
    usual = min(
        counts, key=lambda one: (one[: 2 if has_people else 3], -counts[one], one), default=None
    )
    return {
        column: f"has {cells.nunique()} values from {cells.min():g} to {cells.max():g}, of another "
        "kind than the rest"
        for column, cells in values.items()
        if kinds[column] != usual
    }


def _words(column: str) -> set[str]:
    return set(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column)))


def _statistics(columns: list[str]) -> set[str]:
    """Figures about the ratings, such as their spread and their number."""
    marks = _SPREADS
    if any(_words(column) & (_MEANS | _SPREADS - {"rt"}) for column in columns):
        marks = _SPREADS | _BESIDE_THEM
    run_together = [
        c for c in columns if c.endswith("sd") and len(matching(f"{c[:-2]}*", columns)) > 1
    ]
    return {*run_together, *(column for column in columns if _words(column) & marks)}


def holds_answers(frame: pd.DataFrame, column: str) -> bool:
    """A column of numbers, even with some slips among them, that is not an id."""
    if _ABOUT_ROWS.fullmatch(column_key(column)) or holds_ids(column):
        return False
    return holds_numbers(frame, column)


def holds_ids(column: str) -> bool:
    return column_key(column) in ("id", "participant") or bool(_ID.fullmatch(column))


def is_about_session(column: str) -> bool:
    key = column_key(column)
    return bool(_ABOUT_PEOPLE.fullmatch(key) or _ABOUT_SESSIONS.fullmatch(key))


def is_running_number(frame: pd.DataFrame, column: str) -> bool:
    return len(frame) > 4 and bool(np.mean(np.diff(rough_numbers(frame, column)) == 1) > 0.8)
