"""Records: one JSON file a cell, from which every table is generated."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.keys import digest
from bench.store import Workspace, read_json, write_json

if TYPE_CHECKING:
    from bench.grid import Cell

Record = dict[str, Any]
AXES = ("method", "defense", "model")
# A stack of defenses belongs to the last of these that one of its layers does. Partial protection is not ranked.
FAMILIES = AUGMENTATION, FILTERING, SELECTION, ADVERSARIAL, PARTIAL = (
    "augmentation",
    "compression and filtering",
    "early stopping",
    "adversarial training",
    "partial protection",
)
_REQUIRED = {
    "dataset",
    "protocol",
    *AXES,
    "seed",
    "poison_seed",
    "accuracy",
    "revisions",
    "parameters",
    "recorded",
    "key",
}


def describe_cell(cell: "Cell") -> Record:
    """The part of a record that is known before training."""
    method, model = cell.method.plugin, cell.model.plugin
    plugins = [method, *cell.victim.defenses, model]
    families = [layer.family() for layer in cell.victim.defenses] + [FILTERING] * bool(method.purified_by())
    return {
        **cell.names(),
        "method": cell.method.label,
        "defense": cell.defense.label,
        "model": cell.model.label,
        "control": method.control,
        "purified": bool(method.purified_by()),
        "base": cell.protocol.augmentation,
        "family": max(families, key=FAMILIES.index),
        "cut_down": dict(cell.method.cut),
        "remarks": list(filter(None, [cell.data.caveat, *(plugin.remark for plugin in plugins)])),
        "parameters": {
            "method": method.model_dump(mode="json"),
            "defense": [{layer.name: layer.model_dump(mode="json")} for layer in cell.victim.defenses],
            "model": model.model_dump(mode="json"),
            "recipe": cell.victim.recipe.model_dump(mode="json"),
        },
        "revisions": {
            "dataset": cell.data.fingerprint,
            "protocol": cell.protocol.identity,
            "method": digest(cell.poison.determinants()),
            "defense": digest([layer.identity for layer in cell.victim.defenses]),
            "model": model.identity,
        },
        "key": cell.key,
        "victim": cell.victim.key,
    }


def make_record(cell: "Cell", victim: dict[str, Any]) -> Record:
    """The record of a cell, from the measurements of its victim."""
    return describe_cell(cell) | {
        **victim["scores"],
        "train_seconds": victim["seconds"],
        "notes": victim["notes"],
        "details": victim["details"],
        # None where the defense discards the poison.
        "poison": _without_run(victim["poison"]) if victim["poison"]["key"] == cell.poison.key else None,
        "hardware": victim["hardware"],
        "versions": victim["versions"],
    }


def craft_seconds(poison: dict[str, Any]) -> float:
    """What a poison cost, from its measurements. A shared surrogate counts."""
    return round(poison["seconds"] + poison["surrogate_seconds"], 3)


def _without_run(meta: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in meta.items() if key != "run"}


def record_path(workspace: Workspace, cell: "Cell", shelf: str = "records") -> Path:
    """A cell that failed has a record too, on the shelf `failures`, until it succeeds."""
    return (
        workspace.root / shelf / file_name(cell.method.label, cell.defense.label, cell.model.label, cell.seed, cell.key)
    )


def file_name(method: str, defense: str, model: str, seed: int, key: str) -> str:
    """The key identifies the file; the names before it are for people."""
    return f"{slug(f'{method}_{defense}_{model}')}_{seed}_{key}.json"


def slug(text: str) -> str:
    """Text as part of a file name, on any system."""
    return re.sub(r"[^a-z0-9_.]+", "-", text.lower())[:80]


def write_record(path: Path, record: Record) -> Record:
    record = record | {"recorded": datetime.now(UTC).isoformat(timespec="microseconds")}
    write_json(path, record)
    return record


def read_record(path: Path) -> Record | None:
    record = read_json(path)
    return record if record and record.keys() >= _REQUIRED else None


def read_records(workspace: Workspace) -> list[Record]:
    """Those of failed cells have no accuracy, and are left out where the cell has also succeeded."""
    files = [
        file for shelf in ("failures", "records") for file in sorted((workspace.root / shelf).rglob("*.json"), key=str)
    ]
    return list({record["key"]: record for record in filter(None, map(read_record, files))}.values())


def current(records: Iterable[Record]) -> list[Record]:
    """One record a cell, of the revision of each method, defense and model that was recorded last."""
    records = sorted(records, key=lambda record: (record["recorded"], record["key"]))

    def board(record: Record) -> tuple[str, str]:
        return record["revisions"]["dataset"], record["revisions"]["protocol"]

    def axes(record: Record) -> tuple[str, ...]:
        """A purified set stands in its method's row, but is no revision of that method."""
        return AXES[1:] if record["purified"] else AXES

    latest = {(board(r), axis, r[axis]): r["revisions"][axis] for r in records for axis in axes(r)}
    cells = {
        (board(r), r["seed"], r["poison_seed"], *(r[axis] for axis in AXES)): r
        for r in records
        if all(latest[board(r), axis, r[axis]] == r["revisions"][axis] for axis in axes(r))
    }
    return list(cells.values())
