"""Ranks a board's methods by their worst case, and its defenses by theirs."""

import json
import math
from collections.abc import Iterable

from bench.records import FAMILIES, PARTIAL, Record
from bench.reports.board import CRITERIA, Board
from bench.reports.table import MISSING, Table, deviation, mean, seeds_note, spread

NEAR = "≈"
OVERALL = "any defense"


def ranking_tables(board: Board) -> list[Table]:
    tables = (_methods(board), _defenses(board), _partial(board))
    return [table for table in tables if table.rows]


def shared(have: Iterable[Iterable[str]]) -> set[str]:
    """The set to compare on: of those that someone has, the one that covers most cells of two or more."""
    sets = [frozenset(one) for one in have]

    def coverage(candidate: frozenset[str]) -> tuple[bool, int, int, list[str]]:
        count = sum(candidate <= other for other in sets)
        return count > 1, count * len(candidate), count, sorted(candidate)

    return set(max(filter(None, set(sets)), key=coverage, default=()))


def within_noise(first: list[float], second: list[float]) -> bool:
    """Whether Welch's test at 5% fails to tell two cells apart. With one seed nothing can be said."""
    if min(len(first), len(second)) < 2:
        return False
    from scipy.special import stdtrit

    a, b = (deviation(values) ** 2 / len(values) for values in (first, second))
    if not a + b:
        return mean(first) == mean(second)
    freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    return bool(abs(mean(first) - mean(second)) <= stdtrit(freedom, 0.975) * math.sqrt(a + b))


def _methods(board: Board) -> Table:
    groups = {family: [d for d, its in board.families.items() if its == family] for family in FAMILIES[:-1]}
    groups = {family: defenses for family, defenses in groups.items() if defenses}
    tried = list(groups)
    if len(groups) > 1:
        groups[OVERALL] = [defense for defenses in groups.values() for defense in defenses]
    texts: dict[str, dict[str, str]] = {method: {} for method in board.ranked}
    ranks: dict[str, list[float]] = {method: [] for method in board.ranked}
    notes = [f"Each method's worst {board.measure.replace('_', ' ')} (%) in a family of defenses, and its rank there."]
    compared: list[str] = []
    for family, defenses in groups.items():
        have = {method: {d for d in defenses if board.values(method, d)} for method in board.ranked}
        columns = compared if family == OVERALL else sorted(shared(have.values()), key=defenses.index)
        compared = [*compared, *columns]
        worst = {
            method: max((board.values(method, defense) for defense in columns), key=board.badness)
            for method in board.ranked
            if columns and have[method].issuperset(columns)
        }
        order = sorted(worst, key=lambda method: board.badness(worst[method]))
        for method, above in zip(order, [None, *order], strict=False):
            rank = 1 + sum(board.badness(values) < board.badness(worst[method]) for values in worst.values())
            near = above is not None and within_noise(worst[method], worst[above])
            texts[method][family] = f"{spread(worst[method])} (#{rank}{f' {NEAR}' * near})"
        for method in board.ranked:
            ranks[method].append(order.index(method) if method in order else math.inf)
        if columns and family != OVERALL:
            notes.append(f"{family.capitalize()}: {', '.join(columns)}.")
    rows = [
        [board.name(method), *(texts[method].get(family, MISSING) for family in groups)]
        for method in sorted(board.ranked, key=ranks.__getitem__)
    ]
    notes[0] += f" {CRITERIA[board.criterion]}"
    notes += ["A method that lacks one of a family's columns is not ranked in it."] * any(
        MISSING in row for row in rows
    )
    if board.seeds == 1:
        notes.append("With one seed, a difference of a few points may be seed noise.")
    else:
        notes.append(f"{NEAR}: within seed noise of the rank above, by Welch's test at 5%.")
    if untried := [family for family in FAMILIES[:-1] if family not in tried]:
        notes.append(f"Not tried: {', '.join(untried)}.")
    return Table(
        f"Methods by worst case: {board.title}", ["method", *groups], rows * bool(groups and len(rows) > 1), notes
    )


def _defenses(board: Board) -> Table:
    defenses = [defense for defense, family in board.families.items() if family != PARTIAL]
    have = {defense: {m for m in board.ranked if board.values(m, defense)} for defense in defenses}
    methods, base = sorted(shared(have.values())), board.first["base"]
    worst = {
        defense: min(methods, key=lambda method: mean(board.values(method, defense)))
        for defense in defenses
        if methods and have[defense].issuperset(methods)
    }
    rows = []
    for defense in sorted(worst, key=lambda defense: -mean(board.values(worst[defense], defense))):
        clean, plain = board.values("clean", defense), board.values("clean", base)
        cost = spread([mean(plain) - mean(clean)], signed=True) if clean and plain else MISSING
        lowest = spread(board.values(worst[defense], defense))
        rows.append([defense, board.name(worst[defense]), lowest, spread(clean), cost])
    notes = [
        f"Each defense's lowest {board.measure.replace('_', ' ')} (%) over {', '.join(methods)}; higher is better.",
        f"cost: the points that it loses on clean data, against {base}.",
    ]
    header = ["defense", "hardest method", "worst case", "on clean data", "cost"]
    return Table(f"Defenses by worst case: {board.title}", header, rows * (len(rows) > 1), notes, names=2)


def _partial(board: Board) -> Table:
    """Each partial cell against the control that has the same parameters and the same seed."""
    records = [r for r in board.records if r["family"] == PARTIAL and r["accuracy"] is not None]
    controls, gains = {}, dict[tuple[str, str], list[float]]()
    for record in sorted(records, key=lambda record: not _layers(record)[1]):
        setting, is_control = _layers(record)
        if is_control:
            controls[setting, record["seed"]] = record["accuracy"]
        elif (setting, record["seed"]) in controls and record["method"] != "clean":
            gain = record["accuracy"] - controls[setting, record["seed"]]
            gains.setdefault((record["method"], record["defense"]), []).append(gain)
    methods, defenses = (list(dict.fromkeys(key[side] for key in gains)) for side in (0, 1))
    rows = [[board.name(m), *(spread(gains.get((m, d), []), signed=True) for d in defenses)] for m in methods]
    note = (
        f"Points over the control, which trains on the clean part alone; {seeds_note(board.seeds)}. "
        "At 0, the protected images taught nothing. These cells are in no worst case."
    )
    return Table(f"Partial protection: {board.title}", ["method", *defenses], rows, [note])


def _layers(record: Record) -> tuple[str, bool]:
    layers = [dict(params) for layer in record["parameters"]["defense"] for params in layer.values()]
    is_control = [layer.pop("control", False) for layer in layers]
    return json.dumps(layers), any(is_control)
