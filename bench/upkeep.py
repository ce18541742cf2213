"""`bench status` and `bench clean`. They read the workspace alone, and so answer without importing torch."""

import os
import shutil
import time
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.execution.journal import discard, read_journals
from bench.records import read_record
from bench.store import META, SCRATCH, Workspace, is_locked, read_json

# What `clean` frees. Each task's measurements stay.
HEAVY = ("poisons", "victims", "surrogates", "controls", "designs")
# Finished tasks that are read to see how far the estimates are off.
SAMPLE = 200


def open_workspace(out: str | Path) -> Workspace:
    workspace = Workspace(out)
    if not any((workspace.root / name).is_dir() for name in ("records", "work", "runs")):
        raise InputError(f"There is no workspace in {workspace.root}; name one with --out.")
    return workspace


def status(out: str | Path = "bench-out") -> dict[str, Any]:
    """What is done, running, waiting and failed, the seconds left and the bytes used."""
    workspace = open_workspace(out)
    root, journals = workspace.root, read_journals(workspace).values()
    markers = {
        file.stem: read_json(file) for file in (root / "work").glob("*.json") if is_locked(file.with_suffix(".lock"))
    }
    running = {key: marker for key, marker in markers.items() if marker}
    failures = {file.stem: workspace.failure(file.stem) for file in sorted((root / "failures").glob("*.txt"))}
    queued = {key for journal in journals for key in journal["queued"]}
    tasks = {key: task for journal in journals for key, task in journal["tasks"].items()}
    finished = {
        shelf: {entry.name for entry in os.scandir(root / shelf)}
        for shelf in {t[0] for t in tasks.values()}
        if (root / shelf).is_dir()
    }
    done = {key for key, (shelf, *_) in tasks.items() if key in finished.get(shelf, ()) and key not in running}
    left = {key: task[2] for key, task in tasks.items() if key not in done and (key in running or key not in failures)}

    timed = [(workspace.artifact(tasks[key][0], key), tasks[key][2]) for key in sorted(done)[:SAMPLE]]
    estimated = sum(estimate for artifact, estimate in timed if artifact)
    ratio = sum(artifact.meta["seconds"] for artifact, _ in timed if artifact) / estimated if estimated > 10 else 1
    elapsed = {key: time.time() - marker["started"] for key, marker in running.items()}
    seconds = sum(max(0, ratio * estimate - elapsed.get(key, 0)) for key, estimate in left.items())
    sizes = {entry.name: _size(entry) for entry in root.iterdir() if entry.is_dir()}
    return {
        "records": sum(name.endswith(".json") for _, _, names in os.walk(root / "records") for name in names),
        "done": len(done),
        "running": [{"task": m["label"], "host": m["host"], "seconds": round(elapsed[k])} for k, m in running.items()],
        "waiting": len(left.keys() - running.keys()),
        "queued": len(queued & left.keys() - running.keys()),
        "active": bool(running or queued) or any(journal["alive"] for journal in journals),
        "failed": [reason for key, reason in failures.items() if reason and key not in running],
        "seconds_left": round(seconds / max(1, len(running), *(journal["workers"] for journal in journals))),
        "bytes": {name: size for name, size in sorted(sizes.items(), key=lambda pair: -pair[1]) if size},
    }


def clean(out: str | Path = "bench-out", *, unfinished: bool = False, dry_run: bool = False) -> int:
    """Delete weights and poisons, and return the bytes freed. Records and analyses always stay.

    With `unfinished`, checkpoints, failure logs and the plans of stopped runs go too.
    """
    workspace = open_workspace(out)
    root, journals = workspace.root, read_journals(workspace)
    if any(journal["alive"] or journal["queued"] for journal in journals.values()):
        raise InputError(f"A run is using {root}; clean it when that has ended.")
    # Only what a task listed as its own, in case --out names a folder that holds other things too.
    artifacts = (
        workspace.artifact(shelf, meta.parent.name) for shelf in HEAVY for meta in root.glob(f"{shelf}/*/{META}")
    )
    paths = [file for one in artifacts if one for file in one.folder.iterdir() if file.name in one.meta["files"]]
    paths += root.glob(f"work/*/{SCRATCH}*.tmp")
    if unfinished:
        keys = [file.stem for file in root.glob("work/*.lock")]
        paths = [path for path in paths if path.parent.parent.name != "work"]
        paths += [path for key in keys for path in (workspace.work_folder(key), workspace.marker(key))]
        paths += [*(workspace.failure_log(key) for key in keys), *filter(read_record, root.glob("failures/*.json"))]
    paths = [path for path in paths if path.exists()]
    freed = sum(map(_size, paths))
    if not dry_run:
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path in journals if unfinished else ():
            discard(path)
    return freed


def _size(path: Path | os.DirEntry[str]) -> int:
    try:
        if path.is_symlink() or not path.is_dir():
            return path.stat(follow_symlinks=False).st_size
        with os.scandir(path) as entries:
            return sum(map(_size, entries))
    except FileNotFoundError:
        # A run renamed it meanwhile.
        return 0
