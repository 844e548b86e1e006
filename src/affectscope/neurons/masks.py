"""Which neurons each lesion takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from affectscope.data.names import name_key
from affectscope.errors import InputError
from affectscope.neurons.reach import enough_draws
from affectscope.neurons.rsa import neuron_taus, top_neurons
from affectscope.neurons.settings import Lesions

SHUFFLES_AT_ONCE = 64
MIN_CONTROLS = 39
EARLY_LAYERS = 1 / 6


@dataclass(frozen=True)
class Mask:
    condition: str
    """`selective`, `control` or `least related`."""
    attribute: str
    """For a control, the attribute that was shuffled, if any."""
    number: int
    neurons: np.ndarray

    @property
    def name(self) -> str:
        return f"{self.condition.replace(' ', '-')}-{len(self.neurons)}-{self.number}"


def mask_sizes(lesions: Lesions, n_neurons: int) -> list[int]:
    sizes = [max(1, round(size * n_neurons)) if size < 1 else int(size) for size in lesions.sizes]
    if max(sizes) > n_neurons - spared_count(lesions, n_neurons):
        raise InputError(
            f"lesions.sizes asks for {max(sizes):,} neurons, but the model has {n_neurons:,}. "
            "Give a smaller count, or a share such as 0.1."
        )
    return list(dict.fromkeys(sizes))


def count_control_masks(lesions: Lesions, attribute_count: int, alpha: float) -> int:
    return lesions.controls or max(enough_draws(attribute_count, alpha), MIN_CONTROLS)


def spared_count(lesions: Lesions, n_neurons: int) -> int:
    return round(lesions.spare * n_neurons)


def choose_masks(
    activations: xr.DataArray,
    scores: pd.DataFrame,
    magnitude: np.ndarray,
    lesions: Lesions,
    least_related: bool = False,
    alpha: float = 0.05,
) -> list[Mask]:
    """For each size, a selective mask for each attribute, and the controls."""
    sizes = mask_sizes(lesions, len(magnitude))
    spared = np.argsort(-magnitude, kind="stable")[: spared_count(lesions, len(magnitude))]
    scores = scores.loc[sorted(scores.index, key=name_key), sorted(scores.columns, key=name_key)]

    def best(condition: str, attribute: str, number: int, merit: np.ndarray) -> list[Mask]:
        merit = merit.astype(float)
        merit[spared] = np.nan
        ranked = top_neurons(merit, max(sizes)).astype(np.int32)
        if len(ranked) < max(sizes):
            raise InputError(
                f"Only {len(ranked):,} neurons differ between the concepts' prompts, and "
                f"lesions.sizes asks for {max(sizes):,}. Tune for longer, or lesion fewer."
            )
        return [Mask(condition, attribute, number, ranked[:size]) for size in sizes]

    masks = []
    for number, tau in enumerate(neuron_taus(activations, scores).to_numpy()):
        masks += best("selective", scores.columns[number], number, tau)
        if least_related:
            masks += best("least related", scores.columns[number], number, -np.abs(tau))
    control_count = count_control_masks(lesions, scores.shape[1], alpha)
    for first in range(0, control_count, SHUFFLES_AT_ONCE):
        numbers = range(first, min(first + SHUFFLES_AT_ONCE, control_count))
        for number, (attribute, merit) in zip(
            numbers, _control_merits(activations, scores, lesions, numbers), strict=True
        ):
            masks += best("control", attribute, number, merit)
    return masks


def _control_merits(
    activations: xr.DataArray, scores: pd.DataFrame, lesions: Lesions, numbers: range
) -> list[tuple[str, np.ndarray]]:
    """Each control has a generator of its own, so adding controls leaves the others as they are."""
    generators = [np.random.default_rng([lesions.seed, number]) for number in numbers]
    if lesions.control == "uniform":
        return [("", generator.random(activations.sizes["neuron"])) for generator in generators]
    attributes = [scores.columns[number % scores.shape[1]] for number in numbers]
    shuffled = {
        str(number): generator.permutation(scores[attribute].to_numpy())
        for number, generator, attribute in zip(numbers, generators, attributes, strict=True)
    }
    taus = neuron_taus(activations, pd.DataFrame(shuffled, index=scores.index))
    return list(zip(attributes, taus.to_numpy(), strict=True))


def mask_covariates(masks: Sequence[Mask], magnitude: np.ndarray, n_layers: int) -> pd.DataFrame:
    """Where each mask lies and how much its neurons write, for the test to adjust for."""
    layer = np.arange(len(magnitude)) * n_layers // len(magnitude)
    return pd.DataFrame(
        {
            "mask": mask.name,
            "depth": layer[mask.neurons].mean() / max(n_layers - 1, 1),
            "early_share": (layer[mask.neurons] < EARLY_LAYERS * n_layers).mean(),
            "log_magnitude": np.log(magnitude[mask.neurons].sum()),
        }
        for mask in masks
    )
