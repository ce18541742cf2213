"""Putting a protected copy in place. Nothing is overwritten, and nothing unfinished looks finished."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import Timeout

from bench.errors import InputError
from bench.keys import file_digest
from bench.manifest import manifest_path
from bench.store import Workspace, lock, read_json, write_json


class Delivery:
    """Work is kept in a hidden folder beside `dest` until the copy is whole, so running again resumes it."""

    def __init__(self, dest: Path, source: Path | None) -> None:
        self.dest, self.manifest = dest.expanduser().resolve(), manifest_path(dest.expanduser())
        self.staging = self.dest.parent / f".{self.dest.name}.partial"
        if (
            source
            and source.exists()
            and any(p.exists() and p.samefile(source) for p in (self.dest, *self.dest.parents))
        ):
            raise InputError(f"{dest} is, or lies inside, the source {source}. The originals are never touched.")
        self._check_free()
        if self.dest == Path.cwd():
            raise InputError("The copy cannot take the place of the current folder; name a new one.")
        if self.manifest.exists() and not self.staging.exists():
            raise InputError(f"{self.manifest} exists, and may be all that can remake an earlier copy. Move it away.")
        self.workspace = Workspace(self.staging)

    def begun(self) -> dict[str, Any]:
        """What an interrupted attempt noted."""
        return read_json(self.staging / "request.json") or {}

    @contextmanager
    def attempt(self, request: dict[str, Any]) -> Iterator[Path]:
        """Where to write the copy."""
        self.dest.parent.mkdir(parents=True, exist_ok=True)
        # It holds the seed.
        self.staging.mkdir(mode=0o700, exist_ok=True)
        try:
            with lock(self.staging / "lock").acquire(blocking=False):
                write_json(self.staging / "request.json", request)
                shutil.rmtree(self.staging / "copy", ignore_errors=True)
                (self.staging / "copy").mkdir()
                yield self.staging / "copy" / self.dest.name
        except Timeout as error:
            raise InputError(f"Another command is writing {self.dest}.") from error
        shutil.rmtree(self.staging)

    def finish(self, copy: Path, manifest: dict[str, Any]) -> None:
        self._check_free()
        stamped = manifest | {"sha256": file_digest(copy), "made": datetime.now(UTC).isoformat(timespec="seconds")}
        write_json(note := self.staging / "manifest.json", stamped)
        note.chmod(0o600)
        note.replace(self.manifest)
        if self.dest.is_dir():
            self.dest.rmdir()
        copy.rename(self.dest)

    def _check_free(self) -> None:
        if os.path.lexists(self.dest) and (not self.dest.is_dir() or any(self.dest.iterdir())):
            raise InputError(f"{self.dest} exists and is not empty. Nothing is ever overwritten: name a new one.")
