from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from bench.grid import Cell, Grid
from bench.images import Frozen, ImageData, ImageSet
from bench.images.analysis import ImageAnalysis, open_victim, poison_of
from bench.images.victim import hits
from bench.job import Job
from bench.reports.figures import bars, one_legend, panels
from bench.study import Probe, Rows, Summary
from bench.tasks import Victim

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

COLUMNS = ["clean_test", "clean_train", "poisoned_train", "shuffled_train", "shuffled_test"]


def shuffled_accuracy(
    network: Callable[[Tensor], Tensor], carriers: ImageSet, clean: ImageSet, poisoned: ImageSet, job: Job
) -> float:
    """How often an image that carries a random training image's perturbation gets that image's label."""
    donors, correct = np.random.default_rng([job.seed, 1]).integers(len(clean), size=len(carriers)), 0
    for span in carriers.spans(1 if job.device.type == "cpu" else 8):
        (after, labels), (before, _) = (images.load(donors[span], job.device) for images in (poisoned, clean))
        images = torch.clamp(carriers.load(span, job.device)[0] + after - before, 0, 1)
        correct += int((network(images).argmax(1) == labels).sum())
    return 100 * correct / len(carriers)


class Shortcut(ImageAnalysis):
    """Has the victim learnt the perturbation in place of the image? Moves perturbations to other images.

    The PIL paper's Table 6. A high shuffled accuracy means that the label follows the perturbation.
    """

    name = "shortcut"
    images: PositiveInt = 10_000

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        yield self.probe(self.accuracies, cell.victim, cell.victim, cell.victim.poison)

    def passes(self, function: str, data: ImageData) -> float:
        return 2 * min(self.images, len(data.train))

    def accuracies(self, victim: Victim, job: Job) -> Rows:
        model, data = open_victim(victim, job)
        network, poisoned = Frozen(model, half=False), poison_of(job.inputs[0], job.inputs[1], data.train)
        test, train, protected = (images.sample(self.images, job.seed) for images in (data.test, data.train, poisoned))
        values = [100 * float(hits(network, images, job.device).mean()) for images in (test, train, protected)]
        values += [shuffled_accuracy(network, images, data.train, poisoned, job) for images in (train, test)]
        return [dict(zip(COLUMNS, values, strict=True)) | {"train_images": len(train), "test_images": len(test)}]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        notes = [
            f"Accuracy (%) on {rows.train_images.iloc[0]:,} training and {rows.test_images.iloc[0]:,} test images.",
            "shuffled: each image carries a random training image's perturbation, and is scored on that one's label.",
        ]
        return [Summary("accuracies", "Shortcut learning", rows, ["method"], dict.fromkeys(COLUMNS, 1), notes)]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        long = rows.melt(["method", "seed"], COLUMNS, "set", "accuracy")
        long["set"] = long["set"].str.replace("_", "\n")
        (axes,) = panels(figure, 1, width=4.5)
        bars(axes, long, "set", "accuracy", xlabel="", ylabel="Accuracy (%)", ylim=(0, 100))
        one_legend(figure)
