from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from bench.images import Batch, Hook, ImageDefense, ImageSet, Recipe, Stage, Training
from bench.images.models.linear import Linear, LinearNetwork, flatten, unflatten
from bench.job import Job
from bench.records import AUGMENTATION

from . import _colour as colour
from ._geometry import affine
from .cutmix import Cutmix

PROBE = Recipe(
    epochs=20,
    batch=1024,
    momentum=0,
    weight_decay=0,
    schedule="steps",
    milestones=(0.5, 0.75),
    reshuffle=False,
)


def fit_probe(train: ImageSet, job: Job) -> Tensor:
    """The K x D weights of a linear classifier of the set."""
    return cast(LinearNetwork, Training("projection", Linear(bias=False), PROBE, train, job).run().network).matrix()


def project(basis: Tensor, batch: Batch) -> Batch:
    """Remove the span of the orthonormal columns of `basis`. The result is not clipped."""
    rows = flatten(batch.images)
    return batch.but(images=unflatten(rows - rows @ basis @ basis.T, batch.images))


class OrthogonalProjection(ImageDefense):
    """Removes what a linear classifier finds in the training images (Sandoval-Segura et al. 2023).

    The authors also train with strong augmentation, so each run adds the control that has only that;
    `strong=false` is the projection alone. Unlike their code, the victim keeps the protocol's recipe, and
    colour jitter comes in a fixed order and does not clip.
    """

    name = "orthogonal-projection"
    stage = Stage.PROJECT
    project: bool = True
    strong: bool = True

    def declines(self, train: ImageSet) -> str | None:
        return None if train.num_classes < train.images[0].size else "with so many classes nothing would be left"

    def family(self) -> str:
        return super().family() if self.project else AUGMENTATION

    def controls(self) -> list[dict[str, Any]]:
        return [{"project": False}] if self.project and self.strong else []

    def engine(self) -> object:
        return [Linear(bias=False).identity, Cutmix.version]

    def hooks(self, training: Training) -> dict[int, Hook]:
        hooks: dict[int, Hook] = {Stage.WARP: self.augment, Stage.MIX: Cutmix(times=1).augment} if self.strong else {}
        if self.project:
            basis = torch.linalg.qr(fit_probe(training.train, training.job).T.cpu()).Q
            hooks[Stage.PROJECT] = partial(project, basis.to(training.job.device))
        return hooks

    def augment(self, batch: Batch) -> Batch:
        shear = torch.deg2rad(batch.between(-10, 10)).tan()
        images = affine(batch.images, degrees=batch.between(-10, 10), scale=batch.between(0.8, 1.2), shear=(shear, 0))
        for jitter in (colour.brightness, colour.contrast, colour.saturation):
            images = jitter(images, batch.between(0.8, 1.2))
        return batch.but(images=images)
