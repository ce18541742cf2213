"""A board: the records of one dataset, protocol and model, and its table of methods by defenses."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from bench.errors import unknown
from bench.records import FAMILIES, PARTIAL, Record, craft_seconds
from bench.reports.table import MISSING, Place, Table, cell_text, mean, seeds_note
from bench.specs import format_budget, format_value, natural

CUT, BEYOND = "†", "‡"
CRITERIA = {"chance": "Closer to chance is better protection.", "lowest": "Lower is better protection."}
# The field's budget is 8/255 in L∞, which is 30.07 dB at worst. Other people's truncated files reach 9 levels.
USUAL_LEVELS, USUAL_PSNR, SPARSE_LEVELS = 9, 30.0, 64


class Board:
    """Methods and defenses are in the order first met. A record without an accuracy is of a failed cell."""

    def __init__(self, records: list[Record], criterion: str = "chance") -> None:
        if criterion not in CRITERIA:
            raise unknown("criterion", criterion, CRITERIA)
        self.records, self.criterion, self.first = records, criterion, records[0]
        self.fingerprint: str = self.first["revisions"]["dataset"]
        self.cells: dict[tuple[str, str], list[Record]] = defaultdict(list)
        self.rows: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self.cells[record["method"], record["defense"]].append(record)
            self.rows[record["method"]].append(record)
        self.families = {record["defense"]: record["family"] for record in records}
        done = [record for record in records if record["accuracy"] is not None]
        self.chance: float = done[0]["chance"] if done else 0
        self.seeds = Counter(map(len, self.cells.values())).most_common(1)[0][0]
        uneven = any(abs(r.get("balanced_accuracy", r["accuracy"]) - r["accuracy"]) > 0.01 for r in done)
        self.measure = "balanced_accuracy" if uneven and criterion == "chance" else "accuracy"
        self.title = f"{dataset_name(self.first)}, protocol {self.first['protocol']}, {self.first['model']}"

    def values(self, method: str, defense: str, key: str | None = None) -> list[float]:
        records = self.cells.get((method, defense), ())
        return [record[key or self.measure] for record in records if record["accuracy"] is not None]

    def badness(self, values: list[float]) -> float:
        """Of a method's result: lower protects better."""
        return abs(mean(values) - self.chance) if self.criterion == "chance" else mean(values)

    @cached_property
    def poisons(self) -> dict[str, list[Record]]:
        """The measurements of each method's poisons. A purified set is not one."""
        return {
            method: list(
                {r["poison"]["key"]: r["poison"] for r in rows if r.get("poison") and not r["purified"]}.values()
            )
            for method, rows in self.rows.items()
        }

    @cached_property
    def ranked(self) -> list[str]:
        """The methods that compete: no control, and none beyond the usual budgets."""
        return [m for m, rows in self.rows.items() if not rows[0]["control"] and not any(map(_beyond, self.poisons[m]))]

    def name(self, method: str) -> str:
        beyond, cut = any(map(_beyond, self.poisons[method])), any(r["cut_down"] for r in self.rows[method])
        return method + f" {CUT}" * cut + f" {BEYOND}" * beyond

    def notes(self) -> list[str]:
        """All that the records say of themselves."""
        notes = [remark for record in self.records for remark in record["remarks"]]
        for method, rows in self.rows.items():
            notes += cut_note(self.name(method), max(rows, key=lambda record: bool(record["cut_down"])))
            notes += [f"{method}: {note}" for poison in self.poisons[method] for note in poison["notes"]]
            notes += [f"{method} with {r['defense']}: {note}" for r in rows for note in r.get("notes", ())]
        return list(dict.fromkeys(notes))


def dataset_name(record: Record) -> str:
    return f"{record['dataset']} ({record['revisions']['dataset'][:8]})"


def in_order(records: Iterable[Record]) -> list[Record]:
    """As pages show them, whatever the order in which they were made."""

    def place(record: Record) -> tuple[object, ...]:
        board = record["dataset"], record["protocol"], record["model"], record["revisions"]["dataset"]
        return (
            board,
            not record["control"],
            natural(record["method"]),
            column_place(record),
            record["seed"],
            record["key"],
        )

    return sorted(records, key=place)


def boards(records: Iterable[Record], criterion: str = "chance") -> list[Board]:
    groups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        groups[record["revisions"]["dataset"], record["revisions"]["protocol"], record["model"]].append(record)
    return [Board(group, criterion) for group in groups.values()]


def page_boards(records: Iterable[Record], criterion: str = "chance") -> list[Board]:
    """As pages show them: the fullest dataset and board first, with columns by family."""
    found, sizes = boards(in_order(records), criterion), Counter[str]()
    for board in found:
        sizes[board.fingerprint] += len(board.cells)
        places = {record["defense"]: record for record in board.records}
        board.families = dict(sorted(board.families.items(), key=lambda pair: column_place(places[pair[0]])))
    return sorted(found, key=lambda board: (-sizes[board.fingerprint], board.fingerprint, -len(board.cells)))


def accuracy_table(board: Board, *, full: bool = False) -> Table:
    """With `full`, the best two of each column are marked, and each poison's budget and cost are shown."""
    methods, defenses = list(board.rows), list(board.families)
    if full:
        methods.sort(key=lambda method: not board.rows[method][0]["control"] and 1 + (method not in board.ranked))
    facts = ["budget", "PSNR (dB)", "SSIM", "crafting (s)"] if full else ["PSNR (dB)"]
    rows = [
        [
            board.name(method),
            *(cell_text([r["accuracy"] for r in board.cells.get((method, d), ())], board.seeds) for d in defenses),
            *map(_facts(board.poisons[method]).__getitem__, facts),
        ]
        for method in methods
    ]
    marks: dict[Place, int] = {}
    heat: dict[Place, float] = {}
    for column, defense in enumerate(defenses if full else (), 1):
        scores = {row: v for row, method in enumerate(methods) if (v := board.values(method, defense))}
        heat |= {(row, column): min(1, abs(mean(v) - board.chance) / (100 - board.chance)) for row, v in scores.items()}
        rivals = sorted((board.badness(v), row) for row, v in scores.items() if methods[row] in board.ranked)
        if len(rivals) > 1 and board.families[defense] != PARTIAL:
            marks |= {(row, column): place for place, (_, row) in enumerate(rivals[:2], 1)}
    lead = f"Clean test accuracy (%) after the last epoch; {seeds_note(board.seeds)}. {CRITERIA[board.criterion]}"
    notes = [lead + " The best method of a column is bold, and the next italic." * bool(marks)]
    if board.measure != "accuracy" and full:
        notes.append("The classes are uneven, so methods are marked and ranked on their balanced accuracy.")
    if any(row[0].endswith(BEYOND) for row in rows):
        notes.append(f"{BEYOND} is beyond the usual budgets (8/255 in L∞, or its 30 dB in L2), and is not ranked.")
    if full and (machines := sorted({p["hardware"] for each in board.poisons.values() for p in each if p["psnr"]})):
        busy = any(poison.get("contended") for each in board.poisons.values() for poison in each)
        shared = " Other processes took cores meanwhile, so the times are rough." * busy
        notes.append(f"Crafting includes the surrogate, and was on: {'; '.join(machines)}.{shared}")
    return Table(board.title, ["method", *defenses, *facts], rows, notes + board.notes(), marks=marks, heat=heat)


def mean_craft_seconds(poisons: list[Record]) -> float:
    return mean([craft_seconds(poison) for poison in poisons])


def cut_note(name: str, record: Record) -> list[str]:
    used = record["parameters"]["method"]
    changes = [
        f"{key}={format_value(used[key])}" + f" ({format_value(was)})" * (was is not None)
        for key, was in record["cut_down"].items()
    ]
    return [f"{name} is cut down from its published settings (in brackets): {', '.join(changes)}."] * bool(changes)


def _facts(poisons: list[Record]) -> dict[str, str]:
    poisons = [poison for poison in poisons if poison.get("psnr") is not None]
    if not poisons:
        return defaultdict(lambda: MISSING)
    norm, radius = (poisons[0]["budget"][key] for key in ("norm", "radius"))
    return {
        "budget": "none" if (norm, radius) == ("linf", 1) else format_budget(norm, radius),
        "PSNR (dB)": f"{mean([poison['psnr'] for poison in poisons]):.1f}",
        "SSIM": f"{mean([poison['ssim'] for poison in poisons]):.3f}",
        "crafting (s)": f"{mean_craft_seconds(poisons):.1f}",
    }


def _beyond(poison: Record) -> bool:
    if poison.get("psnr") is None:
        return False
    norm, radius = poison["budget"]["norm"], poison["budget"]["radius"]
    if norm == "linf" and poison["linf"] <= USUAL_LEVELS:
        return False
    # An imported poison declares no budget, and may well keep one in L2.
    spread_out = norm == "l2" or (radius == 1 and norm == "linf" and poison["linf"] <= SPARSE_LEVELS)
    return not (spread_out and poison["psnr"] >= USUAL_PSNR)


def column_place(record: Record) -> tuple[object, ...]:
    """The undefended first, then by family, and within a sweep by value, though a default is in no label."""
    layers = [next(iter(layer.items())) for layer in record["parameters"]["defense"]]
    names = [name for name, _ in layers if name in record["defense"]]
    values = [value for _, params in layers for value in params.values() if isinstance(value, int | float)]
    defended = record["defense"] != "none", record["defense"] != record["base"]
    return defended, FAMILIES.index(record["family"]), len(layers), names, values, natural(record["defense"])
