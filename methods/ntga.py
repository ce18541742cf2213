import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from bench.images import Crafting, Eps, ImageMethod, ImageSet, Perturb, descend
from bench.images.noise import SampleNoise
from bench.images.pace import handling
from bench.tasks import Poison

from . import _ntk as ntk

RIDGE = 1e-4
# Values in one map of pairs; some dozens of maps are alive in a backward pass.
MAP_VALUES = {"cpu": 2**19, "gpu": 2**24}


class Ntga(ImageMethod):
    """Neural tangent generalisation attack (Yuan and Wu 2021): raise an infinite network's validation loss.

    The prediction of an infinitely wide network trained on a block of images has a closed form. Each block
    is moved up the gradient of that prediction's loss on clean images.

    The authors' loop amounts to one step of the full budget, and that is the default. Unlike their code,
    every image is covered: a block's validation images are clean training images from the other blocks.
    """

    name = "ntga"
    eps: Eps = 8 / 255
    kernel: Literal["fnn", "cnn"] = "cnn"
    # How long the network trains; by default the authors' best on CIFAR-10, 8 for cnn and 4096 for fnn.
    time: PositiveFloat | None = None
    # More than 1 iterates, as the paper describes, with steps that add up to 1.1 eps.
    steps: PositiveInt = 1
    block: Annotated[int, Field(ge=2, le=4096)] = 512
    validation: PositiveInt = 9990
    stride: Annotated[int, Field(ge=1, le=5)] = 2

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        return {"time": 1.0, "stride": 3} if train.large else {}

    def estimate(self, poison: Poison, device: torch.device) -> float:
        train = poison.data.train
        pairs = self.steps * (min(self.validation, len(train)) + 4 * self.block)
        work = 900 * self._positions(train) if self.kernel == "cnn" else 250 + train.images[0].size / 10
        return super().estimate(poison, device) + pairs * work / train.images[0].size * handling(train, device)

    def craft(self, crafting: Crafting) -> Perturb:
        train, job = crafting.train, crafting.job
        # Shuffled, as a block must hold every class; at least two blocks, so that each has a validation set.
        order = torch.randperm(len(train), generator=job.generator("blocks", device="cpu"))
        blocks = order.tensor_split(max(2, math.ceil(len(train) / self.block)))
        noise, saved = SampleNoise(train, self.eps, crafting.device), job.restore("blocks")
        noise.parts.copy_(saved.get("noise", noise.parts))
        for number in job.track(range(int(saved.get("done", 0)), len(blocks)), "blocks"):
            others = torch.cat([*blocks[number + 1 :], *blocks[:number]])[: self.validation]
            images, labels = train.load(blocks[number].numpy(), crafting.device)
            noise[blocks[number]] = descend(
                partial(self.gradient, images, labels, train.subset(others.numpy())),
                torch.zeros_like(images),
                crafting.budget,
                step=-1.1 * self.eps / self.steps,
                steps=self.steps,
                origin=images,
            )
            if job.checkpoint_due():
                job.checkpoint("blocks", {"noise": noise.parts, "done": torch.tensor(number + 1)})
        return lambda batch: batch.images + noise[batch.index]

    def gradient(self, images: Tensor, labels: Tensor, validation: ImageSet, delta: Tensor) -> Tensor:
        """The gradient of the validation loss in the block's images, through both kernels, in chunks."""
        block = (images + delta).requires_grad_()
        kernel: Callable[[Tensor, Tensor], Tensor] = ntk.fnn
        if self.kernel == "cnn":
            kernel = partial(ntk.cnn, stride=self.stride)
        values = MAP_VALUES["cpu" if images.device.type == "cpu" else "gpu"]
        size = max(1, values // (len(block) * self._positions(validation)))

        def own_rows(first: int) -> Tensor:
            exact = block.double()
            return kernel(exact[first : first + size], exact)

        with torch.no_grad():
            own = torch.cat([own_rows(first) for first in range(0, len(block), size)])
        weights = self.weights(own.requires_grad_(), F.one_hot(labels, validation.num_classes).double())
        fixed = weights.detach().float().requires_grad_()
        for first in range(0, len(validation), size):
            probes, truth = validation.load(slice(first, first + size), images.device)
            F.cross_entropy(kernel(probes, block) @ fixed, truth, reduction="sum").backward()
        assert fixed.grad is not None
        (slopes,) = torch.autograd.grad(weights, own, fixed.grad.double())
        for first in range(0, len(block), size):
            own_rows(first).backward(slopes[first : first + size])
        assert block.grad is not None
        return block.grad

    def weights(self, kernel: Tensor, targets: Tensor) -> Tensor:
        """Θ⁻¹(I − exp(−tΘ / nK))·Y: a prediction is an image's kernel with the block times this."""
        time = self.time or (8 if self.kernel == "cnn" else 4096)
        kernel = kernel + RIDGE * kernel.diagonal().mean() * torch.eye(len(kernel)).to(kernel)
        return torch.linalg.solve(kernel, targets - torch.matrix_exp(-time / targets.numel() * kernel) @ targets)

    def _positions(self, train: ImageSet) -> int:
        return math.prod(math.ceil(side / self.stride) for side in train.shape[1:]) if self.kernel == "cnn" else 1
