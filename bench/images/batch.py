"""A batch of images, as methods and defenses see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """The loss of each image. Targets are class numbers, or a row of probabilities an image."""
    return F.cross_entropy(logits, targets, reduction="none")


@dataclass(frozen=True)
class Batch:
    # N x C x H x W floats in [0, 1]; a copy, so it may be changed in place.
    images: Tensor
    # Class numbers, or rows of probabilities once a defense has mixed images.
    labels: Tensor
    num_classes: int
    # Each image's position in its set.
    index: Tensor
    generator: torch.Generator
    # Must be a plain function, the same from batch to batch: a GPU step is compiled for each.
    loss: Loss = cross_entropy

    def but(self, **changes: Any) -> "Batch":
        return replace(self, **changes)

    def soft_labels(self) -> Tensor:
        """A row of probabilities an image."""
        return F.one_hot(self.labels, self.num_classes).float() if self.labels.ndim == 1 else self.labels

    def between(self, low: float, high: float) -> Tensor:
        """One uniform draw an image, shaped N x 1 x 1 x 1."""
        return low + (high - low) * self.rand(1, 1, 1)

    def rand(self, *shape: int) -> Tensor:
        """Uniform in [0, 1), of this shape for each image."""
        return torch.rand(len(self.images), *shape, generator=self.generator, device=self.images.device)


Hook = Callable[[Batch], Batch]
