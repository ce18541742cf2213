"""Suites: TOML files that name grids and analyses."""

from pathlib import Path
from typing import Any

from pydantic import Field, StrictBool

from bench.errors import InputError, unknown
from bench.settings import Settings, read_toml
from bench.specs import natural

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"), key=lambda f: natural(f.stem))}
Names = str | list[str] | None


class Entry(Settings):
    """The options of one grid. A list of datasets repeats it for each."""

    methods: Names = None
    defenses: Names = None
    models: Names = None
    analyses: Names = None
    dataset: Names = None
    image_size: int | None = None
    validation: float | None = None
    protocol: str | None = None
    craft_protocol: str | None = None
    epochs: int | None = None
    seeds: int | str | list[int] | None = None
    poison_seeds: int | str | list[int] | None = None
    controls: StrictBool | None = None


class Suite(Entry):
    """Options at the top are the defaults of each `[[grid]]`, or the one grid where there is none."""

    summary: str = ""
    include: tuple[str, ...] = ()
    grid: list[dict[str, Any]] = Field(default_factory=list)


def read_suite(name: str | Path) -> tuple[Path, Suite]:
    file = BUILT_IN.get(str(name).lower()) or Path(name).expanduser()
    if file.suffix.lower() != ".toml":
        raise unknown("suite", str(name), BUILT_IN)
    return file, Suite.read(read_toml(file, "suite"), owner=file.name)


def load_suite(name: str | Path, within: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """The options of each of its grids."""
    file, suite = read_suite(name)
    if file.resolve() in within:
        raise InputError(f"The suite {file.name} includes itself.")
    defaults = {key: value for key, value in suite if key in Entry.model_fields and key in suite.model_fields_set}
    grids = [grid | defaults for other in suite.include for grid in load_suite(other, (*within, file.resolve()))]
    for number, values in enumerate(suite.grid or ([] if suite.include else [{}]), 1):
        grids.append(defaults | Entry.read(values, owner=f"{file.name}, grid {number}").model_dump(exclude_unset=True))
    if not all(grids):
        raise InputError(f"The suite {file.name} has an empty grid: name its methods.")
    return [
        grid | ({"dataset": dataset} if dataset else {})
        for grid in grids
        for dataset in (grid["dataset"] if isinstance(grid.get("dataset"), list) else [None])
    ]
