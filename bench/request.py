"""What a user asked for, validated, and the plan of the work that it leaves."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from bench.choices import Named, Resolver, Selection, load_dataset, read_selection
from bench.devices import choose_device, describe_device
from bench.errors import InputError, unknown
from bench.grid import Cell, Grid
from bench.progress import Reporter, duration
from bench.protocols import load_protocol
from bench.registry import Registry
from bench.scheduler import Scheduler
from bench.specs import Spec, check_size
from bench.store import Workspace
from bench.tasks import Task

CPU_HOURS = 6


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the command line and the Python API share. `bench.run` documents each."""

    methods: Selection = "pil"
    defenses: Selection = ()
    dataset: Named | Path = "demo"
    protocol: str | Path | None = None
    models: Selection = ()
    seeds: int | str | Iterable[int] = 0
    epochs: int | None = None
    device: str = "auto"
    plugins: str | Path | Iterable[str | Path] = ()
    out: str | Path = "bench-out"
    controls: bool = True
    force: bool = False
    yes: bool = False

    @classmethod
    def read(cls, options: dict[str, Any]) -> "Options":
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise unknown("option", name, known)
        return cls(**{name: value for name, value in options.items() if value is not None})


def read_seeds(seeds: int | str | Iterable[int]) -> list[int]:
    """Seeds as `3`, `0,1,2` or `0-4`, or as numbers."""
    text = ",".join(map(str, seeds)) if isinstance(seeds, Iterable) and not isinstance(seeds, str) else str(seeds)
    found: dict[int, None] = {}
    for item in text.strip().rstrip(",").split(","):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", item.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"Cannot read the seed {item!r}: write whole numbers from 0, as 0,1,2 or 0-2.")
        check_size(len(found) + len(span))
        found |= dict.fromkeys(span)
    return list(found)


class Request:
    """The common part of a run and an analysis. Nothing here writes."""

    def __init__(self, options: Options, reporter: Reporter) -> None:
        self.options, self.reporter = options, reporter
        self.workspace = Workspace(options.out)
        self.device = choose_device(str(options.device))
        self.registry = Registry(options.plugins)
        self._methods = read_selection(self.registry, "method", options.methods)
        self._defenses = read_selection(self.registry, "defense", options.defenses)
        self._models = read_selection(self.registry, "model", options.models)
        self._seeds = read_seeds(options.seeds)
        if not self._methods:
            raise InputError("Name at least one method; `bench list methods` shows them.")
        named = load_protocol(options.protocol) if options.protocol else None
        self.data = load_dataset(self.registry, options.dataset)
        self.protocol = (named or load_protocol(self.data.protocol)).with_epochs(options.epochs)
        self.grid = Grid(Resolver(self.registry, self.data, self.protocol), controls=options.controls)

    def cross(self, controls: Sequence[tuple[Spec, ...]] = ()) -> list[Cell]:
        """The cells. `controls` are further methods that come and go with the clean row."""
        methods = [*(controls if self.options.controls else ()), *self._methods]
        if cells := self.grid.cells(methods, self._defenses, self._models, self._seeds):
            return cells
        raise InputError(f"Nothing is left to run: {'; '.join(self.grid.skipped)}.")

    def schedule(self, goals: Iterable[Task]) -> None:
        self.scheduler = Scheduler(goals, self.workspace, self.device, force=self.options.force)

    def seconds(self) -> float:
        return sum(self.scheduler.estimates.values())

    def announce(self) -> None:
        say, pending = self.reporter.say, self.scheduler.pending.values()
        say(f"{self.data.name}: {self.data.describe()}")
        for reason in self.grid.skipped:
            say(f"Skipped {reason}.")
        counts = Counter(task.shelf for task in pending)
        work = ", ".join(f"{count} {shelf if count > 1 else shelf[:-1]}" for shelf, count in counts.items())
        say(f"Protocol {self.protocol.name}: {work or 'nothing'} to make.")
        if pending:
            say(f"Estimated time: {duration(self.seconds())} on {describe_device(self.device)}.")

    def confirm(self) -> None:
        if self.device.type == "cpu" and self.seconds() > CPU_HOURS * 3600 and not self.options.yes:
            raise InputError(
                f"This would take about {duration(self.seconds())} on the CPU. "
                "Use --protocol quick, or pass --yes to run it anyway."
            )
