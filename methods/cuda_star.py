from torch import Tensor

from bench.images import Batch, Budget, Eps, ImageSet

from .cuda import Cuda


class CudaStar(Cuda):
    """CUDA with its change clipped to an L∞ budget, as the PIL paper compares it."""

    name = "cuda-star"
    remark = ""
    aliases = ("cuda*",)
    eps: Eps = 8 / 255

    def budget(self, train: ImageSet) -> Budget:
        return Budget("linf", self.eps)

    def convolve(self, batch: Batch, filters: Tensor) -> Tensor:
        return batch.images + (super().convolve(batch, filters) - batch.images).clamp_(-self.eps, self.eps)
