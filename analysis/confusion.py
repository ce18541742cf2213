from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from bench.grid import Cell, Grid
from bench.images import Frozen, ImageSet
from bench.images.analysis import ImageAnalysis, open_victim
from bench.job import Job
from bench.reports.figures import panels
from bench.study import Probe, Rows, Summary
from bench.tasks import Victim

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Up to this many classes are named on the axes.
NAMED = 20


def tally(network: Callable[[Tensor], Tensor], test: ImageSet, device: torch.device) -> tuple[Tensor, Tensor]:
    """The confusion matrix, a row a true class, and each class's summed prediction entropy in nats."""
    classes = test.num_classes
    matrix, entropy = torch.zeros(classes**2, dtype=torch.int64), torch.zeros(classes, dtype=torch.float64)
    for images, labels in test.chunks(device):
        logits, labels = network(images).cpu(), labels.cpu()
        matrix.index_add_(0, labels * classes + logits.argmax(1), torch.ones_like(labels))
        entropy.index_add_(0, labels, torch.special.entr(logits.double().softmax(1)).sum(1))
    return matrix.view(classes, classes), entropy


class Confusion(ImageAnalysis):
    """Prediction entropy and the confusion matrix on the clean test set, with all classes protected or one.

    The PIL paper's Figure 5.
    """

    name = "confusion"
    # The class that is protected alone; by default the third, which is the paper's "bird".
    alone: str | int | None = None

    def check(self, train: ImageSet) -> None:
        self._alone(train)

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        clean, name = cell.method.label == "clean", cell.data.train.classes[self._alone(cell.data.train)]
        yield self.probe(self.predictions, cell.victim, protected="no class" if clean else "all classes")
        if not clean:
            one = self.with_defense(cell, grid, "partial", classes=(name,))
            yield self.probe(self.predictions, one.victim, protected=f"only {name}")

    def predictions(self, victim: Victim, job: Job) -> Rows:
        network, data = open_victim(victim, job)
        matrix, entropy = tally(Frozen(network, half=False), data.test, job.device)
        counts, alone = matrix.sum(1), torch.arange(len(matrix)) == self._alone(data.train)

        def mean(values: Tensor, among: Tensor) -> float | None:
            return float(values[among].sum() / counts[among].sum()) if counts[among].sum() else None

        measures = {"accuracy": 100 * matrix.diagonal(), "entropy": entropy}
        groups = {"": alone | ~alone, "class_": alone, "others_": ~alone}
        return [
            {
                f"{group}{name}": mean(values, among)
                for group, among in groups.items()
                for name, values in measures.items()
            }
            | {
                "top_prediction": float(100 * matrix.sum(0).max() / counts.sum()),
                "class": data.train.classes[self._alone(data.train)],
                "classes": data.train.classes,
                "matrix": matrix.tolist(),
                "entropies": (entropy / counts.clamp(min=1)).tolist(),
            }
        ]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        measures = (("accuracy", 1), ("entropy", 2))
        values = {f"{group}{name}": digits for group in ("", "class_", "others_") for name, digits in measures}
        notes = [
            f"class: {rows['class'].iloc[0]}. Entropy is in nats, at most {np.log(len(rows.classes.iloc[0])):.2f}.",
            "top prediction: the share (%) of all test images that get the most frequent prediction.",
        ]
        return [
            Summary("predictions", "Confusion", rows, ["method", "protected"], values | {"top_prediction": 1}, notes)
        ]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        groups, classes = rows.groupby(["method", "protected"], sort=False), rows.classes.iloc[0]
        columns = min(4, groups.ngroups)
        spaces = panels(figure, columns, -(-groups.ngroups // columns), width=3.2, height=3.2)
        for axes in spaces[groups.ngroups :]:
            axes.set_axis_off()
        for axes, ((method, protected), group) in zip(spaces, groups, strict=False):
            matrix = np.sum(group.matrix.tolist(), axis=0)
            image = axes.imshow(100 * matrix / matrix.sum(1, keepdims=True).clip(min=1), cmap="Blues", vmin=0, vmax=100)
            axes.set(title=f"{method}, {protected}", xlabel="Predicted")
            axes.grid(False)
            if len(classes) <= NAMED:
                entropies = np.mean(group.entropies.tolist(), axis=0)
                axes.set_xticks(range(len(classes)), classes, rotation=90, fontsize=8)
                labels = [f"{name} ({entropy:.1f})" for name, entropy in zip(classes, entropies, strict=True)]
                axes.set_yticks(range(len(classes)), labels, fontsize=8)
        figure.supylabel("True class (mean entropy in nats)" if len(classes) <= NAMED else "True class", fontsize=10)
        figure.colorbar(image, ax=spaces, label="Share of the true class (%)", shrink=0.7, aspect=30)

    def _alone(self, train: ImageSet) -> int:
        return min(2, train.num_classes - 1) if self.alone is None else train.label_of(str(self.alone))
