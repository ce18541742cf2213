"""Units of work. Each is named by a hash of what determines its result, and of nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch

from bench.job import Job
from bench.keys import digest
from bench.plugin import Data, Defense, Method, Model
from bench.protocols import Recipe


@dataclass(eq=False)
class Task(ABC):
    # The folder of the workspace that holds its results, and the name of its random stream.
    shelf: ClassVar[str]
    label: str
    seed: int

    @cached_property
    def key(self) -> str:
        return digest(self.shelf, self.seed, self.determinants(), [need.key for need in self.needs()])

    @abstractmethod
    def determinants(self) -> list[Any]: ...

    def needs(self) -> Sequence["Task"]:
        """The tasks whose artifacts the job gets as its inputs, in this order."""
        return ()

    def affinity(self) -> str:
        """Tasks of equal affinity can reuse each other's compiled code."""
        return self.key

    @abstractmethod
    def estimate(self, device: torch.device) -> float:
        """Seconds that `run` will take."""

    @abstractmethod
    def run(self, job: Job) -> dict[str, Any]:
        """Write the result's files into the job's folder and return its measurements."""


@dataclass(eq=False)
class Poison(Task):
    shelf = "poisons"
    data: Data
    method: Method
    surrogate: Model | None

    def determinants(self) -> list[Any]:
        return [self.data.fingerprint, self.method.identity, self.surrogate and self.surrogate.identity]

    def needs(self) -> Sequence[Task]:
        return self.method.needs(self)

    def estimate(self, device: torch.device) -> float:
        return self.method.estimate(self, device)

    def run(self, job: Job) -> dict[str, Any]:
        # A shared surrogate is part of this method's cost, whoever trained it first.
        shared = sum(artifact.meta["seconds"] for artifact in job.inputs)
        return self.method.release(self, job) | {"surrogate_seconds": shared}


@dataclass(eq=False)
class Victim(Task):
    shelf = "victims"
    poison: Poison
    defenses: tuple[Defense, ...]
    model: Model
    recipe: Recipe

    def determinants(self) -> list[Any]:
        return [
            [defense.identity for defense in self.defenses],
            self.model.identity,
            self.recipe.model_dump(),
        ]

    def needs(self) -> Sequence[Task]:
        return (self.poison,)

    def affinity(self) -> str:
        return self.model.identity

    def estimate(self, device: torch.device) -> float:
        return self.model.estimate(self, device)

    def run(self, job: Job) -> dict[str, Any]:
        # Another device crafts other bytes under the same key, so the victim keeps its poison's hashes.
        return {"scores": self.model.fit(self, job), "poison": job.inputs[0].meta}


def closure(goals: Iterable[Task]) -> dict[str, Task]:
    """These tasks and all that they need, by key."""
    tasks, queue = {}, list(goals)
    while queue:
        if (task := queue.pop()).key not in tasks:
            tasks[task.key] = task
            queue += task.needs()
    return tasks
