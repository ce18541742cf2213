"""Reads the arrays in a stranger's pickle. No class or function that it names is ever called."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError, first_line


class _Inert:
    """Stands in for an object, and only notes how it was to be built."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Inert):
    def build(self) -> np.ndarray:
        axes: list[Any] = []
        if self.state:
            _, shape, kind, fortran, data = self.state
        else:
            data, kind, shape, order, *axes = self.arguments
            fortran = order == "F"
        dtype = np.dtype(str(kind.arguments[0]))
        if dtype.kind not in "buif":
            raise ValueError(f"it holds an array of {dtype}, not of numbers")
        values = np.frombuffer(_encode(data) if isinstance(data, str) else data, dtype.newbyteorder(kind.state[1]))
        values = values.reshape(shape, order="F" if fortran else "C").astype(dtype, copy=False)
        return values.transpose(*axes) if axes else values


class _Sparse(_Inert):
    def build(self) -> np.ndarray:
        from scipy.sparse import csr_matrix

        parts = tuple(self.state[name].build() for name in ("data", "indices", "indptr"))
        matrix = csr_matrix(parts, self.state["_shape"])
        matrix.check_format()
        return matrix.toarray()


def _encode(text: str, _: str = "") -> bytes:
    return text.encode("latin1")


_STAND_INS: dict[str, Any] = {
    "_reconstruct": _Array,
    "_frombuffer": _Array,
    "csr_matrix": _Sparse,
    "ndarray": _Inert,
    "dtype": _Inert,
    "list": _Inert,
    "encode": _encode,
    "defaultdict": lambda *_: {},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _STAND_INS:
            raise ValueError(f"it would run {module}.{name}, and only arrays are read")
        return _STAND_INS[name]


def unpickle(path: Path) -> Any:
    """An array, or dictionaries, lists and tuples of arrays and numbers. Sparse matrices become dense."""
    try:
        with path.open("rb") as stream:
            return _build(_Unpickler(stream, encoding="latin1").load())
    except Exception as error:
        raise InputError(f"Cannot read {path} as a pickle of arrays: {first_line(error)}") from error


def _build(value: Any, depth: int = 2) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _build(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_build(item, depth - 1) for item in value]
    return value.build() if isinstance(value, _Array | _Sparse) else value
