"""The base of image defenses: where each may hook into the one training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from bench.images.batch import Batch, Hook
from bench.images.data import ImageSet
from bench.images.training import Training
from bench.job import Job
from bench.plugin import Defense
from bench.records import AUGMENTATION, FILTERING, SELECTION


class Stage(IntEnum):
    """The order in which stacked defenses run."""

    SELECT = 1  # which images are in the set
    FILTER = 2  # once, on the stored 8-bit images
    PROJECT = 3  # on each batch, while pixels are still where they were stored
    WARP = 4  # before crop and flip
    BASE = 5  # crop and flip
    AUGMENT = 6  # after crop and flip
    MIX = 7  # between images, and their labels
    STEP = 8  # last, with the network at hand


@dataclass(frozen=True)
class Selection:
    """The victim's set, as indices into the training set."""

    index: np.ndarray
    # For each of those, whether its poisoned form is used or its clean one.
    poisoned: np.ndarray
    # Clean images that are held out of training, to choose the epoch with.
    holdout: np.ndarray


class ImageDefense(Defense):
    """Override `filter` or `augment`, and set `stage` to match. It never sees the method or the test set."""

    kind = "images"
    stage: ClassVar[int] = Stage.AUGMENT

    def family(self) -> str:
        return SELECTION if self.stage <= Stage.SELECT else FILTERING if self.stage <= Stage.PROJECT else AUGMENTATION

    def select(self, selection: Selection, clean: ImageSet, job: Job) -> Selection:
        return selection

    def filter(self, images: np.ndarray) -> np.ndarray:
        """Change stored images, uint8 N x H x W x C, some thousands at a time. Must not be random."""
        return images

    def augment(self, batch: Batch) -> Batch:
        return batch

    def hooks(self, training: Training) -> dict[int, Hook]:
        """What batches pass through, by stage. Override it where that needs the network or the whole set."""
        return {self.stage: self.augment}

    def extra_passes(self) -> float:
        """Work that it adds for each image, in training passes; for time estimates."""
        return 0.0


def ordered_hooks(defenses: Sequence[ImageDefense], training: Training) -> list[Hook]:
    staged = [pair for defense in defenses for pair in defense.hooks(training).items()]
    return [hook for _, hook in sorted(staged, key=lambda pair: pair[0])]
