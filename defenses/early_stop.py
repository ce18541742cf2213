from typing import Annotated

import numpy as np
from pydantic import Field

from bench.images import ImageDefense, ImageSet, Stage
from bench.images.defense import Selection
from bench.job import Job


class EarlyStop(ImageDefense):
    """Keeps the weights that do best on a few clean images, held out of training in either form.

    Victims often learn some real features before they find the shortcut, and this costs almost nothing.
    """

    name = "early-stop"
    remark = "early-stop reports the step that did best on held-out clean training images, not the last."
    stage = Stage.SELECT
    # Of each class, and at least one image.
    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.02

    def declines(self, train: ImageSet) -> str | None:
        return None if len(train) > train.num_classes else "no class has an image to spare"

    def select(self, selection: Selection, clean: ImageSet, job: Job) -> Selection:
        _, held = clean.split(self.holdout, job.generator("holdout").initial_seed())
        kept = ~np.isin(selection.index, held)
        return Selection(selection.index[kept], selection.poisoned[kept], held)
