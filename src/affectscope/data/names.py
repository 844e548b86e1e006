"""Names as people type them: letter case, stray spaces, a full stop and Unicode form aside."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from affectscope.errors import InputError, did_you_mean

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")
_MOST_LISTED = 12


def clean_name(name: str) -> str:
    """A name without stray spaces, or the apostrophe that keeps `=x` text in a spreadsheet."""
    visible = unicodedata.normalize("NFC", name).translate(_INVISIBLE)
    return _FORMULA_GUARD.sub("", " ".join(visible.split()))


def name_key(name: str) -> str:
    """Equal for two spellings of one name."""
    plain = unicodedata.normalize("NFKC", clean_name(name)).replace("\u2019", "'")
    return (plain.rstrip(".") or plain).casefold()


def text_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or punctuation: one text, to any split."""
    key = name_key(text)
    return key.translate(_LETTERS) or key


class _Letters(dict[int, int | None]):
    def __missing__(self, code: int) -> int | None:
        # Marks stay, since they are the vowels of many scripts.
        return self.setdefault(code, code if unicodedata.category(chr(code))[0] in "LMN" else None)


_LETTERS = _Letters()


def column_key(name: str) -> str:
    """Equal for `concept_a`, `Concept A` and `conceptA`."""
    return re.sub(r"[\s_.\-]", "", name_key(name))


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that fit a pattern in which `*` stands for any characters."""
    expression = re.compile(".*".join(map(re.escape, name_key(pattern).split("*"))))
    return [name for name in names if expression.fullmatch(name_key(name))]


def listed(names: Iterable[str]) -> str:
    """Names for a message: quoted, and cut short when there are many."""
    names = list(names)
    shown = ", ".join(repr(name[:60]) for name in names[:_MOST_LISTED])
    rest = len(names) - _MOST_LISTED
    return f"{shown} and {rest} more" if rest > 0 else shown


def one_spelling(names: pd.Series) -> pd.Series:
    """Every name in its most common spelling."""
    codes, distinct = pd.factorize(names)
    spellings = distinct.tolist()
    keys = [name_key(name) for name in spellings]
    chosen: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        chosen.setdefault(keys[code], clean_name(spellings[code]))
    return pd.Series([chosen[key] for key in keys], dtype=str).take(codes).set_axis(names.index)


def concept_name(aliases: Mapping[str, Sequence[str]], name: str) -> str:
    """The name that an alias stands for. Any other name is kept."""
    key = name_key(name)
    return next((ours for ours in aliases if key in map(name_key, (ours, *aliases[ours]))), name)


def concept_key(aliases: Mapping[str, Sequence[str]], name: str) -> str:
    return name_key(concept_name(aliases, name))


def with_aliases(names: pd.Series, aliases: Mapping[str, Sequence[str]]) -> pd.Series:
    return names.map({name: concept_name(aliases, name) for name in names.unique()})


def as_setting(value: str | Iterable[str]) -> str:
    """A name or a list of names, ready to paste into a study file."""
    return json.dumps(value if isinstance(value, str) else list(value), ensure_ascii=False)


def rows_named(cells: pd.Series, pattern: str) -> np.ndarray:
    return cells.isin(matching(pattern, cells.unique().tolist())).to_numpy()


def match_names(
    names: Iterable[str], reference: Iterable[str], *, where: str, reference_where: str
) -> dict[str, str]:
    """Each name's spelling in `reference`. A name that is absent there is an error."""
    spellings = {name_key(name): name for name in reference}
    keys = {name: name_key(name) for name in dict.fromkeys(names)}
    if absent := [name for name, key in keys.items() if key not in spellings]:
        unmatched = [spellings[key] for key in spellings.keys() - keys.values()]
        raise InputError(
            f"{listed(absent)} {'is' if len(absent) == 1 else 'are'} in {where} but not in "
            f"{reference_where}.{did_you_mean(absent[0], unmatched)} "
            f"The names there are {listed(spellings.values())}."
        )
    return {name: spellings[key] for name, key in keys.items()}
