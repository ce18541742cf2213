"""The tables of one run: its plan, and its results under the names that the user typed."""

from collections.abc import Iterable

from bench.progress import duration
from bench.records import describe_cell
from bench.reports.board import accuracy_table, boards
from bench.reports.metrics import metric_tables
from bench.reports.table import Table
from bench.runner import UNFINISHED, Result, Run


def plan_tables(run: Run) -> list[Table]:
    """The cells of each dataset and protocol, then the tasks that only analyses need."""
    keys, groups = ["method", "defense", "model", "seed"], dict[str, list[list[str]]]()
    tasks = []
    for row in run.planned():
        estimate = "done" if row.get("cached") else duration(row["estimated_seconds"])
        if "task" in row:
            tasks.append([row["task"], estimate])
        else:
            title = f"Plan: {row['dataset']}, protocol {row['protocol']}"
            groups.setdefault(title, []).append([*(str(row[key]) for key in keys), estimate])
    tables = [Table(title, [*keys, "estimate"], rows, [], names=3) for title, rows in groups.items()]
    if tasks or not tables:
        tables.append(Table("Plan: analyses", ["task", "estimate"], tasks, []))
    tables[-1].notes.append(f"About {duration(run.seconds())} in all. A poison counts in the first cell that needs it.")
    return tables


def result_tables(results: Iterable[Result]) -> list[Table]:
    records = (
        (result.record or describe_cell(result.cell) | {"accuracy": None}) | result.cell.names()
        for result in results
        if result.error != UNFINISHED
    )
    return [table for board in boards(records) for table in (metric_tables(board) or [accuracy_table(board)])]
