"""How visible a perturbation is."""

import torch
import torch.nn.functional as F
from torch import Tensor

WINDOW = 7


def psnr(l2: Tensor, values: int) -> Tensor:
    """In dB, for each image, from the L2 norm of its change over so many values in [0, 1]."""
    return 10 * torch.log10(values / l2.square())


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """For each pair of images, with scikit-image's defaults: a flat 7x7 window, and sample covariances."""

    def local_mean(values: Tensor) -> Tensor:
        return F.avg_pool2d(F.avg_pool2d(values, (WINDOW, 1), 1), (1, WINDOW), 1)

    products = torch.cat([first, second, first * second, first.square() + second.square()], dim=1)
    a, b, cross, squares = local_mean(products).chunk(4, dim=1)
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    covariance, variances = unbiased * (cross - a * b), unbiased * (squares - a * a - b * b)
    luminance = (2 * a * b + 0.01**2) / (a * a + b * b + 0.01**2)
    return (luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean((1, 2, 3))
