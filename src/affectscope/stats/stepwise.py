"""Stepwise selection of the attributes that the kernels predict distinctly from one another."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from affectscope.settings import Inference
from affectscope.stats.decoding import DecodingTest


class Selection(NamedTuple):
    selected: list[int]
    r: np.ndarray
    """[attribute, layer]: held-out r beyond the other selected attributes."""
    p: np.ndarray
    """[attribute]: corrected for the choice of attribute and layer."""


def select_distinct_attributes(
    kernels: np.ndarray, scores: np.ndarray, preferred: Sequence[int], inference: Inference
) -> Selection:
    """Select columns of `scores` [concept, attribute] by forward steps with backward elimination.

    Each step adds one attribute that passes beyond those selected: the first of `preferred` that
    passes, or else the best. An attribute that then no longer passes beyond the others is removed,
    so a correlate that entered before the true attribute is not counted beside it.
    """

    @cache
    def test_beyond(given: frozenset[int]) -> tuple[np.ndarray, np.ndarray]:
        test = DecodingTest(kernels, scores, scores[:, sorted(given)], inference)
        return test.r, test.compute_familywise_p_values()

    def test_beyond_others(selected: list[int]) -> Selection:
        r, p = (values.copy() for values in test_beyond(frozenset(selected)))
        for attribute in selected:
            other_r, other_p = test_beyond(frozenset(selected) - {attribute})
            r[attribute] = other_r[attribute]
            p[attribute] = other_p[attribute]
        return Selection(selected, r, p)

    state = test_beyond_others([])
    visited: set[frozenset[int]] = set()
    while True:
        passing = [int(index) for index in np.flatnonzero(state.p <= inference.alpha)]
        candidates = [index for index in passing if index not in state.selected]
        if not candidates or frozenset(state.selected) in visited:
            break
        visited.add(frozenset(state.selected))
        best = max(candidates, key=lambda index: state.r[index].max())
        added = next((index for index in preferred if index in candidates), best)
        state = test_beyond_others([*state.selected, added])
        while failing := [i for i in state.selected if not state.p[i] <= inference.alpha]:
            removed = min(failing, key=lambda index: state.r[index].max())
            state = test_beyond_others([i for i in state.selected if i != removed])
    # Only a cycle leaves an attribute that passes unselected, and then its status is undecided.
    state.p[candidates] = np.nan
    return state
