from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.images.arrays import from_arrays
from bench.images.data import ImageData
from bench.images.npz import class_names, find_splits, read_npz
from bench.images.objects import as_named_arrays
from bench.images.sources import NpzSource
from bench.plugin import Dataset


class Npz(Dataset):
    """Any .npz with train_images, train_labels, test_images and test_labels, or x_train and so on.

    From Python, the same arrays may be passed as they are, or as torch Datasets.
    """

    kind = "images"
    name = "npz"
    path: Path

    @classmethod
    def opens(cls, path: Path) -> bool:
        return path.suffix.lower() == ".npz" and not path.is_dir()

    @classmethod
    def adopt(cls, given: Any, size: int | None) -> ImageData | None:
        arrays = as_named_arrays(given, size)
        data = None if arrays is None else _dataset("arrays", arrays)
        if data and size and data.train.shape[1:] != (size, size):
            raise InputError("image_size is for photos; arrays keep their own size.")
        return data

    def load(self) -> ImageData:
        return _dataset(self.path.name, read_npz(self.path))

    def source(self) -> NpzSource:
        return NpzSource(self.path)


def _dataset(name: str, arrays: Mapping[str, np.ndarray]) -> ImageData:
    (images, labels), test = find_splits(arrays, name)
    held = test and (arrays[test[0]], arrays[test[1]])
    return from_arrays(name, (arrays[images], arrays[labels]), held, class_names(arrays))
