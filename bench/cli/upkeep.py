"""`bench status` and `bench clean`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bench.cli import options as o

SHOWN = 20


def status_command(out: o.Out = Path("bench-out"), json: o.Json = False) -> None:
    """Show what a workspace has done, is doing and failed at, the time left and the disk used."""
    from bench.progress import duration
    from bench.upkeep import status

    with o.json_lines(json) as emit:
        emit(state := status(out))
    if json:
        return
    running, failed = state["running"], state["failed"]
    print(f"{out}: {state['records']:,} cells recorded.")
    if running or state["waiting"]:
        queued = f" ({state['queued']:,} in Slurm's queue)" * bool(state["queued"])
        print(f"Tasks: {state['done']:,} done, {len(running)} running, {state['waiting']:,} waiting{queued}.")
        stopped = " Nothing is working on them: run the command again." * (not state["active"])
        print(f"About {duration(state['seconds_left'])} left.{stopped}")
    for task in running:
        print(f"  running for {duration(task['seconds'])} on {task['host']}: {task['task']}")
    if failed:
        print(f"{len(failed):,} failed; running again retries them. Tracebacks are in {out / 'failures'}.")
        print(*(f"  {reason}" for reason in failed[:SHOWN]), *["  ..."] * (len(failed) > SHOWN), sep="\n")
    parts = ", ".join(f"{name} {_size(size)}" for name, size in list(state["bytes"].items())[:4])
    print(f"Disk: {_size(sum(state['bytes'].values()))} ({parts}).")


def clean_command(
    out: o.Out = Path("bench-out"),
    unfinished: Annotated[bool, Option("--unfinished", help="Also checkpoints, and logs of failures.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much it would free.")] = False,
) -> None:
    """Free a workspace's weights and poisons. Records and analyses stay."""
    from bench.upkeep import clean

    freed = clean(out, unfinished=unfinished, dry_run=dry_run)
    print(f"{'Would free' if dry_run else 'Freed'} {_size(freed)}. Records stay, so finished cells are not run again.")


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
