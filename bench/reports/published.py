"""Our results beside published ones. The published figures are data of their own, and enter no board."""

import csv
from collections import defaultdict
from pathlib import Path

from bench.reports.board import Board
from bench.reports.table import MISSING, Table, mean, seeds_note, spread

# Each source, the protocol of ours that follows its recipe, and that recipe.
SOURCES = {
    "pil": ("the PIL paper (Perturbation-Induced Linearization)", "paper", "100 epochs, batch 512"),
    "apbench": ("APBench's leaderboard (Qin et al., lafeat/apbench)", "apbench", "200 epochs, batch 256, not shuffled"),
}
USUAL_MODEL = "resnet18"
# Beside another model's figures, only the order of the methods means anything.
FEWEST_TO_ORDER = 3


def read_published() -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_name("published.csv").read_text(encoding="utf-8").splitlines()))


def comparison_tables(boards: list[Board]) -> list[Table]:
    published, tables = read_published(), []
    # For each method, how far its accuracy is from a published one, by whether the recipe was the same.
    differences: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for board in boards:
        for source, (name, protocol, recipe) in SOURCES.items():
            theirs = [row for row in published if (row["source"], row["dataset"]) == (source, board.first["dataset"])]
            model = board.first["model"] if any(row["model"] == board.first["model"] for row in theirs) else USUAL_MODEL
            pairs = [
                (row, values)
                for row in theirs
                if row["model"] == model and (values := board.values(row["method"], row["defense"], "accuracy"))
            ]
            same = (board.first["protocol"], board.first["model"]) == (protocol, model)
            if model != board.first["model"] and len({row["method"] for row, _ in pairs}) < FEWEST_TO_ORDER:
                continue
            rows = []
            for row, values in pairs:
                difference = mean(values) - float(row["accuracy"])
                differences[row["method"], same].append(abs(difference))
                names = [board.name(row["method"]), row["defense"], row["table"]]
                rows.append([*names, spread(values), row["accuracy"], spread([difference], signed=True)])
            notes = [
                f"Ours: protocol {board.first['protocol']}, {board.first['model']}; {seeds_note(board.seeds)}. "
                f"Theirs: {model}, {recipe}." + " The recipes differ, so compare orders and not values." * (not same),
                *_correlations(pairs),
            ]
            header = ["method", "defense", "from", "ours", "theirs", "difference"]
            tables += [Table(f"{board.title}, beside {name}", header, rows, notes, names=3)] * bool(rows)
    methods = {method for board in boards if "metrics" not in board.first for method in board.rows}
    methods |= {row["method"] for row in published if "[" not in row["method"]}
    has_figure = {row["method"] for row in published}
    rows = [[method, *_status(method, method in has_figure, differences)] for method in sorted(methods - {"random"})]
    note = "A method is checked once it has been run here under the recipe and the model of a published accuracy."
    return [Table("Methods", ["method", "status", "mean distance (points)"], rows, [note], names=2), *tables]


def _status(method: str, has_figure: bool, differences: dict[tuple[str, bool], list[float]]) -> list[str]:
    if distances := differences.get((method, True)):
        return [f"checked on {len(distances)} cells", f"{mean(distances):.1f}"]
    reason = "run only under another recipe" if (method, False) in differences else "not run"
    return [f"not yet: {reason if has_figure else 'no published figure is on file'}", MISSING]


def _correlations(pairs: list[tuple[dict[str, str], list[float]]]) -> list[str]:
    from scipy.stats import spearmanr

    groups: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row, values in pairs:
        for group in ("all cells", row["defense"]) if row["method"] != "clean" else ():
            groups[group].append((mean(values), float(row["accuracy"])))
    found = [
        f"{group} {spearmanr(*zip(*points, strict=True)).statistic:.2f} (n={len(points)})"
        for group, points in groups.items()
        if all(len(set(side)) > 2 for side in zip(*points, strict=True))
    ]
    return [f"Spearman's rank correlation, without the clean row: {'; '.join(found)}."] * bool(found)
