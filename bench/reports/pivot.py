"""Any other table of the records: `--rows`, `--columns` and `--where`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from bench.errors import InputError, unknown
from bench.records import Record
from bench.reports.board import CUT, column_place, dataset_name, in_order
from bench.reports.table import MISSING, Table, cell_text, seeds_note
from bench.specs import format_value, natural, split

# Results that differ in one of these are never averaged: where it is on no axis, each value gets a table.
SEPARATE = ("dataset", "protocol", "model", "method", "defense")
Described = tuple[Record, dict[str, str]]


def fields_of(record: Record) -> dict[str, str]:
    """All that can be an axis. A parameter is `method.eps` or `defense.quality`, and `surrogate` for short."""
    parameters = record["parameters"]
    layers = {
        key: value for layer in parameters["defense"] for params in layer.values() for key, value in params.items()
    }
    owners = {"method": parameters["method"], "model": parameters["model"], "defense": layers}
    named = {f"{owner}.{key}": format_value(value) for owner, values in owners.items() for key, value in values.items()}
    return named | {key: str(record[key]) for key in (*SEPARATE, "seed", "poison_seed", "family")}


def select(records: Iterable[Record], where: Sequence[str]) -> list[Record]:
    """Each condition is `field=value,value`. A plugin's bare name matches it with any parameters too."""
    described = [(record, fields_of(record)) for record in records]
    for condition in where:
        name, equals, text = condition.partition("=")
        if not equals:
            raise InputError(f"Cannot read --where {condition!r}: write field=value, such as defense=basic.")
        key, wanted = _field(name, [fields for _, fields in described]), {v.lower() for v in split(text, ",")}
        present = {fields[key].lower() for _, fields in described if key in fields}
        for value in sorted(wanted - present - {value.partition("[")[0] for value in present}):
            raise unknown(key, value, present)
        described = [
            (record, fields)
            for record, fields in described
            if key in fields and wanted & {fields[key].lower(), fields[key].lower().partition("[")[0]}
        ]
    return [record for record, _ in described]


def pivot(records: Iterable[Record], rows: str, columns: str, metric: str = "accuracy") -> list[Table]:
    described = [(record, fields_of(record)) for record in in_order(records)]
    down, across = ([_field(name, [f for _, f in described]) for name in text.split(",")] for text in (rows, columns))
    if "protocol" in (axes := [*down, *across]):
        raise InputError("Results of different protocols never share a table; choose one with --where protocol=NAME.")
    if metric not in (known := {name for record, _ in described for name in _metrics(record)}):
        raise unknown("metric", metric, known)
    versions = Counter(name for name, _ in {(r["dataset"], r["revisions"]["dataset"]) for r, _ in described})
    groups: dict[tuple[str, ...], list[Described]] = defaultdict(list)
    for record, fields in described:
        if record["accuracy"] is not None and metric not in _metrics(record):
            continue
        fields["dataset"] = dataset_name(record) if versions[record["dataset"]] > 1 else record["dataset"]
        fields["protocol"] = f"protocol {record['protocol']}"
        for owner, _, parameter in (axis.partition(".") for axis in axes if "." in axis):
            fields[owner] = _without(fields[owner], parameter)
        fields["method"] += f" {CUT}" * bool(record["cut_down"])
        rest = (*(fields[key] for key in SEPARATE if key not in axes), record["revisions"]["protocol"])
        groups[rest].append((record, fields))
    # Asking for a method beside `clean` should not bring the lone control of every other board.
    compared = {rest: group for rest, group in groups.items() if not all(record["control"] for record, _ in group)}
    shown = compared if compared and "method" in axes else groups
    return [_table(", ".join(rest[:-1]), group, down, across, metric) for rest, group in shown.items()]


def _table(title: str, group: list[Described], down: list[str], across: list[str], metric: str) -> Table:
    cells: dict[tuple[Any, ...], list[float | None]] = defaultdict(list)
    for record, fields in group:
        place = tuple(tuple(fields.get(axis, MISSING) for axis in side) for side in (down, across))
        cells[place].append(_metrics(record).get(metric))
    # The first record of each defense places it.
    defenses = {fields["defense"]: record for record, fields in reversed(group)}

    def rank(axis: str, name: str) -> object:
        return column_place(defenses[name]) if axis == "defense" else (name not in ("clean", "random"), natural(name))

    def headings(side: int, axes: list[str]) -> list[tuple[str, ...]]:
        return sorted(dict.fromkeys(place[side] for place in cells), key=lambda names: list(map(rank, axes, names)))

    rows, columns = headings(0, down), headings(1, across)
    seeds = Counter(map(len, cells.values())).most_common(1)[0][0]
    body = [[*row, *(cell_text(cells.get((row, column), ()), seeds) for column in columns)] for row in rows]
    header = [*down, *(", ".join(column) for column in columns)]
    notes = [f"{metric.replace('_', ' ').capitalize()} (%) on clean test data; {seeds_note(seeds)}."]
    if any(record["cut_down"] for record, _ in group):
        notes.append(f"{CUT} is cut down from its published settings.")
    notes += dict.fromkeys(remark for record, _ in group for remark in record["remarks"])
    return Table(title, header, body, notes, names=len(down))


def _metrics(record: Record) -> dict[str, float]:
    plain = {key: record[key] for key in ("accuracy", "balanced_accuracy", "peak_accuracy") if key in record}
    return plain | record.get("metrics", {}) | record.get("further_metrics", {})


def _field(name: str, described: Sequence[dict[str, str]]) -> str:
    known, name = {key for fields in described for key in fields}, name.strip().lower()
    name = {"surrogate": "method.surrogate", "victim": "model"}.get(name, name)
    for spelling in (name, name.removesuffix("s")):
        if spelling in known:
            return spelling
    raise unknown("field", name, known)


def _without(label: str, parameter: str) -> str:
    """A label less a parameter that has an axis of its own."""
    label = re.sub(rf"(?<=[\[,]){re.escape(parameter)}=(?:[^,\[\]()]|\([^)]*\)|\[[^]]*])*,?", "", label)
    return label.replace(",]", "]").replace("[]", "")
