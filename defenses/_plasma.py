"""Fractal noise by the diamond-square algorithm, as UEraser uses it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.images import Batch


def plasma(batch: Batch, roughness: Tensor) -> Tensor:
    """A map in [0, 1] for each image and channel. Refinement l takes `roughness` ** l of fresh noise."""
    count, channels, height, width = batch.images.shape
    field = batch.images.new_zeros(count, channels, 3, 3)
    field[..., ::2, ::2] = corners = batch.rand(channels, 2, 2) / 3
    field[..., 1:2, 1:2] = centre = corners.mean((2, 3), keepdim=True)
    field[..., ::2, 1:2] = corners.sum(3, keepdim=True) + centre
    field[..., 1:2, ::2] = corners.sum(2, keepdim=True) + centre
    share = roughness
    while field.shape[2] < max(height, width):
        field, share = _refine(field, share, batch), share * roughness
    return field[..., :height, :width]


def _refine(field: Tensor, share: Tensor, batch: Batch) -> Tensor:
    """Double the resolution: the centre of each cell first, then the middle of each edge."""

    def roughen(means: Tensor) -> Tensor:
        return torch.lerp(means, batch.rand(*means.shape[1:]), share)

    def middles(corners: Tensor, centres: Tensor) -> Tensor:
        """Of the horizontal edges. Those on the border have three neighbours, the others four."""
        beside = F.pad(centres, (0, 0, 1, 1))
        means = (corners[..., :-1] + corners[..., 1:] + beside[..., :-1, :] + beside[..., 1:, :]) / 4
        means[..., :: means.shape[2] - 1, :] *= 4 / 3
        return roughen(means)

    side = 2 * field.shape[2] - 1
    finer = field.new_empty(*field.shape[:2], side, side)
    finer[..., ::2, ::2] = field
    finer[..., 1::2, 1::2] = centres = roughen(F.avg_pool2d(field, 2, 1))
    finer[..., ::2, 1::2] = middles(field, centres)
    finer[..., 1::2, ::2] = middles(field.mT, centres.mT).mT
    return finer
