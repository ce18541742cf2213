"""Tables as Markdown, and the workspace's leaderboard page."""

import re
from collections.abc import Iterable
from pathlib import Path

from bench.records import Record
from bench.reports.board import Table, boards
from bench.specs import natural
from bench.store import Workspace, write_text


def escape(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def render(table: Table) -> str:
    rule = ["---"] * table.names + ["---:"] * (len(table.header) - table.names)
    lines = [list(map(escape, table.header)), rule, *(list(map(escape, row)) for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"## {escape(table.title)}", grid, *map(escape, table.notes)]) + "\n"


def write_leaderboard(workspace: Workspace, records: Iterable[Record]) -> Path:
    def order(record: Record) -> tuple[object, ...]:
        board = record["dataset"], record["protocol"], record["model"]
        method = not record["control"], natural(record["method"])
        return (
            board,
            method,
            len(record["parameters"]["defense"]),
            natural(record["defense"]),
            record["seed"],
        )

    sections = map(render, boards(sorted(records, key=order)))
    path = workspace.root / "leaderboard.md"
    write_text(path, "\n".join(["# Leaderboard\n", "Generated from the records; do not edit.\n", *sections]))
    return path
