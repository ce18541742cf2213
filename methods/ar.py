import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from bench.errors import TaskError
from bench.images import Budget, Crafting, Eps, ImageMethod, ImageSet, Perturb
from bench.images.budget import either_budget, l2_as_on_cifar

# Rows and columns at the start of the canvas that are thrown away.
MARGIN = 4
# The search compares candidates at this side, where the authors set their thresholds.
SEARCH_SIDE = 32
SEARCH_BATCH = 1000
# For up to 10 classes, up to 100, and more; then a last resort.
SEPARATIONS = (10, 3, 1, 0.3)
# A stable process has an L2 norm below this at CIFAR's size, before scaling.
STABLE_NORM = 50


def generate(coefficients: Tensor, height: int, width: int, generator: torch.Generator) -> Tensor:
    """Unscaled noise, N x C x H x W, from N x C x 3 x 3 coefficients whose last entry is 0."""
    count, channels = coefficients.shape[:2]
    rows, columns, planes = height + MARGIN, width + MARGIN, count * channels
    canvas = coefficients.new_zeros(rows, columns, planes)
    canvas[:2].normal_(generator=generator)
    canvas[2:, :2] = torch.randn(rows - 2, 2, planes, generator=generator, device=canvas.device)
    weights = coefficients.reshape(planes, 3, 3).permute(1, 2, 0).contiguous()[:, :, None]
    # Windows whose corners lie on one anti-diagonal do not depend on each other, and are done at once.
    strides = (columns * planes, planes, (columns - 1) * planes, 1)
    for diagonal in range(rows + columns - 5):
        top, bottom = max(0, diagonal - (columns - 3)), min(diagonal, rows - 3)
        offset = (top * columns + diagonal - top) * planes
        windows = canvas.as_strided((3, 3, bottom - top + 1, planes), strides, offset)
        windows[2, 2] = (windows * weights).sum((0, 1))
    noise = canvas[MARGIN:, MARGIN:].unflatten(2, (count, channels)).permute(2, 3, 0, 1)
    return noise.contiguous(memory_format=torch.channels_last)


def as_filters(coefficients: Tensor) -> Tensor:
    """Convolution weights that give 0 on their own class's noise."""
    filters = coefficients.clone()
    filters[..., 2, 2] = -1
    return filters


class Ar(ImageMethod):
    """Autoregressive noise (Sandoval-Segura et al. 2022): each class has its own 3x3 recurrence.

    An image's noise grows from a random border by its class's recurrence, so one convolution tells the class
    although no two images share noise. The budget is L2, by default 1 at CIFAR's size; `eps` asks for L∞.

    The authors' ten coefficient sets are used where they fit. Unlike their code, the search also rejects sets
    that diverge at the data's own size, and fails rather than return too few.
    """

    name = "ar"
    l2: PositiveFloat | None = None
    eps: Eps | None = None
    coefficients: Literal["auto", "search"] = "auto"
    # The least response of a class's filter to a later class's noise; by default 10, 3 or 1 by class count.
    separation: PositiveFloat | None = None
    max_candidates: PositiveInt = 1_000_000

    def budget(self, train: ImageSet) -> Budget:
        return either_budget(self.name, self.eps, self.l2, l2_as_on_cifar(1, train.images[0].size))

    def craft(self, crafting: Crafting) -> Perturb:
        channels, height, width = crafting.train.shape
        # The authors used their sets up to STL-10's 96 pixels. At 224 most of them diverge.
        fits = crafting.train.num_classes <= 10 and channels <= 3 and max(height, width) <= 96
        if fits and self.coefficients == "auto":
            published = json.loads(Path(__file__).with_name("ar_coefficients.json").read_bytes())
            sets = torch.tensor(published["coefficients"], device=crafting.device)[:, :channels]
        else:
            sets = self.search(crafting).to(crafting.device)
        crafting.job.details["searched"] = not (fits and self.coefficients == "auto")
        return lambda batch: (
            batch.images + crafting.budget.fill_(generate(sets[batch.labels], height, width, batch.generator))
        )

    def search(self, crafting: Crafting) -> Tensor:
        """Greedily collect stable coefficient sets whose noise excites the filters of all earlier ones."""
        classes, (channels, height, width) = crafting.train.num_classes, crafting.train.shape
        # Few sets are stable at a large size, so a default that is not met gives way to the next.
        separations = [self.separation] if self.separation else SEPARATIONS[(classes > 10) + (classes > 100) :]
        generator = crafting.job.generator("search", device="cpu")
        accepted = torch.zeros(0, channels, 3, 3)
        for separation in separations:
            if separation != separations[0]:
                crafting.job.note(f"lowered its separation to {separation:g} after {len(accepted)} coefficient sets.")
            for _ in crafting.job.track(range(math.ceil(self.max_candidates / SEARCH_BATCH)), "search"):
                for candidate, sample in _candidates(channels, generator):
                    if len(accepted) and F.conv2d(sample, as_filters(accepted)).relu().sum((1, 2)).min() < separation:
                        continue
                    if max(height, width) <= SEARCH_SIDE or len(_stable(candidate, height, width, generator)[0]):
                        accepted = torch.cat([accepted, candidate])
                    if len(accepted) == classes:
                        return accepted
        raise TaskError(
            f"{self.max_candidates:,} candidates gave only {len(accepted)} of {classes} coefficient sets; "
            f"lower separation from {separation:g}, or raise max_candidates."
        )


def _candidates(channels: int, generator: torch.Generator) -> Iterable[tuple[Tensor, Tensor]]:
    """The stable ones of a batch of random coefficient sets, each with a sample of its noise of norm 1."""
    candidates = torch.randn(SEARCH_BATCH, channels, 3, 3, generator=generator)
    candidates[..., 2, 2] = 0
    candidates /= candidates.sum((2, 3), keepdim=True)
    for _ in range(3):
        candidates, samples = _stable(candidates, SEARCH_SIDE, SEARCH_SIDE, generator)
    return zip(candidates[:, None], Budget("l2", 1).fill_(samples), strict=True)


def _stable(candidates: Tensor, height: int, width: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The candidates whose noise stays small in one sample, and those samples."""
    if not len(candidates):
        return candidates, candidates.new_zeros(0, candidates.shape[1], height, width)
    samples = generate(candidates, height, width, generator)
    limit = l2_as_on_cifar(STABLE_NORM, samples[0].numel())
    kept = limit.sizes(samples) <= limit.radius
    return candidates[kept], samples[kept]
