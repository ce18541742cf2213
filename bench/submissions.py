"""Merges another workspace's records into a board, once all of them have passed their checks."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, model_validator

from bench.errors import InputError
from bench.records import AXES, FAMILIES, Record, current, file_name, read_records
from bench.settings import Settings
from bench.store import Workspace, read_json, write_text

Percent = Annotated[float, Field(ge=0, le=100)]
Key = Annotated[str, Field(pattern="^[0-9a-f]{24}$")]
Label = Annotated[str, Field(min_length=1, max_length=1000)]
MAX_BYTES = 2**24


class _Part(Settings):
    model_config = ConfigDict(extra="ignore", strict=True)


class _Budget(_Part):
    norm: Literal["linf", "l2", "l0", "sigma", "flips", "free"]
    radius: NonNegativeFloat


class _Poison(_Part):
    key: Key
    seconds: NonNegativeFloat
    surrogate_seconds: NonNegativeFloat
    hardware: str
    notes: list[str]
    budget: _Budget | None = None
    linf: NonNegativeFloat | None = None
    psnr: float | None = None
    ssim: float | None = None

    @model_validator(mode="after")
    def _keeps_its_budget(self) -> Self:
        if self.psnr is not None:
            if not (self.budget and self.budget.norm.startswith("l")) or self.linf is None or self.ssim is None:
                raise ValueError("it lacks its budget or its norms")
            if self.budget.norm == "linf" and self.linf > self.budget.radius * 255 + 1e-3:
                raise ValueError("it is over its budget")
        return self


class _Revisions(_Part):
    dataset: Key
    protocol: Key
    method: Key
    defense: Key
    model: Key


class _Parameters(_Part):
    method: dict[str, Any]
    defense: Annotated[list[Annotated[dict[str, dict[str, Any]], Field(min_length=1)]], Field(min_length=1)]
    model: dict[str, Any]


def _family(name: str) -> str:
    if name not in FAMILIES:
        raise ValueError("it is no family of defenses")
    return name


class Submitted(_Part):
    """All that the pages read of a record."""

    key: Key
    dataset: Label
    protocol: Label
    method: Label
    defense: Label
    model: Label
    base: Label
    family: Annotated[str, AfterValidator(_family)]
    seed: NonNegativeInt
    poison_seed: NonNegativeInt
    control: bool
    purified: bool
    cut_down: dict[str, Any]
    remarks: list[str]
    notes: list[str]
    parameters: _Parameters
    revisions: _Revisions
    recorded: str
    hardware: str
    versions: dict[str, str]
    poison: _Poison | None
    accuracy: Percent
    chance: Annotated[float, Field(gt=0, lt=100)]
    curve: list[Percent] = Field(default_factory=list)
    per_class: list[Percent | None] = Field(default_factory=list)
    balanced_accuracy: Percent | None = None
    metrics: dict[str, Percent] = Field(default_factory=dict)
    further_metrics: dict[str, Percent] = Field(default_factory=dict)
    details: dict[str, Any]

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        classes = [value for value in self.per_class if value is not None]
        last = self.metrics.values() if self.metrics else self.curve[-1:]
        if self.accuracy not in last and "stopped_at_epoch" not in self.details:
            raise ValueError("its accuracy is not that of its last epoch")
        if classes and abs(sum(classes) / len(classes) - (self.balanced_accuracy or 0)) > 0.02:
            raise ValueError("its balanced accuracy is not the mean over its classes")
        if self.cut_down.keys() - self.parameters.method.keys():
            raise ValueError("it cuts down a parameter that its method lacks")
        return self


def add_records(source: Path, workspace: Workspace, *, force: bool = False) -> tuple[int, int]:
    """How many were added, and how many the board had already. Nothing is added if one is refused.

    A record that would put another revision of a plugin in the place of the board's needs `force`.
    """
    files = sorted((source / "records" if (source / "records").is_dir() else source).rglob("[!.]*.json"))
    if not files:
        raise InputError(f"There are no records in {source}.")
    submitted, existing = (
        current(map(_validated, files)),
        [r for r in read_records(workspace) if r["accuracy"] is not None],
    )
    known = {record["key"] for record in existing}
    new = [record for record in submitted if record["key"] not in known]
    revisions = {name: revision for record in current(existing) for name, revision in _revisions(record).items()}
    for record in [] if force else new:
        for name, revision in _revisions(record).items():
            if revisions.get(name, revision) != revision:
                raise InputError(
                    f"The board has another revision of the {name[-2]} {name[-1]}, which {source} would displace. "
                    "Give the new one its own name, or pass --force."
                )
    for record in new:
        file = file_name(*(record[key] for key in (*AXES, "seed", "key")))
        write_text(workspace.root / "records" / file, json.dumps(record, indent=1) + "\n")
    return len(new), len(submitted) - len(new)


def _validated(file: Path) -> Record:
    if file.stat().st_size > MAX_BYTES or not (record := read_json(file)):
        raise InputError(f"{file} is damaged, or is not a record.")
    Submitted.read(record, owner=file.name)
    return record


def _revisions(record: Record) -> dict[tuple[str, ...], str]:
    board = record["revisions"]["dataset"], record["revisions"]["protocol"]
    return {(*board, axis, record[axis]): record["revisions"][axis] for axis in AXES[record["purified"] :]}
