"""`bench list`."""

from typing import Annotated, Any

from typer import Argument

from bench.cli import options as o

What = Annotated[str | None, Argument(help="methods, defenses, models, datasets, analyses, protocols or suites.")]


def list_command(what: What = None, plugins: o.Plugins = None, json: o.Json = False) -> None:
    """Show what there is to choose from, with default parameters."""
    from rich.table import Table
    from rich.text import Text

    from bench.catalog import catalog
    from bench.reports.terminal import plain_console

    with o.json_lines(json) as emit:
        rows = catalog(what, o.plugin_files(plugins))
        for row in rows:
            emit(row)
    if json:
        return
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: row.get("kind", ""), reverse=True):
        groups.setdefault(" ".join([row["category"], *[f"({row.get('kind')})"] * ("kind" in row)]), []).append(row)
    for category, group in groups.items():
        table = Table(category, "", box=None, padding=(0, 2, 1, 0))
        table.columns[0].no_wrap = True
        for row in group:
            defaults = " ".join(f"{key}={value}" for key, value in row["parameters"].items())
            about = Text.assemble(row["summary"], (f"\n{defaults}" if defaults else "", "dim"))
            table.add_row(Text("\n".join([row["name"], *row["aliases"]]), "cyan"), about)
        plain_console().print(table)
