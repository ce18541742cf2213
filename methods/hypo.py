import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from bench.images import (
    Batch,
    Budget,
    CleanTraining,
    Crafting,
    Eps,
    ImageMethod,
    ImageSet,
    Perturb,
    Recipe,
    descend,
)
from bench.images.budget import either_budget, l2_as_on_cifar


class Hypo(ImageMethod):
    """Hypocritical perturbations (Tao et al. 2021): noise that helps a converged model to the right label.

    It is EM's noise step, taken on a clean surrogate that no longer changes. The budget is L2, by default
    0.5 at CIFAR's size; `eps` asks for L∞ instead.

    Unlike the authors' code, the surrogate trains on every image and its last epoch is used.
    """

    name = "hypo"
    l2: PositiveFloat | None = None
    eps: Eps | None = None
    surrogate: str = "vgg16"
    epochs: PositiveInt = 150
    # Each is a fifth of the budget.
    steps: PositiveInt = 100

    def budget(self, train: ImageSet) -> Budget:
        return either_budget(self.name, self.eps, self.l2, l2_as_on_cifar(0.5, train.images[0].size))

    def clean_training(self, train: ImageSet) -> CleanTraining:
        return CleanTraining(
            Recipe(epochs=self.epochs, batch=128, weight_decay=5e-4, schedule="steps", milestones=(4 / 6, 5 / 6))
        )

    def passes(self, train: ImageSet) -> float:
        return self.steps * len(train)

    def craft(self, crafting: Crafting) -> Perturb:
        (network,), budget = crafting.clean_surrogates(), crafting.budget

        def perturb(batch: Batch) -> Tensor:
            return batch.images + descend(
                lambda delta: network.gradient(batch.images + delta, batch.labels),
                torch.zeros_like(batch.images),
                budget,
                step=budget.radius / 5,
                steps=self.steps,
                origin=batch.images,
            )

        return perturb
