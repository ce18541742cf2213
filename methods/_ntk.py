"""The neural tangent kernels of NTGA's two infinitely wide networks.

Each layer carries the covariance of a pair of images, the variance of each, and the kernel so far.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

WEIGHT_VARIANCE, BIAS_VARIANCE = 1.76, 0.18
WINDOW = 5


def fnn(first: Tensor, second: Tensor) -> Tensor:
    """Five dense layers with erf, and no output layer. M x N, for M and N images."""
    a, b = (images.permute(0, 2, 3, 1).flatten(1) for images in (first, second))
    covariance, left, right = a @ b.T / a.shape[1], a.square().mean(1)[:, None], b.square().mean(1)[None]
    kernel: Tensor | float = 0.0
    for _ in range(5):
        covariance, left, right = map(_affine, (covariance, left, right))
        scale = 2 * (1 + 2 * left).rsqrt() * (1 + 2 * right).rsqrt()
        sine = covariance * scale
        kernel = (covariance + WEIGHT_VARIANCE * kernel) * (2 / math.pi * scale) * (1 - sine.square()).rsqrt()
        covariance = 2 / math.pi * sine.asin()
        left, right = (2 / math.pi * (2 * q / (1 + 2 * q)).asin() for q in (left, right))
    assert isinstance(kernel, Tensor)
    return kernel


def cnn(first: Tensor, second: Tensor, stride: int = 2) -> Tensor:
    """Two strided 5x5 convolutions with ReLU, then three dense layers with no activation."""
    # The first layer's window mean is a product of patches, so no map of the full size is ever made.
    a, b = (_pad(x, stride).unfold(2, WINDOW, stride).unfold(3, WINDOW, stride) for x in (first, second))
    size = first.shape[1] * WINDOW**2
    covariance = _affine(torch.einsum("mchwij,nchwij->mnhw", a, b) / size).contiguous()
    left, right = (_affine(_window_mean(x.square().mean(1, keepdim=True), stride)) for x in (first, second))
    covariance, kernel = _relu(covariance, covariance, left, right)

    covariance, left, right = (_affine(_window_mean(x, stride)) for x in (covariance, left / 2, right / 2))
    kernel = covariance + WEIGHT_VARIANCE * _window_mean(kernel, stride)
    covariance, kernel = (x.mean((2, 3)) for x in _relu(covariance, kernel, left, right))
    for _ in range(3):
        covariance = _affine(covariance)
        kernel = covariance + WEIGHT_VARIANCE * kernel
    return kernel


def _affine(covariance: Tensor) -> Tensor:
    return WEIGHT_VARIANCE * covariance + BIAS_VARIANCE


def _relu(covariance: Tensor, kernel: Tensor, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    norm = left.sqrt() * right.sqrt().transpose(0, 1)
    cosine = covariance / norm
    # The arc cosine has no slope where two patches are equal, as on the diagonal: the angle is 0 there.
    equal = cosine > 1 - 16 * torch.finfo(cosine.dtype).eps
    angle = cosine.masked_fill(equal, 0).acos().masked_fill(equal, 0)
    slope = (math.pi - angle) / (2 * math.pi)
    return norm * angle.sin() / (2 * math.pi) + slope * covariance, slope * kernel


def _window_mean(maps: Tensor, stride: int) -> Tensor:
    return F.avg_pool2d(_pad(maps, stride), WINDOW, stride)


def _pad(maps: Tensor, stride: int) -> Tensor:
    """TensorFlow's SAME padding: the odd pixel goes after."""
    totals = [(math.ceil(side / stride) - 1) * stride + WINDOW - side for side in reversed(maps.shape[2:])]
    return F.pad(maps, [part for total in totals for part in (total // 2, total - total // 2)])
