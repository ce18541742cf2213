from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bench.grid import Cell, Grid
from bench.images.analysis import ImageAnalysis
from bench.job import Job
from bench.meter import COUNTED
from bench.reports.figures import bars, panels
from bench.study import Probe, Rows, Summary
from bench.tasks import Poison

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Runtime(ImageAnalysis):
    """What crafting costs: seconds, passes through the surrogate and peak memory.

    The PIL paper's Table 5. It reads what was measured when each poison was made, so it crafts nothing twice.
    Training a surrogate always counts, even where it was shared.
    """

    name = "runtime"
    trains = False

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        if cell.method.label != "clean":
            surrogate = cell.poison.surrogate.name if cell.poison.surrogate else None
            yield self.probe(self.cost, cell.poison, cell.poison, *cell.poison.needs(), surrogate=surrogate)

    def cost(self, poison: Poison, job: Job) -> Rows:
        parts = [artifact.meta for artifact in job.inputs]
        total = {name: sum(part[name] for part in parts) for name in ("seconds", *COUNTED)}
        return [
            {
                "seconds": total["seconds"] - total["warm_up_seconds"],
                "warm_up_seconds": total["warm_up_seconds"],
                "forward_millions": total["forward_passes"] / 1e6,
                "backward_millions": total["backward_passes"] / 1e6,
                "peak_megabytes": max(part["peak_megabytes"] for part in parts),
                "hardware": " and ".join(sorted({part["hardware"] for part in parts})),
                "contended": any(part["contended"] for part in parts),
            }
        ]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        values = {
            "seconds": 1,
            "warm_up_seconds": 1,
            "forward_millions": 2,
            "backward_millions": 2,
            "peak_megabytes": 0,
        }
        notes = [
            "Seconds include the surrogate and the check of the poison, but not a GPU's warm-up and compilation.",
            "Passes are of one image through the method's network. Memory is the GPU's, or on a CPU the process's.",
        ]
        if not _comparable(rows):
            notes.append(
                "These seconds cannot be compared: the poisons were made on different hardware, or while other "
                "processes took the cores. Pass --force on a quiet machine."
            )
        return [Summary("cost", "Crafting cost", rows, ["method", "surrogate", "hardware"], values, notes)]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        seconds, passes = panels(figure, 2, width=2.6, height=1.2 + 0.3 * rows.method.nunique())
        title = rows.hardware.iloc[0] if _comparable(rows) else "Not comparable: see the table"
        own = "Each through its own network"
        bars(seconds, rows, "seconds", "method", xlabel="Seconds", ylabel="", title=title)
        bars(passes, rows, "backward_millions", "method", xlabel="Backward passes (millions)", ylabel="", title=own)


def _comparable(rows: DataFrame) -> bool:
    return rows.hardware.nunique() == 1 and not rows.contended.any()
