import itertools

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from bench.images import Batch, Budget, Crafting, ImageMethod, ImageSet, Perturb


class Ops(ImageMethod):
    """One-pixel shortcut (Wu et al. 2023): each class gets one pixel of one saturated colour.

    The position and the colour are those that differ most, and most steadily, from what the class has there.
    Nothing is random. Unlike the authors' code, any class count and shape works, and a pixel that never
    varies has a finite score.
    """

    name = "ops"
    remark = "ops changes few pixels, but by any amount."
    seeded = False
    pixels: PositiveInt = 1

    def budget(self, train: ImageSet) -> Budget:
        return Budget("l0", self.pixels)

    def declines(self, train: ImageSet) -> str | None:
        channels, height, width = train.shape
        if self.pixels > height * width or self.pixels * train.num_classes > height * width * 2**channels:
            return f"{height}x{width} images have too few pixels for {train.num_classes} classes"
        return None

    def craft(self, crafting: Crafting) -> Perturb:
        places, colours = (torch.from_numpy(part).to(crafting.device) for part in self.choose(crafting.train))
        width = crafting.train.shape[2]

        def perturb(batch: Batch) -> Tensor:
            image, place = (
                torch.arange(len(batch.labels), device=crafting.device)[:, None],
                places[batch.labels],
            )
            batch.images[image, :, place // width, place % width] = colours[batch.labels].float()
            return batch.images

        return perturb

    def choose(self, train: ImageSet) -> tuple[np.ndarray, np.ndarray]:
        """For each class in turn, its positions in raster order (K x m) and their colours (K x m x C)."""
        channels, height, width = train.shape
        palette = np.array(list(itertools.product((0, 1), repeat=channels)))
        taken = np.zeros((height * width, len(palette)), bool)
        chosen = np.empty((2, train.num_classes, self.pixels), np.int64)
        for label in range(train.num_classes):
            mean, square = _moments(train, label)
            # The distance to 0 is x and the distance to 1 is 1 - x, pooled over images and channels.
            distance = np.abs(palette - mean[:, None]).mean(2)
            variance = (square[:, None] + palette * (1 - 2 * mean[:, None])).mean(2) - distance**2
            scores = np.where(taken, -1, distance / np.sqrt(np.maximum(variance, 1e-12)))
            places = np.argsort(-scores.max(1), kind="stable")[: self.pixels]
            chosen[:, label] = places, scores[places].argmax(1)
            taken[tuple(chosen[:, label])] = True
        return chosen[0], palette[chosen[1]]


def _moments(train: ImageSet, label: int) -> np.ndarray:
    """The mean and the mean square of each position and channel over a class, from exact integer sums."""
    members = np.flatnonzero(train.labels == label)
    sums = np.zeros((2, *train.images.shape[1:]), np.int64)
    for part in np.array_split(members, -(-len(members) // train.chunk_size(4))):
        levels = train.images[part].astype(np.uint16)
        sums += levels.sum(0, dtype=np.uint32), (levels * levels).sum(0, dtype=np.uint32)
    return (sums / len(members) / np.array([255, 255**2]).reshape(2, 1, 1, 1)).reshape(2, -1, train.shape[0])
