from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from bench.images import Batch, Hook, ImageDefense, Stage, Training, cross_entropy

from ._plasma import plasma
from ._trivial import trivial_augment
from .channel_shuffle import shuffle_channels

# The share of the training in which the worst of several draws is taken.
ADVERSARIAL_SHARE = {"lite": 0.0, "standard": 0.3, "max": 1.0}


def worst_copy(logits: Tensor, targets: Tensor) -> Tensor:
    """Each image's largest loss over its copies, which follow each other batch by batch."""
    copies = len(logits) // len(targets)
    return cross_entropy(logits, torch.cat([targets] * copies)).view(copies, -1).amax(0)


class Ueraser(ImageDefense):
    """UEraser (Qin et al. 2023): augmentations far beyond the budget, and the worst of several draws.

    A draw is plasma brightness, plasma contrast, a channel shuffle and TrivialAugment. The settings are those
    of the authors' library, but each image gets its own TrivialAugment operation, as torchvision defines it.
    """

    name = "ueraser"
    stage = Stage.STEP
    variant: Literal["lite", "standard", "max"] = "standard"
    copies: Annotated[int, Field(ge=1, le=32)] = 5
    # Of each of the two plasma operations.
    probability: Annotated[float, Field(ge=0, le=1)] = 0.5

    def extra_passes(self) -> float:
        return ADVERSARIAL_SHARE[self.variant] * (self.copies - 1)

    def hooks(self, training: Training) -> dict[int, Hook]:
        def erase(batch: Batch) -> Batch:
            if training.step >= ADVERSARIAL_SHARE[self.variant] * training.total:
                return self.augment(batch)
            return self.augment(batch.but(images=torch.cat([batch.images] * self.copies), loss=worst_copy))

        return {self.stage: erase}

    def augment(self, batch: Batch) -> Batch:
        def sometimes(probability: float, changed: Tensor) -> Batch:
            return batch.but(images=torch.where(batch.between(0, 1) < probability, changed.clamp_(0, 1), batch.images))

        light = batch.between(0.5, 1) * (2 * plasma(batch, batch.between(0.3, 0.7)) - 1)
        batch = sometimes(self.probability, batch.images + light)
        batch = sometimes(self.probability, 4 * plasma(batch, batch.between(0.3, 0.7)) * (batch.images - 0.5) + 0.5)
        batch = sometimes(0.5, shuffle_channels(batch).images)
        return batch.but(images=trivial_augment(batch))
