"""A run as another process sees it: it plans from the same options, and finds each task by its key."""

import os
import pickle
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from bench.devices import choose_device
from bench.errors import InputError, one_line
from bench.execution.worker import Order, Outcome, Terms, perform
from bench.options import Options
from bench.plan import Planner
from bench.plugin import Plugin
from bench.progress import Reporter
from bench.specs import Spec
from bench.tasks import Task

# Set in a worker, where a script that starts a run must not be run again.
IN_WORKER = "BENCH_WORKER"


@dataclass(frozen=True)
class Brief:
    """All that a worker needs. The options stay bytes until the paths to import their classes are set."""

    options: bytes
    terms: Terms
    paths: tuple[str, ...]
    folder: Path

    @classmethod
    def of(cls, options: Options, terms: Terms) -> "Brief":
        files = [options.plugins] if isinstance(options.plugins, str | Path) else list(options.plugins)
        grid = {key: _portable(value, files) for key, value in options.grid.items()}
        try:
            packed = pickle.dumps(replace(options, grid=grid, plugins=files))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"These options cannot be sent to workers: {one_line(error)}") from error
        return cls(packed, terms, tuple(sys.path), Path.cwd())


class Worker:
    """Lives through many tasks, and so keeps its datasets and its compiled models."""

    def __init__(self, brief: Brief, device: str, *, threads: int | None = None, quiet: bool = False) -> None:
        os.environ[IN_WORKER] = "1"
        os.chdir(brief.folder)
        sys.path[:] = dict.fromkeys([*brief.paths, *sys.path])
        if threads:
            torch.set_num_threads(threads)
        self._brief, self._device, self._quiet = brief, device, quiet
        self._tasks: dict[str, Task] = {}

    @cached_property
    def _planner(self) -> Planner:
        return Planner(pickle.loads(self._brief.options))

    def do(self, part: int, order: Order) -> Outcome:
        try:
            device = choose_device(self._device)
            if order.key not in self._tasks:
                self._tasks |= self._planner.part(part).tasks()
        except Exception as error:
            return Outcome("failed", f"start a worker: {one_line(error)}")
        if order.key not in self._tasks:
            return Outcome("failed", "start a worker: a plugin or the data has changed since the run began.")
        reporter = Reporter(quiet=self._quiet, indent=f"{order.place}   ")
        return perform(self._tasks[order.key], order, self._brief.terms, device, reporter)


def _portable(value: Any, files: list[str | Path]) -> Any:
    """Plugins of the main script, which a worker cannot import, go by name; the script joins `files`."""
    if isinstance(value, list | tuple) and all(isinstance(item, str | Plugin | type) for item in value):
        return [_portable(item, files) for item in value]
    cls = value if isinstance(value, type) else type(value)
    if not issubclass(cls, Plugin) or cls.__module__ != "__main__":
        return value
    files.append(str(sys.modules["__main__"].__file__))
    return str(Spec(cls.name.lower(), {} if value is cls else value.model_dump(exclude_unset=True)))
