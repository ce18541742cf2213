import numpy as np
from PIL import Image

from bench.images import ImageDefense, ImageSet, Stage


class Grayscale(ImageDefense):
    """Pillow's luma, in all three channels (Liu et al. 2023, Image Shortcut Squeezing)."""

    name = "grayscale"
    aliases = ("greyscale",)
    groups = ("augmentations",)
    stage = Stage.FILTER

    def declines(self, train: ImageSet) -> str | None:
        return None if train.shape[0] == 3 else "the images are not RGB"

    def filter(self, images: np.ndarray) -> np.ndarray:
        column = Image.fromarray(images.reshape(-1, *images.shape[2:]))
        return np.array(column.convert("L").convert("RGB")).reshape(images.shape)
