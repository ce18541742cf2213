"""The affine share: how much of a network's logits an affine map of its input explains."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bench.images import ImageData, ImageSet
from bench.images.models.linear import flatten
from bench.images.pace import handling
from bench.job import Job, save_tensors
from bench.tasks import Task

FILE = "design.safetensors"
# Fitting images for each input value: with fewer than the least, the fit itself would explain the logits.
LEAST_IMAGES, MOST_IMAGES = 5, 16
MAX_VALUES = 8192


def obstacle(train: ImageSet) -> str | None:
    """Why the share cannot be measured on this set, if it cannot."""
    values = train.images[0].size
    if len(train) < LEAST_IMAGES * values:
        return f"it needs {LEAST_IMAGES * values:,} training images for {values:,} inputs, not {len(train):,}"
    return f"it takes up to {MAX_VALUES:,} inputs, not {values:,}" if values > MAX_VALUES else None


def fitting_set(train: ImageSet) -> ImageSet:
    return train.sample(MOST_IMAGES * train.images[0].size, seed=0)


@dataclass(eq=False)
class Design(Task):
    """The part of the least-squares fit that depends on the images alone, and so serves every victim."""

    shelf = "designs"
    data: ImageData

    def determinants(self) -> list[Any]:
        return [self.data.fingerprint, MOST_IMAGES]

    def estimate(self, device: torch.device) -> float:
        return handling(self.data.train, device) * self.data.train.images[0].size / 15

    def run(self, job: Job) -> dict[str, Any]:
        save_tensors(job.folder / FILE, design(fitting_set(self.data.train), job.device))
        return {}


def design(images: ImageSet, device: torch.device) -> dict[str, Tensor]:
    """The images' mean, and the Cholesky factor of their scatter."""
    size = images.images[0].size
    total, scatter = torch.zeros(size, dtype=torch.float64), torch.zeros(size, size, dtype=torch.float64)
    for span in images.spans(8):
        # Whole numbers up to 128: a thousand of their products add up exactly in float32.
        levels = flatten(images.load(span, device)[0]).mul_(255).round_().sub_(128)
        for part in levels.split(1024):
            total += part.sum(0).cpu()
            scatter += (part.T @ part).cpu()
    scatter = scatter.sub_(total.outer(total) / len(images)).div_(255**2)
    # Only enough ridge for pixels that never vary.
    scatter.diagonal().add_(1e-9 * scatter.diagonal().mean() + 1e-12)
    return {"mean": (total / len(images) + 128) / 255, "factor": torch.linalg.cholesky(scatter)}


def affine_share(
    network: Callable[[Tensor], Tensor],
    fitted: Mapping[str, Tensor],
    fitting: ImageSet,
    held_out: ImageSet,
    device: torch.device,
) -> float:
    """R² on `held_out` of the least-squares affine map fitted on `fitting`, whose `design` is `fitted`."""
    mean = fitted["mean"].to(device)
    cross = torch.zeros(len(mean), fitting.num_classes, dtype=torch.float64, device=device)
    offset = torch.zeros_like(cross[0])
    for images, _ in fitting.chunks(device):
        logits = network(images).double()
        cross += (flatten(images) - mean).T @ logits
        offset += logits.sum(0) / len(fitting)
    slopes = torch.cholesky_solve(cross, fitted["factor"].to(device))

    residual, total, squares = 0.0, torch.zeros_like(offset), 0.0
    for images, _ in held_out.chunks(device):
        logits = network(images) - offset
        residual += float((logits - (flatten(images) - mean) @ slopes).square().sum())
        total, squares = total + logits.sum(0), squares + float(logits.square().sum())
    return 1 - residual / max(squares - float(total.square().sum()) / len(held_out), 1e-30)
