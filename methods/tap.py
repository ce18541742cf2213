from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from bench.images import (
    Batch,
    Budget,
    CleanTraining,
    Crafting,
    Eps,
    Frozen,
    ImageMethod,
    ImageSet,
    Perturb,
    Recipe,
    cross_entropy,
    descend,
)
from bench.images.budget import StepSize
from bench.images.surrogate import mean_colour, subpixel_shift


class Tap(ImageMethod):
    """Targeted adversarial poisoning (Fowl et al. 2021): adversarial examples as training data.

    Each image is attacked, under random shifts and flips, until a clean surrogate takes it for the next
    class. A victim then learns the features of the wrong class. The best whole restart is kept.

    Unlike the authors' code: the surrogate has PyTorch's default initial weights and unnormalised inputs,
    it is never a pretrained one, and restarts are compared on their stored images.
    """

    name = "tap"
    eps: Eps = 8 / 255
    # False raises the loss on the true label, which is the authors' other recipe.
    targeted: bool = True
    surrogate: str = "resnet18"
    epochs: PositiveInt = 40
    steps: PositiveInt = 250
    step_size: StepSize = 0.05
    restarts: PositiveInt = 8

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, int]:
        return {"restarts": 1} if train.large else {}

    def clean_training(self, train: ImageSet) -> CleanTraining:
        recipe = Recipe(
            epochs=self.epochs,
            batch=128,
            optimizer="nesterov",
            weight_decay=5e-4,
            schedule="steps",
            milestones=(14 / 40, 24 / 40, 35 / 40),
        )
        return CleanTraining(recipe, subpixel=True)

    def passes(self, train: ImageSet) -> float:
        return self.restarts * self.steps * len(train)

    def craft(self, crafting: Crafting) -> Perturb:
        (network,) = crafting.clean_surrogates()
        fill = mean_colour(crafting.train, crafting.device)
        perturb = partial(self._perturb, network, fill, crafting.train.num_classes)
        if self.restarts == 1:
            return perturb

        job, classes = crafting.job, crafting.train.num_classes
        files = [job.scratch(f"restart-{number}.npy") for number in range(self.restarts)]
        losses = job.restore("restarts").get("losses", torch.zeros(0)).tolist()
        for number in range(len(losses), self.restarts):
            poisoned = crafting.sweep(perturb, files[number], f"restart {number + 1}")
            losses.append(self._mean_loss(network, fill, classes, replace(crafting, train=poisoned)))
            del poisoned
            job.checkpoint("restarts", {"losses": torch.tensor(losses, dtype=torch.float64)})
            for beaten in set(files[: number + 1]) - {files[np.argmin(losses)]}:
                beaten.unlink(missing_ok=True)
        job.details["restart_losses"] = losses
        best = replace(crafting.train, images=np.load(files[np.argmin(losses)], mmap_mode="r"))
        return lambda batch: best.load(batch.index.cpu().numpy(), crafting.device)[0]

    def targets(self, labels: Tensor, classes: int) -> Tensor:
        return (labels + 1) % classes if self.targeted else labels

    def _perturb(self, network: Frozen, fill: Tensor, classes: int, batch: Batch) -> Tensor:
        targets = self.targets(batch.labels, classes)

        def gradient(delta: Tensor) -> Tensor:
            noisy = (batch.images + delta).requires_grad_()
            view = subpixel_shift(fill, batch.but(images=noisy)).images
            return torch.autograd.grad(view, noisy, network.gradient(view, targets))[0]

        start = torch.empty_like(batch.images).normal_(0, self.eps, generator=batch.generator)
        budget, step = Budget("linf", self.eps), self.step_size * self.eps * (1 if self.targeted else -1)
        return batch.images + descend(gradient, start, budget, step=step, steps=self.steps, origin=batch.images)

    def _mean_loss(self, network: Frozen, fill: Tensor, classes: int, poisoned: Crafting) -> float:
        """Lower is better. Every restart is scored under the same shifts and flips."""
        total = 0.0
        for span in poisoned.train.spans(poisoned.scale):
            batch = subpixel_shift(fill, poisoned.batch(span, "score"))
            total += float(cross_entropy(network(batch.images), self.targets(batch.labels, classes)).sum())
        return total / len(poisoned.train) * (1 if self.targeted else -1)
