import math

from pydantic import PositiveInt
from torch import nn

from bench.images import ImageModel, ImageSet, Recipe
from bench.images.models.adapt import Prepare, for_transformers

HEAD_WIDTH = 64


class Vit(ImageModel):
    """A small vision transformer (Dosovitskiy et al. 2021), trained with AdamW in place of SGD.

    An image is cut into 8 x 8 patches, or 14 x 14 if it is large, after resizing where that does not fit.
    """

    name = "vit"
    depth: PositiveInt = 6
    heads: PositiveInt = 3

    def build(self, train: ImageSet) -> nn.Module:
        from torchvision.models import VisionTransformer

        channels, *sides = train.shape
        patches, width = 14 if train.large else 8, self.heads * HEAD_WIDTH
        patch = math.ceil(max(sides) / patches)
        side = patch * patches
        network = VisionTransformer(
            side, patch, self.depth, self.heads, width, 2 * width, num_classes=train.num_classes
        )
        network.conv_proj = nn.Conv2d(channels, width, patch, patch)
        return nn.Sequential(Prepare([0.5], [0.25], None if sides == [side, side] else (side, side)), network)

    def adapt(self, recipe: Recipe, train: ImageSet) -> Recipe:
        return for_transformers(recipe, train, lr=1e-3)
