"""From options to cells, analyses and their tasks. Nothing here writes to the workspace."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bench.choices import Choice, Resolver, read_selection
from bench.errors import InputError
from bench.grid import Cell, Grid
from bench.loading import load_dataset
from bench.options import GridOptions, Options, read_seeds
from bench.plugin import Data
from bench.protocols import load_protocol
from bench.registry import Registry
from bench.specs import Spec
from bench.study import Probe
from bench.suites import load_suite
from bench.tasks import Task, closure


@dataclass(frozen=True)
class Inquiry:
    """One report: an analysis of one model under one defense."""

    analysis: Choice
    probes: list[tuple[Cell, Probe]]


@dataclass
class Part:
    """One grid of a request."""

    grid: Grid
    cells: list[Cell] = field(default_factory=list)
    inquiries: list[Inquiry] = field(default_factory=list)

    def measurements(self) -> list[Task]:
        return [probe.task for inquiry in self.inquiries for _, probe in inquiry.probes]

    def tasks(self) -> dict[str, Task]:
        return closure([*(cell.victim for cell in self.cells), *self.measurements()])


class Planner:
    """Checks every name at once. A part, and its dataset, is built when it is asked for."""

    def __init__(self, options: Options) -> None:
        self.registry, self._dry_run = Registry(options.plugins), options.dry_run
        entries = load_suite(options.suite) if options.suite else [{}]
        self.grids = [GridOptions(**entry | dict(options.grid)) for entry in entries]
        self._datasets: dict[object, Data] = {}
        self._stacks = [self._read(grid) for grid in self.grids]

    def grid(self, number: int) -> Grid:
        asked, data = self.grids[number], self._data(self.grids[number])
        craft = load_protocol(asked.craft_protocol) if asked.craft_protocol else None
        protocol = load_protocol(asked.protocol or data.protocol).derive(epochs=asked.epochs, craft=craft)
        return Grid(Resolver(self.registry, data, protocol), controls=asked.controls)

    def part(self, number: int) -> Part:
        asked, stacks, grid = self.grids[number], self._stacks[number], self.grid(number)
        poison_seeds = None if asked.poison_seeds is None else read_seeds(asked.poison_seeds)
        analysed = asked.analyses is not None
        analyses = grid.choose("analysis", stacks["analysis"])
        if analysed and not analyses:
            raise InputError(f"No analysis applies: {'; '.join(grid.skipped) or 'none is named'}.")
        if analysed and len(poison_seeds or ()) > 1:
            raise InputError("An analysis takes one poison seed; use --seeds to vary poison and victim together.")
        methods = stacks["method"] or [(Spec(grid.data.default_method),)]
        methods = [(Spec("random"),), *methods] if analysed and asked.controls else methods
        cells = grid.cells(methods, stacks["defense"], stacks["model"], read_seeds(asked.seeds), poison_seeds)
        if not cells:
            raise InputError(f"Nothing is left to run: {'; '.join(grid.skipped)}.")
        if not analysed:
            return Part(grid, cells)
        return Part(grid, inquiries=[inquiry for analysis in analyses for inquiry in _inquire(analysis, cells, grid)])

    def _read(self, asked: GridOptions) -> dict[str, list[tuple[Spec, ...]]]:
        selections = {"method": asked.methods or (), "defense": asked.defenses, "model": asked.models}
        selections["analysis"] = asked.analyses or ()
        stacks = {category: read_selection(self.registry, category, named) for category, named in selections.items()}
        if asked.methods is not None and not stacks["method"]:
            raise InputError("Name at least one method; `bench list methods` shows them.")
        read_seeds(asked.seeds)
        for protocol in filter(None, (asked.protocol, asked.craft_protocol)):
            load_protocol(protocol)
        return stacks

    def _data(self, asked: GridOptions) -> Data:
        source = asked.dataset
        key = (source if isinstance(source, str | Path) else id(source), asked.image_size, asked.validation)
        if key not in self._datasets:
            if asked.validation is not None and not 0 < asked.validation <= 0.5:
                raise InputError(f"--validation is a share above 0 and up to 0.5, not {asked.validation:g}.")
            data = load_dataset(self.registry, source, size=asked.image_size, download=not self._dry_run)
            self._datasets[key] = data if asked.validation is None else data.for_validation(asked.validation)
        return self._datasets[key]


def _inquire(analysis: Choice, cells: list[Cell], grid: Grid) -> Iterable[Inquiry]:
    groups: dict[tuple[str, str], list[tuple[Cell, Probe]]] = defaultdict(list)
    for cell in cells:
        group = (cell.model.typed, cell.defense.typed)
        if analysis.plugin.trains or group == (cells[0].model.typed, cells[0].defense.typed):
            groups[group] += [(cell, probe) for probe in analysis.plugin.probes(cell, grid)]
    if not all(groups.values()):
        raise InputError("There is nothing to analyse: name a method other than clean.")
    return (Inquiry(analysis, probes) for probes in groups.values())
