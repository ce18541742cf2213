"""The one training loop. Victims, surrogates and linear probes all go through it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from bench.errors import TaskError
from bench.images.batch import Batch, Hook
from bench.images.data import ImageSet, as_tensor, to_float
from bench.images.learner import obtain
from bench.images.replay import worth_compiling
from bench.job import Job
from bench.protocols import Recipe

if TYPE_CHECKING:
    from bench.images.model import ImageModel

# Raised when a change to the loop changes its results; every victim and surrogate is then made again.
VERSION = 1


class Training:
    """Trains a fresh `model`, or resumes from the job's checkpoint called `name`.

    `state` holds tensors of the caller's, which are saved with the checkpoint and restored in place.
    """

    def __init__(
        self,
        name: str,
        model: ImageModel,
        recipe: Recipe,
        train: ImageSet,
        job: Job,
        state: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.name, self.recipe, self.train, self.job = name, recipe, train, job
        self.batch_size = min(recipe.batch, len(train))
        self.per_epoch = math.ceil(len(train) / self.batch_size)
        self.total = recipe.total_steps(self.per_epoch)
        job.reseed(name, "weights")
        self.learner = obtain(name, model, recipe, train, job.device, compile=worth_compiling(job))
        self.network = self.learner.network
        self._state = self.learner.state() | dict(state or {})
        self.step = job.resume(name, self._state)
        self._orders: dict[int, Tensor] = {}
        self._images = _resident(train, job.device)
        self._labels = as_tensor(train.labels).to(job.device)

    def steps(self, hooks: Sequence[Hook] = ()) -> Iterator[int]:
        """Train, yielding the number of steps done after each. Every batch passes through `hooks`."""
        loss = torch.zeros((), device=self.job.device)
        for step in self.job.track(range(self.step, self.total), self.name):
            batch = self.draw(step)
            for hook in hooks:
                batch = hook(batch)
            loss += self.learner.step(batch, self.recipe.rate(step, self.per_epoch))
            self.step = step + 1
            if (self.step % self.per_epoch == 0 or self.step == self.total) and not loss.isfinite():
                raise TaskError(
                    f"The {self.name} diverged in epoch {step // self.per_epoch + 1}: its loss is not finite."
                )
            yield self.step
            if self.job.checkpoint_due() and loss.isfinite():
                self.save()

    def run(self, hooks: Sequence[Hook] = ()) -> Training:
        """Train to the end."""
        for _ in self.steps(hooks):
            pass
        return self

    def save(self) -> None:
        self.job.checkpoint_at(self.name, self._state, self.step)

    def draw(self, step: int) -> Batch:
        """The batch of a step, before any hook. It depends on nothing but the seed, so resuming is exact."""
        epoch = step // self.per_epoch if self.recipe.reshuffle else 0
        if epoch not in self._orders:
            self._orders = {epoch: self._order(epoch)}
        return self._gather(self._orders[epoch][step % self.per_epoch], self.job.reseed(self.name, step))

    def _order(self, epoch: int) -> Tensor:
        """A row of indices a step. The last is filled up from the first, so that no shape varies."""
        order = torch.randperm(len(self.train), generator=self.job.generator(self.name, "order", epoch, device="cpu"))
        spare = self.per_epoch * self.batch_size - len(order)
        return torch.cat([order, order[:spare]]).view(self.per_epoch, -1).to(self._images.device)

    def _gather(self, index: Tensor, generator: torch.Generator) -> Batch:
        stored, device = self._images.index_select(0, index), self.job.device
        if stored.device != device:
            # The copy is asynchronous, so the next batch is gathered while this one trains.
            stored, index = (part.pin_memory().to(device, non_blocking=True) for part in (stored, index))
        return Batch(to_float(stored), self._labels[index], self.train.num_classes, index, generator)


def _resident(train: ImageSet, device: torch.device) -> Tensor:
    """The 8-bit images, on the device unless they would take over a third of a GPU's free memory."""
    images = as_tensor(train.images)
    if device.type == "cuda" and 3 * images.numel() > torch.cuda.mem_get_info(device)[0]:
        return images
    return images.to(device)
