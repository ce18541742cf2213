"""The `bench` command. Heavy imports wait inside each command, so that `--help` is immediate."""

import sys

import typer

from bench.cli.leaderboard import leaderboard_command
from bench.cli.listing import list_command
from bench.cli.options import with_grid_options
from bench.cli.releases import export_command, protect_command, verify_command
from bench.cli.run import analyze_command, run_command
from bench.cli.upkeep import clean_command, status_command
from bench.errors import InputError, TaskError

app = typer.Typer(
    help="The benchmark of unlearnable examples: cross methods with defenses and rank them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(with_grid_options(run_command))
app.command("analyze")(with_grid_options(analyze_command))
app.command("leaderboard")(leaderboard_command)
app.command("protect")(protect_command)
app.command("verify")(verify_command)
app.command("export")(export_command)
app.command("list")(list_command)
app.command("status")(status_command)
app.command("clean")(clean_command)


def main() -> None:
    # Tables have ± and σ, which not every terminal's encoding has.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, TaskError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
