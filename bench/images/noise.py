"""Noise for every image of a set, in no more memory than the images take."""

import torch
from torch import Tensor

from bench.images.data import ImageSet

# Steps of a tenth, an eighth, a fifth or a quarter of the radius are exact.
PARTS = 120


class SampleNoise:
    """N x C x H x W values within ±radius, indexed like a tensor. `parts` is what a checkpoint saves."""

    def __init__(self, train: ImageSet, radius: float, device: torch.device) -> None:
        self.parts = torch.zeros(train.images.shape, dtype=torch.int8, device=device).permute(0, 3, 1, 2)
        self._unit = radius / PARTS

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        return self.parts[index] * self._unit

    def __setitem__(self, index: Tensor | slice, noise: Tensor) -> None:
        self.parts[index] = (noise / self._unit).round_().to(torch.int8)
