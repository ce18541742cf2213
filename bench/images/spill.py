"""Arrays that may be larger than memory."""

import math
import tempfile
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from bench.cache import decoded_folder

IN_MEMORY = 256 * 2**20
CHUNK_BYTES = 16 * 2**20


def collect(shape: tuple[int, ...], chunks: Iterable[np.ndarray], dtype: DTypeLike = np.uint8) -> np.ndarray:
    """The chunks, one after another, as an array. A large one is mapped from a file that vanishes with it."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY:
        array, done = np.empty(shape, dtype), 0
        for chunk in chunks:
            array.reshape(-1)[done : done + chunk.size] = chunk.reshape(-1)
            done += chunk.size
        return array
    # Not in the system's temporary folder, which is often held in memory.
    with tempfile.TemporaryFile(dir=decoded_folder()) as file:
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def pieces(count: int, row_bytes: int) -> list[slice]:
    """Consecutive slices of so many rows, each of a size that is comfortable in memory."""
    size = max(1, CHUNK_BYTES // max(1, row_bytes))
    return [slice(first, min(count, first + size)) for first in range(0, count, size)]


def take(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    chunks = (array[index[piece]] for piece in pieces(len(index), array[0].nbytes))
    return collect((len(index), *array.shape[1:]), chunks, array.dtype)
