"""Lines someone's released poison up with the clean set, or refuses it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench.errors import InputError, Misaligned
from bench.images.arrays import channels_last, flat_labels, pixel_scale, read_images
from bench.images.data import ImageSet
from bench.images.formats import Released, open_released
from bench.images.spill import collect, pieces

NoiseBy = Literal["auto", "sample", "class"]
# The images least like their clean ones, for which the whole clean set is searched.
SUSPECTS = 64
# A root mean square change that is twice the usual budget.
FAR = 16 / 255
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Imported:
    poisoned: ImageSet
    # Clean images that the release has nothing for, and that stay clean.
    missing: int
    # The file of each image, where the release is a whole folder.
    files: list[str] | None
    resized: bool


def import_poison(
    path: Path, train: ImageSet, *, noise_by: NoiseBy = "auto", allow_missing: bool = False, cache: bool = True
) -> Imported:
    released = open_released(path, train, cache=cache)
    if released.values.dtype.kind not in "uif" or not released.values.size:
        raise InputError(f"{path} holds no numbers.")
    values = channels_last(released.values, f"The values in {path}")
    if values.shape[1:] != train.images.shape[1:]:
        shapes = f"{values.shape[1:]}, and the clean images {train.images.shape[1:]}"
        raise Misaligned(f"{path} has the shape {shapes}. It is never resized.")
    is_noise, scale = (False, 1) if released.pictures else _units(values, path)
    position = _positions(released, train, is_noise, noise_by, path)
    if (missing := int((position < 0).sum())) and not (allow_missing and missing < len(train)):
        raise Misaligned(
            f"{path} has nothing for {missing:,} of the {len(train):,} clean images, such as number "
            f"{train.origin.rows[position.argmin()]}. If those are meant to stay clean, add missing=clean."
        )
    if released.labels is not None:
        _check_labels(flat_labels(released.labels, f"The labels in {path}"), len(values), position, train, path)

    def convert(piece: slice) -> np.ndarray:
        part, clean = values[position[piece]], train.images[piece]
        if is_noise or part.dtype != np.uint8:
            part = np.rint(part.astype(np.float32) * scale + (clean if is_noise else 0)).clip(0, 255)
        return np.where((position[piece] < 0)[:, None, None, None], clean, part)

    if released.pictures and np.array_equal(position, np.arange(len(values))):
        poisoned = replace(train, images=values)
    else:
        parts = map(convert, pieces(len(train), 4 * train.images[0].size))
        poisoned = replace(train, images=collect(train.images.shape, parts))
    if is_noise:
        _check_is_noise(values, position, train, path)
    _check_alignment(train, poisoned, path)
    files = None if missing or not released.files else [released.files[place] for place in position]
    return Imported(poisoned, missing, files, released.resized)


def _units(values: np.ndarray, path: Path) -> tuple[bool, int]:
    """Whether these are noise and not images, and what to multiply them by to have levels."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{path} holds NaN or infinite values.")
    # Images that were never clipped reach a little beyond 1.
    scale = 1 if values.dtype.kind != "f" or max(-low, high) >= 1.5 else 255
    is_noise = low < -high / 2 or high * scale <= 32
    if not is_noise and not (low * scale >= -64 and high * scale <= 255 + 64):
        pixel_scale(values, f"The images in {path}")
    return is_noise, scale


def _positions(released: Released, train: ImageSet, is_noise: bool, noise_by: NoiseBy, path: Path) -> np.ndarray:
    """For each clean image, its place in the release, or -1."""
    count, origin, position = len(released.values), train.origin, np.full(len(train), -1)
    if released.originals is not None:
        places = {hash(image.tobytes()): n for n, image in enumerate(read_images(released.originals, "Its originals"))}
        return np.array([places.get(hash(image.tobytes()), -1) for image in train.images])
    if released.by_class_order and released.labels is not None:
        for label in range(train.num_classes):
            members, own = np.flatnonzero(train.labels == label), np.flatnonzero(released.labels == label)
            position[members[: len(own)]] = own[: len(members)]
        return position
    per_class, per_sample = is_noise and count == train.num_classes, count in (origin.count, len(train))
    if per_class and per_sample and noise_by == "auto":
        raise InputError(f"{path} has a row for each class and for each image; add noise_by=class or noise_by=sample.")
    if per_class and noise_by != "sample":
        return train.labels
    if noise_by == "class":
        raise Misaligned(f"{path} is not noise for {train.num_classes} classes: it has {count:,} rows.")
    rows = np.arange(count) if released.rows is None else released.rows
    if count == len(train) and rows[-1] == count - 1:
        return rows
    if rows[-1] >= origin.count or (released.rows is None and not per_sample):
        raise Misaligned(
            f"{path} does not line up with the clean set: it numbers {rows[0]:,} to {rows[-1]:,}, "
            f"and the clean images 0 to {origin.count - 1:,}."
        )
    lookup = np.full(origin.count, -1)
    lookup[rows] = np.arange(count)
    return lookup[origin.rows]


def _check_labels(labels: np.ndarray, count: int, position: np.ndarray, train: ImageSet, path: Path) -> None:
    """Its classes may have other names, but must be the same ones."""
    used = position >= 0
    pairs = (
        set(zip(labels[position[used]].tolist(), train.labels[used].tolist(), strict=True))
        if len(labels) == count
        else set()
    )
    if not pairs or any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        raise Misaligned(f"{path} does not line up with the clean set: its labels are in another order.")


def _check_is_noise(values: np.ndarray, position: np.ndarray, train: ImageSet, path: Path) -> None:
    """Normalised images have the range of noise, and would pass for it."""
    rows = np.flatnonzero(position >= 0)[:SUSPECTS]
    noise, clean = (
        torch.tensor(part.astype(np.float32)).flatten(1, 2) for part in (values[position[rows]], train.images[rows])
    )
    if F.cosine_similarity(noise - noise.mean(1, True), clean - clean.mean(1, True), dim=1).median() > 0.9:
        raise InputError(f"{path} holds normalised images; give pixels in 0-1 or 0-255, or the noise alone.")


def _check_alignment(clean: ImageSet, poisoned: ImageSet, path: Path) -> None:
    """Each poisoned image must look like its own clean image, and not far more like another. No budget is assumed."""
    own, unrelated, moved = torch.empty(3, len(clean))
    for span in clean.spans():
        after, before = (images.load(span, CPU)[0] for images in (poisoned, clean))
        moved[span] = (after - before).square_().mean((1, 2, 3)).sqrt()
        after, before = _pattern(after), _pattern(before)
        own[span], unrelated[span] = (after - before).norm(dim=1), (after - before.roll(1, 0)).norm(dim=1)
    index = own.topk(min(SUSPECTS, len(clean))).indices.numpy()
    suspects = poisoned.load(index, CPU)[0]
    distance = (suspects - clean.load(index, CPU)[0]).flatten(1).norm(dim=1)
    patterns, pixels = _pattern(suspects), suspects.flatten(1)
    for span in clean.spans(8):
        others = clean.load(span, CPU)[0]
        nearer = torch.cdist(patterns, _pattern(others)) < own[index, None] / 2
        nearer &= torch.cdist(pixels, others.flatten(1)) < distance[:, None] / 2
        for suspect, other in nearer.nonzero()[:1].tolist():
            rows = clean.origin.rows
            raise Misaligned(
                f"{path} does not line up with the clean set: its image {rows[index[suspect]]} "
                f"is the clean image {rows[span.start + other]}."
            )
    # Flat images have no pattern to compare, so only those that have moved far count.
    far = (own > 0.9 * unrelated.median()) & (moved > FAR)
    if far.float().mean() > 0.25:
        raise Misaligned(f"{path} does not line up with the clean set: they are other images.")


def _pattern(images: Tensor) -> Tensor:
    """Rows of unit length, free of brightness and contrast, which a method without a budget may change."""
    rows = images.permute(0, 2, 3, 1).flatten(1)
    return F.normalize(rows - rows.mean(1, keepdim=True))
