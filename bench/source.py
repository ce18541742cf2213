"""A dataset as its owner releases it: what `protect`, `verify` and `export` ask of any kind of data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bench.plugin import Data
    from bench.progress import Reporter
    from bench.store import Artifact
    from bench.tasks import Poison


@dataclass(frozen=True)
class Comparison:
    measures: dict[str, Any]
    # Why the copy fails its check, if it does.
    problem: str | None = None
    draw: Callable[[Figure], None] | None = None


class Source(ABC):
    # What undoes the protection, and the defenses that measure it.
    warning: ClassVar[str]
    defenses: ClassVar[str]
    # The protocol of that measurement on a CPU and on a GPU; None for the data's own.
    check_protocols: ClassVar[tuple[str | None, str | None]] = (None, None)
    # Its training part is everything that is released.
    data: Data
    notes: list[str]

    @abstractmethod
    def describe(self) -> str:
        """Its size, in a few words."""

    @abstractmethod
    def read_budget(self, eps: float | str) -> dict[str, Any]:
        """The budget that `--eps` asks for, as a poison's measurements give it."""

    def check(self, poison: Poison, dest: Path) -> None:  # noqa: B027
        """Raise `InputError` if this poison cannot be written there."""

    @abstractmethod
    def write(self, poison: Poison, artifact: Artifact, dest: Path, reporter: Reporter) -> None:
        """Write the protected copy, in the source's own form."""

    @abstractmethod
    def compare(self, dest: Path, budget: dict[str, Any] | None) -> Comparison:
        """Measure the copy as it lies on disk. Raises `Misaligned` if it is not of this source."""
