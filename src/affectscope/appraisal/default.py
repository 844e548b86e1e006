"""The recommended model: a weighted vote of experts, each of which reads some of the features.

An expert is a kernel ridge regression on one block of features or on all of them, or a language
model's own scores for the emotions' names. Penalties and weights are chosen on folds of the
training stories.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from affectscope.appraisal.ridge import Kernel, fit_ridge
from affectscope.appraisal.space import NAME_SCORES, RATED, Blocks, centre, spreads
from affectscope.appraisal.stories import deal

MOST_INNER_FOLDS = 20

Groups = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Training:
    """All that a model may learn from."""

    blocks: Blocks
    labels: np.ndarray
    families: np.ndarray
    """Equal for stories that must share a fold."""
    n_emotions: int
    seed: int

    @cached_property
    def one_hot(self) -> np.ndarray:
        return np.eye(self.n_emotions)[self.labels]

    @cached_property
    def folds(self) -> np.ndarray:
        """Each takes as many stories from every emotion: leaving one out would count against its
        own emotion, and make every trained expert look worse than it is."""
        n_folds = np.clip(np.bincount(self.labels).min(), 2, MOST_INNER_FOLDS)
        return deal(self.labels, self.families, int(n_folds), [self.seed])


@dataclass(frozen=True)
class Expert:
    groups: Groups
    """The blocks that it reads. Each group has an equal say."""
    coefficients: np.ndarray | None
    """None for a language model's scores, which are only centred."""
    held_out: np.ndarray
    """Its scores [training story, emotion], each from a fit without that story."""

    def scores(self, training: Blocks, blocks: Blocks) -> np.ndarray:
        if self.coefficients is None:
            name = self.groups[0][0]
            return blocks[name] - training[name].mean(axis=0)
        return Kernel(training, *self.groups)(blocks) @ self.coefficients


def fit_expert(training: Training, *groups: Sequence[str]) -> Expert:
    kernel = Kernel(training.blocks, *groups)(training.blocks)
    (fit,) = fit_ridge(kernel, [training.one_hot], training.folds)
    return Expert(groups, fit.coefficients, fit.held_out)


def vote_weights(experts: Sequence[Expert], training: Training) -> np.ndarray:
    """The weights, none negative, that make the held-out scores' softmax likeliest."""
    scores = np.stack([expert.held_out for expert in experts], axis=-1)
    scores = scores - scores.mean(axis=1, keepdims=True)
    spread = np.maximum(scores.std(axis=(0, 1)), 1e-6)
    scores /= spread

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(scores @ weights, axis=1)
        gradient = np.einsum("sk,ske->e", np.exp(log_p) - training.one_hot, scores)
        return weights @ weights / 2 - (log_p * training.one_hot).sum(), gradient + weights

    start, bounds = np.full(len(experts), 0.5), [(1e-6, None)] * len(experts)
    fit = optimize.minimize(loss, start, jac=True, bounds=bounds)
    # A search that rounding stops at the minimum also counts as failed, so the slope decides.
    slope = np.abs(fit.x - np.maximum(fit.x - fit.jac, 1e-6)).max()
    if not (fit.success or slope < 1e-4 * len(scores)):
        raise RuntimeError(f"The weights of the vote did not converge: {fit.message}")
    return fit.x / spread


@dataclass(frozen=True)
class TextModel:
    training: Blocks
    experts: Sequence[Expert]
    """The first reads all the states."""
    weights: np.ndarray
    appraisal_coefficients: np.ndarray
    """For the first expert's kernel. It has no columns when no appraisals were rated."""

    @cached_property
    def _kernels(self) -> list[Kernel | None]:
        return [
            None if expert.coefficients is None else Kernel(self.training, *expert.groups)
            for expert in self.experts
        ]

    def expert_scores(self, blocks: Blocks) -> tuple[list[np.ndarray], np.ndarray]:
        """Each expert's scores [story, emotion], and the predicted appraisals."""
        similarities = [kernel(blocks) if kernel else None for kernel in self._kernels]
        scores = [
            expert.scores(self.training, blocks) if own is None else own @ expert.coefficients
            for expert, own in zip(self.experts, similarities, strict=True)
        ]
        rated = self.training[RATED]
        appraisals = centre(rated) + similarities[0] @ self.appraisal_coefficients * spreads(rated)
        return scores, np.clip(appraisals, np.nanmin(rated, axis=0), np.nanmax(rated, axis=0))

    def predict(self, blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities [story, emotion] and appraisals [story, appraisal]."""
        scores, appraisals = self.expert_scores(blocks)
        return special.softmax(np.stack(scores, axis=-1) @ self.weights, axis=1), appraisals

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {f"training.{name}": block for name, block in self.training.items()}
        for number, expert in enumerate(self.experts):
            arrays[f"held_out.{number}"] = expert.held_out
            if expert.coefficients is not None:
                arrays[f"coefficients.{number}"] = expert.coefficients
        return arrays | {
            "groups": np.array(json.dumps([expert.groups for expert in self.experts])),
            "weights": self.weights,
            "appraisal_coefficients": self.appraisal_coefficients,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TextModel":
        training = {
            name.removeprefix("training."): array
            for name, array in arrays.items()
            if name.startswith("training.")
        }
        experts = [
            Expert(groups, arrays.get(f"coefficients.{number}"), arrays[f"held_out.{number}"])
            for number, groups in enumerate(json.loads(arrays["groups"].item()))
        ]
        return cls(training, experts, arrays["weights"], arrays["appraisal_coefficients"])


def fit_text_model(training: Training, names: Sequence[str]) -> tuple[TextModel, np.ndarray]:
    """The model that reads these blocks, and its held-out appraisals of the training stories."""
    blocks, rated = training.blocks, training.blocks[RATED]
    states = [name for name in names if not name.endswith(NAME_SCORES)]
    targets = [training.one_hot]
    if rated.shape[1]:
        targets.append((rated - centre(rated)) / spreads(rated))
    emotion, *appraisal = fit_ridge(Kernel(blocks, states)(blocks), targets, training.folds)
    experts = [Expert([states], emotion.coefficients, emotion.held_out)]
    for name in names:
        if name not in states:
            experts.append(Expert([[name]], None, blocks[name] - blocks[name].mean(axis=0)))
        elif len(states) > 1:
            experts.append(fit_expert(training, [name]))
    coefficients, held_out = (
        (appraisal[0].coefficients, appraisal[0].held_out) if appraisal else (rated, rated)
    )
    kept = {name: blocks[name] for name in [*names, RATED]}
    model = TextModel(kept, experts, vote_weights(experts, training), coefficients)
    return model, centre(rated) + held_out * spreads(rated)
