"""What Cutout, CutMix and Mixup share."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.images import Batch


def box(batch: Batch, side_share: Tensor | float) -> Tensor:
    """An N x 1 x H x W mask of a rectangle with a uniform centre, cut off at the border."""
    inside = []
    for side in batch.images.shape[2:]:
        centre, half = batch.between(0, side).floor(), side * side_share // 2
        position = torch.arange(side, device=batch.images.device)
        inside.append((position >= centre - half) & (position < centre + half))
    return inside[0].transpose(2, 3) & inside[1]


def mix(batch: Batch, weights: Callable[[Batch], Tensor], *, times: int, probability: float) -> Batch:
    """Blend in other images of the batch. `weights` gives the other's share, for each image or each pixel."""
    originals = images, labels = batch.images, batch.soft_labels()
    count = len(images)
    for _ in range(times):
        # The batch is shuffled already, so any offset but 0 gives a random other image.
        other = (torch.arange(count, device=images.device) + 1 + (batch.rand() * (count - 1)).long()) % count
        share = (weights(batch) * (batch.between(0, 1) < probability)).float()
        images = torch.lerp(images, originals[0][other], share)
        labels = torch.lerp(labels, originals[1][other], share.mean((2, 3)))
    return batch.but(images=images, labels=labels)
