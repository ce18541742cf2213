"""Labelled images as they are stored: 8 bits, channels last."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from bench.errors import InputError, unknown
from bench.images.spill import take
from bench.keys import digest
from bench.plugin import Data
from bench.sampling import stratify
from bench.source import Source

MIN_SIDE, MAX_SIDE = 8, 2048
MAX_IMAGES = 20_000_000
# From this side up, models and augmentations take their ImageNet forms.
LARGE_SIDE = 128
# As float32, a chunk of this many values and its gradient stay in a core's cache.
CHUNK_VALUES = 128 * 32 * 32 * 3
SINGLE_CLASS = "has a single class. Methods tie noise to labels, and would protect nothing."
# Standard sets by fingerprint, so that each has its name wherever it was loaded from.
KNOWN = {"c793415b05bdf1aa9ec3cf7d": "cifar10"}


def as_tensor(array: np.ndarray) -> Tensor:
    """A tensor that shares the array's memory. Stored images are only ever read through it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def to_float(stored: Tensor) -> Tensor:
    """8-bit N x H x W x C to N x C x H x W in [0, 1], still channels-last in memory."""
    if stored.is_cpu and stored.numel() > 2**25:
        # So large a block comes fresh from the kernel. NumPy asks for huge pages, which fault ten times faster.
        return torch.from_numpy(np.empty(stored.shape, np.float32)).copy_(stored).permute(0, 3, 1, 2).div_(255)
    return stored.permute(0, 3, 1, 2).float().div_(255)


def to_stored(images: Tensor) -> Tensor:
    """The inverse of `to_float`. This is the one place where pixels are rounded."""
    return images.mul(255).clamp_(0, 255).round_().permute(0, 2, 3, 1).to(torch.uint8).contiguous()


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a set's images stand among all the training images of their source, to line a poison up with them."""

    rows: np.ndarray
    count: int
    # Of all `count`, where the source is a folder.
    names: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class ImageSet:
    """`images` is uint8, N x H x W x C, and may be memory-mapped; `labels` index `classes`."""

    images: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    taken_from: Origin | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        _, height, width, channels = self.images.shape
        return channels, height, width

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def large(self) -> bool:
        return min(self.shape[1:]) >= LARGE_SIDE

    @property
    def origin(self) -> Origin:
        return self.taken_from or Origin(np.arange(len(self)), len(self))

    @property
    def blank(self) -> bool:
        """Whether this is a stand-in, which has a dataset's size and none of its pixels."""
        return len(self) > 1 and self.images.strides[0] == 0

    def label_of(self, name: str) -> int:
        """A class by its name or, unless the names are numbers themselves, by its number."""
        for names in (self.classes, [known.lower() for known in self.classes]):
            if name in names:
                return names.index(name)
        if name.isdecimal() and int(name) < self.num_classes and not any(map(str.isdecimal, self.classes)):
            return int(name)
        raise unknown("class", name, self.classes)

    def subset(self, index: np.ndarray | slice) -> "ImageSet":
        if self.blank:
            images = self.images[: len(self.labels[index])]
        else:
            images = self.images[index] if isinstance(index, slice) else take(self.images, index)
        return ImageSet(images, self.labels[index], self.classes, replace(self.origin, rows=self.origin.rows[index]))

    def sample(self, count: int, seed: int) -> "ImageSet":
        """A seeded choice of at most `count` images."""
        if count >= len(self):
            return self
        return self.subset(np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False)))

    def chunk_size(self, scale: int = 1) -> int:
        """A number of images that bounds memory: 128 x `scale` of CIFAR's size, fewer if they are larger."""
        return scale * max(4, min(512, CHUNK_VALUES // self.images[0].size))

    def spans(self, scale: int = 1, start: int = 0) -> list[slice]:
        """Consecutive slices of `chunk_size` images."""
        size = self.chunk_size(scale)
        return [slice(first, min(first + size, len(self))) for first in range(start, len(self), size)]

    def load(self, index: np.ndarray | slice, device: torch.device) -> tuple[Tensor, Tensor]:
        """Float images and their labels, as copies on the device."""
        return to_float(as_tensor(np.ascontiguousarray(self.images[index])).to(device)), torch.tensor(
            self.labels[index], device=device
        )

    def chunks(self, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """The whole set in order, in pieces of a size that suits the device."""
        return (self.load(span, device) for span in self.spans(1 if device.type == "cpu" else 8))

    def split(self, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return stratify(self.labels, share, seed)


@dataclass(eq=False)
class ImageData(Data):
    kind = "images"
    default_method = "pil"
    name: str
    train: ImageSet
    test: ImageSet
    protocol: str = "paper"
    caveat: str = ""
    fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        for split in (self.train, self.test):
            check_shape(self.name, split.images.shape)
            split.images.flags.writeable = split.labels.flags.writeable = False
        if self.train.shape != self.test.shape:
            shapes = f"{self.train.images.shape[1:]} and {self.test.images.shape[1:]}"
            raise InputError(f"{self.name}: training and test images differ in shape, {shapes}.")
        if len(np.unique(self.train.labels)) < 2:
            raise InputError(f"{self.name} {SINGLE_CLASS}")
        if self.train.blank:
            known = (fingerprint for fingerprint, name in KNOWN.items() if name == self.name)
            self.fingerprint = next(known, digest("not on disk", self.name))
        else:
            self.fingerprint = _fingerprint(self.train, self.test)
        self.name = KNOWN.get(self.fingerprint, self.name)

    def describe(self) -> str:
        channels, height, width = self.train.shape
        return (
            f"{len(self.train):,} training and {len(self.test):,} test images, "
            f"{height}x{width}x{channels}, {self.train.num_classes} classes"
        )

    def as_source(self) -> Source:
        from bench.images.sources import ImageSource

        return ImageSource(self.name, self.train, [])

    def for_validation(self, share: float) -> "ImageData":
        kept, held = map(self.train.subset, self.train.split(share, seed=0))
        caveat = f"Scored on a clean {share:.0%} of the training set, which is held out, and not on the test set."
        name, caveat = f"{self.name}[validation={share:g}]", f"{self.caveat} {caveat}".strip()
        return ImageData(name, kept, held, self.protocol, caveat)


def stand_in(name: str, sizes: tuple[int, int], side: int, classes: int) -> ImageData:
    """Colour images in these numbers, in no memory at all."""
    grey, names = np.full((side, side, 3), 128, np.uint8), tuple(map(str, range(classes)))
    train, test = (ImageSet(np.broadcast_to(grey, (n, *grey.shape)), np.arange(n) % classes, names) for n in sizes)
    return ImageData(name, train, test, caveat="It is not on disk, so this plan is from its known size.")


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    count, height, width, _ = shape
    if not 0 < count <= MAX_IMAGES:
        raise InputError(f"{name} has a split of {count:,} images; it must have 1 to {MAX_IMAGES:,}.")
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise InputError(f"{name} has {height}x{width} images; sides must be {MIN_SIDE} to {MAX_SIDE} pixels.")


def _fingerprint(train: ImageSet, test: ImageSet) -> str:
    """A hash of the training set in its order, and of the test set in any order."""
    content = hashlib.sha256(train.labels.astype("<i8").tobytes())
    for span in train.spans(32):
        content.update(np.ascontiguousarray(train.images[span]).data)
    pairs = zip(test.labels.tolist(), test.images, strict=True)
    tested = sorted((label, hashlib.sha256(image.tobytes()).hexdigest()) for label, image in pairs)
    return digest(train.shape, content.hexdigest(), tested)
