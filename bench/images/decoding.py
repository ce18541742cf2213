"""Decodes image files to one 8-bit array, on all cores, and keeps that for the next time."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np

from bench import photos
from bench.cache import decoded_folder
from bench.errors import InputError
from bench.images.data import check_shape
from bench.images.spill import CHUNK_BYTES, collect, pieces
from bench.keys import digest, file_digest
from bench.store import META, lock, read_json, replacing, write_json

# Raised when a file would decode to other pixels.
VERSION = 1
# Files that are looked at to choose a shape.
SAMPLE = 200
# Images of one size, up to this side, keep it. Others become squares of at most the usual side.
KEPT_SIDE, USUAL_SIDE = 256, 224
FILES_A_CALL = 500


@dataclass(frozen=True)
class Decoded:
    images: np.ndarray
    resized: bool


class _HasColour(Exception):
    pass


def choose_size(sizes: Sequence[tuple[int, int]], side: int | None) -> tuple[int, int]:
    """The height and width to train at, from those of some of the images."""
    if side is None and len(set(sizes)) == 1 and max(sizes[0]) <= KEPT_SIDE:
        return sizes[0]
    side = side or min(USUAL_SIDE, median_low(map(min, sizes)))
    return side, side


def choose_shape(paths: Sequence[str], side: int | None) -> photos.Shape:
    sizes, grey = [], True
    for path in paths[:: max(1, len(paths) // SAMPLE)]:
        with photos.opened(path) as image:
            turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
            sizes.append(image.size if turned else (image.height, image.width))
            grey &= photos.is_grey(image)
    return *choose_size(sizes, side), 1 if grey else 3


def decode(paths: Sequence[str], shape: photos.Shape, *, cache_for: Path | None, widen: bool = True) -> Decoded:
    """`cache_for` is the folder whose cache to use, or None to keep no copy.

    With `widen`, a grey `shape` gets three channels if any image turns out to be in colour.
    """
    check_shape(str(cache_for or Path(paths[0]).parent), (len(paths), *shape))
    try:
        stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
    except OSError as error:
        raise InputError(f"Cannot read the image {error.filename}: {error.strerror}.") from error
    work = sum(size + 4096 for size, *_ in stamps)
    if cache_for is None:
        return _decode(paths, shape, work, widen, None)
    folder = decoded_folder() / digest(str(cache_for.resolve()), shape)
    file, stamp = folder / "images.npy", digest(VERSION, widen, [p.removeprefix(str(cache_for)) for p in paths], stamps)
    with lock(folder.with_suffix(".lock")):
        known = read_json(folder / META) or {}
        if known.get("stamp") != stamp or not file.exists() or known["sha256"] != file_digest(file):
            # Removed first, so that the disk never holds two.
            shutil.rmtree(folder, ignore_errors=True)
            with replacing(file) as temporary:
                resized = _decode(paths, shape, work, widen, temporary).resized
            known = {"stamp": stamp, "resized": resized, "sha256": file_digest(file), "source": str(cache_for)}
            write_json(folder / META, known)
        return Decoded(np.asarray(np.load(file, mmap_mode="r")), known["resized"])


def batches(count: int, shape: Sequence[int]) -> list[slice]:
    """Slices of files for one call each: enough calls to share, none of them large."""
    return pieces(count, max(int(np.prod(shape)), CHUNK_BYTES // min(FILES_A_CALL, 1 + count // 64)))


def _decode(paths: Sequence[str], shape: photos.Shape, work: int, widen: bool, file: Path | None) -> Decoded:
    whole, resized = (len(paths), *shape), False

    def chunks() -> Iterator[np.ndarray]:
        nonlocal resized
        calls = [(paths[piece], shape) for piece in batches(len(paths), shape)]
        for images, any_resized, colour in photos.on_all_cores(photos.decode, calls, work):
            if widen and colour and shape[2] == 1:
                raise _HasColour
            resized |= any_resized
            yield images

    try:
        if file is None:
            return Decoded(collect(whole, chunks()), resized)
        with file.open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": whole})
            stream.writelines(chunk.data for chunk in chunks())
        return Decoded(np.empty(0), resized)
    except _HasColour:
        return _decode(paths, (*shape[:2], 3), work, widen, file)
