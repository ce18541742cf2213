"""One `bench analyze`: plan the measurements, do what is missing, and write the reports."""

from collections import defaultdict
from collections.abc import Iterator

from bench.choices import Choice, Selection, read_selection
from bench.errors import InputError
from bench.grid import Cell
from bench.progress import Reporter
from bench.reports.findings import Findings, report
from bench.request import Options, Request
from bench.specs import Spec
from bench.study import Probe, Rows


class Analyzer(Request):
    """Building one validates the whole request, and writes nothing."""

    def __init__(self, analyses: Selection, options: Options, reporter: Reporter) -> None:
        super().__init__(options, reporter)
        self.analyses = self.grid.choose("analysis", read_selection(self.registry, "analysis", analyses))
        if not self.analyses:
            raise InputError(f"No analysis applies: {'; '.join(self.grid.skipped) or 'none is named'}.")
        cells = self.cross(controls=[(Spec("random"),)])
        # A report for each analysis, model and defense.
        self.groups: dict[tuple[int, str, str], list[tuple[Cell, Probe]]] = defaultdict(list)
        for number, analysis in enumerate(self.analyses):
            for cell in cells:
                group = (cell.model.typed, cell.defense.typed)
                if analysis.plugin.trains or group == (cells[0].model.typed, cells[0].defense.typed):
                    probes = analysis.plugin.probes(cell, self.grid)
                    self.groups[number, *group] += [(cell, probe) for probe in probes]
        if not all(self.groups.values()):
            raise InputError("There is nothing to analyse: name a method other than clean.")
        self.schedule(probe.task for group in self.groups.values() for _, probe in group)

    def planned(self) -> Rows:
        tasks, seconds = self.scheduler.pending, self.scheduler.estimates
        return [{"task": task.label, "estimated_seconds": round(seconds[key], 1)} for key, task in tasks.items()]

    def execute(self) -> Iterator[Findings]:
        """Yield each report whose measurements all succeeded. The rest are in the scheduler's errors."""
        self.confirm()
        for _ in self.scheduler.run(self.reporter):
            pass
        for (number, *_), group in self.groups.items():
            if all(probe.task.key in self.scheduler.artifacts for _, probe in group):
                analysis: Choice = self.analyses[number]
                measured = [(cell, probe, self.scheduler.artifacts[probe.task.key]) for cell, probe in group]
                yield report(analysis, measured, self.workspace)
