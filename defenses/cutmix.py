from typing import Annotated

from pydantic import Field

from bench.images import Batch, ImageDefense, Stage

from ._mixing import box, mix


class Cutmix(ImageDefense):
    """A rectangle of another image, with labels mixed by area (Yun et al. 2019).

    As in the PIL paper's code it is tried twice an image, but the other image comes from the same batch.
    """

    name = "cutmix"
    groups = ("augmentations",)
    stage = Stage.MIX
    times: Annotated[int, Field(ge=1, le=16)] = 2
    probability: Annotated[float, Field(gt=0, le=1)] = 0.5

    def augment(self, batch: Batch) -> Batch:
        # The area is Beta(1, 1), which is uniform.
        return mix(batch, lambda b: box(b, b.between(0, 1).sqrt()), times=self.times, probability=self.probability)
