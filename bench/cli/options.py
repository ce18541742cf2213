"""Options that several commands share, and how they print JSON."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Methods = Annotated[
    list[str] | None, Option(metavar="LIST", help="Such as pil,em or 'pil[eps=4/255]' or all. [default: pil]")
]
Defenses = Annotated[
    list[str] | None, Option(metavar="LIST", help="Such as 'jpeg[quality=[90,10]]'; + stacks them.")
]
Models = Annotated[list[str] | None, Option(metavar="LIST", help="Victims. [default: the protocol's]")]
Dataset = Annotated[str, Option(metavar="NAME|PATH", help="A name or an .npz file.")]
Protocol = Annotated[
    str | None, Option(metavar="NAME|FILE", help="The recipe. [default: demo for the demo data, else paper]")
]
Seeds = Annotated[str, Option(metavar="LIST", help="Such as 0,1,2 or 0-4.")]
Epochs = Annotated[int | None, Option(help="Override the protocol's epochs.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Plugins = Annotated[
    list[str] | None, Option(metavar="FILE", help="A Python file of plugins; may be repeated.")
]
Out = Annotated[Path, Option(metavar="FOLDER", help="The workspace.")]
Controls = Annotated[bool, Option(help="Add the clean row and the undefended column.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and its cost; write nothing.")]
Force = Annotated[bool, Option("--force", help="Recompute what the workspace already holds.")]
Yes = Annotated[bool, Option("--yes", help="Go ahead with a CPU run of over six hours.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]


def plugin_files(values: list[str] | None) -> list[str]:
    """Files may be separated by commas, as in every other list, unless the comma is in a file's name."""
    return [
        file for value in values or () for file in ([value] if Path(value).is_file() else value.split(","))
    ]


@contextmanager
def json_lines(enabled: bool) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A printer of rows. Meanwhile, whatever plugins and libraries print goes to standard error."""
    stdout = sys.stdout

    def emit(row: Mapping[str, Any]) -> None:
        if enabled:
            print(json.dumps(row), file=stdout, flush=True)

    with redirect_stdout(sys.stderr):
        yield emit
