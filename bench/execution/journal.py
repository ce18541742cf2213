"""What each unfinished run set out to do, so that `bench status` can say how far it is."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.store import Workspace, is_locked, lock, read_json, write_json


def queued_jobs() -> set[str]:
    """The user's Slurm jobs that are waiting or running, an array's one by one."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def read_journals(workspace: Workspace) -> dict[Path, dict[str, Any]]:
    """Each has `alive`, if its process is, and `queued`, the Slurm job of each task that still has one."""
    journals = {path: read_json(path) for path in sorted((workspace.root / "runs").glob("*.json"))}
    try:
        queued = queued_jobs() if any(journal and journal["jobs"] for journal in journals.values()) else set()
    except FileNotFoundError:
        queued = set()
    return {
        path: journal
        | {"alive": is_locked(path.with_suffix(".lock"))}
        | {"queued": {key: job for key, job in journal["jobs"].items() if job in queued}}
        for path, journal in journals.items()
        if journal
    }


def discard(path: Path) -> None:
    for file in (path, path.with_suffix(".lock")):
        file.unlink(missing_ok=True)


@dataclass
class Journal:
    workspace: Workspace
    run: str
    workers: int
    # The shelf, label and estimated seconds of each task, by key.
    tasks: dict[str, tuple[str, str, float]]
    # The Slurm job of each task.
    jobs: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.workspace.root / "runs" / f"{self.run}.json"

    def save(self) -> None:
        write_json(self.path, {"run": self.run, "workers": self.workers, "tasks": self.tasks, "jobs": self.jobs})

    def adopt_queued_jobs(self) -> None:
        """Take over the jobs of earlier runs, so that starting twice submits nothing twice."""
        for journal in read_journals(self.workspace).values():
            self.jobs |= {key: job for key, job in journal["queued"].items() if key in self.tasks}
        self.save()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """On disk for the block, and afterwards for as long as it has work left."""
        with lock(self.path.with_suffix(".lock")):
            if self.tasks:
                self.save()
            yield
        for path, journal in read_journals(self.workspace).items():
            left = {key for key, (shelf, *_) in journal["tasks"].items() if not self.workspace.has(shelf, key)}
            # What an earlier run left undone is now this one's to show.
            left -= set() if path == self.path else self.tasks.keys()
            if not (left or journal["alive"] or journal["queued"]):
                discard(path)
        if not self.path.exists():
            discard(self.path)
