from torch import nn

from bench.images import ImageModel, ImageSet
from bench.images.models.adapt import fit_stem


class ResNet18(ImageModel):
    """ResNet-18 (He et al. 2016), the field's usual victim."""

    name = "resnet18"
    aliases = ("resnet-18",)

    def build(self, train: ImageSet) -> nn.Module:
        from torchvision.models import resnet18

        return fit_stem(resnet18(num_classes=train.num_classes), "conv1", train, pool="maxpool")


class ResNet50(ImageModel):
    """ResNet-50 (He et al. 2016)."""

    name = "resnet50"
    aliases = ("resnet-50",)

    def build(self, train: ImageSet) -> nn.Module:
        from torchvision.models import resnet50

        return fit_stem(resnet50(num_classes=train.num_classes), "conv1", train, pool="maxpool")
