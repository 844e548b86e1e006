"""Whether the model needs an attribute: which interventions and controls are made.

Directions and masks come from two folds of the concepts, and act on the texts of the third. Without
that, pushing along any ratings at all would move the answers along those ratings.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from affectscope.data.activations import label_activations
from affectscope.data.names import name_key
from affectscope.neurons.geometry import States, places
from affectscope.neurons.reach import enough_draws
from affectscope.neurons.rsa import neuron_taus, top_neurons
from affectscope.neurons.settings import Interventions
from affectscope.running.shards import digest
from affectscope.stats.covariates import (
    MIN_RESIDUAL_FRACTION,
    build_residual_maker,
    compute_residual_fraction,
    draw_signs,
    flip_residuals,
    standardize,
)

FOLDS = 3
FEWEST_CONCEPTS = 2 * FOLDS
FEWEST_CONTROLS = 99
MASKS_AT_ONCE = 64
INTACT, DOSES = "intact", "doses"


def get_primary_method(methods: Collection[str]) -> str | None:
    """Return the method that decides whether an attribute is needed. Steering cannot show that."""
    return next((method for method in ("erase", "lesion") if method in methods), None)


def _count_controls(settings: Interventions, attribute_count: int, alpha: float) -> int:
    return settings.controls or max(enough_draws(attribute_count, alpha), FEWEST_CONTROLS)


@dataclass(frozen=True)
class Fold:
    concepts: np.ndarray
    """Those held out. Only their texts and their names count."""
    others: np.ndarray
    texts: np.ndarray
    truth: np.ndarray
    """Each text's concept, as a place in `concepts`."""


@dataclass(frozen=True)
class Design:
    attributes: list[str]
    ratings: np.ndarray
    """Standardised, [condition, concept]: the attributes, then the controls' shuffles of them."""
    folds: list[Fold]
    settings: Interventions
    covariates: np.ndarray | None = None
    """[concept, k] in a conditional design, whose `ratings` are residuals and their sign flips."""

    @classmethod
    def of(
        cls,
        scores: pd.DataFrame,
        concepts: list[str],
        texts: list[np.ndarray],
        settings: Interventions,
        alpha: float,
    ) -> "Design":
        """`texts` has each concept's test texts. Nothing here depends on the model."""
        scores = scores.iloc[places(concepts, scores.index)][sorted(scores, key=name_key)]
        real = ((scores - scores.mean()) / scores.std(ddof=0)).to_numpy(float).T
        count = _count_controls(settings, len(real), alpha)
        controls = [
            np.random.default_rng([settings.seed, number]).permutation(real[number % len(real)])
            for number in range(count)
        ]
        folds, deals = [], min(settings.deals, max(map(len, texts)))
        for deal in range(deals):
            order = np.random.default_rng([settings.seed, deal, FOLDS]).permutation(len(concepts))
            for held in (np.sort(order[fold::FOLDS]) for fold in range(FOLDS)):
                # A concept with fewer texts than there are deals uses its texts again.
                own = [texts[concept][deal % len(texts[concept]) :: deals] for concept in held]
                truth = np.repeat(np.arange(len(held)), [len(part) for part in own])
                folds.append(Fold(held, np.setdiff1d(order, held), np.concatenate(own), truth))
        return cls(list(scores), np.vstack([real, *controls]), folds, settings)

    def condition_on(self, covariates: Sequence[str], alpha: float) -> "Design | None":
        """Return the primary method's design beyond `covariates`, or None if it cannot be tested.

        Every fold must keep at least one dimension after an intercept and the covariates.
        """
        method = get_primary_method(self.settings.methods)
        min_fold_size = min(len(fold.concepts) for fold in self.folds)
        if not (method and covariates and min_fold_size >= len(covariates) + 2):
            return None
        scores = self.ratings[: len(self.attributes)].T
        covariate_scores = scores[:, np.isin(self.attributes, covariates)]
        residual_maker = build_residual_maker(covariate_scores)
        fractions = compute_residual_fraction(scores, residual_maker)
        tested = np.flatnonzero(fractions > MIN_RESIDUAL_FRACTION)
        if not len(tested):
            return None
        concept_count = len(scores)
        control_count = _count_controls(self.settings, len(tested), alpha)
        seeds = ([self.settings.seed, index] for index in range(control_count))
        signs = np.vstack([draw_signs(1, concept_count, seed) for seed in seeds])
        controls = np.empty_like(signs)
        for offset, attribute in enumerate(tested):
            rows = slice(offset, None, len(tested))
            controls[rows] = flip_residuals(
                scores[:, attribute], residual_maker, signs[rows], groups=np.arange(concept_count)
            )
        ratings = np.vstack([scores[:, tested].T @ residual_maker, controls])
        return replace(
            self,
            attributes=[self.attributes[index] for index in tested],
            ratings=standardize(ratings.T).T,
            settings=self.settings.model_copy(update={"methods": [method]}),
            covariates=covariate_scores,
        )

    def residualize(self, ratings: np.ndarray, concepts: np.ndarray) -> np.ndarray:
        """Return `ratings[:, concepts]` less their mean and the covariates' fit among those."""
        selected = ratings[:, concepts]
        if self.covariates is None:
            return selected - selected.mean(axis=1, keepdims=True)
        return selected @ build_residual_maker(self.covariates[concepts])

    def get_fitting_ratings(self, fold: Fold) -> np.ndarray:
        """Return the ratings [condition, concept] from which `fold`'s interventions are fitted."""
        ratings = self.ratings.copy()
        if self.covariates is not None:
            ratings[:, fold.others] = self.residualize(ratings, fold.others)
        return ratings

    def qualify_name(self, name: str) -> str:
        """Return the name of one of this design's stages or arrays."""
        return name if self.covariates is None else f"conditional-{name}"

    @property
    def condition_names(self) -> list[str]:
        return [*self.settings.methods, *([DOSES] if self.doses else [])]

    @property
    def n_controls(self) -> int:
        return len(self.ratings) - len(self.attributes)

    @property
    def n_texts(self) -> int:
        return len(np.unique(np.concatenate([fold.texts for fold in self.folds])))

    @property
    def identity(self) -> dict[str, Any]:
        folds = [fold.concepts for fold in self.folds]
        identity = {"ratings": digest(self.ratings), "folds": folds, "settings": self.settings}
        if self.covariates is not None:
            identity["covariates"] = digest(self.covariates)
        return identity

    def facts(self, n_layers: int) -> dict[str, Any]:
        layers = {method: self.layers(method, n_layers) for method in self.settings.methods}
        return {
            "layers": {method: [own[0], own[-1]] for method, own in layers.items()},
            "n_intervention_texts": self.n_texts,
            "n_folds": len(self.folds),
        }

    def summary(self, alpha: float) -> str:
        scope = "" if self.covariates is None else " beyond the covariates"
        return (
            f"Interventions ({', '.join(self.settings.methods)}){scope} on {self.n_texts:,} texts, "
            f"with {self.n_controls:,} controls each; a lone effect needs "
            f"{enough_draws(len(self.attributes), alpha):,} to survive correction."
        )

    @property
    def doses(self) -> list[float]:
        steered = "steer" in self.settings.methods
        return [dose for dose in self.settings.doses if dose not in (0, 1) and steered]

    def layers(self, method: str, n_layers: int) -> range:
        steer = max(round(self.settings.steer_depth * n_layers), 1)
        low, high = (round(depth * n_layers) for depth in self.settings.erase_depth)
        low = min(low, n_layers - 1)
        return {
            "erase": range(low, max(high, low + 1)),
            "steer": range(steer - 1, steer),
            "lesion": range(int(self.settings.lesion_depth * n_layers), n_layers),
        }[method]

    def masks(self, neurons: States, fold: Fold) -> np.ndarray:
        """[condition, count]: the neurons that best mirror each condition's ratings elsewhere."""
        _, n_layers, _, width = neurons.vectors.shape
        first = self.layers("lesion", n_layers).start
        values = neurons.vectors[:, first:, fold.others].transpose(2, 0, 1, 3)
        names = [neurons.concepts[concept] for concept in fold.others]
        seeds = range(values.shape[1])
        activations = label_activations(values.reshape(len(names), len(seeds), -1), names, seeds, 1)
        count, masks = max(round(self.settings.lesion_share * n_layers * width), 1), []
        ratings = self.get_fitting_ratings(fold)
        for start in range(0, len(ratings), MASKS_AT_ONCE):
            block = ratings[start : start + MASKS_AT_ONCE, fold.others]
            # Ratings that are all equal in these folds prefer no neuron.
            taus = np.zeros((len(block), activations.sizes["neuron"]))
            if (varied := np.ptp(block, axis=1) > 1e-9).any():
                taus[varied] = neuron_taus(activations, pd.DataFrame(block[varied].T, names))
            masks += [top_neurons(row, count) for row in np.nan_to_num(taus, nan=-2)]
        return (np.array(masks) + first * width).astype(np.int32)


def require_finite(*answers: np.ndarray) -> None:
    if not all(np.isfinite(scores).all() for scores in answers):
        raise FloatingPointError("The model gave an answer that is not a finite number.")
