from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import AfterValidator, Field
from torch import Tensor

from bench.images import Batch, Budget, Crafting, ImageMethod, ImageSet, Perturb
from bench.images.budget import UNBOUNDED


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("it should be odd")
    return size


class Cuda(ImageMethod):
    """Convolution-based unlearnable data (Sadasivan et al. 2023): each class is blurred by its own filter.

    It has no budget, and the change is plain to see. Seed 0 gives the authors' filters. Unlike their code,
    the result is rounded, and a black image stays black.
    """

    name = "cuda"
    remark = "cuda has no budget: its change is plain to see."
    size: Annotated[int, Field(ge=3, le=31), AfterValidator(_odd)] = 3
    # The upper end of the filter's random entries; one entry is then set to 1.
    blur: Annotated[float, Field(gt=0, le=1)] = 0.3

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        return {"size": 9, "blur": 0.06} if train.large else {}

    def budget(self, train: ImageSet) -> Budget:
        return UNBOUNDED

    def craft(self, crafting: Crafting) -> Perturb:
        filters = self.filters(crafting.train.num_classes, crafting.job.seed).to(crafting.device)
        return lambda batch: self.convolve(batch, filters)

    def filters(self, classes: int, seed: int) -> Tensor:
        # The authors' generator, in their order of draws: three channels are drawn, and the first is kept.
        rng, filters = np.random.RandomState(seed % 2**32), np.empty((classes, self.size, self.size))
        for kernel in filters:
            kernel[:] = rng.uniform(0, self.blur, (3, self.size, self.size))[0]
            kernel[rng.randint(self.size), rng.randint(self.size)] = 1
        return torch.from_numpy(filters).float()

    def convolve(self, batch: Batch, filters: Tensor) -> Tensor:
        """Cross-correlate each image with its class's filter, and scale it to peak at 1."""
        height, width = batch.images.shape[2:]
        padded, own = F.pad(batch.images, [self.size // 2] * 4), filters[batch.labels, None]
        blurred = torch.zeros_like(batch.images)
        for row, column in np.ndindex(self.size, self.size):
            shifted = padded[:, :, row : row + height, column : column + width]
            blurred.addcmul_(shifted, own[:, :, row, column, None, None])
        return blurred.div_(blurred.amax((1, 2, 3), keepdim=True).clamp_(min=1e-12))
