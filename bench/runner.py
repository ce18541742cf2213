"""One run of a grid: plan it, do what is missing, and record it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.choices import Named, Resolver, Selection, load_dataset, read_selection
from bench.devices import choose_device, describe_device
from bench.errors import InputError
from bench.grid import Cell, Grid
from bench.progress import Reporter, duration
from bench.protocols import load_protocol
from bench.records import Record, current, make_record, read_record, read_records, record_path, write_record
from bench.registry import Registry
from bench.reports.markdown import write_leaderboard
from bench.scheduler import Scheduler
from bench.specs import check_size
from bench.store import Workspace

CPU_HOURS = 6
_ROW_SCORES = ("accuracy", "balanced_accuracy", "peak_accuracy", "peak_epoch", "train_seconds")
_ROW_POISON = ("linf", "l2", "psnr", "ssim")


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


@dataclass(frozen=True)
class Result:
    cell: Cell
    record: Record | None
    cached: bool
    error: str | None = None

    def row(self) -> dict[str, Any]:
        record = self.record or {}
        poison = record.get("poison") or {}
        return {
            **self.cell.names(),
            **{key: record.get(key) for key in _ROW_SCORES},
            **{key: poison.get(key) for key in _ROW_POISON},
            "craft_seconds": round(poison["seconds"] + poison["surrogate_seconds"], 3) if poison else None,
            "cut_down": bool(self.cell.method.cut),
            "cached": self.cached,
            "error": self.error,
        }


def read_seeds(seeds: int | str | Iterable[int]) -> list[int]:
    """Seeds as `3`, `0,1,2` or `0-4`, or as numbers."""
    text = (
        ",".join(map(str, seeds))
        if isinstance(seeds, Iterable) and not isinstance(seeds, str)
        else str(seeds)
    )
    found: dict[int, None] = {}
    for item in text.strip().rstrip(",").split(","):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", item.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"Cannot read the seed {item!r}: write whole numbers from 0, as 0,1,2 or 0-2.")
        check_size(len(found) + len(span))
        found |= dict.fromkeys(span)
    return list(found)


class Run:
    """Building one validates the whole request, and writes nothing."""

    def __init__(self, options: Options, reporter: Reporter) -> None:
        self.options, self.reporter = options, reporter
        self.workspace = Workspace(options.out)
        self.device = choose_device(str(options.device))
        registry = Registry([options.plugins] if isinstance(options.plugins, str | Path) else options.plugins)
        methods = read_selection(registry, "method", options.methods)
        defenses = read_selection(registry, "defense", options.defenses)
        models = read_selection(registry, "model", options.models)
        seeds = read_seeds(options.seeds)
        if not methods:
            raise InputError("Name at least one method; `bench list methods` shows them.")
        named = load_protocol(options.protocol) if options.protocol else None
        self.data = load_dataset(registry, options.dataset)
        self.protocol = (named or load_protocol(self.data.protocol)).with_epochs(options.epochs)
        self.grid = Grid(Resolver(registry, self.data, self.protocol), controls=options.controls)
        self.cells = self.grid.cells(methods, defenses, models, seeds)
        if not self.cells:
            raise InputError(f"Nothing is left to run: {'; '.join(self.grid.skipped)}.")
        self._stored = {
            cell.key: None if options.force else read_record(record_path(self.workspace, cell))
            for cell in self.cells
        }
        goals = [cell.victim for cell in self.cells if not self._stored[cell.key]]
        self.scheduler = Scheduler(goals, self.workspace, self.device, force=options.force)

    def announce(self) -> None:
        say, pending = self.reporter.say, self.scheduler.pending.values()
        say(f"{self.data.name}: {self.data.describe()}")
        for reason in self.grid.skipped:
            say(f"Skipped {reason}.")
        counts = Counter(task.shelf for task in pending)
        work = ", ".join(f"{count} {shelf if count > 1 else shelf[:-1]}" for shelf, count in counts.items())
        say(f"Protocol {self.protocol.name}: {len(self.cells)} cells; {work or 'nothing'} to make.")
        if pending:
            say(f"Estimated time: {duration(self.seconds())} on {describe_device(self.device)}.")

    def seconds(self) -> float:
        return sum(self.scheduler.estimates.values())

    def planned(self) -> list[dict[str, Any]]:
        """A row for each cell. The estimate of shared work goes to the first cell that needs it."""
        left, rows = dict(self.scheduler.estimates), []
        for cell in self.cells:
            tasks = [cell.victim, cell.victim.poison, *cell.victim.poison.needs()]
            record = self._stored[cell.key]
            cached = bool(record) or cell.victim.key not in self.scheduler.pending
            seconds = 0.0 if cached else sum(left.pop(task.key, 0.0) for task in tasks)
            rows.append(Result(cell, record, cached).row() | {"estimated_seconds": round(seconds, 1)})
        return rows

    def execute(self) -> Iterator[Result]:
        """Yield each cell as it is settled, then write the leaderboard."""
        if self.device.type == "cpu" and self.seconds() > CPU_HOURS * 3600 and not self.options.yes:
            raise InputError(
                f"This would take about {duration(self.seconds())} on the CPU. "
                "Use --protocol quick, or pass --yes to run it anyway."
            )
        waiting: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            if self._stored[cell.key] or cell.victim.key not in self.scheduler.pending:
                yield self._settle(cell, cached=True)
            else:
                waiting[cell.victim.key].append(cell)
        for task in self.scheduler.run(self.reporter):
            for cell in waiting[task.key]:
                yield self._settle(cell, cached=False)
        self._publish()

    def _settle(self, cell: Cell, *, cached: bool) -> Result:
        if self._stored[cell.key] is None:
            if error := self.scheduler.errors.get(cell.victim.key):
                return Result(cell, None, False, error)
            record = make_record(cell, self.scheduler.artifacts[cell.victim.key].meta)
            self._stored[cell.key] = write_record(record_path(self.workspace, cell), record)
        return Result(cell, self._stored[cell.key], cached)

    def _publish(self) -> None:
        records = read_records(self.workspace)
        shown = {record["key"] for record in current(records)}
        for cell in self.cells:
            # An edit to a plugin was undone: its earlier results are the current ones again.
            if cell.key not in shown and (record := self._stored[cell.key]):
                records.append(write_record(record_path(self.workspace, cell), record))
        write_leaderboard(self.workspace, current(records))
