"""Sentences about significance tests."""

import pandas as pd

from affectscope.neurons.reach import Floor, enough_draws, needed_at_floor, small_p
from affectscope.page.blocks import Caution
from affectscope.page.results import Column, Name
from affectscope.page.wording import (
    count,
    level,
    listing,
    p_value,
    percent,
    plural,
    sentences,
)

UNADJUSTED = "Nothing is held constant here, so correlated attributes share one result."


def passing(
    table: pd.DataFrame, alpha: float, column: str = "q", unit: str = "attribute"
) -> list[str]:
    return list(table.loc[table[column] <= alpha, unit].unique())


def verdict(
    table: pd.DataFrame,
    claim: str,
    alpha: float,
    unit: str = "attribute",
    floor: Floor | None = None,
    weakness: str = "",
) -> str:
    """For which rows of a table with `p` and `q` there is evidence that `claim` holds.

    Finding none says nothing if a row could not have passed by itself. A table of lesions holds
    its own `floor`. Nor does it say anything if the measurements have a `weakness`.
    """
    tested = table.dropna(subset="q")
    if tested.empty:
        return f"Whether {claim} could not be tested."
    untested = table.loc[table["q"].isna(), unit]
    rest = f"No test was possible for {listing(untested)}." if len(untested) else ""
    found = passing(tested, alpha, "q", unit)
    floor = floor or Floor.of_controls(tested)
    obstacle = floor.obstacle(alpha, len(tested)) if floor and not found else ""
    if not (found or obstacle):
        obstacle = weakness
    if len(tested) == 1 and not obstacle:
        name, p = tested[unit].iloc[0], tested["p"].iloc[0]
        return sentences(
            f"For {name}, there is {evidence(p, alpha)} that {claim} ({p_value(p)}).", rest
        )
    everyone, passed = plural(len(tested), unit), f"q ≤ {level(alpha)}"
    if obstacle:
        main = cannot_tell(claim, obstacle)
    elif not found:
        smallest = p_value(tested["q"].min(), "q")
        main = (
            f"There is no evidence, for any of the {everyone}, that {claim} (smallest {smallest})."
        )
    elif len(found) == len(tested):
        main = f"For all {everyone}, there is evidence that {claim} ({passed})."
    else:
        main = (
            f"For {len(found)} of {everyone} ({listing(found)}), there is evidence that {claim} "
            f"({passed})."
        )
    leads = [name for name in passing(tested, alpha, "p", unit) if name not in found]
    unproven = (
        f"Without correction for {len(tested)} tests, {listing(leads)} would "
        f"pass{' too' * bool(found)}."
    )
    return sentences(main, unproven if leads else "", rest)


def evidence(p: float, alpha: float) -> str:
    return "evidence" if p <= alpha else "no evidence"


def cannot_tell(claim: str, obstacle: str) -> str:
    return f"This run cannot tell whether {claim}. {obstacle}"


def resolution(draws: int, noun: str, n_tests: int, alpha: float) -> str:
    """How small a p the controls or shuffles allow, and what that means for q."""
    floor = 1 / (draws + 1)
    needed = needed_at_floor(floor, n_tests, alpha)
    start = (
        f"With {plural(draws, noun)}, p cannot be smaller than 1/{count(draws + 1)} "
        f"({small_p(floor)})"
    )
    if needed > n_tests:
        return f"{start}, so neither p nor q could reach {level(alpha)}, however large the effect."
    if needed > 1:
        some = "all" if needed == n_tests else f"at least {needed} of the"
        return (
            f"{start}, so q could reach {level(alpha)} only if {some} "
            f"{n_tests} attributes showed an effect together."
        )
    return f"{start}, which lets a single attribute reach q ≤ {level(alpha)}."


def too_few(
    draws: int, noun: str, setting: str, table: pd.DataFrame, alpha: float
) -> Caution | None:
    """A warning, if a test found nothing and a lone effect could not have been found."""
    n_tests = int(table["q"].notna().sum())
    if passing(table, alpha) or needed_at_floor(1 / (draws + 1), n_tests, alpha) == 1:
        return None
    enough = enough_draws(n_tests, alpha)
    return Caution(
        f"Too few {noun}s to rule out an effect",
        f"{resolution(draws, noun, n_tests, alpha)} So the run cannot tell. "
        f"For one attribute to pass by itself, it would take {count(enough)} (the setting "
        f"{setting}).",
    )


def interval_level(table: pd.DataFrame) -> str:
    """90%, or 87% to 90% where the rows differ."""
    levels = table["ci_level"].dropna()
    ends = [percent(levels.min(), 0), percent(levels.max(), 0)]
    return " to ".join(dict.fromkeys(ends))


def effect_columns(source: Name, n_sizes: int) -> dict[str, Column]:
    names = "attribute concept n_neurons selective_accuracy drop ci_low ci_high p q p_any_size"
    shown = {*source.columns} - ({"n_neurons", "p_any_size"} if n_sizes == 1 else set())
    return {n: source.columns[n] for n in [*names.split(), "auc_drop", "answer_rate"] if n in shown}
