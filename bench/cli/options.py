"""Options that several commands share, and how they print JSON."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

Plugins = Annotated[list[str] | None, Option(metavar="FILE", help="A Python file of plugins; may be repeated.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and its cost; write nothing.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]


def _grid_options(
    *,
    methods: Annotated[
        list[str] | None, Option(metavar="LIST", help="Such as pil,em or 'pil[eps=4/255]' or all. Default: pil.")
    ] = None,
    defenses: Annotated[
        list[str] | None, Option(metavar="LIST", help="Such as 'jpeg[quality=[90,10]]' or all; + stacks them.")
    ] = None,
    dataset: Annotated[str, Option(metavar="NAME|PATH", help="A name or an .npz file.")] = "demo",
    protocol: Annotated[
        str | None, Option(metavar="NAME|FILE", help="The recipe. Default: demo for the demo data, else paper.")
    ] = None,
    models: Annotated[list[str] | None, Option(metavar="LIST", help="Victims. Default: the protocol's.")] = None,
    seeds: Annotated[str, Option(metavar="LIST", help="Such as 0,1,2 or 0-4.")] = "0",
    epochs: Annotated[int | None, Option(help="Override the protocol's epochs.")] = None,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    plugins: Plugins = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="The workspace.")] = Path("bench-out"),
    controls: Annotated[bool, Option(help="Add the rows and columns that the others are read against.")] = True,
    force: Annotated[bool, Option("--force", help="Recompute what the workspace already holds.")] = False,
    yes: Annotated[bool, Option("--yes", help="Go ahead with a CPU run of over six hours.")] = False,
) -> None:
    """Only the signature is used: these are the fields of `bench.request.Options`."""


def with_grid_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the grid's options in place of the command's `**options`."""
    *own, _ = inspect.signature(command).parameters.values()
    arguments = [parameter for parameter in own if parameter.kind != parameter.KEYWORD_ONLY]
    parameters = [*arguments, *inspect.signature(_grid_options).parameters.values(), *own[len(arguments) :]]

    def call(**values: Any) -> None:
        command(**values | {"plugins": plugin_files(values["plugins"])})

    call.__doc__ = command.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def exit_on_failures(errors: Iterable[str]) -> None:
    if distinct := dict.fromkeys(errors):
        print(*(f"Failed to {error}" for error in distinct), sep="\n", file=sys.stderr)
        raise Exit(1)


def plugin_files(values: list[str] | None) -> list[str]:
    """Files may be separated by commas, as in every other list, unless the comma is in a file's name."""
    return [file for value in values or () for file in ([value] if Path(value).is_file() else value.split(","))]


@contextmanager
def json_lines(enabled: bool) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """A printer of rows. Meanwhile, whatever plugins and libraries print goes to standard error."""
    stdout = sys.stdout

    def emit(row: Mapping[str, Any]) -> None:
        if enabled:
            print(json.dumps(row), file=stdout, flush=True)

    with redirect_stdout(sys.stderr):
        yield emit
