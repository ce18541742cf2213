"""Datasets that are given from Python: arrays, tensors and torch Datasets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from bench import photos
from bench.errors import InputError
from bench.images.decoding import SAMPLE, choose_size
from bench.images.spill import collect


def as_named_arrays(given: Any, size: int | None) -> dict[str, np.ndarray] | None:
    """As in an .npz. `given` is a mapping like one, a split, or a pair of a training and a test split.

    A split is `(images, labels)`, or a Dataset of such pairs.
    """
    if isinstance(given, Mapping):
        return {str(key): as_array(value) for key, value in given.items()}
    if not _is_split(given):
        return None
    splits = given if not isinstance(given, Dataset) and all(map(_is_split, given)) else [given]
    arrays, like = {}, None
    for name, split in zip(("train", "test"), splits, strict=False):
        images, labels = _read(split, size, like) if isinstance(split, Dataset) else map(as_array, split)
        arrays[f"{name}_images"], arrays[f"{name}_labels"], like = images, labels, images.shape[1:]
    return arrays | ({"classes": np.array(splits[0].classes, str)} if hasattr(splits[0], "classes") else {})


def _is_split(value: Any) -> bool:
    return isinstance(value, Dataset) or (isinstance(value, tuple | list) and len(value) == 2)


def as_array(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return np.asarray(value)


def _read(dataset: Any, size: int | None, like: Any) -> tuple[np.ndarray, np.ndarray]:
    if not hasattr(dataset, "__len__") or not len(dataset) or not _is_split(dataset[0]):
        raise InputError("A Dataset must have a length, and give (image, label) pairs.")
    numbers = range(0, len(dataset), max(1, len(dataset) // SAMPLE))
    if any(not np.array_equal(as_array(dataset[n][0]), as_array(dataset[n][0])) for n in [*numbers] * 2):
        raise InputError("This Dataset gives another image each time: remove its random transforms.")
    shape = like
    if isinstance(dataset[0][0], Image.Image) and like is None:
        seen = [(image.size[::-1], photos.is_grey(image)) for image, _ in map(dataset.__getitem__, numbers)]
        shape = (*choose_size([sides for sides, _ in seen], size), 1 if all(grey for _, grey in seen) else 3)

    def pixels(image: Any) -> np.ndarray:
        return photos.fit(photos.as_seen(image.copy()), shape) if isinstance(image, Image.Image) else as_array(image)

    first, labels = pixels(dataset[0][0]), []

    def item(number: int) -> np.ndarray:
        image, label = dataset[number]
        if (image := pixels(image)).shape != first.shape:
            raise InputError(f"Image {number} of the Dataset has shape {image.shape}, and the first {first.shape}.")
        labels.append(as_array(label))
        return image

    return collect((len(dataset), *first.shape), map(item, range(len(dataset))), first.dtype), np.array(labels)
