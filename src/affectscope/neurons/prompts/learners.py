"""How prompts change with their gradients. `vectors` and gradients are [prompts, length, d]."""

from typing import Protocol

import torch
from torch import Tensor

from affectscope.neurons.settings import Tuning

BETAS = 0.9, 0.999
EPSILON = 1e-6
MOST_OVER_MEDIAN = 2
"""After practice, the longest that one concept's gradient may be, in medians over concepts."""


class Learner(Protocol):
    start: Tensor
    state: list[Tensor]
    """All that changes in tuning."""

    @property
    def done(self) -> int:
        """The updates so far."""

    def vectors(self) -> Tensor: ...

    def step(self, gradients: Tensor) -> None: ...


class AdamW:
    """Its `value` is a change from the start, so decay pulls back towards the start."""

    def __init__(self, like: Tensor, rate: float, decay: float, bias_correction: bool) -> None:
        self.rate, self.decay, self.bias_correction = rate, decay, bias_correction
        self.value, self.mean, self.square = (torch.zeros_like(like) for _ in range(3))
        self.steps = torch.zeros((), dtype=torch.long)

    def state(self) -> list[Tensor]:
        return [self.value, self.mean, self.square, self.steps]

    def step(self, gradient: Tensor, share: float) -> None:
        self.steps += 1
        self.mean.lerp_(gradient, 1 - BETAS[0])
        self.square.lerp_(gradient.square(), 1 - BETAS[1])
        first, second = (
            1 - beta ** int(self.steps) if self.bias_correction else 1 for beta in BETAS
        )
        self.value.mul_(1 - share * self.rate * self.decay)
        spread = (self.square / second).sqrt_().add_(EPSILON)
        self.value.addcdiv_(self.mean, spread, value=-share * self.rate / first)


def rate_share(tuning: Tuning, step: int, steps: int) -> float:
    falling = 1 - step / steps if tuning.schedule == "linear" else 1
    return falling * min(1, (step + 1) / max(tuning.warmup, 1))


def _clipped(gradient: Tensor, norm: Tensor, most: float) -> Tensor:
    return gradient * (most / norm).clamp(max=1) if most else gradient


class SeparatePrompts:
    def __init__(self, start: Tensor, tuning: Tuning, steps: int) -> None:
        self.start, self.tuning, self.steps = start, tuning, steps
        self.own = AdamW(start, tuning.learning_rate, tuning.weight_decay, tuning.bias_correction)
        self.state = self.own.state()

    @property
    def done(self) -> int:
        return int(self.own.steps)

    def vectors(self) -> Tensor:
        return self.start + self.own.value

    def step(self, gradients: Tensor) -> None:
        norms = gradients.norm(dim=(1, 2), keepdim=True)
        share = rate_share(self.tuning, self.done, self.steps)
        self.own.step(_clipped(gradients, norms, self.tuning.clip), share)


class SharedPrompts:
    """Each prompt is its start, plus a change common to all, plus an offset of its own.

    The offsets lie in the vectors `own`.
    """

    def __init__(
        self, start: Tensor, tuning: Tuning, steps: int, own: int | slice = slice(None)
    ) -> None:
        self.start, self.tuning, self.steps = start, tuning, steps
        corrected = tuning.bias_correction
        self.base = AdamW(start[0], tuning.learning_rate, tuning.weight_decay, corrected)
        self.offsets = AdamW(
            start, tuning.offset_learning_rate, tuning.offset_weight_decay, corrected
        )
        self.state = self.base.state() + self.offsets.state()
        self.is_own = start.new_zeros(start.shape[1], 1)
        self.is_own[own] = 1

    @property
    def done(self) -> int:
        return int(self.base.steps)

    def vectors(self) -> Tensor:
        return self.start + self.base.value + self.offsets.value

    def step(self, gradients: Tensor) -> None:
        gradients = gradients / len(gradients)  # the loss is the mean over concepts
        norm = torch.hypot(gradients.norm(), gradients.sum(0).norm())
        gradients = _clipped(gradients, norm, self.tuning.clip)
        share = rate_share(self.tuning, self.done, self.steps)
        self.base.step(gradients.sum(0), share)
        self.offsets.step(gradients * self.is_own, share)


class NeutralPrompts:
    """In practice, the base learns to ask about whatever stands in the `slot`. Every concept then
    starts from the same prompt, the practice prompts' mean, and learns its slot from the labels."""

    def __init__(self, start: Tensor, tuning: Tuning, practice_steps: int, slot: int) -> None:
        later = tuning.model_copy(update=tuning.after_practice.model_dump())
        self.practice = SharedPrompts(start, tuning, practice_steps)
        self.own = SharedPrompts(torch.zeros_like(start), later, tuning.steps, slot)
        self.start = self.own.start
        self.state = [self.start, *self.practice.state, *self.own.state]

    @property
    def done(self) -> int:
        return self.practice.done + self.own.done

    @property
    def _practising(self) -> bool:
        return self.practice.done < self.practice.steps

    def vectors(self) -> Tensor:
        return (self.practice if self._practising else self.own).vectors()

    def step(self, gradients: Tensor) -> None:
        if self._practising:
            self.practice.step(gradients)
            self.start.copy_(self.practice.vectors().mean(0))
            return
        # So that no single text's gradient outweighs a concept's others.
        norms = gradients.norm(dim=(1, 2), keepdim=True)
        self.own.step(_clipped(gradients, norms, MOST_OVER_MEDIAN * float(norms.median())))
