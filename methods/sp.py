import math

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from bench.images import Batch, Budget, Crafting, Eps, ImageMethod, ImageSet, Perturb

MAX_CELLS = 4096
# How far each class's centre is from the origin, in each coordinate.
SEPARATION = 10


class Sp(ImageMethod):
    """Synthetic perturbations (Yu et al. 2022): linearly separable patches of colour, with no surrogate.

    Each class is a Gaussian cloud around its own corner of a cube. An image's noise is a point of its
    class's cloud, blown up into square patches and scaled to a fixed L2 norm.

    Unlike the authors' code, the result is rounded, and a patch need not divide the side.
    """

    name = "sp"
    aliases = ("lsp",)
    # The noise's root mean square; on CIFAR the default is an L2 norm of 1.304.
    rms: Eps = 6 / 255
    patch: PositiveInt = 8

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, int]:
        side = min(train.shape[1:])
        return {"patch": round(side / 7 if train.large else side / 4)}

    def budget(self, train: ImageSet) -> Budget:
        return Budget("l2", self.rms * math.sqrt(train.images[0].size))

    def declines(self, train: ImageSet) -> str | None:
        cells = math.prod(self._cells(train))
        if cells > MAX_CELLS:
            return f"patch={self.patch} gives {cells:,} values an image, and the limit is {MAX_CELLS:,}"
        if 2**cells < train.num_classes:
            return f"patch={self.patch} leaves {2**cells} patterns for {train.num_classes} classes"
        return None

    def craft(self, crafting: Crafting) -> Perturb:
        train, (_, height, width) = crafting.train, crafting.train.shape
        points = self._points(train, crafting.job.generator("points", device="cpu")).to(crafting.device)
        rows, columns = (torch.arange(side, device=crafting.device) // self.patch for side in (height, width))

        def perturb(batch: Batch) -> Tensor:
            noise = points[batch.index].index_select(2, columns).index_select(1, rows).permute(0, 3, 1, 2)
            return batch.images + crafting.budget.fill_(noise)

        return perturb

    def _cells(self, train: ImageSet) -> tuple[int, int, int]:
        channels, height, width = train.shape
        return math.ceil(height / self.patch), math.ceil(width / self.patch), channels

    def _points(self, train: ImageSet, generator: torch.Generator) -> Tensor:
        """Every image's noise, at one value a patch and channel."""
        size = math.prod(self._cells(train))
        corners: dict[tuple[int, ...], None] = {}
        while len(corners) < train.num_classes:
            corners[tuple(torch.randint(2, [size], generator=generator).tolist())] = None
        points = torch.empty(len(train), size)
        for label, corner in enumerate(corners):
            members = np.flatnonzero(train.labels == label)
            mixing = 2 * torch.rand(size, size, generator=generator) - 1
            spread = torch.randn(len(members), size, generator=generator) @ mixing
            points[members] = SEPARATION * (2 * torch.tensor(corner) - 1) + spread
        return points.view(-1, *self._cells(train))
