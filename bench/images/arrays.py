"""Reads images and labels from arrays in the forms that people keep them in."""

from collections.abc import Sequence

import numpy as np

from bench.errors import InputError
from bench.images.data import MIN_SIDE, ImageData, ImageSet, check_shape
from bench.images.spill import collect, pieces

TEST_SHARE = 0.2
HELD_OUT = f"It has no test split, so a seeded, stratified {TEST_SHARE:.0%} of it is held out for testing."
Split = tuple[np.ndarray, np.ndarray]


def from_arrays(name: str, train: Split, test: Split | None, classes: Sequence[str] | None = None) -> ImageData:
    """A dataset from (images, labels) pairs. Without a test split, a seeded share is held out."""
    whole, *rest = read_splits(name, train, test, classes)
    if rest:
        return ImageData(name, whole, rest[0])
    kept, held = map(whole.subset, whole.split(TEST_SHARE, seed=0))
    return ImageData(name, kept, held, caveat=HELD_OUT)


def read_splits(name: str, train: Split, test: Split | None, classes: Sequence[str] | None) -> list[ImageSet]:
    splits = {"training": train} | ({"test": test} if test else {})
    images = [read_images(pair[0], f"{name}: the {split} images") for split, pair in splits.items()]
    labels = [flat_labels(pair[1], f"{name}: the {split} labels") for split, pair in splits.items()]
    for split, some_images, some_labels in zip(splits, images, labels, strict=True):
        if len(some_images) != len(some_labels):
            raise InputError(f"{name} has {len(some_images):,} {split} images but {len(some_labels):,} labels.")
    indices, names = _number_classes(name, labels, classes)
    return [ImageSet(*pair, names) for pair in zip(images, indices, strict=True)]


def read_images(array: np.ndarray, what: str) -> np.ndarray:
    """8-bit N x H x W x C images from any layout and range that leaves no doubt."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{what} are of type {array.dtype}, not numbers.")
    array = channels_last(array, what)
    check_shape(what, array.shape)
    scale = pixel_scale(array, what)
    if array.dtype == np.uint8 and array.shape[3] < 4 and array.flags.c_contiguous:
        # A view, so that marking it read-only leaves the caller's array as it was.
        return array.view()

    def convert(piece: slice) -> np.ndarray:
        part = array[piece] if array.dtype == np.uint8 else np.rint(array[piece].astype(np.float32) * scale)
        if part.shape[3] == 4 and part[..., 3].min() < 255:
            raise InputError(f"{what} have a fourth channel, which may be transparency or data; keep three.")
        return part[..., :3]

    return collect((*array.shape[:3], min(3, array.shape[3])), map(convert, pieces(len(array), array[0].nbytes)))


def channels_last(array: np.ndarray, what: str) -> np.ndarray:
    if array.ndim == 3 and min(array.shape[1:]) >= MIN_SIDE:
        return array[..., None]
    if array.ndim == 4 and 0 < array.shape[3] <= 4:
        return array
    if array.ndim == 4 and 0 < array.shape[1] <= 4:
        return array.transpose(0, 2, 3, 1)
    raise InputError(f"{what} have shape {array.shape}; expected N x H x W, with 1 to 3 channels first or last.")


def pixel_scale(array: np.ndarray, what: str) -> int:
    """What to multiply the values by to have levels of 255."""
    low, high = float(array.min()), float(array.max())
    slack = 1e-3
    if not (-slack <= low and high <= 255 + slack):
        raise InputError(f"{what} range from {low:g} to {high:g}; give unnormalised pixels, in 0-1 or 0-255.")
    if array.dtype.kind in "bf" and high <= 1 + slack:
        return 255
    if high < 16:
        raise InputError(f"{what} reach only {high:g}, which is neither 0-1 floats nor 0-255; rescale them.")
    return 1


def flat_labels(labels: np.ndarray, what: str) -> np.ndarray:
    """One whole number or string an image."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "buif":
        if not (((labels == 1).sum(1) == 1).all() and ((labels == 0) | (labels == 1)).all()):
            raise InputError(f"{what} have shape {labels.shape} but are not one-hot; give one class an image.")
        labels = labels.argmax(1)
    if labels.ndim != 1 or labels.dtype.kind not in "buifSU":
        raise InputError(f"{what} have shape {labels.shape} and type {labels.dtype}; give one class an image.")
    if labels.dtype.kind in "SU":
        labels = np.char.strip(decode(labels))
        return labels.astype(np.int64) if np.char.isdecimal(labels).all() else labels
    if not (np.isfinite(labels).all() and (labels == np.floor(labels.astype(float))).all()):
        raise InputError(f"{what} are not whole numbers; give one class an image.")
    return labels.astype(np.int64)


def decode(text: np.ndarray) -> np.ndarray:
    return np.char.decode(text, "utf-8", "replace") if text.dtype.kind == "S" else text.astype(str)


def _number_classes(
    name: str, labels: list[np.ndarray], classes: Sequence[str] | None
) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """Labels from 0, meaning the same in every split, and the name of each."""
    values = np.unique(labels[0]).tolist()
    names = list(map(str, values))
    if isinstance(values[0], str):
        if classes and set(values) <= set(classes):
            values = names = [one for one in dict.fromkeys(classes) if one in names]
    elif values[0] < 0 and values != [-1, 1]:
        raise InputError(f"{name} has the label {values[0]}; remove unlabelled images, or number classes from 0.")
    elif classes and len(classes) == len(values):
        names = list(classes)
    elif classes and values[0] >= 0 and values[-1] < len(classes):
        names = [classes[value] for value in values]
    position = {value: index for index, value in enumerate(values)}
    try:
        return [np.array([position[v] for v in split.tolist()], np.int64) for split in labels], tuple(names)
    except KeyError as error:
        raise InputError(f"{name}: the test label {error} is on no training image.") from error
