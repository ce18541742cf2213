"""Protected copies of folders and .npz files: writing them, and measuring them as written."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import photos
from bench.errors import InputError, Misaligned, TaskError
from bench.images import release
from bench.images.arrays import pixel_scale, read_splits
from bench.images.budget import UNBOUNDED, Budget, Eps
from bench.images.data import ImageData, ImageSet, Origin, as_tensor, to_float
from bench.images.decoding import batches, choose_shape, decode
from bench.images.defended import open_poison
from bench.images.folders import scan
from bench.images.importing import CPU, Imported, import_poison
from bench.images.method import ImageMethod
from bench.images.npz import class_names, find_splits, read_npz, write_npz
from bench.images.picture import draw_examples, examples
from bench.images.quality import WINDOW, ssim
from bench.images.spill import collect, pieces
from bench.progress import Reporter
from bench.reports.spreadsheet import to_csv
from bench.settings import Settings
from bench.source import Comparison, Source
from bench.store import Artifact, write_text
from bench.tasks import Poison

ONLY_TRAINING = "Only the training split is protected and written; the copy has no clean image."
# At the photos' own size, SSIM is of the central part of a sample.
SSIM_PHOTOS, SSIM_SIDE = 50, 1024


class _Limit(Settings):
    eps: Eps


class ImageSource(Source):
    """Any training set. The subclasses write a copy in the form that their source has."""

    warning = (
        "This protection can be undone. JPEG compression and adversarial training each win back much of the "
        "accuracy. So do clean copies mixed in: protect every image, and publish no original. "
        "On a small set, below some tens of thousands of images, it may barely act at all."
    )
    defenses = "jpeg,adversarial,partial"
    check_protocols = ("quick", "sprint")

    def __init__(self, name: str, train: ImageSet, notes: list[str]) -> None:
        # Nothing is trained on it, so a test image is only a formality.
        self.data, self.train, self.notes = ImageData(name, train, train.subset(slice(1))), train, notes

    def describe(self) -> str:
        return f"{len(self.train):,} images in {self.train.num_classes} classes"

    def write(self, poison: Poison, artifact: Artifact, dest: Path, reporter: Reporter) -> None:
        """An .npz, or a folder of PNGs named by their number, with their labels in labels.csv."""
        train, images = self.train, open_poison(self.train, artifact).images
        if dest.suffix.lower() == ".npz":
            write_npz(dest, {"train_images": images, "train_labels": train.labels, "classes": np.array(train.classes)})
            return
        _write_pictures(images, [dest / "data" / f"{number}.png" for number in range(len(images))], reporter)
        rows = [{"index": n, "label": k, "class": train.classes[k]} for n, k in enumerate(train.labels.tolist())]
        write_text(dest / "labels.csv", to_csv(rows))

    def read_budget(self, eps: float | str) -> dict[str, Any]:
        return {"norm": "linf", "radius": _Limit.read({"eps": eps}, owner="verify").eps}

    def compare(self, dest: Path, budget: dict[str, Any] | None) -> Comparison:
        imported, limit = import_poison(dest, self.train, cache=False), Budget(**budget) if budget else UNBOUNDED
        (sizes, similarities), values, problem = self._measure(imported, limit), self.train.images[0].size, None
        try:
            release.judge(sizes, limit, values)
        except TaskError as error:
            problem = str(error)
        measures = {"images": len(self.train)} | release.describe(sizes, limit, values, similarities)
        pairs = {"protected": examples(self.train, imported.poisoned)}
        return Comparison(measures, problem, partial(draw_examples, methods=pairs))

    def _measure(self, imported: Imported, budget: Budget) -> tuple[release.Sizes, torch.Tensor]:
        pair = self.train, imported.poisoned
        return release.measure(*pair, budget, CPU), release.sampled_ssim(*pair, CPU)


class NpzSource(ImageSource):
    def __init__(self, path: Path) -> None:
        self._arrays = arrays = read_npz(path)
        self._keys, test = find_splits(arrays, path.name)
        (train,) = read_splits(path.name, (arrays[self._keys[0]], arrays[self._keys[1]]), None, class_names(arrays))
        super().__init__(path.name, train, [ONLY_TRAINING] * bool(test))

    def check(self, poison: Poison, dest: Path) -> None:
        if dest.suffix.lower() != ".npz":
            raise InputError(f"The protected copy of an .npz is an .npz: name it {dest.name}.npz.")

    def write(self, poison: Poison, artifact: Artifact, dest: Path, reporter: Reporter) -> None:
        """With the source's keys, layout, type and range."""
        source, images = self._arrays[self._keys[0]], open_poison(self.train, artifact).images
        if source.ndim == 3:
            images = images[..., 0]
        elif source.shape[3] > 4:
            images = images.transpose(0, 3, 1, 2)
        if source.dtype.kind == "f":
            scale, levels = pixel_scale(source, "The images"), images
            images = collect(
                levels.shape, (levels[p] / scale for p in pieces(len(levels), source[0].nbytes)), source.dtype
            )
        names = {} if (classes := class_names(self._arrays)) is None else {"classes": np.array(classes)}
        write_npz(dest, {self._keys[0]: images, self._keys[1]: self._arrays[self._keys[1]]} | names)


class FolderSource(ImageSource):
    """Noise is crafted at the training size and then spread over each photo, which keeps its own."""

    def __init__(self, path: Path, side: int | None) -> None:
        layout = scan(path)
        self._listing = listing = layout.train
        decoded = decode(listing.paths, choose_shape(listing.paths, side), cache_for=None)
        origin = Origin(np.arange(len(listing.files)), len(listing.files), listing.comparable)
        train = ImageSet(decoded.images, listing.labels(listing.classes), listing.classes, origin)
        self._split, self._resized = listing.root.relative_to(path), decoded.resized
        self._bytes = sum(Path(file).stat().st_size + 4096 for file in listing.paths)
        made = f"The noise is made for training at {train.shape[1]}x{train.shape[2]}; --image-size changes that."
        notes = [ONLY_TRAINING] * (listing.root != path) + [made] * decoded.resized
        super().__init__(path.resolve().name, train, notes + layout.notes)

    def check(self, poison: Poison, dest: Path) -> None:
        if dest.suffix.lower() == ".npz":
            raise InputError("The protected copy of a folder is a folder; `bench export` writes an .npz.")
        if (
            self._resized
            and isinstance(method := poison.method, ImageMethod)
            and method.budget(self.train).norm == "l0"
        ):
            raise InputError(f"{method.name} changes single pixels, which cannot be done for photos that are resized.")

    def write(self, poison: Poison, artifact: Artifact, dest: Path, reporter: Reporter) -> None:
        images, paths = open_poison(self.train, artifact).images, self._listing.paths
        targets = [dest / self._split / f"{name}.png" for name in self._listing.names]
        if not self._resized:
            return _write_pictures(images, targets, reporter)
        slices, keep_rms = batches(len(paths), images.shape[1:]), artifact.meta["budget"]["norm"] == "l2"
        calls = ((paths[s], targets[s], images[s].astype(np.int16) - self.train.images[s], keep_rms) for s in slices)
        _write_all(photos.write_noisy, calls, slices, targets, self._bytes, reporter)

    def _measure(self, imported: Imported, budget: Budget) -> tuple[release.Sizes, torch.Tensor]:
        """At each photo's own size. L2 is given as at the training size, where its budget is declared."""
        if not imported.files or not (self._resized or imported.resized):
            return super()._measure(imported, budget)
        paths, copies, channels = self._listing.paths, imported.files, self.train.shape[0]
        calls = [(paths[s], copies[s], channels) for s in batches(len(paths), self.train.shape)]
        largest, rms = (
            torch.from_numpy(np.concatenate([*photos.on_all_cores(photos.distances, calls, self._bytes)])).T / 255
        )
        for row in largest.isnan().nonzero()[:1]:
            raise Misaligned(f"{copies[int(row)]} is not of the size of {paths[int(row)]}.")
        similarities = [torch.ones(0)]
        for row in np.unique(np.linspace(0, len(paths) - 1, SSIM_PHOTOS).astype(int)):
            pair = np.stack([photos.read_photo(files[row], channels) for files in (paths, copies)])
            top, left = (max(0, (side - SSIM_SIDE) // 2) for side in pair.shape[1:3])
            if min(pair.shape[1:3]) >= WINDOW:
                similarities.append(
                    ssim(*to_float(as_tensor(pair[:, top:, left:][:, :SSIM_SIDE, :SSIM_SIDE])).chunk(2))
                )
        return {"linf": largest, "l2": rms * self.train.images[0].size ** 0.5}, torch.cat(similarities)


def _write_pictures(images: np.ndarray, targets: list[Path], reporter: Reporter) -> None:
    slices = batches(len(images), images.shape[1:])
    calls = ((targets[s], np.array(images[s])) for s in slices)
    _write_all(photos.write_pngs, calls, slices, targets, images.size, reporter)


def _write_all(
    write: Callable[..., None],
    calls: Iterable[tuple[Any, ...]],
    slices: list[slice],
    targets: list[Path],
    size: int,
    reporter: Reporter,
) -> None:
    """Make the targets' folders, then each slice's call, on all cores."""
    for folder in {target.parent for target in targets}:
        folder.mkdir(parents=True, exist_ok=True)
    for _ in zip(reporter.track(slices, "write"), photos.on_all_cores(write, calls, size), strict=True):
        pass
