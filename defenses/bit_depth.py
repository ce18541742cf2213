from typing import Annotated

import numpy as np
from pydantic import Field

from bench.images import ImageDefense, Stage


class BitDepth(ImageDefense):
    """Keeps the top bits of each value, without rescaling (Liu et al. 2023, Image Shortcut Squeezing)."""

    name = "bit-depth"
    stage = Stage.FILTER
    bits: Annotated[int, Field(ge=1, le=7)] = 2

    def filter(self, images: np.ndarray) -> np.ndarray:
        return images & np.uint8(256 - 2 ** (8 - self.bits))
