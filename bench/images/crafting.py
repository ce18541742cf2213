"""What a method is given to craft with, and the resumable sweep that turns its output into bytes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.devices import has_bfloat16
from bench.errors import TaskError
from bench.images.batch import Batch
from bench.images.budget import Budget
from bench.images.data import ImageSet
from bench.images.frozen import Frozen
from bench.images.model import ImageModel
from bench.images.release import round_chunk
from bench.images.replay import worth_compiling
from bench.images.training import Training
from bench.job import Job
from bench.protocols import Recipe
from bench.store import sync

# Raised when a change to the code that methods share changes their output.
VERSION = 1
Perturb = Callable[[Batch], Tensor]


@dataclass(frozen=True)
class Crafting:
    """The clean training set, un-augmented and in a stable order. The test set is out of reach."""

    train: ImageSet
    job: Job
    budget: Budget
    # The model that the method's `surrogate` parameter names.
    surrogate: ImageModel | None
    # Chunks are this many times the size that suits a CPU's cache.
    scale: int

    @property
    def device(self) -> torch.device:
        return self.job.device

    def fit_surrogate(self, recipe: Recipe, state: Mapping[str, Tensor] | None = None) -> Training:
        """A training of the surrogate, to be driven by the method. `state` is checkpointed with it."""
        model = self._model()
        return Training("surrogate", model, model.adapt(recipe, self.train), self.train, self.job, state)

    def clean_surrogates(self, *, every: int = 1, features: bool = False) -> list[Frozen]:
        """The snapshots that the method's `clean_training` asked for, or every nth of them, oldest first."""
        model, (artifact,) = self._model(), self.job.inputs
        half, compile = model.half_precision and has_bfloat16(self.device), worth_compiling(self.job)
        files = [artifact.folder / name for name in sorted(artifact.meta["files"])[every - 1 :: every]]
        networks = (model.load(self.train, file, self.device) for file in files)
        return [Frozen(network, half=half, compile=compile, features=features) for network in networks]

    def _model(self) -> ImageModel:
        if self.surrogate is None:
            raise TaskError("This method needs a `surrogate` parameter that names a model.")
        return self.surrogate

    def batch(self, span: slice, *name: object) -> Batch:
        """Some clean images, with random numbers that depend only on the seed, `name` and their place."""
        images, labels = self.train.load(span, self.device)
        index = torch.arange(span.start, span.stop, device=self.device)
        return Batch(images, labels, self.train.num_classes, index, self.job.reseed(*name, span.start))

    def sweep(self, perturb: Perturb, path: Path, name: str = "perturb") -> ImageSet:
        """Perturb every image, chunk by chunk, into an .npy file. After a kill it goes on where it was."""
        done = int(self.job.restore(name).get("done", 0)) if path.exists() else 0
        header = {"descr": "|u1", "fortran_order": False, "shape": self.train.images.shape}
        # Written, not mapped: a full disk is then an error, where a map would kill the process.
        with path.open("r+b" if done else "wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.seek(done * self.train.images[0].size, 1)
            for span in self.job.track(self.train.spans(self.scale, start=done), name):
                batch = self.batch(span, name)
                output = perturb(batch.but(images=batch.images.clone()))
                stored = round_chunk(output, batch.images, batch.labels, self.budget, self.train)
                file.write(stored.cpu().numpy().data)
                if self.job.checkpoint_due():
                    file.flush()
                    sync(path)
                    self.job.checkpoint(name, {"done": torch.tensor(span.stop)})
        return replace(self.train, images=np.load(path, mmap_mode="r"))
