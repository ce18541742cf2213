import tarfile
from http.client import HTTPException
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from bench.errors import InputError
from bench.images.arrays import from_arrays
from bench.images.data import ImageData
from bench.plugin import Dataset


class Cifar10(Dataset):
    """CIFAR-10 (Krizhevsky 2009), downloaded once by torchvision into `root`, by default the user's cache."""

    kind = "images"
    name = "cifar10"
    aliases = ("cifar-10",)
    root: Path | None = None

    def load(self) -> ImageData:
        from torchvision.datasets import CIFAR10

        root = (self.root or user_cache_path("unlearnable-bench")).expanduser()
        try:
            train, test = CIFAR10(root, train=True, download=True), CIFAR10(root, train=False)
        except (OSError, RuntimeError, HTTPException, tarfile.TarError) as error:
            raise InputError(
                f"Cannot download CIFAR-10 from {CIFAR10.url}: {error}\n"
                f"Without a network, put that file in {root}, or pass an .npz as --dataset."
            ) from error
        splits = [(split.data, np.array(split.targets)) for split in (train, test)]
        return from_arrays(self.name, splits[0], splits[1], train.classes)
