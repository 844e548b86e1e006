"""Numbers and lists as a psychology journal prints them."""

import math
from collections.abc import Iterable

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


def number(value: float, digits: int = 2) -> str:
    """1,234.57, with a true minus sign and no negative zero."""
    if not math.isfinite(value):
        return MISSING
    return f"{value:z,.{digits}f}".replace("-", MINUS)


def count(value: float) -> str:
    return number(value, 0)


def coefficient(value: float, digits: int = 2) -> str:
    """A value that cannot exceed 1, without its leading zero: .47."""
    text = number(value, digits)
    return text.replace("0.", ".", 1) if text.lstrip(MINUS).startswith("0.") else text


def fine(value: float) -> str:
    return coefficient(value, 3)


def percent(share: float, digits: int = 1) -> str:
    return f"{number(100 * share, digits)}%" if math.isfinite(share) else MISSING


def points(difference: float) -> str:
    """A difference between shares, in percentage points, without the unit."""
    return number(100 * difference, 1)


def level(alpha: float) -> str:
    """A significance level as it was set: .05."""
    return f"{alpha:g}".removeprefix("0")


def p_number(p: float) -> str:
    """.027 or < .001, with a further digit where rounding would land on a usual threshold."""
    if p < 0.001:
        return "< .001"
    hides_side = round(p, 3) in (0.01, 0.05) and not math.isclose(p, round(p, 3))
    return coefficient(p, 4 if hides_side else 3)


def p_value(p: float, symbol: str = "p") -> str:
    """p = .027, or p < .001."""
    if math.isnan(p):
        return f"{symbol} not available"
    return f"{symbol} {p_number(p)}" if p < 0.001 else f"{symbol} = {p_number(p)}"


def plural(n: float, noun: str, nouns: str = "") -> str:
    """1 seed, 2 seeds."""
    return f"{count(n)} {noun if n == 1 else nouns or noun + 's'}"


def listing(names: Iterable[object], most: int = 12) -> str:
    """a, b and c; past `most` names, a count of the rest."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} others"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def sentences(*parts: str) -> str:
    """The parts that are not empty, as one paragraph."""
    return " ".join(part for part in parts if part)
