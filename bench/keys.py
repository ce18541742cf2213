"""Content hashes, which name everything in a workspace and seed every random stream."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """A 96-bit hash of JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of the files below a folder."""
    if path.is_dir():
        files = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        return digest({name: file_digest(file) for name, file in files.items()})
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def derive_seed(*parts: object) -> int:
    """A seed for the stream that `parts` name, unrelated to that of any other stream."""
    return int(digest(*parts)[:15], 16)
