from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field, PositiveFloat, PrivateAttr

from bench.errors import InputError, TaskError
from bench.images import Budget, Crafting, Eps, ImageMethod, ImageSet, Perturb
from bench.images.budget import UNBOUNDED, either_budget
from bench.images.importing import Imported, NoiseBy, import_poison
from bench.images.release import judge, measure


class File(ImageMethod):
    """Anyone's released poison: file[path=TAP/,name=tap-released]. It is checked against the clean set.

    With `defense`, the files are a method's poison as an outside tool purified it, and fill that method's
    cell under that defense: file[path=purified/,name=pil,defense=diffusion].
    """

    name = "file"
    seeded = False
    path: Annotated[Path, AfterValidator(Path.expanduser)]
    # The budget to hold it to. Without one, it is only measured.
    eps: Eps | None = None
    l2: PositiveFloat | None = None
    noise_by: NoiseBy = "auto"
    missing: Literal["refuse", "clean"] = "refuse"
    defense: Annotated[str, Field(pattern=r"^[^+\x00-\x1f]{1,100}$")] | None = None
    _imported: Imported | None = PrivateAttr(None)

    def budget(self, train: ImageSet) -> Budget:
        return either_budget(self.name, self.eps, self.l2, UNBOUNDED)

    def purified_by(self) -> str | None:
        return self.defense

    def check(self, train: ImageSet) -> None:
        super().check(train)
        if train.blank:
            return
        budget = self.budget(train)
        imported = import_poison(self.path, train, noise_by=self.noise_by, allow_missing=self.missing == "clean")
        try:
            judge(measure(train, imported.poisoned, budget, torch.device("cpu")), budget, train.images[0].size)
        except TaskError as error:
            raise InputError(f"{self.path}: {error}") from error
        self._imported = imported

    def craft(self, crafting: Crafting) -> Perturb:
        imported = self._imported
        assert imported, "A plugin is checked before it is used."
        if imported.missing:
            crafting.job.note(f"has nothing for {imported.missing:,} images, which stay clean.")
        return lambda batch: imported.poisoned.load(batch.index.cpu().numpy(), crafting.device)[0]
