"""One command's work: plan its grids and analyses, do what is missing, and record it."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from bench.devices import choose_device, choose_devices, describe_device
from bench.errors import InputError
from bench.execution.journal import Journal
from bench.execution.pool import local_workers
from bench.execution.remote import IN_WORKER, Brief
from bench.execution.scheduler import Scheduler
from bench.execution.slurm import run_on_slurm, sbatch_parameters
from bench.execution.worker import Terms
from bench.grid import Cell
from bench.options import Options, read_duration
from bench.plan import Planner
from bench.progress import Reporter, duration
from bench.records import (
    Record,
    craft_seconds,
    current,
    describe_cell,
    make_record,
    read_record,
    read_records,
    record_path,
    write_record,
)
from bench.reports.pages import write_leaderboard
from bench.specs import check_size
from bench.store import Workspace
from bench.tasks import Task

if TYPE_CHECKING:
    from bench.reports.findings import Findings

CPU_HOURS = 6
UNFINISHED = "not finished within --max-time"
_ROW_SCORES = ("accuracy", "balanced_accuracy", "peak_accuracy", "peak_epoch", "train_seconds")
_ROW_POISON = ("linf", "l2", "psnr", "ssim")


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
            **record.get("metrics", {}),
            **{key: poison.get(key) for key in _ROW_POISON},
            "craft_seconds": craft_seconds(poison) if poison else None,
            "cut_down": bool(self.cell.method.cut),
            "cached": self.cached,
            "error": self.error,
        }


def confirm(seconds: float, device: torch.device, *, yes: bool) -> None:
    if device.type == "cpu" and seconds > CPU_HOURS * 3600 and not yes:
        raise InputError(
            f"This would take about {duration(seconds)} on the CPU. Use --protocol quick, or --yes to run it anyway."
        )


class Run:
    """Building one validates the whole request, and writes nothing."""

    def __init__(self, options: Options, reporter: Reporter) -> None:
        if os.environ.get(IN_WORKER):
            raise InputError('Workers load this script for its plugins: put the run under if __name__ == "__main__".')
        self.options, self.reporter, self.workspace = options, reporter, Workspace(options.out)
        self._limit = None if options.max_time is None else read_duration(options.max_time)
        terms = Terms(self.workspace, options.force, self._limit and time.time() + self._limit)
        if options.executor == "slurm":
            sbatch_parameters(options)
            self.devices = [choose_device()]
        else:
            self.devices = choose_devices(str(options.device), options.workers)
        planner = Planner(options)
        self.parts = [planner.part(number) for number in range(len(planner.grids))]
        self.cells = list({cell.key: cell for part in self.parts for cell in part.cells}.values())
        check_size(len(self.cells))
        self._stored = {cell.key: None if options.force else self._recall(cell) for cell in self.cells}
        goals = [cell.victim for cell in self.cells if not self._stored[cell.key]]
        self.scheduler = Scheduler([*goals, *(t for p in self.parts for t in p.measurements())], terms, self.devices[0])

    def seconds(self) -> float:
        """Of all the work that is left. Workers on one device share it, and are not counted as faster."""
        return sum(self.scheduler.estimates.values()) / len(set(self.devices))

    def announce(self) -> None:
        say, pending = self.reporter.say, self.scheduler.pending.values()
        grids = [part.grid for part in self.parts]
        for data in dict.fromkeys(grid.data for grid in grids):
            say(" ".join([f"{data.name}: {data.describe()}.", data.caveat]).strip())
        for reason in dict.fromkeys(reason for grid in grids for reason in grid.skipped):
            say(f"Skipped {reason}.")
        counts = Counter(task.shelf for task in pending)
        work = ", ".join(f"{count:,} {shelf if count > 1 else shelf[:-1]}" for shelf, count in counts.items())
        say(f"Protocol {', '.join(dict.fromkeys(g.protocol.name for g in grids))}: {work or 'nothing'} to make.")
        if pending:
            hardware = f"{len(set(self.devices))} x " * (len(set(self.devices)) > 1) + describe_device(self.devices[0])
            where = ", which is this machine and not the cluster" * (self.options.executor == "slurm")
            say(f"Estimated time: {duration(self.seconds())} on {hardware}{where}.")

    def planned(self) -> list[dict[str, Any]]:
        """A row for each cell, then for each further task. Shared work goes to the first cell that needs it."""
        left, rows = dict(self.scheduler.estimates), []
        for cell in self.cells:
            record, tasks = self._stored[cell.key], [cell.victim, cell.victim.poison, *cell.victim.poison.needs()]
            seconds = 0.0 if record else sum(left.pop(task.key, 0.0) for task in tasks)
            rows.append(Result(cell, record, bool(record)).row() | {"estimated_seconds": round(seconds, 1)})
        tasks_left = self.scheduler.pending
        return rows + [{"task": tasks_left[key].label, "estimated_seconds": round(s, 1)} for key, s in left.items()]

    def execute(self) -> Iterator[Result]:
        """Yield each cell as it is settled, then write the leaderboard."""
        if self.options.executor == "local":
            confirm(min(self.seconds(), self._limit or self.seconds()), self.devices[0], yes=self.options.yes)
        waiting: dict[str, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            if self._stored[cell.key]:
                yield self._settle(cell, cached=True)
            else:
                waiting[cell.victim.key].append(cell)
        for task in self._work() if self.scheduler.pending else ():
            yield from (self._settle(cell, cached=False) for cell in waiting.pop(task.key, ()))
        # Left are those that another run finished while this one was planning, and those that time ran out for.
        yield from (self._settle(cell, cached=False) for cells in waiting.values() for cell in cells)
        if self.cells:
            self._publish()
        if left := self.scheduler.unfinished():
            self.reporter.say(f"Stopped at --max-time with {len(left):,} tasks left. Run it again to continue.")

    def findings(self) -> Iterator["Findings"]:
        """After `execute`: write and yield each report whose measurements are all there."""
        artifacts = self.scheduler.artifacts
        for inquiry in (inquiry for part in self.parts for inquiry in part.inquiries):
            from bench.reports.findings import report

            if all(probe.task.key in artifacts for _, probe in inquiry.probes):
                measured = [(cell, probe, artifacts[probe.task.key]) for cell, probe in inquiry.probes]
                yield report(inquiry.analysis, measured, self.workspace)

    def _work(self) -> Iterator[Task]:
        scheduler, slurm = self.scheduler, self.options.executor == "slurm"
        tasks = {key: (t.shelf, t.label, round(scheduler.estimates[key], 2)) for key, t in scheduler.pending.items()}
        journal = Journal(self.workspace, scheduler.terms.run, len(set(self.devices)), tasks)
        if not slurm and len(self.devices) == 1:
            with journal.kept():
                yield from scheduler.run(self.reporter)
            return
        parts = {key: number for number, part in enumerate(self.parts) for key in part.tasks()}
        brief = Brief.of(self.options, scheduler.terms)
        with journal.kept():
            if slurm:
                yield from run_on_slurm(scheduler, self.options, brief, parts, journal, self.reporter)
            else:
                with local_workers(brief, self.devices, parts, self.reporter) as slots:
                    yield from scheduler.run(self.reporter, slots)

    def _recall(self, cell: Cell) -> Record | None:
        """The cell's record, or one not yet written from its victim's scores, which outlive the weights."""
        if record := read_record(record_path(self.workspace, cell)):
            return record
        victim = self.workspace.artifact(cell.victim.shelf, cell.victim.key)
        return make_record(cell, victim.meta) if victim else None

    def _settle(self, cell: Cell, *, cached: bool) -> Result:
        record, failure = self._stored[cell.key], record_path(self.workspace, cell, "failures")
        if record is None:
            if not (victim := self.scheduler.artifacts.get(cell.victim.key)):
                if error := self.scheduler.errors.get(cell.victim.key):
                    # The failure may be a full disk.
                    with suppress(OSError):
                        write_record(failure, describe_cell(cell) | {"accuracy": None, "error": error})
                return Result(cell, None, False, error or UNFINISHED)
            record = make_record(cell, victim.meta)
        if "recorded" not in record:
            record = self._stored[cell.key] = write_record(record_path(self.workspace, cell), record)
            failure.unlink(missing_ok=True)
        return Result(cell, record, cached)

    def _publish(self) -> None:
        records = read_records(self.workspace)
        shown = {record["key"] for record in current(records)}
        for cell in self.cells:
            # An edit to a plugin was undone: its earlier results are the current ones again.
            if cell.key not in shown and (record := self._stored[cell.key]):
                records.append(write_record(record_path(self.workspace, cell), record))
        write_leaderboard(self.workspace, current(records))
