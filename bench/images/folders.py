"""Finds the splits, classes and images in a folder as people keep one."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.images.data import MAX_IMAGES
from bench.specs import natural

TRAIN, TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")
READABLE = {"png", "jpg", "jpeg", "jpe", "jfif", "webp", "tif", "tiff", "bmp", "gif", "ppm", "pgm", "avif"}
# Photos too, so passing over them would silently lose data.
UNREADABLE = {"heic", "heif", "jxl", "jp2", "dng", "cr2", "cr3", "nef", "arw", "raf", "orf", "rw2", "psd", "dcm"}
_CLUTTER = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")


@dataclass(frozen=True)
class Listing:
    """One split. Files are in the natural order of their stems, so numbered ones keep their numbers' order."""

    root: Path
    # Relative to `root`, each starting with the folder of its class.
    files: list[str]

    @cached_property
    def paths(self) -> list[str]:
        return [f"{self.root}/{file}" for file in self.files]

    @cached_property
    def file_classes(self) -> list[str]:
        return [_plain(file.partition("/")[0]) for file in self.files]

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.file_classes), key=lambda name: (natural(name), name)))

    def labels(self, classes: tuple[str, ...]) -> np.ndarray:
        number = {name: label for label, name in enumerate(classes)}
        if strays := [name for name in self.classes if name not in number]:
            raise InputError(f"{self.root} has the class {strays[0]!r}, and the training split has none of that name.")
        return np.array([number[name] for name in self.file_classes], np.int64)

    @cached_property
    def names(self) -> list[str]:
        """What a protected copy calls each file, less `.png`. No two are alike, even where case is ignored."""
        stems = [file.rpartition(".")[0] for file in self.files]
        uses = Counter(_plain(stem).casefold() for stem in stems)
        for position, (stem, file) in enumerate(zip(stems, self.files, strict=True)):
            if uses[_plain(stem).casefold()] > 1:
                name = f"{stem}-{file.rpartition('.')[2].lower()}"
                while _plain(name).casefold() in uses:
                    name += "-2"
                stems[position], uses[_plain(name).casefold()] = name, 1
        return stems

    @cached_property
    def comparable(self) -> list[str]:
        """The names, in the form in which a copy's are compared with its source's."""
        return list(map(_plain, self.names))


@dataclass(frozen=True)
class Layout:
    train: Listing
    test: Listing | None
    notes: list[str]


def scan(root: Path, classes: Collection[str] | None = None) -> Layout:
    """`root/CLASS/...`, or `root/SPLIT/CLASS/...`. With `classes`, other folders are not looked into."""
    folders = {entry.name.lower(): Path(entry.path) for entry in _entries(root) if entry.is_dir()}
    # A folder called `train` with images of its own is a class, as among cars and buses.
    splits = [folders[name] for name in (*TRAIN, *TEST) if name in folders and _holds_classes(folders[name])]
    if not splits or splits[0].name.lower() not in TRAIN:
        if splits:
            raise InputError(f"{root} has the split {splits[0].name} but none called train; put its classes in one.")
        return Layout(_listing(root, classes), None, _passed_over(root, ()))
    test = next((split for split in splits if split.name.lower() in TEST), None)
    notes = [*_passed_over(root, (splits[0], test)), *(n for s in (splits[0], test) if s for n in _passed_over(s, ()))]
    return Layout(_listing(splits[0], classes), _listing(test, classes) if test else None, notes)


def image_files(folder: str | Path, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """The images below a folder, relative to it. Links are followed, but not in a circle."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in _entries(folder):
            if entry.is_dir():
                yield from image_files(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif _suffix(entry.name) in UNREADABLE:
                raise InputError(f"Cannot read {entry.path}: convert it to PNG or JPEG, or move it away.")
            elif _suffix(entry.name) in READABLE:
                yield prefix + entry.name


def _listing(root: Path, classes: Collection[str] | None) -> Listing:
    files: list[str] = []
    for entry in _entries(root):
        if entry.is_dir() and (classes is None or entry.name in classes):
            files += image_files(entry.path, f"{entry.name}/", (os.path.realpath(root),))
        if len(files) > MAX_IMAGES:
            raise InputError(f"{root} has over {MAX_IMAGES:,} images, which is the limit.")
    if not files:
        raise InputError(f"{root} has no images in class folders. Keep each class in one, as in cat/1.jpg.")
    files.sort(key=lambda file: (natural(_plain(file.rpartition("/")[2].rpartition(".")[0])), _plain(file)))
    return Listing(root, files)


def _holds_classes(folder: Path) -> bool:
    entries = _entries(folder)
    with_images = sum(entry.is_dir() and any(image_files(entry.path)) for entry in entries)
    return with_images > 0 and _loose(entries) <= with_images


def _passed_over(folder: Path, used: tuple[Path | None, ...]) -> list[str]:
    entries = _entries(folder)
    unused = [e.name for e in entries if used and e.is_dir() and Path(e.path) not in used and any(image_files(e.path))]
    notes = [f"{folder.name}/{name} is not used." for name in sorted(unused)]
    return notes + [f"Images in {folder.name} that are in no class folder are not used."] * bool(_loose(entries))


def _loose(entries: list[os.DirEntry[str]]) -> int:
    return sum(_suffix(entry.name) in READABLE and not entry.is_dir() for entry in entries)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(_CLUTTER)]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower() if "." in name else ""


def _plain(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems do not."""
    return unicodedata.normalize("NFC", name)
