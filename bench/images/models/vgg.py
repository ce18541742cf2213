from torch import nn

from bench.images import ImageModel, ImageSet
from bench.images.models.adapt import fit_stem


class Vgg19(ImageModel):
    """VGG-19 (Simonyan and Zisserman 2015), with BatchNorm, global pooling and one linear head."""

    name = "vgg19"
    aliases = ("vgg-19",)

    def build(self, train: ImageSet) -> nn.Module:
        return _vgg("E", train)


class Vgg16(ImageModel):
    """VGG-16, in the same form. It is HYPO's surrogate."""

    name = "vgg16"
    aliases = ("vgg-16",)

    def build(self, train: ImageSet) -> nn.Module:
        return _vgg("D", train)


def _vgg(configuration: str, train: ImageSet) -> nn.Module:
    from torchvision.models.vgg import cfgs, make_layers

    features = make_layers(cfgs[configuration], batch_norm=True)
    for layer in features:
        if isinstance(layer, nn.MaxPool2d):
            # Rounding up lets sides under 32 pixels through five poolings.
            layer.ceil_mode = True
    network = nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, train.num_classes))
    return fit_stem(network, "0.0", train)
