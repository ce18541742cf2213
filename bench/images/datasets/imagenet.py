from pathlib import Path

from bench.cache import data_folder
from bench.errors import InputError
from bench.images.data import ImageData, stand_in
from bench.images.datasets.folder import Side, load_layout
from bench.images.folders import scan
from bench.plugin import Dataset


class ImageNet100(Dataset):
    """The first 100 classes of your ImageNet folder (Russakovsky et al. 2015), in order of WordNet ID.

    `root` has `train` and `val`, each with a folder a class; by default it is `imagenet` in the data folder.
    `classes` is a text file with one folder name a line, to use in their place.
    """

    kind = "images"
    name = "imagenet100"
    aliases = ("imagenet-100",)
    root: Path | None = None
    classes: Path | None = None
    size: Side = 224

    def stand_in(self) -> ImageData | None:
        # A class has at most 1,300 training images, and nearly all have that.
        return None if self.root or self._folder().exists() else stand_in(self.name, (130_000, 5000), self.size, 100)

    def load(self) -> ImageData:
        root = self._folder()
        if not (root / "train").is_dir():
            raise InputError(
                f"ImageNet cannot be downloaded, and {root} has no train folder: use imagenet100[root=...]."
            )
        chosen = self._choose(sorted(folder.name for folder in (root / "train").glob("[!.]*") if folder.is_dir()))
        layout = scan(root, chosen)
        if layout.test is None:
            raise InputError(f"{root}/val must have a folder a class; torchvision.datasets.ImageNet sorts it so.")
        if missing := chosen - set(layout.train.classes):
            raise InputError(f"{root}/train has no images of the class {min(missing)!r}.")
        data = load_layout(self.name, root, layout, self.size)
        data.caveat += f" Its {len(chosen)} classes run from {min(chosen)} to {max(chosen)}."
        return data

    def _choose(self, present: list[str]) -> set[str]:
        if self.classes:
            try:
                lines = self.classes.expanduser().read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
            except (OSError, UnicodeError) as error:
                raise InputError(f"Cannot read the class list {self.classes} as UTF-8 text: {error}") from error
            return {line.split()[0] for line in lines if line.strip() and not line.startswith("#")}
        if len(present) not in (100, 1000):
            raise InputError(
                f"{self._folder()}/train has {len(present)} classes, not 1,000 or 100; list yours as classes=."
            )
        return set(present[:100])

    def _folder(self) -> Path:
        return (self.root or data_folder() / "imagenet").expanduser()
