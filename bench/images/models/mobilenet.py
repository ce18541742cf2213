from torch import nn

from bench.images import ImageModel, ImageSet
from bench.images.models.adapt import fit_stem


class MobileNetV2(ImageModel):
    """MobileNet-V2 (Sandler et al. 2018). On small images its second stage has stride 1, and no dropout."""

    name = "mobilenet-v2"
    aliases = ("mobilenetv2", "mobilenet_v2")

    def build(self, train: ImageSet) -> nn.Module:
        from torchvision.models import mobilenet_v2

        network = mobilenet_v2(num_classes=train.num_classes, dropout=0.2 if train.large else 0)
        if not train.large:
            network.get_submodule("features.2.conv.1.0").stride = (1, 1)
        return fit_stem(network, "features.0.0", train)
