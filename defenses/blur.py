import math
from typing import Annotated

import numpy as np
from pydantic import Field

from bench.images import ImageDefense, ImageSet, Stage
from bench.images.data import as_tensor


class Blur(ImageDefense):
    """A Gaussian blur, out to two deviations. The σ of 0.1 that other benchmarks use changes no pixel."""

    name = "blur"
    stage = Stage.FILTER
    # In pixels. Below 0.4, a neighbour weighs under 4% of the centre.
    sigma: Annotated[float, Field(ge=0.4, le=16)] = 1

    def declines(self, train: ImageSet) -> str | None:
        return None if self._radius() < min(train.shape[1:]) else f"sigma={self.sigma:g} is wider than the images"

    def filter(self, images: np.ndarray) -> np.ndarray:
        from torchvision.transforms.v2.functional import gaussian_blur

        blurred = gaussian_blur(as_tensor(images).permute(0, 3, 1, 2), [2 * self._radius() + 1] * 2, [self.sigma])
        return blurred.permute(0, 2, 3, 1).numpy()

    def _radius(self) -> int:
        return math.ceil(2 * self.sigma)
