"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A fault in the user's files or settings. The message names the place and the remedy."""


def did_you_mean(given: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, with a leading space, or nothing."""
    closest = get_close_matches(given, list(choices), n=1)
    return f" Did you mean {closest[0]!r}?" if closest else ""
