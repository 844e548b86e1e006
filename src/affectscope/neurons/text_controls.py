"""Control versions of texts: with the concepts' names hidden, or with the words shuffled."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

PLACEHOLDER = "..."
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, kana and Han, which put no spaces between words."""
WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]|[^\s{UNSPACED_SCRIPTS}]+")


def hide_words(texts: Sequence[str], words: Iterable[str]) -> list[str]:
    """Replace each word that begins with one of `words`, in any case: "joy" hides "Joyful" too."""
    longest_first = sorted({word.strip() for word in words} - {""}, key=lambda w: (-len(w), w))
    pattern = re.compile("|".join(map(_build_pattern, longest_first)), re.IGNORECASE)
    return [pattern.sub(PLACEHOLDER, text) for text in texts]


def _build_pattern(word: str) -> str:
    # Letters with no case belong to scripts in which words run together, or take prefixes.
    if unicodedata.category(word[0]) == "Lo":
        return re.escape(word)
    return rf"(?<!\w){re.escape(word)}\w*"


def shuffle_words(text: str, seed: int) -> str:
    """Permute the words of `text` between its spaces, or the characters of an unspaced script."""
    words = WORD.findall(text)
    order = np.random.default_rng([seed, zlib.crc32(text.encode())]).permutation(len(words))
    shuffled = (words[index] for index in order)
    return WORD.sub(lambda _: next(shuffled), text)
