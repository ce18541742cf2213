"""The base of analyses. They ask for poisons and victims as tasks, and so share them with `bench run`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from bench.errors import InputError
from bench.grid import Cell, Grid
from bench.job import Job
from bench.plugin import Plugin
from bench.specs import Spec
from bench.tasks import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Summary:
    """One table of an analysis. `frame` has a row a seed; the table shows their mean and spread."""

    name: str
    title: str
    frame: DataFrame
    index: list[str]
    # The columns to show, each with its number of decimals.
    values: dict[str, int]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def wide(
        cls,
        name: str,
        title: str,
        frame: DataFrame,
        index: list[str],
        by: str,
        value: str,
        digits: int,
        notes: list[str],
    ) -> Summary:
        """From long rows: a column for each name in `by`, in the order first met."""
        values = frame.set_index([*index, "seed", by])[value].unstack(by, sort=False).reset_index()
        return cls(name, title, values, index, dict.fromkeys(frame[by], digits), notes)


@dataclass(eq=False)
class Measurement(Task):
    """Calls one of an analysis's methods as `function(subject, job)`, and stores the rows that it returns."""

    shelf = "measurements"
    analysis: Analysis
    function: str
    subject: Task
    inputs: tuple[Task, ...]

    def determinants(self) -> list[Any]:
        return [self.analysis.identity, self.function, self.subject.key]

    def needs(self) -> Sequence[Task]:
        return self.inputs

    def estimate(self, device: torch.device) -> float:
        return self.analysis.estimate(self, device)

    def run(self, job: Job) -> dict[str, Any]:
        return {"rows": self.analysis.measure(self, job)}


@dataclass(frozen=True)
class Probe:
    """A measurement, and the columns that say what its rows are of."""

    task: Measurement
    names: dict[str, Any]


class Analysis(Plugin):
    category = "analysis"
    # False where only poisons are looked at, so that models and defenses make no difference.
    trains: ClassVar[bool] = True

    @abstractmethod
    def probes(self, cell: Cell, grid: Grid) -> Iterable[Probe]:
        """What to measure for one cell. The `clean` and `random` controls have cells too."""

    @abstractmethod
    def summarise(self, rows: DataFrame) -> list[Summary]:
        """Tables from the rows of one model and defense. `part` names the function that made each row."""

    @abstractmethod
    def draw(self, rows: DataFrame, figure: Figure) -> None: ...

    def estimate(self, task: Measurement, device: torch.device) -> float:
        return 0.0

    def measure(self, task: Measurement, job: Job) -> Rows:
        return getattr(self, task.function)(task.subject, job)

    def probe(self, function: Callable[[Any, Job], Rows], subject: Task, *inputs: Task, **names: Any) -> Probe:
        """Measure `subject` with one of this analysis's methods. The job's inputs default to the subject."""
        label = f"measure {self.name} ({function.__name__}) after: {subject.label}"
        return Probe(Measurement(label, subject.seed, self, function.__name__, subject, inputs or (subject,)), names)

    def with_defense(self, cell: Cell, grid: Grid, name: str, **params: Any) -> Cell:
        """The same cell with one more defense in its stack."""
        if any(layer.plugin.name == name for layer in cell.defense.layers):
            raise InputError(f"{self.name} applies {name} itself; leave it out of the defenses.")
        (layer,) = grid.resolver.resolve("defense", Spec(name, params))
        return grid.cell(
            cell.method, grid.column([*cell.defense.layers, layer]), cell.model, cell.seed, cell.poison.seed
        )
