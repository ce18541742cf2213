"""`bench leaderboard`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bench.cli import options as o
from bench.errors import InputError

Fields = Annotated[str | None, Option(metavar="FIELDS", help="Such as model, dataset,method or defense.quality.")]


def leaderboard_command(
    out: o.Out = Path("bench-out"),
    format: Annotated[
        str | None, Option(metavar="LIST", help="Of md, html, tex, csv and figures. Default: all.")
    ] = None,
    criterion: Annotated[str, Option(metavar="NAME", help="chance (closest to it) or lowest.")] = "chance",
    check: Annotated[bool, Option("--check", help="Write nothing, and fail if a page is stale.")] = False,
    add: Annotated[
        Path | None, Option(metavar="FOLDER", help="First check and merge this workspace's records.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Let --add bring new revisions of the board's plugins.")] = False,
    rows: Fields = None,
    columns: Fields = None,
    where: Annotated[list[str] | None, Option(metavar="FIELD=LIST", help="Such as method=clean,pil.")] = None,
    metric: Annotated[str | None, Option(metavar="NAME", help="What such a table shows. Default: accuracy.")] = None,
) -> None:
    """Write the pages and figures of a workspace's records. With --rows, --columns or --where, print a table."""
    from bench.records import current, read_records
    from bench.reports.pages import build, print_tables, read_formats
    from bench.reports.pivot import pivot, select
    from bench.store import Workspace
    from bench.upkeep import open_workspace

    formats, custom = read_formats(format), rows or columns or where or metric
    if check and (add or custom):
        raise InputError("--check goes with neither --add nor a table of your own.")
    if add:
        from bench.submissions import add_records

        added, had = add_records(add, Workspace(out), force=force)
        print(f"Added {added:,} records; {had:,} were there already.", file=sys.stderr)
    workspace = open_workspace(out)
    if not (records := current(read_records(workspace))):
        raise InputError(f"{out} has no records yet.")
    if custom:
        tables = pivot(select(records, where or ()), rows or "method", columns or "defense", metric or "accuracy")
        return print_tables(tables, formats if format else [])
    pages = build(workspace, records, formats, criterion, check=check)
    for name, stale in pages.items():
        print(f"{out / name}: {'up to date' if not stale else 'stale' if check else 'written'}")
    if check and any(pages.values()):
        raise Exit(1)
