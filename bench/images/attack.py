"""The one projected-step routine, for crafting and for adversarial training."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.images.batch import Batch
from bench.images.budget import Budget
from bench.images.frozen import Frozen


def uniform(like: Tensor, radius: float, generator: torch.Generator) -> Tensor:
    """Noise in ±radius, with the shape and the memory layout of `like`."""
    return torch.empty_like(like).uniform_(-radius, radius, generator=generator)


def descend(
    gradient: Callable[[Tensor], Tensor],
    delta: Tensor,
    budget: Budget,
    *,
    step: float,
    steps: int,
    origin: Tensor | None = None,
) -> Tensor:
    """Take steps against `gradient(delta)`, or along it if `step` is negative, and return the perturbation.

    Each step is the gradient's sign under L∞ and its unit vector under L2. The start and every step are
    projected to the budget and, where `origin` is given, so that `origin + delta` stays in [0, 1].
    `gradient` must return a tensor of its own, which is overwritten.
    """
    box = None if origin is None else (-origin, 1 - origin)

    def project(delta: Tensor) -> Tensor:
        delta = budget.project_(delta)
        return delta if box is None else delta.clamp_(*box)

    delta = project(delta.clone())
    for _ in range(steps):
        slope = gradient(delta)
        if budget.norm == "l2":
            # Scaled first: the squares of a confident model's gradient underflow.
            slope /= slope.abs().amax((1, 2, 3), keepdim=True).clamp_(min=1e-37)
            direction = slope.div_(budget.sizes(slope).clamp_(min=1).view(-1, 1, 1, 1))
        else:
            direction = slope.sign_()
        project(delta.sub_(direction, alpha=step))
    return delta


def attack(
    network: Frozen, batch: Batch, budget: Budget, *, step: float, steps: int, random_start: bool = False
) -> Tensor:
    """The batch's images, moved within the budget to raise its loss: PGD, or FGSM with one full step."""
    images = batch.images.detach()
    start = uniform(images, budget.radius, batch.generator) if random_start else torch.zeros_like(images)

    def gradient(delta: Tensor) -> Tensor:
        return network.gradient(images + delta, batch.labels, batch.loss)

    return images + descend(gradient, start, budget, step=-step, steps=steps, origin=images)
