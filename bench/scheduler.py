"""Runs tasks after those that they need, each once, and keeps one failure from stopping the rest."""

import shutil
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version

import torch
from filelock import Timeout

from bench.devices import describe_device, synchronize, tune
from bench.errors import one_line
from bench.job import Job
from bench.meter import watching
from bench.progress import Reporter, duration
from bench.store import Artifact, Workspace, write_text
from bench.tasks import Task


class Scheduler:
    """Works out what is left to do for `goals`. Nothing is written before `run`."""

    def __init__(
        self, goals: Iterable[Task], workspace: Workspace, device: torch.device, *, force: bool = False
    ) -> None:
        self.workspace, self.device, self.force = workspace, device, force
        self.pending: dict[str, Task] = {}
        self.artifacts: dict[str, Artifact] = {}
        self.errors: dict[str, str] = {}
        for goal in goals:
            self._visit(goal)
        if self.pending:
            tune(device)
        self.estimates = {key: self._estimate(task) for key, task in self.pending.items()}

    def _visit(self, task: Task) -> None:
        if task.key in self.pending or self._adopt(task):
            return
        for need in task.needs():
            self._visit(need)
        self.pending[task.key] = task

    def _adopt(self, task: Task) -> bool:
        """Take the stored result of a task, unless it is damaged."""
        if task.key not in self.artifacts and not self.force:
            artifact = self.workspace.artifact(task.shelf, task.key)
            if artifact and artifact.intact():
                self.artifacts[task.key] = artifact
        return task.key in self.artifacts

    def _estimate(self, task: Task) -> float:
        try:
            return task.estimate(self.device)
        except Exception:
            # A plugin that cannot be timed fails again when it runs, and is reported with its cells.
            return 0.0

    def run(self, reporter: Reporter) -> Iterator[Task]:
        """Yield each pending task once it is in `artifacts` or in `errors`."""
        horizons: Counter[str] = Counter()
        for key, task in self.pending.items():
            horizons[task.affinity()] += round(self.estimates[key])
        for number, task in enumerate(self.pending.values(), 1):
            if failed := [need for need in task.needs() if need.key in self.errors]:
                self.errors[task.key] = self.errors[failed[0].key]
            else:
                reporter.say(f"[{number}/{len(self.pending)}] {task.label}")
                self._attempt(task, reporter, horizons[task.affinity()])
            yield task

    def _attempt(self, task: Task, reporter: Reporter, horizon: float) -> None:
        try:
            lock = self.workspace.lock(task.key)
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                reporter.say("  waiting for another run that is doing it")
                held = lock.acquire()
            with held:
                if not self._adopt(task):
                    self.artifacts[task.key] = self._execute(task, reporter, horizon)
                    reporter.say(f"  done in {duration(self.artifacts[task.key].meta['seconds'])}")
        except Exception as error:
            self.errors[task.key] = f"{task.label}: {one_line(error)}"
            log = self.workspace.failure_log(task.key)
            reporter.say(f"  failed: {one_line(error)} (traceback in {log})")
            # The failure may be a full disk.
            with suppress(OSError):
                write_text(log, f"{task.label}\n{traceback.format_exc()}")
        finally:
            reporter.close()

    def _execute(self, task: Task, reporter: Reporter, horizon: float) -> Artifact:
        folder = self.workspace.work_folder(task.key)
        if self.force:
            shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        inputs = [self.artifacts[need.key] for need in task.needs()]
        job = Job(folder, self.device, task.seed, task.shelf, inputs, reporter, horizon)
        with job.seeded(), watching(self.device) as usage:
            meta = task.run(job)
            synchronize(self.device)
        meta |= {
            "key": task.key,
            "seed": task.seed,
            **job.meter.read(),
            **usage,
            "notes": job.notes,
            "details": job.details,
            "hardware": describe_device(self.device),
            "versions": _versions(),
        }
        return self.workspace.commit(task.shelf, task.key, meta)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("unlearnable-bench", "torch", "torchvision", "numpy", "pillow")}
