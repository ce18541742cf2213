"""What a running task is given: a device, random streams, a folder, checkpoints and progress."""

import copy
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from bench.keys import derive_seed
from bench.meter import Meter
from bench.progress import Reporter
from bench.store import SCRATCH, Artifact, replacing

T = TypeVar("T")
CHECKPOINT_EVERY = 60.0


class OutOfTime(Exception):
    """The run's time is up. Raised just after a checkpoint, so nothing is lost."""


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # Copied, because safetensors refuses tied weights and any layout but the plain one.
    plain = {k: t.detach().to("cpu", memory_format=torch.contiguous_format, copy=True) for k, t in tensors.items()}
    with replacing(path) as temporary:
        save_file(plain, temporary)


@dataclass
class Job:
    folder: Path
    device: torch.device
    seed: int
    # Poisons, surrogates and victims of one seed draw from unrelated streams.
    stream: str
    inputs: Sequence[Artifact] = ()
    reporter: Reporter = field(default_factory=lambda: Reporter(quiet=True))
    # Seconds of planned work that would reuse what this job compiles.
    horizon: float = 0.0
    # As `time.time()`.
    deadline: float | None = None
    notes: list[str] = field(default_factory=list)
    # Further figures for the record, as JSON values.
    details: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._saved = time.monotonic()
        self.meter = Meter({name: value.item() for name, value in self.restore("meter").items()})

    def as_stream(self, stream: str) -> "Job":
        """This job, drawing the random numbers of another kind of task, to retrace what that task did."""
        other = copy.copy(self)
        other.stream = stream
        return other

    def generator(self, *name: object, device: torch.device | str | None = None) -> torch.Generator:
        """A fresh generator that depends only on the seed and `name`; on the job's device by default."""
        seed = derive_seed(self.stream, self.seed, *name)
        return torch.Generator(device or self.device).manual_seed(seed)

    def reseed(self, *name: object) -> torch.Generator:
        """A generator as above. Also seeds PyTorch's own, which dropout and initialisation use."""
        seed = derive_seed(self.stream, self.seed, "global", *name)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)
        return self.generator(*name)

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Seed every global generator that a plugin might use, and give the caller's back afterwards."""
        python, numpy = random.getstate(), np.random.get_state()
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            seed = self.reseed("start").initial_seed()
            random.seed(seed)
            np.random.seed(seed % 2**32)
            try:
                yield
            finally:
                random.setstate(python)
                np.random.set_state(numpy)

    def track(self, items: Sequence[T], label: str) -> Iterator[T]:
        return self.reporter.track(items, label)

    def note(self, text: str) -> None:
        """Say something that a reader of the result must know. It is kept in the record."""
        self.notes.append(text)
        self.reporter.detail(text)

    def scratch(self, name: str) -> Path:
        """A file that outlives a kill but not the task."""
        return self.folder / f"{SCRATCH}{name}"

    def checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved >= CHECKPOINT_EVERY or self._expired()

    def checkpoint(self, name: str, state: Mapping[str, Tensor]) -> None:
        save_tensors(self.scratch(f"{name}.safetensors"), state)
        reading = {name: torch.tensor(value, dtype=torch.float64) for name, value in self.meter.read().items()}
        save_tensors(self.scratch("meter.safetensors"), reading)
        self._saved = time.monotonic()
        if self._expired():
            raise OutOfTime

    def checkpoint_at(self, name: str, state: Mapping[str, Tensor], done: int) -> None:
        """The checkpoint of a loop that has `done` so many steps."""
        self.checkpoint(name, {**state, "steps done": torch.tensor(done)})

    def resume(self, name: str, state: Mapping[str, Tensor]) -> int:
        """Copy a loop's checkpoint, if it has one, into `state`, and return the steps done."""
        saved = self.restore(name)
        done = int(saved.pop("steps done", 0))
        for key, tensor in saved.items():
            state[key].copy_(tensor)
        return done

    def restore(self, name: str) -> dict[str, Tensor]:
        """The last checkpoint of that name; empty if there is none that can be read."""
        try:
            return load_file(self.scratch(f"{name}.safetensors"))
        except (FileNotFoundError, SafetensorError):
            return {}

    def _expired(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline
