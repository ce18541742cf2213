from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from bench.images import (
    Batch,
    Budget,
    Crafting,
    Eps,
    Frozen,
    ImageMethod,
    ImageSet,
    Perturb,
    Recipe,
    crop_flip,
    descend,
    uniform,
)
from bench.images.attack import attack
from bench.images.augment import basic
from bench.images.budget import Radius, StepSize


class Rem(ImageMethod):
    """Robust error-minimising noise (Fu et al. 2022): noise that is meant to survive adversarial training.

    The noise lowers the surrogate's loss after a random crop and flip and an attack of radius `rho`. The
    surrogate is trained adversarially on such noise, made afresh for each batch, and then makes the release.

    Unlike the authors' code, the last sweep covers every image, and noise is not rounded during training.
    """

    name = "rem"
    eps: Eps = 8 / 255
    rho: Radius = 4 / 255
    surrogate: str = "resnet18"
    train_steps: PositiveInt = 5000
    batch: Annotated[int, Field(ge=2)] = 128
    steps: PositiveInt = 10
    step_size: StepSize = 0.2
    # Crops and flips that each step's gradient is summed over; 0 takes one gradient, without augmentation.
    draws: Annotated[int, Field(ge=0)] = 5
    attack_steps: PositiveInt = 10
    attack_step_size: StepSize = 0.2

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        steps = {"steps": 7, "step_size": 0.25, "attack_steps": 7, "attack_step_size": 0.25}
        return steps | {"train_steps": 3000, "draws": 4} if train.large else {}

    def passes(self, train: ImageSet) -> float:
        noise = self.steps * max(1, self.draws) * (1 + self.disturbance_passes())
        return len(train) * noise + self.train_steps * self.batch * (noise + self.attack_steps + 2)

    def craft(self, crafting: Crafting) -> Perturb:
        recipe = Recipe(
            steps=self.train_steps,
            batch=self.batch,
            weight_decay=5e-4,
            schedule="steps",
            milestones=(0.4, 0.8),
        )
        training = crafting.fit_surrogate(recipe)

        def protect_then_attack(batch: Batch) -> Batch:
            network = training.learner.frozen()
            batch = basic(batch.but(images=self.protect(network, batch)))
            return batch.but(images=self._attack(network, batch))

        for step in training.steps([protect_then_attack]):
            if step == training.total:
                training.save()
        final = training.learner.frozen()
        return lambda batch: self.protect(final, batch)

    def protect(self, network: Frozen, batch: Batch) -> Tensor:
        """The batch's images with noise made from a random start."""

        def gradient(delta: Tensor) -> Tensor:
            delta = delta.detach().requires_grad_()
            noisy = (batch.images + delta).clamp(0, 1)
            views = [crop_flip(noisy, batch.generator) for _ in range(self.draws)] or [noisy]
            disturbed = (self.disturb(network, batch.but(images=view.detach())) for view in views)
            # The disturbance counts as a constant: the gradient at its end is pulled back from its start.
            slopes = [network.gradient(images, batch.labels) for images in disturbed]
            return torch.autograd.grad(views, delta, slopes)[0]

        start, budget = uniform(batch.images, self.eps, batch.generator), Budget("linf", self.eps)
        noise = descend(gradient, start, budget, step=self.step_size * self.eps, steps=self.steps)
        return (batch.images + noise).clamp_(0, 1)

    def disturb(self, network: Frozen, batch: Batch) -> Tensor:
        """What the noise has to withstand."""
        return self._attack(network, batch)

    def disturbance_passes(self) -> int:
        return self.attack_steps

    def _attack(self, network: Frozen, batch: Batch) -> Tensor:
        if not self.rho:
            return batch.images
        budget, step = Budget("linf", self.rho), self.attack_step_size * self.rho
        return attack(network, batch, budget, step=step, steps=self.attack_steps, random_start=True)
