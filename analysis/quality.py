from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from bench.grid import Cell, Grid
from bench.images.analysis import ImageAnalysis
from bench.images.defended import open_poison
from bench.images.picture import draw_examples, examples
from bench.job import Job
from bench.study import Probe, Rows, Summary
from bench.tasks import Poison

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FILE = "examples.npy"


class Quality(ImageAnalysis):
    """How visible a poison is: PSNR, SSIM and norms, and a picture of its perturbations.

    The PIL paper's Table 18 and Figures 7 to 16.
    """

    name = "quality"
    trains = False
    # In the picture: the first image of so many classes.
    examples: Annotated[int, Field(ge=1, le=32)] = 8

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        if cell.method.label != "clean":
            yield self.probe(self.distances, cell.poison)

    def distances(self, poison: Poison, job: Job) -> Rows:
        clean, (artifact,) = poison.data.train, job.inputs
        np.save(job.folder / FILE, examples(clean, open_poison(clean, artifact), self.examples))
        return [{name: artifact.meta[name] for name in ("psnr", "ssim", "linf", "l2", "ssim_images")}]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        note = (
            "On the stored bytes. psnr (dB) and l2 are means over all images, linf is the largest change in "
            f"levels of 255, and ssim is the mean over {rows.ssim_images.iloc[0]:,} evenly spaced images."
        )
        return [
            Summary("distances", "Image quality", rows, ["method"], {"psnr": 2, "ssim": 3, "linf": 0, "l2": 3}, [note])
        ]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        firsts = rows.drop_duplicates("method")[["method", "folder"]].itertuples(index=False)
        draw_examples(figure, {method: np.load(folder / FILE) for method, folder in firsts})
