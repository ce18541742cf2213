"""The datasets that torchvision downloads, once, into `root` or else the data folder."""

import pickle
import tarfile
from abc import abstractmethod
from http.client import HTTPException
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.cache import data_folder
from bench.errors import InputError
from bench.images.arrays import from_arrays
from bench.images.data import ImageData, stand_in
from bench.plugin import Dataset


class Download(Dataset):
    kind = "images"
    # What is in the folder once it has been downloaded, or to be put there by hand.
    files: ClassVar[tuple[str, ...]]
    site: ClassVar[str] = "https://www.cs.toronto.edu/~kriz/"
    sizes: ClassVar[tuple[int, int]] = (50_000, 10_000)
    num_classes: ClassVar[int] = 10
    root: Path | None = None

    @abstractmethod
    def fetch(self, datasets: Any, folder: Path, *, train: bool) -> Any:
        """One split, from `torchvision.datasets`."""

    def stand_in(self) -> ImageData | None:
        if any((self._folder() / file).exists() for file in self.files):
            return None
        return stand_in(self.name, self.sizes, 32, self.num_classes)

    def load(self) -> ImageData:
        from torchvision import datasets

        try:
            splits = [self.fetch(datasets, self._folder(), train=train) for train in (True, False)]
        except (OSError, RuntimeError, HTTPException, tarfile.TarError, pickle.UnpicklingError) as error:
            wanted = " and ".join(file for file in self.files if "." in file)
            raise InputError(
                f"Cannot download {self.name} from {self.site}: {error}\n"
                f"Without a network, put {wanted} in {self._folder()}, or pass an .npz as --dataset."
            ) from error
        train, test = ((s.data, np.asarray(s.targets if hasattr(s, "targets") else s.labels)) for s in splits)
        return from_arrays(self.name, train, test, getattr(splits[0], "classes", None))

    def _folder(self) -> Path:
        return (self.root or data_folder()).expanduser()


class Cifar10(Download):
    """CIFAR-10 (Krizhevsky 2009), downloaded once."""

    name = "cifar10"
    aliases = ("cifar-10",)
    files = ("cifar-10-python.tar.gz", "cifar-10-batches-py")

    def fetch(self, datasets: Any, folder: Path, *, train: bool) -> Any:
        return datasets.CIFAR10(folder, train=train, download=train)


class Cifar100(Download):
    """CIFAR-100 (Krizhevsky 2009), with its fine labels, downloaded once."""

    name = "cifar100"
    aliases = ("cifar-100",)
    files = ("cifar-100-python.tar.gz", "cifar-100-python")
    num_classes = 100

    def fetch(self, datasets: Any, folder: Path, *, train: bool) -> Any:
        return datasets.CIFAR100(folder, train=train, download=train)


class Svhn(Download):
    """SVHN's cropped digits (Netzer et al. 2011), without the extra split, downloaded once."""

    name = "svhn"
    files = ("train_32x32.mat", "test_32x32.mat")
    site = "http://ufldl.stanford.edu/housenumbers/"
    sizes = (73_257, 26_032)

    def fetch(self, datasets: Any, folder: Path, *, train: bool) -> Any:
        return datasets.SVHN(folder, "train" if train else "test", download=True)
