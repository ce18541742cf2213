"""Tables on standard output."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from bench.reports.table import Table


def plain_console() -> Console:
    """Labels are full of square brackets, which rich would take for markup."""
    return Console(markup=False, highlight=False, emoji=False)


def show(table: Table) -> None:
    """Print a table whole. One that is wider than the terminal continues in further blocks of columns."""
    console = plain_console()
    columns = list(zip(table.header, *table.rows, strict=True))
    widths = [max(map(len, column)) + 3 for column in columns]
    names = list(range(table.names))
    blocks = [[*names]]
    for position in range(table.names, len(columns)):
        used = sum(widths[shown] for shown in blocks[-1])
        if console.is_terminal and blocks[-1] != names and used + widths[position] > console.width:
            blocks.append([*names])
        blocks[-1].append(position)
    console.print(f"\n{table.title}", style="bold", soft_wrap=True)
    for block in blocks:
        grid = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for position in block:
            grid.add_column(table.header[position], justify="left" if position in names else "right")
        for row in table.rows:
            grid.add_row(*(row[position] for position in block))
        console.width = max(console.width, sum(widths[position] for position in block))
        console.print(grid)
    for note in table.notes:
        console.print(note, style="dim", soft_wrap=True)
