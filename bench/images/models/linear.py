import math
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from bench.images import ImageModel, ImageSet, Recipe


def flatten(images: Tensor) -> Tensor:
    """A row an image, in the order H, W, C, which for channels-last images needs no copy."""
    return images.permute(0, 2, 3, 1).flatten(1)


def unflatten(rows: Tensor, like: Tensor) -> Tensor:
    count, channels, height, width = like.shape
    return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


class LinearNetwork(nn.Sequential):
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(flatten(images))

    def matrix(self) -> Tensor:
        """The product of the layers' weights, K x D."""
        first, *rest = (layer.weight.detach() for layer in self.children() if isinstance(layer, nn.Linear))
        for weight in rest:
            first = weight @ first
        return first.clone()


class Linear(ImageModel):
    """A linear classifier on the pixels. Further layers are K x K matrices, so it stays linear."""

    name = "linear"
    half_precision = False
    layers: Annotated[int, Field(ge=1, le=8)] = 1
    bias: bool = True

    def build(self, train: ImageSet) -> nn.Module:
        widths = [math.prod(train.shape), *[train.num_classes] * (self.layers - 1)]
        return LinearNetwork(*(nn.Linear(width, train.num_classes, self.bias) for width in widths))

    def adapt(self, recipe: Recipe, train: ImageSet) -> Recipe:
        # Without normalisation, a network's 0.1 only oscillates. This makes it the 0.003 that PIL fits with.
        return super().adapt(recipe, train).but(lr=0.03 * recipe.lr)
