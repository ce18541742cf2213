"""Tables as Markdown."""

import re
from collections.abc import Iterable

from bench.reports.table import Table

_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~$#])")


def escape(text: str) -> str:
    """Text that Markdown shows as it is, on one line."""
    return _SPECIAL.sub(r"\\\1", " ".join(text.split()))


def render(table: Table) -> str:
    rule = ["---"] * table.names + ["---:"] * (len(table.header) - table.names)
    rows = [list(map(escape, row)) for row in table.rows]
    for (row, column), place in table.marks.items():
        rows[row][column] = f"**{rows[row][column]}**" if place == 1 else f"*{rows[row][column]}*"
    grid = "\n".join(f"| {' | '.join(line)} |" for line in [list(map(escape, table.header)), rule, *rows])
    return "\n\n".join([f"## {escape(table.title)}", grid, *map(escape, table.notes)]) + "\n"


def page(title: str, tables: Iterable[Table]) -> str:
    return "\n".join([f"# {title}\n", "Generated from the records; do not edit.\n", *map(render, tables)])
