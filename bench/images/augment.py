"""The one crop-and-flip. It draws for each image, and gradients pass through it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.images.batch import Batch
from bench.images.data import LARGE_SIDE


def basic(batch: Batch) -> Batch:
    """`crop_flip` as a hook of the training loop."""
    return batch.but(images=crop_flip(batch.images, batch.generator))


def crop_flip(images: Tensor, generator: torch.Generator, *, subpixel: bool = False) -> Tensor:
    """Shift by up to an eighth of the side (4 of 32 pixels) over black, and mirror half of the images.

    Large images get a random resized crop instead. With `subpixel`, shifts are real-valued at any size.
    """
    count, _, height, width = images.shape
    across, down, flip, area, aspect = torch.rand(5, count, generator=generator, device=images.device)
    mirror = torch.where(flip < 0.5, -1.0, 1.0)
    if min(height, width) >= LARGE_SIDE and not subpixel:
        # torchvision's ranges. A side that does not fit is cut to the image, where torchvision draws again.
        area, aspect = 0.08 + 0.92 * area, torch.exp((2 * aspect - 1) * math.log(4 / 3))
        wide, tall = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
        grid = _grid(images, mirror * wide, tall, (2 * across - 1) * (1 - wide), (2 * down - 1) * (1 - tall))
        return resample(images, grid, "bilinear", "border")

    def shift(draw: Tensor, side: int) -> Tensor:
        pad = round(side / 8)
        pixels = (2 * draw - 1) * pad if subpixel else (draw * (2 * pad + 1)).floor() - pad
        return pixels * (2 / side)

    grid = _grid(images, mirror, torch.ones_like(mirror), shift(across, width), shift(down, height))
    return resample(images, grid, "bilinear" if subpixel else "nearest")


def pixel_centres(images: Tensor) -> tuple[Tensor, Tensor]:
    """Coordinates from -1 to 1, edge to edge: a 1 x W row of x and an H x 1 column of y."""
    y, x = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=images.device) for n in images.shape[2:])
    return x[None], y[:, None]


def resample(images: Tensor, grid: tuple[Tensor, Tensor], mode: str, padding: str = "zeros") -> Tensor:
    """Read each output pixel at the (x, y) of `grid`, which broadcast to N x H x W."""
    points = torch.stack(torch.broadcast_tensors(*grid), dim=-1).expand(len(images), -1, -1, -1)
    sampled = F.grid_sample(images, points, mode, padding, align_corners=False)
    return sampled.contiguous(memory_format=torch.channels_last)


def _grid(images: Tensor, wide: Tensor, tall: Tensor, right: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
    x, y = pixel_centres(images)
    return wide[:, None, None] * x + right[:, None, None], tall[:, None, None] * y + down[:, None, None]
