from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from bench.images import Batch, ImageDefense, Stage

from ._geometry import perspective


class Perspective(ImageDefense):
    """torchvision's random perspective, bicubic: a corner moves in by up to `distortion` half-sides."""

    name = "perspective"
    groups = ("augmentations",)
    stage = Stage.WARP
    distortion: Annotated[float, Field(gt=0, le=0.7)] = 0.5
    probability: Annotated[float, Field(gt=0, le=1)] = 0.5

    def augment(self, batch: Batch) -> Batch:
        warped = perspective(batch.images, self.corners(batch), "bicubic").clamp_(0, 1)
        return batch.but(images=torch.where(batch.between(0, 1) < self.probability, warped, batch.images))

    def corners(self, batch: Batch) -> Tensor:
        height, width = batch.images.shape[2:]
        x, y = ((batch.rand(4) * (int(self.distortion * (side // 2)) + 1)).floor() for side in (width, height))
        x[:, 1:3], y[:, 2:] = width - 1 - x[:, 1:3], height - 1 - y[:, 2:]
        return torch.stack([x, y], dim=2)
