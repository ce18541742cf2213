"""A board's figures. Each is a function of a few plain rows, so that a hash of those says if it is stale."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from bench.records import PARTIAL
from bench.reports.board import Board, mean_craft_seconds
from bench.reports.figures import lines, one_legend, palette, panels
from bench.reports.table import mean

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Raised when the same rows would be drawn otherwise.
VERSION = 2
ACCURACY = "Clean test accuracy (%)"
# With more methods than this, lines cannot be told apart.
MOST_METHODS = 40


@dataclass(frozen=True)
class Plot:
    name: str
    rows: list[dict[str, Any]]
    draw: Callable[[DataFrame, Figure], None]


def plots(board: Board) -> Iterator[Plot]:
    done = [record for record in board.records if record["accuracy"] is not None and "metrics" not in record]
    if not done or len(board.rows) > MOST_METHODS:
        return
    base = board.first["base"]
    methods = sorted(board.rows, key=lambda m: (not board.rows[m][0]["control"], m not in board.ranked))
    # Colours are dealt in this order, and so agree between figures.
    done.sort(key=lambda record: methods.index(record["method"]))
    cells = [
        {"method": board.name(method), "defense": defense, "accuracy": mean(values), "chance": board.chance}
        for method in methods
        for defense, family in board.families.items()
        if family != PARTIAL and (values := board.values(method, defense, "accuracy"))
    ]
    yield from [Plot("heat-map", cells, _heat_map)] * bool(cells)
    plain = [record for record in done if record["defense"] == base]
    curves = [
        {"method": board.name(record["method"]), "epoch": epoch, "accuracy": accuracy}
        for record in plain
        for epoch, accuracy in enumerate(record["curve"], 1)
    ]
    yield from [Plot("learning-curves", curves, partial(_lines, "epoch", f"Epoch, with {base}"))] * bool(curves)
    costs = [
        {"method": board.name(m), "seconds": max(0.01, mean_craft_seconds(board.poisons[m])), "accuracy": mean(values)}
        for m in methods
        if m != "clean" and board.poisons[m] and (values := board.values(m, base, "accuracy"))
    ]
    yield from [Plot("crafting-time", costs, partial(_costs, board.chance))] * (len(costs) > 1)

    sweeps = {"jpeg": ("quality", 1, "JPEG quality"), "adversarial": ("eps", 255, "ε of adversarial training (levels)")}
    for name, (key, unit, label) in sweeps.items():
        rows = [
            {
                "method": board.name(record["method"]),
                key: round(unit * layer[name][key], 2),
                "accuracy": record["accuracy"],
            }
            for record in done
            for layer in record["parameters"]["defense"]
            if name in layer and _only_sets(record["defense"], name, key)
        ]
        yield from [Plot(f"{name}-{key}", rows, partial(_lines, key, label))] * (len({row[key] for row in rows}) > 1)
    budgets = [
        {"method": name, "eps": round(255 * eps, 2), "accuracy": record["accuracy"]}
        for record in plain
        if (eps := record["parameters"]["method"].get("eps"))
        and _only_sets(record["method"], name := record["method"].partition("[")[0], "eps")
    ]
    swept = len({(row["method"], row["eps"]) for row in budgets}) > len({row["method"] for row in budgets})
    yield from [Plot("method-eps", budgets, partial(_lines, "eps", "ε of the poison (levels)"))] * swept


def _only_sets(label: str, name: str, key: str) -> bool:
    return label == name or (label.startswith(f"{name}[{key}=") and not {",", "+"} & set(label))


def _heat_map(rows: DataFrame, figure: Figure) -> None:
    import seaborn as sns

    table = rows.pivot_table("accuracy", "method", "defense", sort=False)
    (axes,) = panels(figure, 1, width=1.2 + 0.62 * table.shape[1], height=max(2.4, 1.3 + 0.27 * table.shape[0]))
    scale = {"vmin": 0, "vmax": 100, "cmap": "Blues", "cbar_kws": {"label": ACCURACY}}
    sns.heatmap(table, annot=True, fmt=".1f", linewidths=0.5, xticklabels=True, yticklabels=True, ax=axes, **scale)
    axes.set(xlabel="", ylabel="")
    axes.grid(False)
    axes.tick_params("y", labelrotation=0)
    axes.set_xticks(axes.get_xticks(), table.columns, rotation=35, ha="right")


def _lines(x: str, label: str, rows: DataFrame, figure: Figure) -> None:
    (axes,) = panels(figure, 1, width=4.2, height=max(3.2, 0.23 * rows.method.nunique()))
    lines(axes, rows, x, "accuracy", xlabel=label, ylabel=ACCURACY)
    if rows[x].nunique() <= 12:
        axes.set_xticks(sorted(rows[x].unique()))
    one_legend(figure)


def _costs(chance: float, rows: DataFrame, figure: Figure) -> None:
    import seaborn as sns

    (axes,) = panels(figure, 1, width=4.2, height=max(3.2, 0.23 * len(rows)))
    colours = palette(rows.method)
    sns.scatterplot(rows, x="seconds", y="accuracy", hue="method", style="method", palette=colours, s=70, ax=axes)
    axes.axhline(chance, color="0.4", linewidth=0.8, linestyle="--", label="chance")
    axes.legend()
    axes.set(xscale="log", xlabel="Crafting time (s)", ylabel=ACCURACY)
    one_legend(figure)
