"""The Python API: the same things as the command line, returned as DataFrames."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from bench.analyzer import Analyzer
from bench.catalog import catalog
from bench.choices import Selection
from bench.errors import TaskError
from bench.progress import Reporter
from bench.request import Options
from bench.runner import Run


def run(*, dry_run: bool = False, quiet: bool = False, **options: Any) -> pd.DataFrame:
    """Cross methods with defenses, and return a row for each cell.

    Args:
        methods, defenses, models: Text as on the command line, plugin classes or instances, or a list.
        dataset: A name or a path.
        protocol: A name or a TOML file. By default `demo` for the demo data and `paper` for any other.
        seeds: A number, a list, or text such as "0-2".
        epochs: Overrides the protocol's, which makes it another protocol.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        plugins: Python files that define further plugins.
        out: The workspace.
        controls: Whether to add the `clean` row and the undefended column.
        force: Recompute what the workspace already holds.
        yes: Go ahead with a CPU run that is estimated at over six hours.
        dry_run: Return the plan, with `estimated_seconds`, and write nothing.
        quiet: Print no progress.

    A failed cell has a NaN `accuracy` and its reason in `error`. Bad input raises `InputError`.
    """
    planned = Run(Options.read(options), Reporter(quiet=quiet))
    planned.announce()
    if dry_run:
        rows = planned.planned()
    else:
        results = {result.cell.key: result.row() for result in planned.execute()}
        rows = [results[cell.key] for cell in planned.cells]
    return pd.DataFrame(rows).astype({"accuracy": float})


def analyze(analyses: Selection, *, dry_run: bool = False, quiet: bool = False, **options: Any) -> pd.DataFrame:
    """Run analyses, write their tables and figures into the workspace, and return the tables' rows.

    It takes the options of `run`. A dry run returns the tasks that are left. If one fails, the rest are
    finished and then `TaskError` is raised.
    """
    planned = Analyzer(analyses, Options.read(options), Reporter(quiet=quiet))
    planned.announce()
    if dry_run:
        return pd.DataFrame(planned.planned(), columns=["task", "estimated_seconds"])
    rows = [row for findings in planned.execute() for row in findings.rows]
    for error in planned.scheduler.errors.values():
        raise TaskError(f"Failed to {error}")
    return pd.DataFrame(rows)


def list_plugins(what: str | None = None, *, plugins: str | Path | Iterable[str | Path] = ()) -> pd.DataFrame:
    """The methods, defenses, models, datasets, analyses or protocols that there are; by default all."""
    return pd.DataFrame(catalog(what, plugins))
