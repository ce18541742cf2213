from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from bench.grid import Cell, Grid
from bench.images.analysis import ImageAnalysis
from bench.images.defended import open_poison
from bench.job import Job
from bench.reports.figures import panels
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
        index = np.unique(clean.labels, return_index=True)[1][: self.examples]
        np.save(job.folder / FILE, [clean.images[index], open_poison(clean, artifact).images[index]])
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
        strips: list[tuple[str, np.ndarray]] = []
        for method, folder in rows.drop_duplicates("method")[["method", "folder"]].itertuples(index=False):
            clean, poisoned = np.load(folder / FILE) / 255
            delta = poisoned - clean
            scaled = 0.5 + delta / (2 * np.abs(delta).max((1, 2, 3), keepdims=True).clip(min=1e-9))
            strips += [("clean", clean)] * (not strips) + [(f"{method}\nnoise, scaled", scaled), (method, poisoned)]
        count, height, width, channels = clean.shape
        spaces = panels(figure, 1, len(strips), width=0.7 * count, height=0.72 * height / width + 0.05)
        for axes, (label, images) in zip(spaces, strips, strict=True):
            gapped = np.pad(images, ((0, 0), (0, 0), (0, max(1, width // 16)), (0, 0)), constant_values=1)
            strip = np.hstack(list(gapped))
            axes.imshow(strip if channels == 3 else strip.mean(2), cmap="gray", vmin=0, vmax=1, interpolation="none")
            axes.set_axis_off()
            axes.text(-0.02, 0.5, label, transform=axes.transAxes, ha="right", va="center")
