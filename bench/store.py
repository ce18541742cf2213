"""The workspace: plain files, each written under another name and then renamed."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bench.errors import InputError
from bench.keys import file_digest

FORMAT = 1
META = "meta.json"
# Files of a task that are named so are dropped when it finishes.
SCRATCH = "scratch-"


def sync(path: Path) -> None:
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{SCRATCH}{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT} | content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any] | None:
    """A stored object, or None where it is absent or damaged and so has to be made again."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return None
    if content["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer unlearnable-bench; upgrade to use this workspace.")
    return content


def lock(path: Path) -> FileLock:
    """The system releases it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def is_locked(path: Path) -> bool:
    try:
        with FileLock(path).acquire(blocking=False) if path.exists() else nullcontext():
            return False
    except Timeout:
        return True


@dataclass(frozen=True)
class Artifact:
    """A finished task: its folder of files, and its measurements with the hash of each file."""

    folder: Path
    meta: dict[str, Any]

    def intact(self) -> bool:
        files = {self.folder / name: expected for name, expected in self.meta["files"].items()}
        return all(file.is_file() and file_digest(file) == expected for file, expected in files.items())


class Workspace:
    """Nothing is created on disk until something is written."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        nearest = next(path for path in (self.root, *self.root.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"Cannot keep a workspace in {self.root}: {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot keep a workspace in {self.root}: {nearest} is not writable.")

    def artifact(self, shelf: str, key: str) -> Artifact | None:
        folder = self.root / shelf / key
        meta = read_json(folder / META)
        return Artifact(folder, meta) if meta and "files" in meta else None

    def has(self, shelf: str, key: str) -> bool:
        return (self.root / shelf / key / META).exists()

    def lock(self, key: str) -> FileLock:
        """Held while a task runs."""
        return lock(self.marker(key).with_suffix(".lock"))

    def marker(self, key: str) -> Path:
        """Says who began an unfinished task, and when."""
        return self.root / "work" / f"{key}.json"

    def work_folder(self, key: str) -> Path:
        """Where a task writes. It outlives a kill, so checkpoints go here too."""
        return self.root / "work" / key

    def commit(self, shelf: str, key: str, meta: dict[str, Any]) -> Artifact:
        """Turn a task's work folder into its artifact. Call with the lock held."""
        work, folder = self.work_folder(key), self.root / shelf / key
        # safetensors writes under a hidden name of its own, which a kill leaves behind.
        for file in [*work.glob(f"{SCRATCH}*"), *work.glob(".*"), work / META]:
            file.unlink(missing_ok=True)
        for file in (files := sorted(work.iterdir())):
            sync(file)
        meta = meta | {"files": {file.name: file_digest(file) for file in files}}
        write_json(work / META, meta)
        folder.parent.mkdir(exist_ok=True)
        old = work.with_suffix(".old")
        shutil.rmtree(old, ignore_errors=True)
        if folder.exists():
            folder.rename(old)
        work.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
        for file in (self.failure_log(key), self.marker(key)):
            file.unlink(missing_ok=True)
        return Artifact(folder, meta)

    def failure_log(self, key: str) -> Path:
        return self.root / "failures" / f"{key}.txt"

    def failure(self, key: str) -> str | None:
        """Why a task failed the last time that it was tried, if it did."""
        try:
            return self.failure_log(key).read_text(encoding="utf-8").partition("\n")[0]
        except FileNotFoundError:
            return None
