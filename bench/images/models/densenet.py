from torch import nn

from bench.images import ImageModel, ImageSet
from bench.images.models.adapt import fit_stem


class DenseNet121(ImageModel):
    """DenseNet-121 with growth 32 (Huang et al. 2017)."""

    name = "densenet121"
    aliases = ("densenet-121",)

    def build(self, train: ImageSet) -> nn.Module:
        from torchvision.models import densenet121

        return fit_stem(densenet121(num_classes=train.num_classes), "features.conv0", train, pool="features.pool0")
