from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from bench.grid import Cell, Grid
from bench.images import Hook, ImageSet, Training
from bench.images.analysis import ImageAnalysis
from bench.images.defended import defended_set
from bench.images.victim import image_parts, start_training
from bench.job import Job
from bench.reports.figures import lines, one_legend, panels
from bench.study import Measurement, Probe, Rows, Summary
from bench.tasks import Victim

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def batch_cosine(training: Training, hooks: Sequence[Hook], twin: nn.Module, clean: ImageSet, step: int) -> float:
    """The cosine between the gradients of a step's batch and of the same images unpoisoned.

    `twin` takes the passes, so the network that trains is not touched. Drawing a step again repeats its
    random numbers, so both batches get the same augmentation and the same dropout.
    """
    twin.load_state_dict(training.network.state_dict())
    parameters = [parameter for parameter in twin.parameters() if parameter.requires_grad]

    def gradient(poisoned: bool) -> Tensor:
        batch = training.draw(step)
        if not poisoned:
            batch = batch.but(images=clean.load(batch.index.cpu().numpy(), training.job.device)[0])
        for hook in hooks:
            batch = hook(batch)
        loss = batch.loss(twin(batch.images), batch.labels).mean()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, parameters, materialize_grads=True)])

    return float(torch.cosine_similarity(gradient(True).double(), gradient(False).double(), dim=0, eps=1e-60))


class GradientCosine(ImageAnalysis):
    """While a victim trains: the cosine between the gradients of a poisoned batch and of the same batch clean.

    The PIL paper's Table 10. It retraces the first epochs of the victim's own training, in training mode.
    """

    name = "gradient-cosine"
    epochs: PositiveInt = 10
    # Measured in each epoch, evenly spaced.
    batches: PositiveInt = 50

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        if cell.method.label != "clean":
            yield self.probe(self.retrace, cell.victim, cell.victim.poison, grid.poison(grid.clean, cell.seed))

    def estimate(self, task: Measurement, device: torch.device) -> float:
        assert isinstance(task.subject, Victim)
        return 1.5 * task.subject.estimate(device) * min(1, self.epochs / task.subject.recipe.epochs)

    def retrace(self, victim: Victim, job: Job) -> Rows:
        job, (data, _, defenses) = job.as_stream(victim.shelf), image_parts(victim)
        sums, counts = totals = torch.zeros(2, self.epochs + 1, dtype=torch.float64)
        training, hooks, selection = start_training(victim, job, {"totals": totals})
        clean = defended_set(data.train, job.inputs[1], selection, defenses, job)
        twin, per_epoch = copy.deepcopy(training.network), training.per_epoch
        positions = set(np.linspace(0, per_epoch, min(self.batches, per_epoch), endpoint=False, dtype=int).tolist())

        def measure(epoch: int, step: int) -> None:
            sums[epoch] += batch_cosine(training, hooks, twin, clean, step)
            counts[epoch] += 1

        for position in sorted(positions) if training.step == 0 else ():
            measure(0, position)
        for done in training.steps(hooks):
            # After each update, on the batch that comes next.
            if done % per_epoch in positions:
                measure((done - 1) // per_epoch + 1, done)
            if done == self.epochs * per_epoch:
                break
        return [
            {"epoch": epoch, "cosine": total / count, "batches": int(count)}
            for epoch, (total, count) in enumerate(totals.T.tolist())
            if count
        ]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        frame = rows.assign(column="epoch_" + rows.epoch.astype(str))
        note = f"Mean over {rows.batches.max()} batches an epoch; epoch 0 is the untrained network."
        return [
            Summary.wide(
                "cosines", "Clean against poisoned gradients", frame, ["method"], "column", "cosine", 3, [note]
            )
        ]

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        (axes,) = panels(figure, 1, width=4)
        lines(axes, rows, "epoch", "cosine", xlabel="Epoch (0 is untrained)", ylabel="Cosine, clean against poisoned")
        axes.axhline(0, color="0.4", linewidth=0.8)
        one_legend(figure)
