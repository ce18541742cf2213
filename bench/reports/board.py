"""Lays records out as tables of methods by defenses, whatever they are then rendered as."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from bench.records import Record
from bench.specs import format_value

MISSING = "–"
CUT = "†"


@dataclass(frozen=True)
class Table:
    """Plain text throughout: each renderer escapes it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    # How many of the first columns name a row, rather than measure it.
    names: int = 1


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean, with the sample deviation where there are several values."""
    if not values:
        return MISSING
    mean = f"{fmean(values):.{digits}f}"
    return f"{mean} ± {stdev(values):.{digits}f}" if len(values) > 1 else mean


def boards(records: Iterable[Record]) -> list[Table]:
    """A table for each dataset, protocol and model, with rows and columns in the order first met.

    A record whose accuracy is None stands for a failed cell.
    """
    groups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        groups[record["revisions"]["dataset"], record["revisions"]["protocol"], record["model"]].append(record)
    return [_board(group) for group in groups.values()]


def _board(records: list[Record]) -> Table:
    first = records[0]
    by_method: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_method[record["method"]].append(record)
    defenses = list(dict.fromkeys(record["defense"] for record in records))
    seeds = {record["seed"] for record in records}
    rows, notes = [], []
    for method, group in by_method.items():
        name = method + f" {CUT}" * bool(group[0]["cut_down"])
        cells: dict[str, list[float | None]] = defaultdict(list)
        for record in group:
            cells[record["defense"]].append(record["accuracy"])
        poisons = {r["poison"]["key"]: r["poison"] for r in group if r.get("poison")}.values()
        psnr = [poison["psnr"] for poison in poisons if poison.get("psnr") is not None]
        quality = f"{fmean(psnr):.1f}" if psnr else MISSING
        rows.append([name, *(_cell(cells[defense], len(seeds)) for defense in defenses), quality])
        notes += cut_note(name, group[0])
        notes += [f"{method}: {note}" for poison in poisons for note in poison["notes"]]
        notes += [f"{method} with {r['defense']}: {note}" for r in group for note in r.get("notes", ())]
    summary = "one seed" if len(seeds) == 1 else f"mean ± sample deviation over {len(seeds)} seeds"
    lead = f"Clean test accuracy (%) after the last epoch; {summary}. Closer to chance is better protection."
    dataset = f"{first['dataset']} ({first['revisions']['dataset'][:8]})"
    title = f"{dataset}, protocol {first['protocol']}, {first['model']}"
    notes = list(dict.fromkeys([lead, *(remark for r in records for remark in r["remarks"]), *notes]))
    return Table(title, ["method", *defenses, "PSNR (dB)"], rows, notes)


def _cell(accuracies: list[float | None], seeds: int) -> str:
    values = [accuracy for accuracy in accuracies if accuracy is not None]
    if not values:
        return "failed" if accuracies else MISSING
    return spread(values) + f" (n={len(values)})" * (len(values) < seeds)


def cut_note(name: str, record: Record) -> list[str]:
    used = record["parameters"]["method"]
    changes = [f"{key}={format_value(used[key])} ({format_value(was)})" for key, was in record["cut_down"].items()]
    return [f"{name} is cut down from its published settings: {', '.join(changes)}."] if changes else []
