"""The benchmark of unlearnable examples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, TaskError

if TYPE_CHECKING:
    from bench.api import analyze, clean, export, leaderboard, list_plugins, protect, run, status, verify

__all__ = [
    "InputError",
    "TaskError",
    "analyze",
    "clean",
    "export",
    "leaderboard",
    "list_plugins",
    "protect",
    "run",
    "status",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, and `bench --help` must not wait for it.
    if name in __all__:
        return getattr(import_module("bench.api"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
