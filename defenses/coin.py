from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from bench.images import Batch, ImageDefense
from bench.images.augment import resample


class Coin(ImageDefense):
    """COIN (Li et al. 2023): each pixel is read from a random place nearby, which breaks up convolutions.

    Unlike the authors' code, the result stays in floats and is not truncated to 8 bits.
    """

    name = "coin"
    # The largest offset, in pixels.
    alpha: Annotated[float, Field(ge=0, le=32)] = 2

    def augment(self, batch: Batch) -> Batch:
        height, width = batch.images.shape[2:]

        def source(side: int, shape: tuple[int, int]) -> Tensor:
            place = torch.arange(side, device=batch.images.device).view(shape)
            place = place + self.alpha * (2 * batch.rand(height, width) - 1)
            # SciPy's `wrap`, in which the first and the last pixel coincide.
            return (2 * torch.where(place == side - 1, place, place % (side - 1)) + 1) / side - 1

        grid = source(width, (1, -1)), source(height, (-1, 1))
        return batch.but(images=resample(batch.images, grid, "bilinear", "border"))
