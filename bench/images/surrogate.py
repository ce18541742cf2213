"""A surrogate trained on the clean set: made once, and shared by every method that asks for the same."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.images.augment import basic, crop_flip
from bench.images.batch import Batch
from bench.images.data import ImageSet
from bench.images.model import ImageModel
from bench.images.pace import pace
from bench.images.training import Training
from bench.job import Job, save_tensors
from bench.plugin import Data
from bench.protocols import Recipe
from bench.tasks import Task


@dataclass(frozen=True)
class CleanTraining:
    recipe: Recipe
    # Evenly spaced, the last at the end.
    snapshots: int = 1
    # Augment with `subpixel_shift` in place of the plain crop and flip.
    subpixel: bool = False


def mean_colour(train: ImageSet, device: torch.device) -> Tensor:
    sums = torch.stack([images.mean((2, 3)).sum(0) for images, _ in train.chunks(device)])
    return (sums.sum(0) / len(train)).view(1, -1, 1, 1)


def subpixel_shift(fill: Tensor, batch: Batch) -> Batch:
    """A real-valued shift over the colour `fill`, and a flip."""
    return batch.but(images=crop_flip(batch.images - fill, batch.generator, subpixel=True) + fill)


@dataclass(eq=False)
class Surrogate(Task):
    shelf = "surrogates"
    data: Data
    model: ImageModel
    training: CleanTraining

    @property
    def recipe(self) -> Recipe:
        return self.model.adapt(self.training.recipe, self.data.train)

    def determinants(self) -> list[Any]:
        how = [self.recipe.model_dump(), self.training.snapshots, self.training.subpixel]
        return [self.data.fingerprint, self.model.identity, how]

    def estimate(self, device: torch.device) -> float:
        train, recipe = self.data.train, self.recipe
        return recipe.epochs * len(train) * pace(self.model, train, device, recipe.batch)

    def run(self, job: Job) -> dict[str, Any]:
        train, count = self.data.train, self.training.snapshots
        augment = partial(subpixel_shift, mean_colour(train, job.device)) if self.training.subpixel else basic
        training = Training("surrogate", self.model, self.recipe, train, job)
        for step in training.steps([augment]):
            for number in range((step - 1) * count // training.total, step * count // training.total):
                save_tensors(job.folder / f"snapshot-{number:04}.safetensors", training.network.state_dict())
        return {}
