from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from bench.grid import Cell, Grid
from bench.images import Frozen, ImageData, ImageSet
from bench.images.analysis import MATCHED_NOTE, ImageAnalysis, Trained, open_victim
from bench.job import Job
from bench.reports.figures import lines, one_legend, panels
from bench.study import Probe, Rows, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

SHOWN = 10
# Jacobian values that are held at once.
CHUNK_VALUES = 2**23


def spectra(network: nn.Module, images: ImageSet, device: torch.device) -> Iterator[Tensor]:
    """The singular values of each image's K x D Jacobian, largest first, a chunk of images at a time."""
    rows = min(len(images), images.chunk_size(1 if device.type == "cpu" else 8)) // 2 or 1
    size = max(1, min(rows, CHUNK_VALUES // (images.num_classes * images.images[0].size)))
    network = Frozen(network, half=False).network
    for first in range(0, len(images), size):
        chunk, _ = images.load(slice(first, first + size), device)
        # Images do not interact in evaluation mode, so the Jacobian of their summed logits holds each one's.
        jacobians = torch.func.jacrev(lambda x: network(x).sum(0), chunk_size=max(1, rows // size))(chunk)
        matrices = jacobians.movedim(2, -1).transpose(0, 1).flatten(2).double()
        values = torch.linalg.eigvalsh(matrices @ matrices.mT).flip(1)[:, : matrices.shape[2]]
        yield values.clamp(min=0).sqrt()


class Jacobian(ImageAnalysis):
    """Singular values of the logits' Jacobian in the input, averaged over clean test images.

    The PIL paper's Figure 6. They scale with the logits, so they are also given as shares of the largest.
    """

    name = "jacobian"
    images: PositiveInt = 1000

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        return (self.probe(self.spectrum, victim, **names) for victim, names in self.victims(cell, grid))

    def passes(self, function: str, data: ImageData) -> float:
        return min(self.images, len(data.test)) * data.train.num_classes

    def spectrum(self, victim: Trained, job: Job) -> Rows:
        network, data = open_victim(victim, job)
        test = data.test.sample(self.images, job.seed)
        sums = sum(
            torch.stack([values, values / values[:, :1].clamp(min=1e-30)]).sum(1)
            for values in spectra(network, test, job.device)
        )
        return [
            {"rank": rank, "value": value, "normalised": share, "images": len(test)}
            for rank, (value, share) in enumerate((torch.as_tensor(sums) / len(test)).T.tolist(), 1)
        ]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        # The first few and the last.
        shown = rows[(rows["rank"] < SHOWN) | (rows["rank"] == rows["rank"].max())]
        shown = shown.assign(column="σ" + shown["rank"].astype(str))
        notes = [f"Mean over {rows.images.iloc[0]:,} test images.", *[MATCHED_NOTE] * (rows.victim.nunique() > 1)]
        return [
            Summary.wide(name, title, shown, ["method", "victim"], "column", name, 3, notes * (name != "value"))
            for name, title in (("value", "Singular values"), ("normalised", "As shares of the largest"))
        ]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        labels = {"value": "Mean singular value", "normalised": "Share of the largest"}
        for axes, (column, label) in zip(panels(figure, 2), labels.items(), strict=True):
            lines(axes, rows, "rank", column, style="victim", xlabel="Rank", ylabel=label, yscale="log")
        one_legend(figure)
