"""The Python API: the same things as the command line, with each option as a keyword."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from bench import releases
from bench.catalog import catalog
from bench.choices import Selection
from bench.errors import TaskError
from bench.options import Options
from bench.progress import Reporter
from bench.records import current, read_records
from bench.reports.pages import build, flat_rows
from bench.runner import Run
from bench.upkeep import clean, open_workspace, status

__all__ = ["analyze", "clean", "export", "leaderboard", "list_plugins", "protect", "run", "status", "verify"]


def run(*, quiet: bool = False, **options: Any) -> pd.DataFrame:
    """Cross methods with defenses, and return a row for each cell.

    Args:
        methods, defenses, models: Text as on the command line, plugin classes or instances, or a list.
        dataset: A name; a path; a mapping with the keys of an .npz; `(images, labels)` or a torch Dataset;
            or a pair of those two kinds, for training and testing.
        image_size: The side that photos are trained at.
        validation: Score on this share of the clean training set, held out, and not on the test set.
        protocol: A name or a TOML file. By default `demo` for the demo data and `paper` for other images.
        craft_protocol: The protocol whose settings the methods take.
        epochs: Overrides the protocol's, which makes it another protocol.
        seeds, poison_seeds: A number, a list, or text such as "0-2". A poison has its victim's by default.
        controls: Whether to add the `clean` row and the undefended column.
        suite: A name or a TOML file of grids. The options above override its own.
        plugins: Python files that define further plugins.
        out: The workspace.
        device: "auto", "cpu", "mps", "cuda", "cuda:0,cuda:1" or "all".
        workers: Processes; by default one a device.
        max_time: Seconds, or text such as "90m", after which it stops cleanly.
        executor, partition, time, gpus, sbatch: For "slurm"; `sbatch` is a list such as ["account=lab"].
        force: Recompute what the workspace already holds.
        yes: Go ahead with a CPU run that is estimated at over six hours.
        dry_run: Return the plan, with `estimated_seconds`, and write nothing.
        quiet: Print no progress.

    A failed or unfinished cell has a NaN `accuracy` and its reason in `error`. Bad input raises `InputError`.
    """
    planned = Run(Options.read(options), Reporter(quiet=quiet))
    planned.announce()
    if planned.options.dry_run:
        rows = planned.planned()
    else:
        results = {result.cell.key: result.row() for result in planned.execute()}
        rows = [results[cell.key] for cell in planned.cells]
        for findings in planned.findings():
            planned.reporter.say(f"Tables and figure: {findings.folder}")
    table = pd.DataFrame(rows)
    return table.astype({"accuracy": float}) if "accuracy" in table else table


def analyze(analyses: Selection | None = None, *, quiet: bool = False, **options: Any) -> pd.DataFrame:
    """Run analyses, write their tables and figures into the workspace, and return the tables' rows.

    It takes the options of `run`. A dry run returns the tasks that are left. If one fails, the rest are
    finished and then `TaskError` is raised.
    """
    named = () if analyses is None and not options.get("suite") else analyses
    planned = Run(Options.read(options | {"analyses": named}), Reporter(quiet=quiet))
    planned.announce()
    if planned.options.dry_run:
        return pd.DataFrame(planned.planned())
    list(planned.execute())
    rows = [row for findings in planned.findings() for row in findings.rows]
    for error in planned.scheduler.errors.values():
        raise TaskError(f"Failed to {error}")
    return pd.DataFrame(rows)


def protect(
    source: str | Path,
    dest: str | Path,
    *,
    remake: str | Path | None = None,
    check: bool = False,
    out: str | Path = "bench-out",
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a protected copy and its manifest, and return its measurements.

    It takes `method`, `seed`, `protocol`, `image_size`, `device`, `plugins` and `yes`. With `check`, the result
    also has, as `check`, the table of a run on the files as written.
    """
    reporter, manifest = Reporter(quiet=quiet), Path(remake) if remake else None
    done = releases.protect(
        Path(source), Path(dest), reporter, remake=manifest, check_out=out if check else None, **options
    )
    reporter.say(done.row["advice"])
    shared = {key: options[key] for key in options.keys() & {"device", "plugins", "yes"}}
    return done.row | ({"check": run(out=out, quiet=quiet, **done.check, **shared)} if check else {})


def verify(source: str | Path, dest: str | Path, **options: Any) -> dict[str, Any]:
    """Compare a copy with its source. `problem` says why it fails, and is None if it does not.

    It takes `eps`, `image_size`, `out` and `plugins`.
    """
    return releases.verify(source, Path(dest), **options)


def export(
    dest: str | Path, *, method: Selection | None = None, seed: int = 0, quiet: bool = False, **options: Any
) -> dict[str, Any]:
    """Write the poison that `run` evaluated with these options, as an .npz or a folder of numbered PNGs."""
    return releases.export(
        Path(dest), Options.read(options | {"methods": method, "seeds": seed}), Reporter(quiet=quiet)
    )


def leaderboard(
    out: str | Path = "bench-out", *, formats: str | Iterable[str] | None = None, criterion: str = "chance"
) -> pd.DataFrame:
    """Write a workspace's pages, and return a row for each of its current records."""
    workspace = open_workspace(out)
    records = current(read_records(workspace))
    build(workspace, records, formats, criterion)
    return pd.DataFrame(flat_rows(records))


def list_plugins(what: str | None = None, *, plugins: str | Path | Iterable[str | Path] = ()) -> pd.DataFrame:
    """The methods, defenses, models, datasets, analyses, protocols or suites that there are; by default all."""
    return pd.DataFrame(catalog(what, plugins))
