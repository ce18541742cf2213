"""Fits torchvision's ImageNet networks to other images."""

from torch import nn

from bench.images import ImageSet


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
