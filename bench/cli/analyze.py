"""`bench analyze`."""

from typing import Annotated, Any

from typer import Argument

from bench.cli import options as o
from bench.cli.listing import list_command

Analyses = Annotated[str | None, Argument(help="Such as linearity, or jacobian,quality. Without it they are listed.")]


def analyze_command(
    analyses: Analyses = None, *, dry_run: o.DryRun = False, json: o.Json = False, **options: Any
) -> None:
    """Explain a method: measure its poisons and victims, and write tables and a figure."""
    if analyses is None:
        return list_command("analyses", options["plugins"], json)
    from bench.analyzer import Analyzer
    from bench.progress import Reporter, duration
    from bench.reports.board import Table
    from bench.reports.terminal import show
    from bench.request import Options

    with o.json_lines(json) as emit:
        analyzer = Analyzer(analyses, Options.read(options), Reporter())
        analyzer.announce()
        reports = [] if dry_run else list(analyzer.execute())
        for row in analyzer.planned() if dry_run else [row for findings in reports for row in findings.rows]:
            emit(row)
    if dry_run and not json:
        rows = [[row["task"], duration(row["estimated_seconds"])] for row in analyzer.planned()]
        show(Table("Plan", ["task", "estimate"], rows, []))
    for findings in reports:
        for table in [] if json else findings.tables:
            show(table)
        analyzer.reporter.say(f"Tables and figure: {findings.folder}")
    o.exit_on_failures(analyzer.scheduler.errors.values())
