"""Reading and writing image files. It imports no torch, so that a process on every core starts at once."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageCms, ImageOps

from bench.errors import InputError, first_line

T = TypeVar("T")
# Height, width and channels.
Shape = tuple[int, int, int]
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
# Less work than this is done before other processes would have started.
PARALLEL_FROM_BYTES = 8_000_000


def on_all_cores(function: Callable[..., T], calls: Iterable[tuple[Any, ...]], size: int) -> Iterator[T]:
    """The result of each call, in order. `size` is roughly the bytes that all of them read."""
    from joblib import Parallel, delayed

    workers = -1 if size >= PARALLEL_FROM_BYTES else 1
    return Parallel(workers, return_as="generator", max_nbytes=None)(delayed(function)(*call) for call in calls)


@contextmanager
def opened(path: str) -> Iterator[Image.Image]:
    try:
        # Pillow warns from 89 megapixels, which cameras reach, and refuses from twice that.
        with warnings.catch_warnings(action="ignore"), open(path, "rb", buffering=0) as file:  # noqa: PTH123
            # Pillow seeks often, and in memory that takes no system call.
            yield Image.open(io.BytesIO(file.read()), formats=FORMATS)
    except Image.UnidentifiedImageError as error:
        raise InputError(f"Cannot read the image {path}: it is damaged, or is not one.") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {first_line(error)}") from error


def is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA") or image.mode.startswith("I")


def as_seen(image: Image.Image) -> Image.Image:
    """Upright, in 8-bit grey or sRGB, over white where it is transparent."""
    image.load()
    # Only TIFF keeps its orientation outside `info`, and looking for none costs a tenth of reading a small file.
    if image.info or image.format == "TIFF":
        ImageOps.exif_transpose(image, in_place=True)
    profile, mode = image.info.get("icc_profile"), "L" if is_grey(image) else "RGB"
    if image.mode == "F":
        raise ValueError("its pixels are floats, of no known range")
    if image.mode.startswith("I"):
        return Image.fromarray(np.rint(np.asarray(image).clip(0, 65535) / 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(mode)
    if profile and image.mode in ("RGB", "CMYK"):
        image = _to_srgb(image, profile)
    return image if image.mode == mode else image.convert(mode)


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return image
        return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):
        # Viewers, too, pass over a profile that is damaged.
        return image


def read_photo(path: str, channels: int) -> np.ndarray:
    """At its own size, H x W x C."""
    with opened(path) as image:
        return to_array(as_seen(image), channels)


def to_array(image: Image.Image, channels: int) -> np.ndarray:
    mode = "L" if channels == 1 else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode)).reshape(image.height, image.width, channels)


def fit(image: Image.Image, shape: Shape) -> np.ndarray:
    """The largest central part of this shape's proportions, resized to it."""
    height, width, channels = shape
    if image.size != (width, height):
        box = _central_box(image.height, image.width, height, width)
        image = image.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=3)
    return to_array(image, channels)


def decode(paths: Sequence[str], shape: Shape) -> tuple[np.ndarray, bool, bool]:
    """The files as N x H x W x C; whether any was resized; and whether any was in colour."""
    images, resized, colour = np.empty((len(paths), *shape), np.uint8), False, False
    for number, path in enumerate(paths):
        with opened(path) as image:
            seen = as_seen(image)
            images[number] = fit(seen, shape)
            resized, colour = resized or seen.size != (shape[1], shape[0]), colour or seen.mode != "L"
    return images, resized, colour


def spread(noise: np.ndarray, height: int, width: int) -> np.ndarray:
    """Noise at a photo's own size, such that `fit` gives it back. Outside the central part it is mirrored.

    Values are repeated, not interpolated, so that none leaves the budget and none is weakened.
    """
    left, top, right, bottom = _central_box(height, width, *noise.shape[:2])

    def places(count: int, start: float, stop: float, cells: int) -> np.ndarray:
        cell = np.floor((np.arange(count) + 0.5 - start) / (stop - start) * cells).astype(int) % (2 * cells)
        return np.minimum(cell, 2 * cells - 1 - cell)

    return noise[places(height, top, bottom, noise.shape[0])][:, places(width, left, right, noise.shape[1])]


def write_noisy(sources: Sequence[str], targets: Sequence[Path], noises: np.ndarray, keep_rms: bool) -> None:
    """Add its noise, in levels, to each photo, and save that with none of the photo's metadata."""
    for source, target, noise in zip(sources, targets, noises, strict=True):
        photo = read_photo(source, noise.shape[2])
        large = spread(noise, *photo.shape[:2])
        # Mirroring may repeat the strongest part. Rounding to 8 bits is allowed half a level, and used little of it.
        if keep_rms and (size := _rms(large)) > _rms(noise) + 0.2:
            large = (large * (_rms(noise) / size)).astype(np.int16)
        write_pngs([target], (photo + large).clip(0, 255).astype(np.uint8)[None])


def write_pngs(targets: Sequence[Path], images: np.ndarray) -> None:
    for target, image in zip(targets, images, strict=True):
        Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).save(target, "PNG", compress_level=2)


def distances(sources: Sequence[str], copies: Sequence[str], channels: int) -> np.ndarray:
    """For each pair of files, the largest change and the root mean square change in levels; NaN if sizes differ."""
    found = np.full((len(sources), 2), np.nan)
    for row, source, copy in zip(found, sources, copies, strict=True):
        before, after = read_photo(source, channels), read_photo(copy, channels)
        if before.shape == after.shape:
            change = after.astype(np.int16) - before
            row[:] = np.abs(change).max(), _rms(change)
    return found


def _rms(levels: np.ndarray) -> float:
    return float(np.sqrt(np.einsum("hwc,hwc->", levels, levels, dtype=np.int64) / levels.size))


def _central_box(height: int, width: int, rows: int, columns: int) -> tuple[float, float, float, float]:
    scale = min(height / rows, width / columns)
    left, top = max(0, (width - scale * columns) / 2), max(0, (height - scale * rows) / 2)
    return left, top, width - left, height - top
