"""torchvision's colour operations, with a strength for each image (N x 1 x 1 x 1). None of them clips."""

import torch
import torch.nn.functional as F
from torch import Tensor


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return images * factor


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(_luma(images).mean((2, 3), keepdim=True), images, factor)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(_luma(images), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    smooth = images.clone()
    smooth[:, :, 1:-1, 1:-1] = (9 * F.avg_pool2d(images, 3, 1) + 4 * images[:, :, 1:-1, 1:-1]) / 13
    return torch.lerp(smooth, images, factor)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    levels = 2**bits
    return torch.minimum((images * levels).floor(), levels - 1) / levels


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= threshold, 1 - images, images)


def _luma(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images.mean(1, keepdim=True)
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue
