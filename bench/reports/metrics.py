"""The tables of a board whose victims have several tasks, and so several metrics."""

from bench.records import Record
from bench.reports.board import Board
from bench.reports.table import Table, cell_text, seeds_note, spread


def metric_tables(board: Board, *, full: bool = False) -> list[Table]:
    """The metrics, their gaps to each control and, with `full`, the further ones. None for a plain board."""
    cells = [
        (method, defense) for defense in board.families for method in board.rows if (method, defense) in board.cells
    ]

    def text(field: str, name: str, method: str, defense: str) -> str:
        return cell_text([r.get(field, {}).get(name) for r in board.cells.get((method, defense), ())], board.seeds)

    if not (names := _names(board, "metrics")):
        return []
    lead = f"On clean test data (%) after the last epoch; {seeds_note(board.seeds)}. Lower is better protection."
    headings = [name.replace("_", " ") for name in names]
    rows = [[d, board.name(m), *(text("metrics", name, m, d) for name in names)] for m, d in cells]
    tables = [Table(board.title, ["defense", "method", *headings], rows, [lead, *board.notes()], names=2)]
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
        tables.append(Table(f"Gaps: {board.title}", ["defense", "method", "to", *headings], gaps, [note], names=3))
    if full and (further := _names(board, "further_metrics")):
        # A row a score: there are too many, and their names too long, for the width of a page.
        rows = [
            [defense, name.replace("_", " "), *(text("further_metrics", name, m, defense) for m in board.rows)]
            for defense in board.families
            for name in further
        ]
        notes = list(dict.fromkeys(note for record in board.records for note in record.get("further_notes", ())))
        header = ["defense", "score", *map(board.name, board.rows)]
        tables.append(Table(f"Further scores: {board.title}", header, rows, notes, names=2))
    return tables


def _names(board: Board, field: str) -> list[str]:
    return list(dict.fromkeys(name for record in board.records for name in record.get(field, ())))


def _gaps(records: list[Record], controls: list[Record], name: str) -> list[float]:
    mine, theirs = (
        {(r["seed"], r["poison_seed"]): r["metrics"][name] for r in some if name in r.get("metrics", ())}
        for some in (records, controls)
    )
    return [value - theirs[seeds] for seeds, value in mine.items() if seeds in theirs]
