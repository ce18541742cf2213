"""The manifest of a protected copy. It holds the seed, so it lies beside the copy and never in it."""

from pathlib import Path
from typing import Any

from bench.store import read_json

SUFFIX = ".manifest.json"


def manifest_path(dest: Path) -> Path:
    dest = dest.resolve()
    return dest.parent / f"{dest.name}{SUFFIX}"


def find_manifest(path: Path) -> dict[str, Any] | None:
    """The manifest of a protected copy, given the copy or its training split."""
    found = (read_json(manifest_path(candidate)) for candidate in (path, path.resolve().parent))
    return next((manifest for manifest in found if manifest and {"source", "budget"} <= manifest.keys()), None)
