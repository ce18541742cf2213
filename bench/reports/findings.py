"""An analysis's record, tables and figure, from its measurements."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from bench.choices import Choice
from bench.grid import Cell
from bench.keys import digest
from bench.records import describe_cell, slug
from bench.reports.board import cut_note
from bench.reports.figures import save_figure
from bench.reports.markdown import render
from bench.reports.spreadsheet import to_csv
from bench.reports.table import MISSING, Table, spread
from bench.specs import format_value
from bench.store import Artifact, Workspace, write_json, write_text
from bench.study import Probe, Rows, Summary


@dataclass(frozen=True)
class Findings:
    tables: list[Table]
    # The tables' rows as numbers.
    rows: Rows
    folder: Path


def report(analysis: Choice, measured: Sequence[tuple[Cell, Probe, Artifact]], workspace: Workspace) -> Findings:
    plugin, first = analysis.plugin, measured[0][0]
    about = {"analysis": analysis.typed, "dataset": first.data.name, "protocol": first.protocol.name}
    about |= {"model": first.model.typed, "defense": first.defense.typed} if plugin.trains else {}
    rows = [
        {"method": cell.method.typed, "seed": cell.seed, "part": probe.task.function, "key": probe.task.key}
        | probe.names
        | row
        for cell, probe, artifact in measured
        for row in artifact.meta["rows"]
    ]
    identity = digest([(cell.method.typed, probe.task.key) for cell, probe, _ in measured])[:8]
    folder = workspace.root / "analyses" / f"{slug('_'.join(about.values()))}_{identity}"
    cells = [describe_cell(cell) for cell in {cell.method.label: cell for cell, _, _ in measured}.values()]
    provenance = {
        "parameters": plugin.model_dump(mode="json"),
        "cells": cells,
        "hardware": sorted({artifact.meta["hardware"] for _, _, artifact in measured}),
        "versions": measured[0][2].meta["versions"],
    }
    write_json(folder / "record.json", about | provenance | {"rows": rows})

    folders = {probe.task.key: artifact.folder for _, probe, artifact in measured}
    frame = pd.DataFrame([row | {"folder": folders[row["key"]]} for row in rows])
    tables, numbers = [], []
    for summary in plugin.summarise(frame):
        title = f"{summary.title}: {', '.join(list(about.values())[1:])}"
        tables.append(_table(title, summary))
        table_rows = [about | {"table": summary.name} | row for row in _numbers(summary)]
        write_text(folder / f"{summary.name}.csv", to_csv(table_rows))
        numbers += table_rows
    seeds = frame.seed.nunique()
    tables[-1].notes.append("One seed." if seeds == 1 else f"Mean ± sample deviation over {seeds} seeds.")
    tables[-1].notes.extend(dict.fromkeys(remark for cell in cells for remark in cell["remarks"]))
    tables[-1].notes.extend(note for cell in cells for note in cut_note(cell["method"], cell))
    write_text(folder / "tables.md", "\n".join(map(render, tables)))
    save_figure(lambda figure: plugin.draw(frame, figure), folder / "figure")
    return Findings(tables, numbers, folder)


def _groups(summary: Summary) -> Iterator[tuple[dict[str, Any], dict[str, list[float]], int]]:
    """Each row's names, its values over the seeds, and the number of seeds."""
    for _, group in summary.frame.groupby(summary.index, sort=False, dropna=False):
        names = group[summary.index].head(1).to_dict("records")[0]
        values = {name: group[name].dropna().astype(float).tolist() for name in summary.values}
        yield {str(key): None if pd.isna(name) else name for key, name in names.items()}, values, len(group)


def _table(title: str, summary: Summary) -> Table:
    rows = [
        [MISSING if name is None else name if isinstance(name, str) else format_value(name) for name in names.values()]
        + [spread(values[column], digits) for column, digits in summary.values.items()]
        for names, values, _ in _groups(summary)
    ]
    header = [str(name).replace("_", " ") for name in (*summary.index, *summary.values)]
    return Table(title, header, rows, list(summary.notes), names=len(summary.index))


def _numbers(summary: Summary) -> Iterator[dict[str, Any]]:
    for names, values, seeds in _groups(summary):
        means = {name: round(fmean(v), 6) if v and math.isfinite(sum(v)) else None for name, v in values.items()}
        deviations = {f"{name}_std": round(stdev(v), 6) if len(v) > 1 else None for name, v in values.items()}
        yield names | means | deviations | {"seeds": seeds}
