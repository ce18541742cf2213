"""Warps with their own parameters for each image."""

import torch
from torch import Tensor

from bench.images.augment import pixel_centres, resample


def affine(
    images: Tensor,
    *,
    degrees: Tensor | float = 0.0,
    scale: Tensor | float = 1.0,
    shear: tuple[Tensor | float, Tensor | float] = (0.0, 0.0),
    shift: tuple[Tensor | float, Tensor | float] = (0.0, 0.0),
    mode: str = "nearest",
) -> Tensor:
    """Shear, turn anticlockwise and scale about the centre, then shift, over black.

    Pairs are (x, y); a shear is a slope and a shift is a share of the side. Tensors have a value an image.
    """
    height, width = images.shape[2:]
    angle, zoom, shear_x, shear_y, right, down = (
        value.view(-1, 1, 1) if isinstance(value, Tensor) else images.new_full((1, 1, 1), value)
        for value in (degrees, scale, *shear, *shift)
    )
    # Each output pixel is taken back to its source, in units of pixels so that a rectangle turns rigidly.
    x, y = pixel_centres(images)
    x, y = (x - 2 * right) * (width / zoom), (y - 2 * down) * (height / zoom)
    cos, sin = torch.deg2rad(angle).cos(), torch.deg2rad(angle).sin()
    x, y = cos * x - sin * y, sin * x + cos * y
    return resample(images, ((x + shear_x * y) / width, (y + shear_y * x) / height), mode)


def perspective(images: Tensor, corners: Tensor, mode: str) -> Tensor:
    """Move each image's corners to `corners`: N x 4 x (x, y) in pixels, clockwise from the top left."""
    height, width = images.shape[2:]
    steps = torch.arange(4, device=images.device)
    u, v = (steps + 1) // 2 % 2 * (2 - 2 / width) - 1, steps // 2 * (2 - 2 / height) - 1
    x, y = corners[..., 0] * (2 / width) - 1, corners[..., 1] * (2 / height) - 1
    # The eight coefficients that take each moved corner (x, y) back to its source (u, v).
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    rows = [[x, y, one, zero, zero, zero, -u * x, -u * y], [zero, zero, zero, x, y, one, -v * x, -v * y]]
    system = torch.cat([torch.stack(row, dim=2) for row in rows], dim=1)
    solution, _ = torch.linalg.solve_ex(system, torch.cat([u * one, v * one], dim=1))
    a, b, c, d, e, f, g, h = solution.T[:, :, None, None]
    x, y = pixel_centres(images)
    # Beyond the horizon there is nothing to see: such points are sent far outside the image.
    depth = (g * x + h * y + 1).clamp(min=1e-6)
    return resample(images, ((a * x + b * y + c) / depth, (d * x + e * y + f) / depth), mode)
