"""The set that a victim trains on: the poison after the defenses that act on stored images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.errors import TaskError
from bench.images.data import ImageSet
from bench.images.defense import ImageDefense, Selection
from bench.images.spill import collect, pieces
from bench.job import Job
from bench.keys import digest
from bench.store import Artifact

IMAGES = "images.npy"
# The last filtered set. Cells that differ only in their model follow each other, and share it.
_last: dict[str, ImageSet] = {}


def open_poison(clean: ImageSet, poison: Artifact) -> ImageSet:
    if IMAGES not in poison.meta["files"]:
        return clean
    return replace(clean, images=np.load(poison.folder / IMAGES, mmap_mode="r"))


def select(clean: ImageSet, defenses: Sequence[ImageDefense], job: Job) -> Selection | None:
    """Which images the defenses keep, or None if they keep the poison as it is."""
    whole = selection = Selection(np.arange(len(clean)), np.ones(len(clean), bool), np.arange(0))
    for defense in defenses:
        selection = defense.select(selection, clean, job)
    return None if selection is whole else selection


def defended_set(
    clean: ImageSet, poison: Artifact, selection: Selection | None, defenses: Sequence[ImageDefense], job: Job
) -> ImageSet:
    poisoned = open_poison(clean, poison)
    filters = [defense for defense in defenses if type(defense).filter is not ImageDefense.filter]
    if selection is None and not filters:
        return poisoned
    key = digest(poison.meta["key"], poison.meta["files"], [defense.identity for defense in filters])
    if selection is None and key in _last:
        return _last[key]
    _last.clear()
    index = np.arange(len(clean)) if selection is None else selection.index
    labels, shape = clean.labels[index], (len(index), *clean.images.shape[1:])

    def defend(span: slice) -> np.ndarray:
        images = poisoned.images[index[span]]
        if selection is not None:
            restored = ~selection.poisoned[span]
            images[restored] = clean.images[index[span][restored]]
        for defense in filters:
            before, images = images.shape, np.asarray(defense.filter(images))
            if images.shape != before or images.dtype != np.uint8:
                raise TaskError(f"{defense.name} must return uint8 {before}, not {images.dtype} {images.shape}.")
        return images

    spans = job.track(pieces(len(index), clean.images[0].size), "defend")
    result = ImageSet(collect(shape, map(defend, spans)), labels, clean.classes)
    if selection is None:
        _last[key] = result
    return result
