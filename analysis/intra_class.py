from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from bench.grid import Cell, Grid
from bench.images import ImageData, ImageSet
from bench.images.analysis import MATCHED_NOTE, ImageAnalysis, Trained, open_victim
from bench.job import Job
from bench.reports.figures import palette, panels
from bench.study import Probe, Rows, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Gradient values that are held at once.
CHUNK_VALUES = 2**26
SHOWN = 10


def mean_cosine(network: nn.Module, images: ImageSet, device: torch.device) -> float | None:
    """The mean cosine between the parameter gradients of all pairs of these images.

    With unit gradients g it is (‖Σg‖² − n) / (n(n − 1)), so only their running sum is kept.
    """
    weights = {name: parameter.detach() for name, parameter in network.named_parameters()}

    def objective(weights: dict[str, Tensor], image: Tensor, label: Tensor) -> Tensor:
        logits = torch.func.functional_call(network, weights, (image[None],))[0]
        # The loss's own p − 1 rounds to 0 on a confident image. This has its direction at any confidence.
        direction = logits.detach().masked_fill(label > 0, -torch.inf).softmax(0) - label
        return logits @ direction

    size = max(1, min(images.chunk_size(), 64, CHUNK_VALUES // sum(w.numel() for w in weights.values())))
    totals, count = {name: weight.new_zeros(weight.numel()) for name, weight in weights.items()}, 0
    for first in range(0, len(images), size):
        chunk, labels = images.load(slice(first, first + size), device)
        one_hot = F.one_hot(labels, images.num_classes).float()
        gradients = torch.func.vmap(torch.func.grad(objective), (None, 0, 0))(weights, chunk, one_hot)
        gradients = {name: gradient.reshape(len(chunk), -1) for name, gradient in gradients.items()}
        norms = torch.stack([gradient.norm(dim=1) for gradient in gradients.values()]).norm(dim=0)
        for name, gradient in gradients.items():
            totals[name] += torch.where(norms > 0, 1 / norms, 0) @ gradient
        count += int((norms > 0).sum())
    square = sum(float(total.double().square().sum()) for total in totals.values())
    return (square - count) / (count * (count - 1)) if count > 1 else None


class IntraClass(ImageAnalysis):
    """How alike the gradients of one class's clean training images are: their mean cosine over all pairs.

    The PIL paper's Table 11.
    """

    name = "intra-class"
    per_class: Annotated[int, Field(ge=2)] = 200

    def declines(self, train: ImageSet) -> str | None:
        return None if len(train) > train.num_classes else "no class has two images"

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        return (self.probe(self.cosines, victim, **names) for victim, names in self.victims(cell, grid))

    def passes(self, function: str, data: ImageData) -> float:
        return 4 * min(len(data.train), self.per_class * data.train.num_classes)

    def cosines(self, victim: Trained, job: Job) -> Rows:
        network, data = open_victim(victim, job)
        rows = []
        for label, name in enumerate(job.track(data.train.classes, "classes")):
            members = np.random.default_rng(job.seed).permutation(np.flatnonzero(data.train.labels == label))
            images = data.train.subset(np.sort(members[: self.per_class]))
            cosine = mean_cosine(network, images, job.device)
            rows.append({"label": label, "class": name, "cosine": cosine, "images": len(images)})
        return rows

    def summarise(self, rows: DataFrame) -> list[Summary]:
        import pandas as pd

        keys = ["method", "victim"]
        means = rows.groupby([*keys, "seed"], sort=False, as_index=False).cosine.mean()
        classes = rows[rows.label < SHOWN]
        # Numbered, so that no class's name can be taken for another column's.
        shown = pd.concat(
            [means.assign(column="mean"), classes.assign(column=classes.label.astype(str) + ":" + classes["class"])]
        )
        notes = [f"Up to {rows.images.max():,} images a class. The mean is over all classes."]
        notes += [MATCHED_NOTE] * (rows.victim.nunique() > 1)
        return [Summary.wide("cosines", "Intra-class gradient cosine", shown, keys, "column", "cosine", 3, notes)]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        import seaborn as sns

        classes = rows.groupby(["method", "victim", "label"], sort=False, as_index=False).cosine.mean()
        classes["name"] = classes.method.where(classes.victim == "trained", "clean, matched to " + classes.method)
        (axes,) = panels(figure, 1, width=4.5, height=1.2 + 0.35 * classes["name"].nunique())
        sns.boxplot(classes, x="cosine", y="name", color="0.5", fill=False, showfliers=False, linewidth=1, ax=axes)
        colours = palette(classes.method)
        sns.stripplot(classes, x="cosine", y="name", hue="method", palette=colours, jitter=False, legend=False, ax=axes)
        axes.set(xlabel="Mean cosine between gradients (a point a class)", ylabel="")
