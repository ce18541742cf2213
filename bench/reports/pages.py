"""A workspace's pages, generated from its records and from nothing else."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from bench.errors import InputError, unknown
from bench.keys import digest
from bench.records import Record, craft_seconds, slug
from bench.reports import html, latex, markdown
from bench.reports.board import Board, accuracy_table, in_order, page_boards
from bench.reports.figures import save_figure
from bench.reports.metrics import metric_tables
from bench.reports.plots import VERSION, Plot, plots
from bench.reports.published import comparison_tables
from bench.reports.ranking import ranking_tables
from bench.reports.spreadsheet import to_csv
from bench.reports.table import Table
from bench.reports.terminal import show
from bench.store import Workspace, read_json, write_json, write_text

RENDERERS = {"md": markdown, "html": html, "tex": latex}
FORMATS = (*RENDERERS, "csv", "figures")
_SPELLINGS = {"markdown": "md", "latex": "tex", "png": "figures", "pdf": "figures"}


def read_formats(formats: str | Iterable[str] | None) -> list[str]:
    names = FORMATS if formats is None else formats.split(",") if isinstance(formats, str) else formats
    wanted = [_SPELLINGS.get(name, name) for name in (name.strip().lower() for name in names) if name]
    for name in set(wanted) - set(FORMATS):
        raise unknown("format", name, FORMATS)
    return wanted


def board_tables(found: Iterable[Board]) -> list[Table]:
    return [
        table
        for board in found
        for table in metric_tables(board, full=True) or [accuracy_table(board, full=True), *ranking_tables(board)]
    ]


def write_leaderboard(workspace: Workspace, records: Iterable[Record]) -> None:
    """The one page that every run keeps current."""
    tables = board_tables(page_boards(records))
    write_text(workspace.root / "leaderboard.md", markdown.page("Leaderboard", tables))


def build(
    workspace: Workspace,
    records: list[Record],
    formats: str | Iterable[str] | None = None,
    criterion: str = "chance",
    *,
    check: bool = False,
) -> dict[str, bool]:
    """Whether each page was stale. Stale ones are written, unless this is only a check."""
    wanted, found = read_formats(formats), page_boards(records, criterion)
    tables = board_tables(found)
    texts = {f"leaderboard.{name}": RENDERERS[name].page("Leaderboard", tables) for name in RENDERERS if name in wanted}
    if "md" in wanted and len(compared := comparison_tables(found)) > 1:
        texts["comparison.md"] = markdown.page("Beside published results", compared)
    if "csv" in wanted:
        texts["leaderboard.csv"] = to_csv(flat_rows(records))
    stale = {}
    for name, text in texts.items():
        file = workspace.root / name
        stale[name] = not file.exists() or file.read_bytes() != text.encode()
        if stale[name] and not check:
            write_text(file, text)
    return stale | (dict(_figures(workspace, found, check)) if "figures" in wanted else {})


def print_tables(tables: list[Table], formats: list[str]) -> None:
    """For the terminal, or in one format, ready to paste."""
    if len(formats) > 1 or formats == ["figures"]:
        raise InputError("A table of your own is printed in one format: md, tex, html or csv.")
    if formats == ["html"]:
        print(html.page("Results", tables), end="")
    for table in [] if formats == ["html"] else tables:
        if formats == ["csv"]:
            print(to_csv([{"table": table.title} | dict(zip(table.header, row, strict=True)) for row in table.rows]))
        elif formats:
            print(RENDERERS[formats[0]].render(table))
        else:
            show(table)


def flat_rows(records: Iterable[Record]) -> list[dict[str, Any]]:
    """A row a record, with the key that names its file."""
    plain = ("dataset", "protocol", "model", "method", "defense", "seed", "poison_seed", "family", "control")
    scores = ("accuracy", "balanced_accuracy", "peak_accuracy", "train_seconds", "hardware")
    rows = []
    for record in in_order(records):
        poison = record.get("poison") or {}
        seconds = craft_seconds(poison) if poison else None
        rows.append(
            {key: record.get(key) for key in (*plain, *scores)}
            | {key: poison.get(key) for key in ("linf", "l2", "psnr", "ssim")}
            | {"craft_seconds": seconds, "cut_down": bool(record["cut_down"]), "key": record["key"]}
            | {"fingerprint": record["revisions"]["dataset"], "error": record.get("error")}
            | record.get("metrics", {})
        )
    return rows


def _figures(workspace: Workspace, found: list[Board], check: bool) -> Iterator[tuple[str, bool]]:
    """Another matplotlib draws other bytes, so a figure is stale when its data differ from those in the index."""
    folder, wanted = workspace.root / "figures", dict[str, Plot]()
    for board in found:
        stem = slug("_".join(board.first[key] for key in ("dataset", "protocol", "model"))).replace(".", "-")
        stem += f"_{digest(board.fingerprint, board.first['revisions']['protocol'], board.title)[:4]}"
        wanted |= {f"{stem}_{plot.name}": plot for plot in plots(board)}
    drawn = (read_json(folder / "index.json") or {}).get("figures", {})
    hashes = {name: digest(VERSION, plot.rows) for name, plot in wanted.items()}
    for name in {**hashes, **{name: None for name in drawn if name == slug(name) and "." not in name}}:
        files = [folder / f"{name}.{kind}" for kind in ("png", "pdf")]
        stale = drawn.get(name) != hashes.get(name) or not all(file.exists() for file in files)
        if stale and not check and name in wanted:
            import pandas as pd

            save_figure(partial(wanted[name].draw, pd.DataFrame(wanted[name].rows)), folder / name)
        elif stale and not check:
            for file in files:
                file.unlink(missing_ok=True)
        yield f"figures/{name}.png", stale
    if not check and hashes != drawn:
        write_json(folder / "index.json", {"figures": hashes})
