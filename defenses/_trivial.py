"""TrivialAugment with UEraser's twelve operations: one for each image, at a random strength."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.images import Batch

from . import _colour as colour
from ._geometry import affine


def operations() -> list[Callable[[Tensor, Tensor], Tensor]]:
    """Each takes images and, for each image, a strength in [0, 1)."""
    from torchvision.transforms.v2.functional import autocontrast, equalize

    def each_channel(operation: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        # torchvision takes one channel or three.
        return lambda images, _: operation(images.flatten(0, 1)[:, None]).view(images.shape)

    return [
        each_channel(autocontrast),
        each_channel(equalize),
        lambda images, u: colour.posterize(images, (4 * u).round()),
        colour.solarize,
        lambda images, u: colour.contrast(images, 0.1 + 1.8 * u),
        lambda images, u: colour.brightness(images, 0.1 + 1.8 * u),
        lambda images, u: colour.sharpness(images, 0.1 + 1.8 * u),
        lambda images, u: affine(images, degrees=60 * u - 30, mode="bilinear"),
        lambda images, u: affine(images, shear=(0.6 * u - 0.3, 0), mode="bilinear"),
        lambda images, u: affine(images, shear=(0, 0.6 * u - 0.3), mode="bilinear"),
        lambda images, u: affine(images, shift=(u - 0.5, 0), mode="bilinear"),
        lambda images, u: affine(images, shift=(0, u - 0.5), mode="bilinear"),
    ]


def trivial_augment(batch: Batch) -> Tensor:
    # Dealt at random into equal groups: as uniform as a draw an image, and a GPU is not waited for.
    choices, count = operations(), len(batch.images)
    size = -(-count // len(choices))
    places = torch.rand(size * len(choices), generator=batch.generator, device=batch.images.device).argsort()
    strengths, result = batch.rand(1, 1, 1), batch.images.new_empty(len(places), *batch.images.shape[1:])
    for operation, group in zip(choices, places.split(size), strict=True):
        result[group] = operation(batch.images[group % count], strengths[group % count])
    return result[:count].clamp_(0, 1)
