"""Reads and writes .npz files, with no array ever held in memory whole if it is large."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from bench.errors import InputError
from bench.images.arrays import decode
from bench.images.folders import TEST, TRAIN
from bench.images.spill import CHUNK_BYTES, IN_MEMORY, collect, pieces

MAX_BYTES = 256 * 2**30
IMAGE_WORDS = ("images", "x", "data", "imgs", "image")
LABEL_WORDS = ("labels", "y", "targets", "label", "target")
Keys = tuple[str, str]


def read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if (size := sum(member.file_size for member in members)) <= MAX_BYTES:
                return {m.filename.removesuffix(".npy"): _read_array(archive.open(m), m.file_size) for m in members}
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        pickled = "allow_pickle" in str(error)
        reason = "it holds Python objects, which could run code; save plain arrays" if pickled else error
        raise InputError(f"Cannot read {path} as an .npz: {reason}.") from error
    raise InputError(f"{path.name} unpacks to {size / 2**30:.0f} GiB; the limit is {MAX_BYTES >> 30}.")


def _read_array(stream: IO[bytes], size: int) -> np.ndarray:
    if size > IN_MEMORY and npy.read_magic(stream) == (1, 0):
        shape, fortran, dtype = npy.read_array_header_1_0(stream)
        if not dtype.hasobject and math.prod(shape) * dtype.itemsize == size - stream.tell():
            blocks = iter(lambda: stream.read(CHUNK_BYTES // dtype.itemsize * dtype.itemsize), b"")
            array = collect(shape[::-1] if fortran else shape, (np.frombuffer(b, dtype) for b in blocks), dtype)
            return array.T if fortran else array
    stream.seek(0)
    return npy.read_array(stream)


def write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Its bytes depend on the arrays alone, not on the time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                header = {"descr": npy.dtype_to_descr(array.dtype), "fortran_order": False, "shape": array.shape}
                npy.write_array_header_1_0(stream, header)
                for piece in pieces(len(array), array[:1].nbytes):
                    stream.write(array[piece].tobytes())


def find_splits(keys: Iterable[str], what: str) -> tuple[Keys, Keys | None]:
    """The keys of the training images and labels, and of the test ones if there are any."""
    known = {key.lower(): key for key in keys}

    def find(splits: tuple[str, ...]) -> Keys | None:
        for split in splits:
            found = []
            for words in (IMAGE_WORDS, LABEL_WORDS):
                spellings = (key.strip("_") for word in words for key in (f"{split}_{word}", f"{word}_{split}"))
                found += [known[key] for key in spellings if key in known][:1]
            if len(found) == 2:
                return found[0], found[1]
        return None

    train, test = find((*TRAIN, "")), find(TEST)
    if train is None or (test is None and any(word in key for key in known for word in TEST)):
        raise InputError(
            f"{what} holds {', '.join(known.values()) or 'no arrays'}; expected train_images and "
            "train_labels (or x_train and y_train), and the same for test."
        )
    return train, test


def class_names(arrays: Mapping[str, np.ndarray]) -> list[str] | None:
    names = next((array for key, array in arrays.items() if key.lower() in ("classes", "class_names")), None)
    return None if names is None else decode(names).ravel().tolist()
