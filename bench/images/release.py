"""The one place where a poison is rounded and checked. No method's output reaches a victim another way."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.errors import TaskError
from bench.images.budget import LEVEL, UNBOUNDED, Budget
from bench.images.data import ImageSet, to_stored
from bench.images.quality import psnr, ssim

SSIM_VALUES = 1000 * 32 * 32 * 3
# A poison that uses less of its budget than this is taken for a mistake of units.
LEAST_SHARE = 0.1
# The size of each image's change, by norm.
Sizes = dict[str, Tensor]


def round_chunk(images: object, clean: Tensor, labels: Tensor, budget: Budget, train: ImageSet) -> Tensor:
    """A method's output for some clean images, as the bytes to release."""
    if not isinstance(images, Tensor) or images.shape != clean.shape or not images.is_floating_point():
        found = f"{images.dtype} {tuple(images.shape)}" if isinstance(images, Tensor) else type(images).__name__
        raise TaskError(f"The method must return float images of shape {tuple(clean.shape)}, not {found}.")
    images = images.detach().to(clean)
    if not images.sum().isfinite():
        broken = labels[~images.sum((1, 2, 3)).isfinite()].unique().tolist()
        raise TaskError(f"The poison is NaN or infinite in class {', '.join(train.classes[k] for k in broken)}.")
    delta = images.clamp(0, 1).sub_(clean)
    _check_within(float(budget.sizes(delta).max()), budget)
    if budget.norm == "linf":
        # Rounding 7.6 levels to 8 would break a budget of 7.6.
        budget.stored(clean[0].numel()).project_(delta)
    return to_stored(delta.add_(clean))


def verify(clean: ImageSet, poisoned: ImageSet, budget: Budget, device: torch.device) -> dict[str, Any]:
    """Measure a poison on its stored bytes, and refuse it if it is too far from the clean set or too near."""
    sizes, values = measure(clean, poisoned, budget, device), clean.images[0].size
    judge(sizes, budget, values)
    return describe(sizes, budget, values, sampled_ssim(clean, poisoned, device))


def measure(clean: ImageSet, poisoned: ImageSet, budget: Budget, device: torch.device) -> Sizes:
    if poisoned.images.shape != clean.images.shape or poisoned.images.dtype != np.uint8:
        raise TaskError(f"The poison has shape {poisoned.images.shape}, not {clean.images.shape}.")
    norms = {norm: Budget(norm, 0) for norm in ("linf", "l2", budget.norm)}
    sizes: Sizes = {norm: torch.empty(len(clean), device=device) for norm in norms}
    for span in clean.spans(1 if device.type == "cpu" else 8):
        delta = poisoned.load(span, device)[0].sub_(clean.load(span, device)[0])
        for norm, ruler in norms.items():
            sizes[norm][span] = ruler.sizes(delta)
    return {norm: size.cpu() for norm, size in sizes.items()}


def judge(sizes: Sizes, budget: Budget, values: int) -> None:
    _check_within(float(sizes[budget.norm].max()), budget.stored(values))
    used, bounded = float(sizes[budget.norm].mean()), budget != UNBOUNDED
    if sizes["linf"].mean() < LEVEL / 2 or (bounded and used < LEAST_SHARE * budget.radius):
        raise TaskError(
            f"The poison is nearly unchanged: {budget.format(used)} on average{f', of {budget}' * bounded}. "
            "Check the norm and the units of the noise."
        )


def sampled_ssim(clean: ImageSet, poisoned: ImageSet, device: torch.device) -> Tensor:
    count = min(len(clean), max(50, SSIM_VALUES // clean.images[0].size))
    sample = np.linspace(0, len(clean) - 1, count).astype(int)
    pairs = zip(clean.subset(sample).chunks(device), poisoned.subset(sample).chunks(device), strict=True)
    return torch.cat([ssim(a, b) for (a, _), (b, _) in pairs])


def describe(sizes: Sizes, budget: Budget, values: int, similarities: Tensor) -> dict[str, Any]:
    # An image that did not change has no finite PSNR, and is left out of the mean.
    changed = sizes["l2"][sizes["l2"] > 0]
    return {
        "budget": {"norm": budget.norm, "radius": budget.radius},
        "linf": round(float(sizes["linf"].max()) * 255),
        "l2": round(float(sizes["l2"].mean()), 4),
        "psnr": round(float(psnr(changed, values).mean()), 3) if len(changed) else None,
        "ssim": round(float(similarities.mean()), 4),
        "ssim_images": len(similarities),
        "unchanged": len(sizes["l2"]) - len(changed),
    }


def _check_within(size: float, budget: Budget) -> None:
    if size > budget.radius * (1 + 1e-4) + 1e-6:
        raise TaskError(f"The poison is over its budget: {budget.format(size)}, where {budget} is declared.")
