"""The files in which poisons are released. Each is opened without running anything that it holds."""

import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.cache import decoded_folder
from bench.errors import InputError, Misaligned, first_line
from bench.images.data import MAX_IMAGES, ImageSet
from bench.images.decoding import decode
from bench.images.folders import READABLE, TEST, image_files, scan
from bench.images.npz import IMAGE_WORDS, LABEL_WORDS, MAX_BYTES, find_splits, read_npz
from bench.images.objects import as_array
from bench.images.spill import collect
from bench.unpickle import unpickle

_TORCH, _PICKLE = (".pt", ".pth", ".p2"), (".pkl", ".pickle")
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2")
_SHARD = re.compile(r"_sp(\d+)-(\d+)")


@dataclass(frozen=True)
class Released:
    """Images or noise as they were stored, and whatever says which clean image each belongs to."""

    values: np.ndarray
    labels: np.ndarray | None = None
    # Each one's number among the training images of the source. By default they count from 0.
    rows: np.ndarray | None = None
    # Each one's clean image, where the order is the release's own.
    originals: np.ndarray | None = None
    # Whether the nth noise with a label goes to the nth image of that class.
    by_class_order: bool = False
    # Image files are never noise. `files` has their paths, where they lie in a folder.
    pictures: bool = False
    files: list[str] | None = None
    resized: bool = False


def open_released(path: Path, train: ImageSet, *, cache: bool = True) -> Released:
    if path.is_dir():
        return _folder(path, train, cache)
    if not path.is_file():
        raise InputError(f"No such file or folder: {path}")
    with path.open("rb") as stream:
        if stream.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<", b"version https://git-lfs")):
            raise InputError(f"{path} is a web page or a pointer, not a poison: download the file itself.")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return _npy(path)
    if suffix == ".npz":
        return _unpack(read_npz(path), path)
    if suffix in _ARCHIVES:
        return _archive(path, train)
    if suffix in (*_TORCH, *_PICKLE):
        return _unpack(_torch(path) if suffix in _TORCH or zipfile.is_zipfile(path) else unpickle(path), path)
    raise InputError(f"{path} is not a folder, an archive of numbered images, or a .npy, .npz, .pt or .pkl file.")


def _folder(path: Path, train: ImageSet, cache: bool) -> Released:
    if files := [
        file for file in image_files(path) if file.partition("/")[0].lower() not in TEST or train.origin.names
    ]:
        names = train.origin.names
        if names and all("/" in file for file in files):
            listing, row = scan(path).train, {name: number for number, name in enumerate(names)}
            if not (strays := [name for name in listing.comparable if name not in row]):
                rows = np.array([row[name] for name in listing.comparable])
                return _pictures(path, listing.paths, rows, train, cache, resize=True)
            if len({file.rpartition("/")[0] for file in files}) > 1:
                raise Misaligned(f"{path} does not line up with the clean set, which has no image {strays[0]}.")
        return _pictures(path, [f"{path}/{file}" for file in files], _numbers(files, path), train, cache, resize=False)
    arrays = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in (".npy", ".npz", *_TORCH, *_PICKLE))
    if arrays and all(_SHARD.search(file.name) for file in arrays):
        return _shards(arrays)
    if len(data := [file for file in arrays if not re.search(r"label|^y_", file.name)]) == 1:
        return open_released(data[0], train)
    raise InputError(f"{path} holds no images, and {len(data)} array files; name the poison's own.")


def _numbers(files: list[str], path: Path) -> np.ndarray:
    stems = [Path(file).stem for file in files]
    if not all(stem.isdecimal() and len(stem) < 10 for stem in stems) or len(set(map(int, stems))) < len(stems):
        raise Misaligned(
            f"{path} cannot be lined up with the clean set: its files are not named by their number in it "
            "(0.png, 1.png, ...), nor as in a clean folder."
        )
    return np.array(list(map(int, stems)))


def _pictures(
    path: Path, files: list[str], rows: np.ndarray, train: ImageSet, cache: bool, *, resize: bool
) -> Released:
    files, shape = [files[position] for position in np.argsort(rows)], train.images.shape[1:]
    decoded = decode(files, (shape[0], shape[1], shape[2]), cache_for=path if cache else None, widen=False)
    if decoded.resized and not resize:
        raise Misaligned(f"{path} has images that are not {shape[0]}x{shape[1]}, as the clean ones are.")
    kept = files if path.is_dir() else None
    return Released(decoded.images, rows=np.sort(rows), pictures=True, files=kept, resized=decoded.resized)


def _archive(path: Path, train: ImageSet) -> Released:
    with tempfile.TemporaryDirectory(dir=decoded_folder()) as folder:
        names, total = list[str](), 0
        try:
            for name, size, read in _members(path):
                parts = Path(name).parts
                if Path(name).suffix[1:].lower() in READABLE and not parts[-1].startswith("."):
                    if (total := total + size) > MAX_BYTES or len(names) >= MAX_IMAGES:
                        raise InputError(
                            f"{path} is over the limits of {MAX_BYTES >> 30} GiB and {MAX_IMAGES:,} images."
                        )
                    # Under names of ours, so that no member can point outside the folder.
                    with Path(folder, f"{len(names)}-{parts[-1][-40:]}").open("wb") as target:
                        shutil.copyfileobj(read(), target)
                    names.append(parts[-1][-40:])
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
            raise InputError(f"Cannot read {path} as an archive: {first_line(error)}") from error
        if not names:
            raise InputError(f"{path} holds no images; unpack it, and name the poison's own file.")
        files = [f"{folder}/{number}-{name}" for number, name in enumerate(names)]
        return _pictures(path, files, _numbers(names, path), train, cache=False, resize=False)


def _members(path: Path) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield member.name, member.size, partial(archive.extractfile, member)


def _npy(path: Path) -> Released:
    def beside(name: str) -> np.ndarray:
        if not path.with_name(name).exists():
            raise Misaligned(f"{path.name} is in an order of its own, and lines up only with {name} beside it.")
        return _load_npy(path.with_name(name))

    values = _load_npy(path)
    if path.name == "simple_data.npy":
        return Released(values, beside("simple_label.npy"), by_class_order=True)
    if match := re.match(r"(x_train_.+?)_ntga_", path.name):
        return Released(values, originals=beside(f"{match[1]}.npy"))
    labels = path.with_name(path.name.replace("_data", "_labels"))
    return Released(values, _load_npy(labels) if labels != path and labels.exists() else None)


def _load_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, OSError) as error:
        raise InputError(f"Cannot read {path} as an .npy of numbers: {first_line(error)}") from error


def _shards(files: list[Path]) -> Released:
    starts = {file: int(_SHARD.findall(file.name)[0][0]) for file in files}
    parts = [(starts[file], _load_npy(file)) for file in sorted(files, key=starts.__getitem__)]
    rows = np.concatenate([start + np.arange(len(part)) for start, part in parts])
    if len(np.unique(rows)) < len(rows) or len({part.shape[1:] for _, part in parts}) > 1:
        raise InputError(f"{files[0].parent} mixes the shards of several poisons; keep one set in it.")
    first = parts[0][1]
    return Released(collect((len(rows), *first.shape[1:]), (part for _, part in parts), first.dtype), rows=rows)


def _torch(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:
        unsafe = "GLOBAL" in str(error)
        reason = (
            "it holds objects that could run code; save plain tensors" if unsafe else "it is damaged, or is not one"
        )
        raise InputError(f"Cannot read {path} as a file of tensors: {reason}.") from error


def _unpack(content: Any, path: Path) -> Released:
    """One array, a pair of images and labels, or either under the usual keys."""
    if isinstance(content, dict):
        keys = [key for key in content if isinstance(key, str)]
        if any(word in key.lower().split("_") for key in keys for word in LABEL_WORDS):
            (images, labels), _ = find_splits(keys, path.name)
            content = content[images], content[labels]
        else:
            content = [content[key] for key in keys if len(keys) == 1 or key.lower() in IMAGE_WORDS]
    parts = list(content) if isinstance(content, list | tuple) else [content]
    if not 1 <= len(parts) <= 2 or not isinstance(parts[0], np.ndarray | torch.Tensor):
        raise InputError(f"{path} holds neither one array of images or noise, nor one with its labels.")
    return Released(as_array(parts[0]), as_array(parts[1]) if len(parts) == 2 else None)
