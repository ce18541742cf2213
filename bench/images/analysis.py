"""The base of image analyses, and what they need to open victims and poisons."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.errors import TaskError
from bench.grid import Cell, Grid
from bench.images.data import ImageData, ImageSet
from bench.images.defended import open_poison
from bench.images.matched import Matched
from bench.images.pace import pace
from bench.images.victim import WEIGHTS, image_parts
from bench.job import Job
from bench.store import Artifact
from bench.study import Analysis, Measurement, Rows
from bench.tasks import Victim

Trained = Victim | Matched
MATCHED_NOTE = (
    "matched: a clean victim stopped at about the same test accuracy, as any bad classifier might look alike."
)


class ImageAnalysis(Analysis):
    kind = "images"

    def passes(self, function: str, data: ImageData) -> float:
        """What a measurement of a victim costs, in training passes of one image; for time estimates."""
        return len(data.test)

    def estimate(self, task: Measurement, device: torch.device) -> float:
        if not isinstance(task.subject, Trained):
            return 1.0
        data, model, _ = image_parts(_victim(task.subject))
        return self.passes(task.function, data) * pace(model, data.train, device)

    def measure(self, task: Measurement, job: Job) -> Rows:
        with _float32():
            return super().measure(task, job)

    def victims(self, cell: Cell, grid: Grid) -> Iterator[tuple[Trained, dict[str, Any]]]:
        """The cell's victim and, for a real method, its accuracy-matched control; each with its name."""
        yield cell.victim, {"victim": "trained"}
        if grid.controls and not cell.method.plugin.control:
            yield self.matched(cell, cell.victim, grid), {"victim": "matched"}

    def matched(self, cell: Cell, target: Victim, grid: Grid) -> Matched:
        clean = grid.cell(grid.clean, cell.defense, cell.model, cell.seed).victim
        return Matched(f"match a clean victim to: {target.label}", cell.seed, clean, target)


def open_victim(subject: Trained, job: Job) -> tuple[nn.Module, ImageData]:
    """The network of the job's first input, in float32 and evaluation mode, and its dataset."""
    data, model, _ = image_parts(_victim(subject))
    return model.load(data.train, job.inputs[0].folder / WEIGHTS, job.device).requires_grad_(False), data


def poison_of(victim: Artifact, poison: Artifact, clean: ImageSet) -> ImageSet:
    """The poison that a victim was trained on. One that was crafted again elsewhere may have other bytes."""
    if victim.meta["poison"]["files"] != poison.meta["files"]:
        raise TaskError("The stored poison is not the one that this victim saw; pass --force to remake both.")
    return open_poison(clean, poison)


def _victim(subject: Trained) -> Victim:
    return subject.clean if isinstance(subject, Matched) else subject


@contextmanager
def _float32() -> Iterator[None]:
    """No TF32 in convolutions, and attention in the plain form that `torch.func` can differentiate."""
    fast_attention, tf32 = torch.backends.mha.get_fastpath_enabled(), torch.backends.cudnn.allow_tf32
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_attention)
        torch.backends.cudnn.allow_tf32 = tf32
