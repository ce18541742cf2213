import zipfile
import zlib
from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.images.arrays import Split, decode, from_arrays
from bench.images.data import ImageData
from bench.plugin import Dataset

MAX_BYTES = 64 * 2**30
_IMAGES = ("images", "x", "data", "imgs", "image")
_LABELS = ("labels", "y", "targets", "label", "target")
_TRAIN = ("train", "training", "")
_TEST = ("test", "testing", "val", "valid", "validation")


class Npz(Dataset):
    """Any .npz with train_images, train_labels, test_images and test_labels, or x_train and so on."""

    kind = "images"
    name = "npz"
    path: Path

    @classmethod
    def opens(cls, path: Path) -> bool:
        return path.suffix.lower() == ".npz"

    def load(self) -> ImageData:
        arrays = self._read()
        train, test = self._take(arrays, _TRAIN), self._take(arrays, _TEST)
        if train is None or (test is None and any(word in key for key in arrays for word in _TEST)):
            raise InputError(
                f"{self.path.name} holds {', '.join(arrays) or 'no other arrays'}; expected train_images and "
                "train_labels (or x_train and y_train), and the same for test."
            )
        names = arrays.get("classes", arrays.get("class_names"))
        return from_arrays(self.path.name, train, test, None if names is None else decode(names).ravel().tolist())

    def _read(self) -> dict[str, np.ndarray]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size <= MAX_BYTES:
                with np.load(self.path) as file:
                    return {key.lower(): np.asarray(file[key]) for key in file}
        except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            pickled = "allow_pickle" in str(error)
            reason = "it holds Python objects, which could run code; save plain arrays" if pickled else error
            raise InputError(f"Cannot read {self.path} as an .npz: {reason}.") from error
        raise InputError(f"{self.path.name} unpacks to {size / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30}.")

    @staticmethod
    def _take(arrays: dict[str, np.ndarray], splits: tuple[str, ...]) -> Split | None:
        """Remove and return the first split, under any of these names, that has both images and labels."""
        for split in splits:
            found = []
            for words in (_IMAGES, _LABELS):
                keys = (key.strip("_") for word in words for key in (f"{split}_{word}", f"{word}_{split}"))
                found += [key for key in keys if key in arrays][:1]
            if len(found) == 2:
                return arrays.pop(found[0]), arrays.pop(found[1])
        return None
