"""The one function that does a task, wherever it runs."""

import gc
import shutil
import socket
import time
import traceback
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Literal

import torch
from filelock import Timeout

from bench.devices import describe_device, synchronize, tune
from bench.errors import TaskError, one_line
from bench.job import Job, OutOfTime
from bench.meter import watching
from bench.progress import Reporter, duration
from bench.store import Artifact, Workspace, read_json, write_json, write_text
from bench.tasks import Task

# How long to wait before looking again at a task that another run is doing.
BUSY_WAIT = 0.2


@dataclass(frozen=True)
class Terms:
    """What holds for every task of one run."""

    workspace: Workspace
    force: bool = False
    # As `time.time()`, so that it means the same on other machines.
    deadline: float | None = None
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    def stored(self, task: Task, *, check: bool = True) -> Artifact | None:
        """The task's result, unless it is damaged or has to be made afresh."""
        artifact = self.workspace.artifact(task.shelf, task.key)
        wanted = artifact and (not self.force or artifact.meta.get("run") == self.run)
        return artifact if artifact and wanted and (not check or artifact.intact()) else None

    def expired(self) -> bool:
        return self.deadline is not None and time.time() >= self.deadline


@dataclass(frozen=True)
class Order:
    """A task, in the form that is sent to a worker."""

    key: str
    # Its number among the run's, as "[3/12]".
    place: str
    # Seconds of planned work that would reuse what it compiles.
    horizon: float


@dataclass(frozen=True)
class Outcome:
    # `busy`: another run is doing it. `stopped`: time ran out, and it has a checkpoint.
    state: Literal["done", "failed", "busy", "stopped"]
    error: str = ""


def perform(task: Task, order: Order, terms: Terms, device: torch.device, reporter: Reporter) -> Outcome:
    try:
        with terms.workspace.lock(task.key).acquire(blocking=False):
            if not terms.stored(task):
                reporter.say(f"{order.place} {task.label}")
                reporter.detail(f"done in {duration(_execute(task, order, terms, device, reporter).meta['seconds'])}")
        return Outcome("done")
    except Timeout:
        return Outcome("busy")
    except OutOfTime:
        reporter.detail("stopped at a checkpoint")
        return Outcome("stopped")
    except Exception as error:
        reason, details = _explain(error), traceback.format_exc()
    finally:
        reporter.close()
    # The failed task's tensors, which may be what filled the memory.
    gc.collect()
    return fail(task, terms.workspace, reporter, reason, details)


def fail(task: Task, workspace: Workspace, reporter: Reporter, reason: str, details: str = "") -> Outcome:
    log = workspace.failure_log(task.key)
    reporter.detail(f"failed: {reason}" + f" (traceback in {log})" * bool(details))
    # The failure may be a full disk.
    with suppress(OSError):
        write_text(log, f"{task.label}: {reason}\n{details}")
    return Outcome("failed", f"{task.label}: {reason}")


def _explain(error: Exception) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return "out of memory. Lower --workers, --image-size, the method's batch, or the batch in a protocol file."
    return one_line(error)


def _execute(task: Task, order: Order, terms: Terms, device: torch.device, reporter: Reporter) -> Artifact:
    workspace, inputs = terms.workspace, []
    for need in task.needs():
        if not (artifact := terms.stored(need, check=False)):
            raise TaskError(f"it needs a task that did not finish: {need.label}.")
        inputs.append(artifact)
    folder = workspace.work_folder(task.key)
    if terms.force and (read_json(workspace.marker(task.key)) or {}).get("run") != terms.run:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    marker = {"label": task.label, "run": terms.run, "started": time.time(), "host": socket.gethostname()}
    write_json(workspace.marker(task.key), marker)
    tune(device)
    job = Job(folder, device, task.seed, task.shelf, inputs, reporter, order.horizon, deadline=terms.deadline)
    with job.seeded(), watching(device) as usage:
        meta = task.run(job)
        synchronize(device)
    meta |= {
        "key": task.key,
        "seed": task.seed,
        "run": terms.run,
        **job.meter.read(),
        **usage,
        "notes": job.notes,
        "details": job.details,
        "hardware": describe_device(device),
        "versions": versions(),
    }
    return workspace.commit(task.shelf, task.key, meta)


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("unlearnable-bench", "torch", "torchvision", "numpy", "pillow")}
