"""The tables of a board whose victims have several tasks, and so several metrics."""

from bench.records import Record
from bench.reports.board import Board
from bench.reports.table import Table, cell_text, seeds_note, spread


def metric_tables(board: Board, *, full: bool = False) -> list[Table]:
    """The metrics, their gaps to each control and, with `full`, the further ones. None for a plain board."""
    cells = [
        (method, defense) for defense in board.families for method in board.rows if (method, defense) in board.cells
    ]

    def table(field: str, title: str, notes: list[str]) -> Table:
        names = _names(board, field)
        rows = [
            [defense, board.name(method)]
            + [
                cell_text([r.get(field, {}).get(name) for r in board.cells[method, defense]], board.seeds)
                for name in names
            ]
            for method, defense in cells
        ]
        return Table(title, ["defense", "method", *(name.replace("_", " ") for name in names)], rows, notes, names=2)

    if not (names := _names(board, "metrics")):
        return []
    lead = f"On clean test data (%) after the last epoch; {seeds_note(board.seeds)}. Lower is better protection."
    tables = [table("metrics", board.title, [lead, *board.notes()])]
    controls = [method for method, rows in board.rows.items() if rows[0]["control"]]
    gaps = [
        [defense, board.name(method), control]
        + [
            spread(_gaps(board.cells[method, defense], board.cells[control, defense], name), signed=True)
            for name in names
        ]
        for method, defense in cells
        for control in controls
        if method not in controls and (control, defense) in board.cells
    ]
    if gaps:
        note = "Points above the control, paired by seed. Below 0 is protection."
        tables.append(
            Table(f"Gaps: {board.title}", [*tables[0].header[:2], "to", *tables[0].header[2:]], gaps, [note], 3)
        )
    if full and _names(board, "further_metrics"):
        notes = list(dict.fromkeys(note for record in board.records for note in record.get("further_notes", ())))
        tables.append(table("further_metrics", f"Further scores: {board.title}", notes))
    return tables


def _names(board: Board, field: str) -> list[str]:
    return list(dict.fromkeys(name for record in board.records for name in record.get(field, ())))


def _gaps(records: list[Record], controls: list[Record], name: str) -> list[float]:
    mine, theirs = (
        {(r["seed"], r["poison_seed"]): r["metrics"][name] for r in some if name in r.get("metrics", ())}
        for some in (records, controls)
    )
    return [value - theirs[seeds] for seeds, value in mine.items() if seeds in theirs]
