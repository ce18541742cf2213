from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from bench.errors import InputError
from bench.images.arrays import HELD_OUT, TEST_SHARE
from bench.images.data import MAX_SIDE, MIN_SIDE, SINGLE_CLASS, ImageData, ImageSet, Origin
from bench.images.decoding import choose_shape, decode
from bench.images.folders import Layout, scan
from bench.images.sources import FolderSource
from bench.plugin import Dataset
from bench.sampling import stratify

Side = Annotated[int, Field(ge=MIN_SIDE, le=MAX_SIDE)]


def load_layout(name: str, folder: Path, layout: Layout, side: int | None) -> ImageData:
    train, test, classes = layout.train, layout.test, layout.train.classes
    if len(classes) < 2:
        raise InputError(f"{name} {SINGLE_CLASS}")
    labels = train.labels(classes)
    if test:
        kept, test_paths, test_labels = np.arange(len(labels)), test.paths, test.labels(classes)
    else:
        kept, held = stratify(labels, TEST_SHARE, seed=0)
        test_paths, test_labels = [train.paths[row] for row in held], labels[held]
    # In one array, so that both splits get one shape and each is a view.
    decoded = decode(
        [*(train.paths[row] for row in kept), *test_paths], choose_shape(train.paths, side), cache_for=folder
    )
    images, (height, width) = decoded.images, decoded.images.shape[1:3]
    notes = [HELD_OUT] * (not test) + [
        f"Images are resized and cut to their central {height}x{width}."
    ] * decoded.resized
    return ImageData(
        name,
        ImageSet(images[: len(kept)], labels[kept], classes, Origin(kept, len(labels), train.comparable)),
        ImageSet(images[len(kept) :], test_labels, classes),
        caveat=" ".join(notes + layout.notes),
    )


class Folder(Dataset):
    """Any folder of images, with a folder for each class, and optionally train and test folders above those."""

    kind = "images"
    name = "folder"
    path: Path
    # By default small images of one size keep it, and photos become squares of up to 224.
    size: Side | None = None

    @classmethod
    def opens(cls, path: Path) -> bool:
        return path.is_dir()

    def load(self) -> ImageData:
        return load_layout(self.path.resolve().name, self.path, scan(self.path), self.size)

    def source(self) -> FolderSource:
        return FolderSource(self.path, self.size)
