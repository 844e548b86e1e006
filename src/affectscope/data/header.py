"""Finding the header among title rows, and naming the columns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice, zip_longest
from statistics import median_high

from affectscope.data.names import clean_name, column_key, listed, name_key
from affectscope.errors import InputError, did_you_mean

Row = tuple[str, ...]
"""Not a list: the garbage collector skips tuples of text, which speeds up large files."""

SEARCHED_ROWS = 50
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "std")
UNNAMED = "unnamed column "
NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*\s*")
_LEGACY = re.compile(r"V(\d|10)")
_SYNONYMS = {
    "concept": "emotion concepts emotions word term",
    "concept_a": "emotion_a concept_1 emotion_1 item_a item_1 word_a word_1",
    "concept_b": "emotion_b concept_2 emotion_2 item_b item_2 word_b word_2",
    "participant": "participant_id subject subject_id subj rater rater_id respondent "
    "respondent_id response_id prolific_pid prolific_id worker_id annotator annotator_id pid "
    "participant_private_id subject_nr",
    "text": "texts sentence",
    "label": "labels emotion emotions concept concepts",
    "attribute": "item dimension variable feature",
    "value": "rating score response answer",
    "similarity": "rating value score response answer",
    "distance": "dissimilarity",
    "excluded": "exclude",
    "split": "set partition",
}
_key = lru_cache(maxsize=4096)(column_key)


class Expected:
    """The column names that a reader expects, and how a file may spell each."""

    def __init__(self, required: Sequence[str], optional: Sequence[str], given: Mapping[str, str]):
        names = [*required, *optional]
        self.required = required
        self.given = {
            next((name for name in names if _key(ours) in _spellings(name)[:2]), ours): theirs
            for ours, theirs in given.items()
        }
        self.spellings = {name: _spellings(name) for name in names}
        self._known = {key for keys in self.spellings.values() for key in keys}
        self._known |= set(map(_key, given.values()))

    def count_known(self, row: Sequence[str]) -> int:
        """How many cells are expected names; none in a row of numbers, which is data."""
        if 2 * n_numbers(row) >= n_filled(row):
            return 0
        return len(self._known.intersection(_key(cell) for cell in row if len(cell) < 200))

    def rename(self, columns: list[str]) -> list[str]:
        """The columns, with the reader's names in place of the file's."""
        found: dict[str, str] = {}
        for ours, theirs in self.given.items():
            same = [column for column in columns if name_key(column) == name_key(theirs)]
            if same := same or [column for column in columns if _key(column) == _key(theirs)]:
                found[same[0]] = ours
        for ours, keys in self.spellings.items():
            free = {_key(column): column for column in reversed(columns) if column not in found}
            if ours not in self.given and (key := next(filter(free.get, keys), None)):
                found[free[key]] = ours
        taken = set(map(name_key, found.values()))
        return [
            found.get(column, f"{column} (unused)" if name_key(column) in taken else column)
            for column in columns
        ]

    def check(self, columns: Sequence[str], where: str) -> None:
        mapped = [name for name in self.given if name in self.spellings]
        for name in [*mapped, *self.required]:
            if name not in columns:
                raise missing_column(name, self.given.get(name, name), columns, where)


def missing_column(name: str, sought: str, columns: Sequence[str], where: str) -> InputError:
    return InputError(
        f"{where} has no column {sought!r}.{did_you_mean(sought, columns)} Its columns are "
        f"{listed(columns)}. Rename one, or name it in the study file: "
        f'columns = {{ {name} = "..." }}.'
    )


def _spellings(name: str) -> list[str]:
    return [_key(spelling) for spelling in (name, *_SYNONYMS.get(name, "").split())]


def n_filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def n_numbers(cells: Iterable[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def find_header(rows: list[Row], count_known: Callable[[Row], int]) -> tuple[Row, int, int]:
    """The header, its position, and that of the first row below it that may hold data."""
    filled = list(islice((i for i, row in enumerate(rows) if n_filled(row)), SEARCHED_ROWS))
    for rank, i in enumerate(filled):
        if rank and any(cell.startswith('{"ImportId"') for cell in rows[i]):
            return rows[at := filled[max(rank - 2, 0)]], at, i + 1
    wide = [i for i in filled if n_filled(rows[i]) > 1] or filled
    header = max(wide, key=lambda i: (count_known(rows[i]), n_filled(rows[i])))
    usual = median_high(n_filled(rows[i]) for i in wide)
    if not count_known(rows[header]):
        header = next(i for i in wide if n_filled(rows[i]) >= usual - 1)
        if header and n_numbers(rows[header]) and _heads_one_column(rows[header - 1]):
            header -= 1
    if header and _repeats_names(rows[header - 1], rows[header]):
        header -= 1
    below = rows[header + 1] if header + 1 < len(rows) else ()
    if not _repeats_names(rows[header], below):
        return rows[header], header, header + 1
    # Old Qualtrics exports call their own columns V1 to V10, and name them in the second row.
    pairs = zip_longest(rows[header], below[: len(rows[header])], fillvalue="")
    return tuple(b if _LEGACY.fullmatch(a) else a for a, b in pairs), header, header + 2


def _heads_one_column(row: Sequence[str]) -> bool:
    """`,valence` above row names and one column of numbers."""
    return len(row) == 2 and not row[0] and bool(row[1])


def _repeats_names(header: Sequence[str], row: Sequence[str]) -> bool:
    """Qualtrics' second header row, which has `Start Date` below `StartDate`, or once `V8`."""
    fixed = {"startdate", "responseid", "finished", "duration(inseconds)"}
    return any(
        _key(b) in fixed and (_key(a) == _key(b) or _LEGACY.fullmatch(a))
        for a, b in zip(header, row, strict=False)
    )


def column_names(header: Sequence[str]) -> list[str]:
    names = [clean_name(cell) for cell in header]
    return [
        name if name and not re.fullmatch(r"Unnamed: \d+", name) else f"{UNNAMED}{number}"
        for number, name in enumerate(names, 1)
    ]
