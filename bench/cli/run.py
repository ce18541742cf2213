"""`bench run`."""

from pathlib import Path

from typer import Exit

from bench.cli import options as o


def run_command(
    methods: o.Methods = None,
    defenses: o.Defenses = None,
    dataset: o.Dataset = "demo",
    protocol: o.Protocol = None,
    models: o.Models = None,
    seeds: o.Seeds = "0",
    epochs: o.Epochs = None,
    device: o.Device = "auto",
    plugins: o.Plugins = None,
    out: o.Out = Path("bench-out"),
    controls: o.Controls = True,
    dry_run: o.DryRun = False,
    force: o.Force = False,
    yes: o.Yes = False,
    json: o.Json = False,
) -> None:
    """Cross methods with defenses and print the table. Run it again to resume."""
    from bench.progress import Reporter
    from bench.reports.run import plan_table, result_tables
    from bench.reports.terminal import show
    from bench.runner import Options, Run

    options = Options(
        methods=methods or Options.methods,
        defenses=defenses or (),
        dataset=dataset,
        protocol=protocol,
        models=models or (),
        seeds=seeds,
        epochs=epochs,
        device=device,
        plugins=o.plugin_files(plugins),
        out=out,
        controls=controls,
        force=force,
        yes=yes,
    )
    results = {}
    with o.json_lines(json) as emit:
        run = Run(options, Reporter())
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
    if errors := dict.fromkeys(result.error for result in results.values() if result.error):
        for error in errors:
            run.reporter.say(f"Failed to {error}")
        raise Exit(1)
