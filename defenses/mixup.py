from typing import Annotated

from pydantic import Field

from bench.images import Batch, ImageDefense, Stage

from ._mixing import mix


class Mixup(ImageDefense):
    """A blend with another image, and of their labels, by a uniform share (Zhang et al. 2018).

    As in the PIL paper's code it is tried twice an image, but the other image comes from the same batch.
    """

    name = "mixup"
    groups = ("augmentations",)
    stage = Stage.MIX
    times: Annotated[int, Field(ge=1, le=16)] = 2
    probability: Annotated[float, Field(gt=0, le=1)] = 0.5

    def augment(self, batch: Batch) -> Batch:
        return mix(batch, lambda b: b.between(0, 1), times=self.times, probability=self.probability)
