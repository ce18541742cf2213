"""The tables of one run: its plan, and its results under the names that the user typed."""

from collections.abc import Iterable

from bench.progress import duration
from bench.records import describe_cell
from bench.reports.board import Table, boards
from bench.runner import Result, Run


def plan_table(run: Run) -> Table:
    keys = ["method", "defense", "model", "seed"]
    rows = [
        [*(str(row[key]) for key in keys), "done" if row["cached"] else duration(row["estimated_seconds"])]
        for row in run.planned()
    ]
    total = f"About {duration(run.seconds())} in all. A poison is counted in the first cell that needs it."
    return Table(f"Plan: {run.data.name}, protocol {run.protocol.name}", [*keys, "estimate"], rows, [total])


def result_tables(results: Iterable[Result]) -> list[Table]:
    return boards(
        (result.record or describe_cell(result.cell) | {"accuracy": None}) | result.cell.names() for result in results
    )
