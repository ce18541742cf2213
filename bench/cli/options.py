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


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, show_default=False)


Dataset = Annotated[str | None, _text("NAME|PATH", "A name, a folder or an .npz file. Default: demo.")]
ImageSize = Annotated[
    int | None, _text("PIXELS", "The side that a folder's photos are trained at. Default: up to 224.")
]
Validation = Annotated[float | None, _text("SHARE", "Score on this much of the clean training set, held out.")]
Protocol = Annotated[str | None, _text("NAME|FILE", "The recipe. Default: demo for the demo data, else paper.")]
CraftProtocol = Annotated[str | None, _text("NAME|FILE", "Take the methods' settings from this protocol.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Out = Annotated[Path, Option(metavar="FOLDER", help="The workspace.")]
Yes = Annotated[bool, Option("--yes", help="Go ahead with a CPU run of over six hours.")]


def _grid_options(
    *,
    methods: Annotated[
        list[str] | None, _text("LIST", "Such as pil,em or 'pil[eps=4/255]' or all. Default: pil.")
    ] = None,
    defenses: Annotated[
        list[str] | None, _text("LIST", "Such as 'jpeg[quality=[90,10]]' or all; + stacks them.")
    ] = None,
    models: Annotated[list[str] | None, _text("LIST", "Victims. Default: the protocol's.")] = None,
    dataset: Dataset = None,
    image_size: ImageSize = None,
    validation: Validation = None,
    protocol: Protocol = None,
    craft_protocol: CraftProtocol = None,
    epochs: Annotated[int | None, _text("N", "Override the protocol's epochs.")] = None,
    seeds: Annotated[str | None, _text("LIST", "Such as 0,1,2 or 0-4. Default: 0.")] = None,
    poison_seeds: Annotated[str | None, _text("LIST", "Fix the poisons' seeds while the victims' vary.")] = None,
    controls: Annotated[
        bool | None, Option("--controls/--no-controls", help="Add what the rest is read against. Default: on.")
    ] = None,
    suite: Annotated[str | None, _text("NAME|FILE", "Named grids. The options above override theirs.")] = None,
    plugins: Plugins = None,
    out: Out = Path("bench-out"),
    device: Annotated[str, Option(metavar="LIST", help="auto, cpu, mps, cuda, cuda:0,cuda:1 or all.")] = "auto",
    workers: Annotated[
        int | None, _text("N", "Processes, or running jobs of a Slurm array. Default: one a device.")
    ] = None,
    max_time: Annotated[str | None, _text("TIME", "Such as 90m. Cheap cells go first; run it again to go on.")] = None,
    executor: Annotated[str, Option(metavar="NAME", help="local or slurm.")] = "local",
    partition: Annotated[str | None, _text("NAME", "Slurm's partition.")] = None,
    time: Annotated[str | None, _text("TIME", "The limit of a Slurm job, at which it requeues. Default: 4h.")] = None,
    gpus: Annotated[int | None, _text("N", "GPUs of a Slurm job: 1, the default, or 0.")] = None,
    sbatch: Annotated[list[str] | None, _text("KEY=VALUE", "Any option of sbatch; may be repeated.")] = None,
    force: Annotated[bool, Option("--force", help="Recompute what the workspace already holds.")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Only the signature is used: these are the options of `bench.options`."""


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
