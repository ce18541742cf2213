from bench.images import Batch, ImageDefense, Stage
from bench.images.augment import basic


class Basic(ImageDefense):
    """A random crop of the image padded with black, and a horizontal flip."""

    name = "basic"
    groups = ("augmentations",)
    stage = Stage.BASE
    base = True

    def augment(self, batch: Batch) -> Batch:
        return basic(batch)
