"""One run of a grid: plan it, do what is missing, and record it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.grid import Cell
from bench.progress import Reporter
from bench.records import Record, current, make_record, read_record, read_records, record_path, write_record
from bench.reports.markdown import write_leaderboard
from bench.request import Options, Request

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
            **{key: poison.get(key) for key in _ROW_POISON},
            "craft_seconds": round(poison["seconds"] + poison["surrogate_seconds"], 3) if poison else None,
            "cut_down": bool(self.cell.method.cut),
            "cached": self.cached,
            "error": self.error,
        }


class Run(Request):
    """Building one validates the whole request, and writes nothing."""

    def __init__(self, options: Options, reporter: Reporter) -> None:
        super().__init__(options, reporter)
        self.cells = self.cross()
        self._stored = {
            cell.key: None if options.force else read_record(record_path(self.workspace, cell)) for cell in self.cells
        }
        self.schedule(cell.victim for cell in self.cells if not self._stored[cell.key])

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
        self.confirm()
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
