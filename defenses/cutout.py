from typing import Annotated

from pydantic import Field

from bench.errors import InputError
from bench.images import Batch, ImageDefense, ImageSet

from ._mixing import box


class Cutout(ImageDefense):
    """A black square at a uniform position, cut off at the border (DeVries and Taylor 2017)."""

    name = "cutout"
    groups = ("augmentations",)
    # As a share of the image's side.
    size: Annotated[float, Field(gt=0, le=1)] = 0.5

    def check(self, train: ImageSet) -> None:
        if self.size * min(train.shape[1:]) < 2:
            raise InputError(f"cutout: size={self.size:g} is under two pixels, and would cut nothing out.")

    def augment(self, batch: Batch) -> Batch:
        return batch.but(images=batch.images * ~box(batch, self.size))
