from collections.abc import Callable, Sequence
from typing import Any, Literal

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
    descend,
)

# Snapshots are stored on this grid where it fits, so that the variants share one surrogate.
GRID = 30


def feature_distance(features: Tensor, centres: Tensor) -> Tensor:
    return (features - centres).square().mean(1)


def class_centres(network: Frozen, train: ImageSet) -> Tensor:
    """The mean feature of each class, K x F."""
    sums = None
    for images, labels in train.chunks(network.device):
        features = network(images)
        sums = features.new_zeros(train.num_classes, features.shape[1]) if sums is None else sums
        sums.index_add_(0, labels, features)
    assert sums is not None
    return sums / torch.tensor(train.labels, device=sums.device).bincount()[:, None]


class Sep(ImageMethod):
    """Self-ensemble protection (Chen et al. 2023): an attack on all the stages of one training at once.

    Snapshots of a clean surrogate act as an ensemble that is attacked towards another class: on the logits
    (`plain`), on that class's mean feature (`fa`), or on that with variance-reduced gradients (`fa-vr`).

    Unlike the authors' code: the budget is 8/255 (theirs defaults to 2/255), snapshots are on a fixed grid
    rather than chosen on test accuracy, centres are all taken in evaluation mode, and the result is rounded.
    """

    name = "sep"
    eps: Eps = 8 / 255
    variant: Literal["plain", "fa", "fa-vr"] = "fa-vr"
    surrogate: str = "resnet18"
    epochs: PositiveInt = 120
    # By default 15 for `fa-vr` and 30 for the others.
    snapshots: PositiveInt | None = None
    steps: PositiveInt = 30
    step: Eps = 1 / 255
    inner_steps: PositiveInt = 16
    # Whose centres the inner steps of `fa-vr` aim at. The authors' code always takes the last snapshot's.
    centres: Literal["last", "own"] = "last"

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        return {} if train.num_classes <= 10 else {"inner_steps": 15}

    @property
    def ensemble(self) -> int:
        return self.snapshots or (15 if self.variant == "fa-vr" else 30)

    def clean_training(self, train: ImageSet) -> CleanTraining:
        recipe = Recipe(
            epochs=self.epochs,
            batch=128,
            weight_decay=1e-4 if train.large else 5e-4,
            schedule="steps",
            milestones=(75 / 120, 90 / 120),
            warmup_epochs=1,
        )
        return CleanTraining(recipe, snapshots=self.ensemble if GRID % self.ensemble else GRID)

    def passes(self, train: ImageSet) -> float:
        return self.steps * (self.ensemble + self.inner_steps * (self.variant == "fa-vr")) * len(train)

    def craft(self, crafting: Crafting) -> Perturb:
        train, features = crafting.train, self.variant != "plain"
        every = self.clean_training(train).snapshots // self.ensemble
        networks = crafting.clean_surrogates(every=every, features=features)
        centres = [class_centres(network, train) for network in crafting.job.track(networks * features, "centres")]
        return lambda batch: self.perturb(networks, centres, train.num_classes, batch)

    def perturb(self, networks: Sequence[Frozen], centres: Sequence[Tensor], classes: int, batch: Batch) -> Tensor:
        images, targets = batch.images, (batch.labels + classes // 2) % classes
        # All drawn now, so that a GPU is not waited for at every inner step.
        draws = torch.randint(
            len(networks), [self.steps * self.inner_steps], generator=batch.generator, device=images.device
        ).tolist()

        def slope(snapshot: int, delta: Tensor, aim: int) -> Tensor:
            if self.variant == "plain":
                return networks[snapshot].gradient(images + delta, targets)
            return networks[snapshot].gradient(images + delta, centres[aim][targets], feature_distance)

        def walk(gradient: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
            return descend(gradient, start, Budget("linf", self.eps), step=self.step, steps=steps, origin=images)

        def direction(delta: Tensor) -> Tensor:
            slopes = [slope(snapshot, delta, snapshot) for snapshot in range(len(networks))]
            mean = sum(slopes[1:], slopes[0]) / len(slopes)
            if self.variant != "fa-vr":
                return mean
            total = torch.zeros_like(mean)

            def accumulate(probe: Tensor) -> Tensor:
                drawn = draws.pop()
                total.add_(slope(drawn, probe, drawn if self.centres == "own" else -1) - slopes[drawn] + mean)
                return total.clone()

            walk(accumulate, delta, self.inner_steps)
            return total

        return images + walk(direction, torch.zeros_like(images), self.steps)
