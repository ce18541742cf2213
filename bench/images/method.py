"""The base of image methods. A method holds only its algorithm."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, cast

import torch

from bench.errors import InputError, TaskError
from bench.images.budget import LEVEL, Budget
from bench.images.crafting import VERSION, Crafting, Perturb
from bench.images.data import ImageSet
from bench.images.defended import IMAGES
from bench.images.model import ImageModel
from bench.images.pace import GRADIENT, handling, pace
from bench.images.release import verify
from bench.images.surrogate import CleanTraining, Surrogate
from bench.job import Job
from bench.plugin import Method
from bench.tasks import Poison, Task


class ImageMethod(Method):
    kind = "images"
    # Images of CIFAR's size that `perturb` gets at once on a GPU.
    gpu_chunk: ClassVar[int] = 1024

    @abstractmethod
    def craft(self, crafting: Crafting) -> Perturb:
        """Do whatever needs the whole set, and return the function that gives a batch's poisoned images.

        Clipping to [0, 1], rounding, checking, storing and resuming are done for it.
        """

    def budget(self, train: ImageSet) -> Budget:
        """By default, L∞ with the radius of the `eps` parameter."""
        if (eps := getattr(self, "eps", None)) is None:
            raise InputError(f"{self.name} declares no budget: give it an `eps` parameter, or define `budget`.")
        return Budget("linf", eps)

    def clean_training(self, train: ImageSet) -> CleanTraining | None:
        """How to train the networks that `Crafting.clean_surrogates` returns, if the method uses them."""
        return None

    def passes(self, train: ImageSet) -> float:
        """Input gradients of one image that it takes through the surrogate; for time estimates."""
        return 0.0

    def check(self, train: ImageSet) -> None:
        budget = self.budget(train)
        if budget.norm == "linf" and budget.radius > 1:
            raise InputError(f"{self.name}: a budget is a fraction of the pixel range; write {budget.radius:g}/255.")
        if budget.norm == "l2" and budget.radius < math.sqrt(train.images[0].size) * LEVEL / 4:
            raise InputError(f"{self.name}: {budget} over a whole image would be lost in rounding to 8 bits.")

    def engine(self) -> object:
        return VERSION

    def needs(self, poison: Poison) -> Sequence[Task]:
        training = self.clean_training(poison.data.train)
        if training is None or not isinstance(poison.surrogate, ImageModel):
            return ()
        label = f"train a clean {poison.surrogate.name} to {poison.label}"
        return [Surrogate(label, poison.seed, poison.data, poison.surrogate, training)]

    def estimate(self, poison: Poison, device: torch.device) -> float:
        train, surrogate = poison.data.train, cast(ImageModel | None, poison.surrogate)
        network = GRADIENT * self.passes(train) * pace(surrogate, train, device) if surrogate else 0.0
        return network + 50 * handling(train, device)

    def release(self, poison: Poison, job: Job) -> dict[str, Any]:
        train = poison.data.train
        scale = 1 if job.device.type == "cpu" else self.gpu_chunk // 128
        crafting = Crafting(train, job, self.budget(train), cast(ImageModel | None, poison.surrogate), scale)
        if not callable(perturb := self.craft(crafting)):
            raise TaskError(f"{self.name}.craft must return a function from a batch to its poisoned images.")
        return verify(train, crafting.sweep(perturb, job.folder / IMAGES), crafting.budget, job.device)
