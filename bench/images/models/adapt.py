"""Fits networks that were designed for ImageNet to other images."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.images import ImageSet, Recipe


def fit_stem(network: nn.Module, stem: str, train: ImageSet, *, pool: str | None = None) -> nn.Module:
    """Give the first convolution the data's channels, and small images the usual CIFAR stem: 3x3, stride 1.

    Weights are drawn again with PyTorch's defaults, which the field's CIFAR models use. torchvision's
    are larger, and under BatchNorm that lowers the effective learning rate.
    """
    old = network.get_submodule(stem)
    assert isinstance(old, nn.Conv2d)
    kernel, stride = (old.kernel_size[0], old.stride[0]) if train.large else (3, 1)
    conv = nn.Conv2d(train.shape[0], old.out_channels, kernel, stride, kernel // 2, bias=old.bias is not None)
    network.set_submodule(stem, conv)
    if pool and not train.large:
        network.set_submodule(pool, nn.Identity())
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.reset_parameters()
    return network


def for_transformers(recipe: Recipe, train: ImageSet, lr: float) -> Recipe:
    """AdamW, warmed up over a tenth of the training. Under the usual SGD they barely learn."""
    epochs = recipe.steps * recipe.batch / len(train) if recipe.steps else recipe.epochs
    return recipe.but(optimizer="adamw", lr=lr, momentum=0.9, weight_decay=0.05, warmup_epochs=epochs / 10, clip=1)


class Prepare(nn.Module):
    """Resizes and normalises inside the model, so that attacks and budgets stay in units of pixels."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: tuple[int, int] | None) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if self.size:
            images = F.interpolate(images, self.size, mode="bilinear")
        return (images - self.mean) / self.std
