"""What the paper printed."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any


@cache
def printed() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("paper.toml").read_text(encoding="utf-8"))


def main_size(sizes: Iterable[int]) -> int:
    """The lesion size nearest to that of the paper's main figures."""
    return int(min(sizes, key=lambda size: abs(size - printed()["main_size"])))
