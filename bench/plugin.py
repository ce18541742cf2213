"""What every plugin has, and what the scheduler asks of each category, whatever the kind of data."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bench.errors import InputError
from bench.keys import digest, file_digest
from bench.records import AUGMENTATION
from bench.revision import code_digest
from bench.settings import Settings

if TYPE_CHECKING:
    import torch

    from bench.job import Job
    from bench.protocols import Recipe
    from bench.source import Source
    from bench.tasks import Poison, Task, Victim


class Data(ABC):
    """A loaded dataset. The core reads these attributes and hands the rest to plugins of the same kind."""

    kind: ClassVar[str]
    name: str
    fingerprint: str
    train: Any
    protocol: str = "paper"
    caveat: str = ""
    # The methods that every table of this kind of data has as its controls.
    controls: ClassVar[tuple[str, ...]] = ("clean",)
    default_method: ClassVar[str]

    @abstractmethod
    def describe(self) -> str:
        """Its size, in a few words."""

    @abstractmethod
    def for_validation(self, share: float) -> Data:
        """A dataset that is scored on held-out clean training data, and has nothing of the test set."""

    @abstractmethod
    def as_source(self) -> Source:
        """Its training part, to write poisons of it and to compare them with it."""


class Plugin(Settings):
    """A named piece of the benchmark. Its annotated attributes are its parameters."""

    category: ClassVar[str]
    kind: ClassVar[str]
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    groups: ClassVar[tuple[str, ...]] = ()
    # What a reader must know to compare it with others; shown under every table that has it.
    remark: ClassVar[str] = ""
    # A built-in plugin raises its version when its output changes; an outside one is keyed by its code.
    version: ClassVar[int] = 1
    code: ClassVar[str | None] = None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        # Hashed now, so that the key is of the code that runs even if the file is edited later.
        if not cls.__module__.startswith("bench."):
            cls.code = code_digest(cls)

    @classmethod
    def published(cls, train: Any) -> dict[str, Any]:
        """Defaults that differ from the declared ones for this training set."""
        return {}

    def check(self, train: Any) -> None:
        """Raise `InputError` if a parameter is wrong for this training set."""

    def check_data(self, data: Any) -> None:
        """The same, for the rare plugin that must see the whole dataset."""
        self.check(data.train)

    def declines(self, train: Any) -> str | None:
        """Why this plugin cannot work on this training set, if it cannot. Its cells are then skipped."""
        return None

    def engine(self) -> object:
        """The versions of the shared code that this plugin's results depend on."""
        return None

    @cached_property
    def identity(self) -> str:
        """A hash of all that determines this plugin's output."""
        params = self.model_dump(mode="json")
        for key in params:
            value = getattr(self, key)
            if files := [file_digest(path) for path in self._paths(key, value)]:
                params[key] = files if isinstance(value, Path) else [params[key], files]
        return digest(self.kind, self.category, self.name, self.version, self.code, self.engine(), params)

    def _paths(self, key: str, value: object) -> list[Path]:
        if isinstance(value, tuple | list):
            return [path for item in value for path in self._paths(key, item)]
        if isinstance(value, Path):
            if not value.exists():
                raise InputError(f"{self.name}: {key}={value}: no such file or folder.")
            return [value]
        if self.code and isinstance(value, str):
            named = os.path.exists if "/" in value.strip("/") or value[1:].endswith("/") else os.path.isfile
            return [Path(value)] if named(value) else []
        return []


class Dataset(Plugin):
    category = "dataset"

    @classmethod
    def opens(cls, path: Path) -> bool:
        """Whether `--dataset PATH` is for this plugin, which then gets it as its `path` parameter."""
        return False

    @classmethod
    def adopt(cls, given: object, size: int | None) -> Data | None:
        """The data in a Python object, if it is of a type that this plugin reads."""
        return None

    @abstractmethod
    def load(self) -> Data: ...

    def stand_in(self) -> Data | None:
        """For planning, where the data is not on disk: blank data of its known size."""
        return None

    def source(self) -> Source:
        """The data as its owner releases it, for `bench protect` and `bench verify`."""
        return self.load().as_source()


class Method(Plugin):
    """Makes the released training set. A parameter called `surrogate` names a model."""

    category = "method"
    control: ClassVar[bool] = False
    # An unseeded method is crafted once for all seeds.
    seeded: ClassVar[bool] = True

    def purified_by(self) -> str | None:
        """The name of a defense that has already been applied to this method's output."""
        return None

    def needs(self, poison: Poison) -> Sequence[Task]:
        """Work that must be finished before crafting, and that other methods may share."""
        return ()

    @abstractmethod
    def estimate(self, poison: Poison, device: torch.device) -> float:
        """Seconds that `release` will take."""

    @abstractmethod
    def release(self, poison: Poison, job: Job) -> dict[str, Any]:
        """Write the verified poison into the job's folder and return its measurements."""


class Defense(Plugin):
    """Changes how a victim trains. A stack runs in order of `stage`, and as typed within a stage."""

    category = "defense"
    stage: ClassVar[int]
    # A base defense takes the place of the protocol's augmentation; any other adds to it.
    base: ClassVar[bool] = False

    def family(self) -> str:
        """Methods are ranked by their worst case in each of `bench.records.FAMILIES`."""
        return AUGMENTATION

    def controls(self) -> list[dict[str, Any]]:
        """Changes of parameters, each giving a column that is needed to read this one."""
        return []

    def ignores_poison(self) -> bool:
        """Whether the victim sees clean data only, so that all methods share it."""
        return False


class Model(Plugin):
    category = "model"

    def adapt(self, recipe: Recipe, train: Any) -> Recipe:
        """The protocol's recipe, as this model needs it for this training set."""
        return recipe

    @abstractmethod
    def estimate(self, victim: Victim, device: torch.device) -> float:
        """Seconds that `fit` will take."""

    @abstractmethod
    def fit(self, victim: Victim, job: Job) -> dict[str, Any]:
        """Train and test a victim, write its weights into the job's folder and return its scores."""
