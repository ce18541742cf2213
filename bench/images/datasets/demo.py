from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field

from bench.images.data import ImageData, ImageSet, to_stored
from bench.plugin import Dataset

SIDE = 16
TRAINING_DIGITS = 1300
# Training backgrounds come from left of this column of each 640-pixel photo, test ones from its right.
PHOTO_SPLIT = 448


class Demo(Dataset):
    """Handwritten digits in coloured ink over photos, 16x16. Built from scikit-learn's data: no download.

    The digits are the UCI set of Alpaydin and Kaynak; the two photos are scikit-learn's sample images.
    No digit and no background is in both splits.
    """

    kind = "images"
    name = "demo"
    train: Annotated[int, Field(ge=20, le=1_000_000)] = 8000
    test: Annotated[int, Field(ge=10, le=1_000_000)] = 1988

    def load(self) -> ImageData:
        from sklearn.datasets import load_digits, load_sample_images

        digits, photos = load_digits(), np.stack(load_sample_images().images)
        first, rest = slice(TRAINING_DIGITS), slice(TRAINING_DIGITS, None)
        train = _draw(digits.images[first], digits.target[first], photos[:, :, :PHOTO_SPLIT], self.train, 0)
        test = _draw(digits.images[rest], digits.target[rest], photos[:, :, PHOTO_SPLIT:], self.test, 1)
        caveat = "Demo data: these figures show that the pipeline works, and rank nothing."
        return ImageData(self.name, train, test, protocol="demo", caveat=caveat)


def _draw(digits: np.ndarray, labels: np.ndarray, photos: np.ndarray, count: int, seed: int) -> ImageSet:
    # The legacy generator's stream is frozen, and float64 keeps rounding alike from machine to machine.
    rng = np.random.RandomState(seed)
    which = np.arange(count) % len(digits)
    angle, zoom = rng.uniform(-0.3, 0.3, count), rng.uniform(1.0, 1.35, count)
    shear, (right, down) = rng.uniform(-0.2, 0.2, count), rng.uniform(-0.2, 0.2, (2, count))
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    affine = torch.from_numpy(np.stack([cos, shear - sin, right, sin, cos, down], 1)).view(-1, 2, 3)
    grid = F.affine_grid(affine, [count, 1, SIDE, SIDE], align_corners=False)
    cover = F.grid_sample(torch.from_numpy(digits[which, None] / 16), grid, align_corners=False)

    crops = np.lib.stride_tricks.sliding_window_view(photos, (SIDE, SIDE), axis=(1, 2))
    paper = torch.from_numpy(crops[tuple(rng.randint(size, size=count) for size in crops.shape[:3])] / 255)
    # Each channel of the ink is at least 0.25 from the background's mean, so every digit can be read.
    ink = (paper.mean((2, 3), keepdim=True) + torch.from_numpy(rng.uniform(0.25, 0.75, (count, 3, 1, 1)))) % 1
    images = to_stored(torch.lerp(paper, ink, cover)).numpy()
    return ImageSet(images, labels[which].astype(np.int64), tuple("0123456789"))
