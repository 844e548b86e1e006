"""Campero et al.'s multitask model, over frozen text features.

One layer reconstructs the appraisals. Joined to the text features, it feeds a softmax over emotions
and another over emojis. Training alternates a batch of tweets with a batch of stories.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from affectscope.appraisal.settings import Multitask
from affectscope.lm.batches import across_cores

UNITS_WITHOUT_APPRAISALS = 38


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    """Standardised, each to a variance of 1."""
    labels: np.ndarray


class MultitaskModel(torch.nn.Module):
    def __init__(self, n_features: int, n_units: int, n_emotions: int, n_emojis: int) -> None:
        super().__init__()
        self.appraisal = torch.nn.Linear(n_features, n_units)
        self.emotion = torch.nn.Linear(n_units + n_features, n_emotions)
        self.emoji = torch.nn.Linear(n_units + n_features, n_emojis)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The appraisal layer, and the representation that both heads read."""
        layer = self.appraisal(features)
        return layer, torch.cat([layer, features], dim=1)

    @torch.no_grad()
    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest emotions, and the appraisal layer."""
        layer, joined = self(_tensor(features))
        return self.emotion(joined).argmax(dim=1).numpy(), layer.numpy()


def train_multitask(
    stories: Examples,
    appraisals: np.ndarray,
    tweets: Examples | None,
    settings: Multitask,
    seed: int,
    *,
    learn_appraisals: bool = True,
) -> MultitaskModel:
    """`appraisals` are standardised, or NaN. Every ablation has the same start and batches."""
    n_units = appraisals.shape[1] or UNITS_WITHOUT_APPRAISALS
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        n_emojis = tweets.labels.max() + 1 if tweets else 1
        model = MultitaskModel(
            stories.features.shape[1], n_units, stories.labels.max() + 1, n_emojis
        )
        story_batches = _batches(stories, settings)
        tweet_batches = _batches(tweets or stories, settings)
    decay = settings.penalty / len(stories.labels)
    optimiser = torch.optim.Adam(
        model.parameters(), settings.learning_rate, weight_decay=decay, fused=True
    )

    def descend(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    # Batches are so small that more threads only wait for each other, at length on a busy machine.
    with across_cores(1, torch.device("cpu")):
        for tweet_rows, rows in zip(tweet_batches, story_batches, strict=True):
            if tweets:
                _, joined = model(_tensor(tweets.features[tweet_rows]))
                descend(_cross_entropy(model.emoji(joined), tweets.labels[tweet_rows]))
            layer, joined = model(_tensor(stories.features[rows]))
            loss = _cross_entropy(model.emotion(joined), stories.labels[rows])
            if learn_appraisals:
                rated = _tensor(appraisals[rows])
                loss = loss + functional.mse_loss(
                    layer, rated.where(~rated.isnan(), layer.detach())
                )
            descend(loss)
    return model


def _batches(examples: Examples, settings: Multitask) -> np.ndarray:
    return torch.randint(len(examples.labels), (settings.steps, settings.batch_size)).numpy()


def _tensor(values: np.ndarray) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32)


def _cross_entropy(logits: Tensor, labels: np.ndarray) -> Tensor:
    return functional.cross_entropy(logits, torch.as_tensor(labels, dtype=torch.long))
