from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from bench.errors import InputError
from bench.images import ImageDefense, ImageSet, Stage
from bench.images.defense import Selection
from bench.job import Job
from bench.records import PARTIAL


class Partial(ImageDefense):
    """Only a seeded share of the images is protected, or only some classes; the rest are clean.

    Its control drops the protected images and repeats the clean ones to the full size. A method protects
    only as far as it keeps the victim from beating that control.
    """

    name = "partial"
    remark = "Read partial against its control=true column, which trains on the clean part alone."
    stage = Stage.SELECT
    ratio: Annotated[float, Field(ge=0, le=1)] = 0.5
    # Names or numbers, as classes=(cat,dog). They take the place of `ratio`.
    classes: tuple[str | int, ...] = ()
    control: bool = False

    def check(self, train: ImageSet) -> None:
        if self.classes and "ratio" in self.model_fields_set:
            raise InputError("partial: set ratio or classes, not both.")
        clean = (~self.protected(train, torch.Generator())).sum()
        if self.control and clean < 2:
            raise InputError("partial: that leaves no clean images for its control to train on.")

    def family(self) -> str:
        return PARTIAL

    def controls(self) -> list[dict[str, Any]]:
        return [] if self.control or self.ratio == 1 else [{"control": True}]

    def ignores_poison(self) -> bool:
        return self.control

    def select(self, selection: Selection, clean: ImageSet, job: Job) -> Selection:
        protected = self.protected(clean, job.generator("partial", device="cpu"))[selection.index]
        if self.control:
            index = np.resize(selection.index[~protected], len(protected))
            return replace(selection, index=index, poisoned=np.zeros_like(protected))
        return replace(selection, poisoned=selection.poisoned & protected)

    def protected(self, train: ImageSet, generator: torch.Generator) -> np.ndarray:
        """A mask over the set. For one seed, a larger ratio protects all that a smaller one does."""
        if self.classes:
            return np.isin(train.labels, [train.label_of(str(name)) for name in self.classes])
        return torch.randperm(len(train), generator=generator).numpy() < round(self.ratio * len(train))
