from torch import nn

from bench.images import ImageModel, ImageSet


class SmallCnn(ImageModel):
    """Five 3x3 convolutions with BatchNorm, and global pooling: fast enough for a CPU."""

    name = "small-cnn"

    def build(self, train: ImageSet) -> nn.Module:
        layers: list[nn.Module] = []
        channels = train.shape[0]
        for width, stride in ((16, 1), (32, 2), (32, 1), (64, 2), (64, 1)):
            layers += [
                nn.Conv2d(channels, width, 3, stride, 1, bias=False),
                nn.BatchNorm2d(width),
                nn.ReLU(True),
            ]
            channels = width
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, train.num_classes))
