from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bench.grid import Cell, Grid
from bench.images import ImageData
from bench.images.analysis import ImageAnalysis
from bench.job import Job
from bench.reports.figures import lines, one_legend, panels
from bench.study import Probe, Rows, Summary
from bench.tasks import Victim

from ._ratios import Ratios

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def worth(ratios: np.ndarray, mixed: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The further share of the set that, clean, would take the control to the mix's accuracy.

    `ratios` ascend from 0 to 1. The control's curve is made monotone and read by linear interpolation.
    """
    shares, curve = 1 - ratios[::-1], np.maximum.accumulate(control[::-1])
    return np.interp(mixed, curve, shares) - (1 - ratios)


class PartialProtection(ImageAnalysis):
    """Accuracy as the protected share grows, beside the clean part alone, and what the protected part is worth.

    The PIL paper's section 6, Figures 3 and 4, and Table 15.
    """

    name = "partial"
    ratios: Ratios = (0.25, 0.5, 0.75, 0.9)

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        if cell.method.label == "clean":
            return
        clean = grid.cell(grid.clean, cell.defense, cell.model, cell.seed)
        yield self.probe(self.score, clean.victim, ratio=0.0, victim="mixed")
        for ratio in self.ratios:
            for name in ("mixed", "control"):
                part = self.with_defense(cell, grid, "partial", ratio=ratio, control=name == "control")
                yield self.probe(self.score, part.victim, ratio=ratio, victim=name)
        yield self.probe(self.score, cell.victim, ratio=1.0, victim="mixed")

    def passes(self, function: str, data: ImageData) -> float:
        return 0

    def score(self, victim: Victim, job: Job) -> Rows:
        return [{name: job.inputs[0].meta["scores"][name] for name in ("accuracy", "chance")}]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        notes = [
            "Clean test accuracy (%). The control trains on the clean part alone; with none, it is chance.",
            "worth: the further clean images, in percent of the set, that would give the control the same accuracy.",
            "It is read off the control's own curve, so it is no finer than the ratios.",
        ]
        values = dict.fromkeys(["accuracy", "control", "gain", "worth"], 1)
        return [Summary("ratios", "Partial protection", _curves(rows), ["method", "ratio"], values, notes)]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        curves, (accuracy, value) = _curves(rows), panels(figure, 2)
        xlabel, control = "Protected share of the training set", curves.groupby("ratio").control.mean()
        accuracy.plot(control.index, control, color="0.15", marker=".", zorder=3, label="clean part alone")
        lines(accuracy, curves, "ratio", "accuracy", xlabel=xlabel, ylabel="Clean test accuracy (%)")
        lines(value, curves, "ratio", "worth", xlabel=xlabel, ylabel="Worth (% of the set, if clean)")
        one_legend(figure)


def _curves(rows: DataFrame) -> DataFrame:
    import pandas as pd

    curves = []
    for _, group in rows.groupby(["method", "seed"], sort=False):
        mixed = group[group.victim == "mixed"]
        ratios, accuracy = mixed.ratio.to_numpy(), mixed.accuracy.to_numpy()
        control = np.array([accuracy[0], *group[group.victim == "control"].accuracy, mixed.chance.iloc[0]])
        gained = np.where(ratios > 0, 100 * worth(ratios, accuracy, control), 0)
        curves.append(mixed.assign(control=control, gain=accuracy - control, worth=gained))
    return pd.concat(curves)
