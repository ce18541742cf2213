from typing import Annotated

from pydantic import Field

from bench.images import Batch, ImageDefense, Stage

from ._geometry import affine


class Rotation(ImageDefense):
    """A turn by a uniform angle within ±degrees, nearest neighbour, over black."""

    name = "rotation"
    groups = ("augmentations",)
    stage = Stage.WARP
    degrees: Annotated[float, Field(gt=0, le=180)] = 20

    def augment(self, batch: Batch) -> Batch:
        return batch.but(images=affine(batch.images, degrees=batch.between(-self.degrees, self.degrees)))
