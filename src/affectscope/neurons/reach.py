"""Whether a test could have passed at all, and what it would take."""

import math
from typing import NamedTuple, Self

import pandas as pd

from affectscope.page.wording import coefficient, count, level, plural
from affectscope.settings import Inference
from affectscope.stats.permutation import count_refined_draws, simes


def needed_at_floor(smallest_p: float, n_tests: int, alpha: float) -> int:
    """The fewest tests that must have the smallest possible p for any q to reach alpha."""
    return max(1, math.ceil(n_tests * smallest_p / alpha - 1e-9))


def enough_draws(n_tests: float, alpha: float) -> int:
    """The controls or shuffles that let one of the tests pass by itself."""
    return math.ceil(n_tests / alpha - 1e-9) - 1


def small_p(p: float) -> str:
    return coefficient(p, max(3, math.ceil(-math.log10(p) - 0.01)))


class Floor(NamedTuple):
    """The smallest p that a test can give, and what there are too few of."""

    p: float
    n: int
    noun: str
    setting: str = ""
    """The one that gives more, if any does."""

    @classmethod
    def of_controls(cls, table: pd.DataFrame) -> Self | None:
        """None for a table that does not say, such as an older run's."""
        if not {"smallest_p", "n_controls"} <= set(table):
            return None
        n_controls = int(table["n_controls"].min())
        return cls(table["smallest_p"].max(), n_controls, "control mask", "lesions.controls")

    @classmethod
    def of_shuffles(
        cls, n: int, noun: str, inference: Inference, known: float = 0, refined: bool = False
    ) -> Self:
        """When `n` things are shuffled. `known` is a floor found from the data themselves.

        With `refined`, a p near a threshold is recomputed with more shuffles.
        """
        draw_count = count_refined_draws(inference) if refined else inference.permutations
        by_draws, by_orders = 1 / (draw_count + 1), max(1 / math.factorial(n), known)
        if by_orders > by_draws * (1 + 1e-9):
            return cls(by_orders, n, noun)
        return cls(by_draws, draw_count, "shuffle", "inference.permutations")

    @classmethod
    def of_sign_flips(cls, concept_count: int, inference: Inference) -> Self:
        """Flipping every sign leaves the statistic unchanged, so one concept does not count."""
        min_p = 0.5 ** (concept_count - 1)
        return cls.of_shuffles(concept_count, "concept", inference, min_p, refined=True)

    @classmethod
    def of_link(cls, by_size: pd.DataFrame, inference: Inference) -> Self | None:
        """From the table `weight_effect`."""
        tested = by_size.dropna(subset="p")
        if tested.empty:
            return None
        known = simes(tested["smallest_p"]) if "smallest_p" in tested else 0
        return cls.of_shuffles(int(tested["n_attributes"].max()), "attribute", inference, known)

    def obstacle(self, alpha: float, n_tests: int = 1, together: int = 1) -> str:
        """Why `together` of the tests could not pass however large their effects, and what it
        would take. Empty if they could."""
        needed = needed_at_floor(self.p, n_tests, alpha)
        if needed <= together:
            return ""
        outcome = f"so nothing could reach {level(alpha)}"
        if needed <= n_tests:
            outcome = f"so none of the {n_tests} tests could pass unless {needed} did together"
        more = f"more {self.noun}s"
        if self.setting and math.isclose(self.p, 1 / (self.n + 1)):
            more = f"{count(enough_draws(n_tests / together, alpha))} {self.noun}s"
        return (
            f"With {plural(self.n, self.noun)}, p cannot be smaller than {small_p(self.p)}, "
            f"{outcome}. It would take {more}"
            + (f" (the setting {self.setting})." if self.setting else ".")
        )
