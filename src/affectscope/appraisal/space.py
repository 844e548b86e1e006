"""Blocks of features, put on one scale and joined."""

from collections.abc import Iterable, Mapping

import numpy as np

Blocks = Mapping[str, np.ndarray]
"""Arrays [story, feature] by name. Those of a feature space are called `SPACE.PART`."""

RATED = "appraisals"
"""The only block that may have gaps, which are NaN."""
NAME_SCORES = ".names"
"""Ends the name of a block that holds a language model's score for each emotion's name."""
VARIANCE_FLOOR = 1e-3
"""A share of the block's mean variance, so that a nearly constant feature cannot dominate."""


def take(blocks: Blocks, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: block[rows] for name, block in blocks.items()}


def blocks_of(blocks: Iterable[str], spaces: Iterable[str]) -> list[str]:
    """The names of the blocks that belong to these feature spaces."""
    prefixes = tuple(f"{space}." for space in spaces)
    return [name for name in blocks if name.startswith(prefixes)]


def states_of(blocks: Iterable[str], spaces: Iterable[str]) -> list[str]:
    """`blocks_of`, without the scores of emotions' names."""
    return [name for name in blocks_of(blocks, spaces) if not name.endswith(NAME_SCORES)]


def spreads(rated: np.ndarray) -> np.ndarray:
    """Each appraisal's standard deviation, safe to divide by."""
    return np.maximum(np.nanstd(rated, axis=0), 1e-9)


def centre(rated: np.ndarray) -> np.ndarray:
    """Each appraisal's mean over the stories that have a rating of it."""
    return np.nanmean(rated, axis=0)


class Space:
    """Standardises each feature, and gives each group of blocks an equal share of a variance of 1.

    Means and scales come from the stories that it is made with, and from no others. A gap gets
    that mean.
    """

    def __init__(self, blocks: Blocks, *groups: Iterable[str]) -> None:
        self._scaling = {}
        for group in map(list, groups):
            for name in group:
                block = np.asarray(blocks[name], np.float64)
                variance = np.nanvar(block, axis=0)
                share = 1 / (len(groups) * len(group) * block.shape[1])
                floored = variance + (VARIANCE_FLOOR * variance.mean() or 1.0)
                self._scaling[name] = centre(block), np.sqrt(share / floored)

    def __call__(self, blocks: Blocks) -> np.ndarray:
        scaled = [(blocks[name] - mean) * scale for name, (mean, scale) in self._scaling.items()]
        points = np.hstack(scaled)
        points[np.isnan(points)] = 0
        return points
