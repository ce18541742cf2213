"""`bench run` and `bench analyze`."""

from typing import Annotated, Any

from typer import Argument

from bench.cli import options as o
from bench.cli.listing import list_command

Analyses = Annotated[str | None, Argument(help="Such as linearity, or jacobian,quality. Without it they are listed.")]


def run_command(*, json: o.Json = False, **options: Any) -> None:
    """Cross methods with defenses and print the table. Run it again to resume."""
    from bench.options import Options
    from bench.progress import Reporter
    from bench.reports.run import plan_tables, result_tables
    from bench.reports.terminal import show
    from bench.runner import Run

    results, reports = {}, []
    with o.json_lines(json) as emit:
        run = Run(Options.read(options), Reporter())
        run.announce()
        if run.options.dry_run:
            for row in run.planned():
                emit(row)
        else:
            for result in run.execute():
                results[result.cell.key] = result
                emit(result.row())
            reports = list(run.findings())
            for row in (row for findings in reports for row in findings.rows):
                emit(row)
    if not json:
        for table in plan_tables(run) if run.options.dry_run else result_tables(results[c.key] for c in run.cells):
            show(table)
    for findings in reports:
        for table in [] if json else findings.tables:
            show(table)
        run.reporter.say(f"Tables and figure: {findings.folder}")
    if results:
        run.reporter.say(f"Leaderboard: {run.workspace.root / 'leaderboard.md'}")
    o.exit_on_failures(run.scheduler.errors.values())


def analyze_command(analyses: Analyses = None, *, json: o.Json = False, **options: Any) -> None:
    """Explain a method: measure its poisons and victims, and write tables and a figure."""
    if analyses is None and not options["suite"]:
        list_command("analyses", options["plugins"], json)
    else:
        run_command(json=json, analyses=analyses, **options)
