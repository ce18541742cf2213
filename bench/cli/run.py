"""`bench run`."""

from typing import Any

from bench.cli import options as o


def run_command(*, dry_run: o.DryRun = False, json: o.Json = False, **options: Any) -> None:
    """Cross methods with defenses and print the table. Run it again to resume."""
    from bench.progress import Reporter
    from bench.reports.run import plan_table, result_tables
    from bench.reports.terminal import show
    from bench.request import Options
    from bench.runner import Run

    results = {}
    with o.json_lines(json) as emit:
        run = Run(Options.read(options), Reporter())
        run.announce()
        if dry_run:
            for row in run.planned():
                emit(row)
        else:
            for result in run.execute():
                results[result.cell.key] = result
                emit(result.row())
    if not json:
        for table in [plan_table(run)] if dry_run else result_tables([results[c.key] for c in run.cells]):
            show(table)
    if not dry_run:
        run.reporter.say(f"Leaderboard: {run.workspace.root / 'leaderboard.md'}")
    o.exit_on_failures(run.scheduler.errors.values())
