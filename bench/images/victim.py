"""Trains a victim on a defended poison, and scores it on the clean test set."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from bench.errors import TaskError
from bench.images.batch import Hook
from bench.images.data import ImageData, ImageSet
from bench.images.defended import defended_set, select
from bench.images.defense import ImageDefense, Selection, ordered_hooks
from bench.images.training import Training
from bench.job import Job, save_tensors
from bench.tasks import Victim

if TYPE_CHECKING:
    from bench.images.model import ImageModel

WEIGHTS = "weights.safetensors"
# A poisoned victim often peaks inside its first epoch, so a holdout is scored more often than that.
HOLDOUT_CHECKS_AN_EPOCH = 10


def image_parts(victim: Victim) -> tuple[ImageData, ImageModel, tuple[ImageDefense, ...]]:
    return cast(Any, (victim.poison.data, victim.model, victim.defenses))


@torch.no_grad()
def hits(predict: Callable[[Tensor], Tensor], images: ImageSet, device: torch.device) -> np.ndarray:
    """Whether each image is classified correctly."""
    logits = torch.cat([predict(chunk) for chunk, _ in images.chunks(device)])
    if logits.shape != (len(images), images.num_classes):
        raise TaskError(f"The model gives {logits.shape[1:].numel()} outputs for {images.num_classes} classes.")
    if not logits.isfinite().all():
        raise TaskError("The model diverged: its outputs are not finite.")
    return logits.argmax(1).cpu().numpy() == images.labels


def start_training(
    victim: Victim, job: Job, state: Mapping[str, Tensor]
) -> tuple[Training, list[Hook], Selection | None]:
    """The victim's training on its defended poison, the job's first input, and its defenses' hooks."""
    data, model, defenses = image_parts(victim)
    selection = select(data.train, defenses, job)
    train = defended_set(data.train, job.inputs[0], selection, defenses, job)
    training = Training("victim", model, victim.recipe, train, job, state)
    return training, ordered_hooks(defenses, training), selection


def train_victim(victim: Victim, job: Job) -> dict[str, Any]:
    data, model, _ = image_parts(victim)
    best = torch.tensor([-1.0, 0.0], dtype=torch.float64)
    # No epoch has less than a step.
    curve = torch.zeros(victim.recipe.steps or victim.recipe.epochs, dtype=torch.float64)
    training, hooks, selection = start_training(victim, job, {"curve": curve, "best": best})
    per_epoch, curve = training.per_epoch, curve[: math.ceil(training.total / training.per_epoch)]
    holdout = data.train.subset(selection.holdout) if selection and len(selection.holdout) else None
    if selection:
        indices = {name: torch.from_numpy(array) for name, array in vars(selection).items()}
        save_tensors(job.folder / "selection.safetensors", indices)

    for step in training.steps(hooks):
        if step % per_epoch == 0 and step < training.total:
            curve[step // per_epoch - 1] = 100 * hits(training.learner.frozen(), data.test, job.device).mean()
        if holdout and (training.total - step) % math.ceil(per_epoch / HOLDOUT_CHECKS_AN_EPOCH) == 0:
            score = 100 * hits(training.learner.frozen(), holdout, job.device).mean()
            if score >= best[0]:
                best[0], best[1] = score, step / per_epoch
                save_tensors(job.folder / WEIGHTS, training.network.state_dict())

    # The headline comes from the plain float32 network, so anyone can check it from the stored weights.
    correct = hits(training.network.eval(), data.test, job.device)
    curve[-1] = 100 * correct.mean()
    if holdout:
        correct = hits(model.load(data.train, job.folder / WEIGHTS, job.device), data.test, job.device)
        job.details.update(holdout_accuracy=round(float(best[0]), 3), stopped_at_epoch=round(float(best[1]), 3))
    else:
        save_tensors(job.folder / WEIGHTS, training.network.state_dict())
    return _scores(correct, data.test, curve.numpy())


def _scores(correct: np.ndarray, test: ImageSet, curve: np.ndarray) -> dict[str, Any]:
    counts = np.bincount(test.labels, minlength=test.num_classes)
    per_class = 100 * np.bincount(test.labels, correct, test.num_classes) / np.maximum(counts, 1)
    return {
        "accuracy": round(100 * float(correct.mean()), 3),
        "balanced_accuracy": round(float(per_class[counts > 0].mean()), 3),
        "chance": round(100 / test.num_classes, 3),
        "classes": list(test.classes),
        "per_class": [round(float(a), 2) if n else None for a, n in zip(per_class, counts, strict=True)],
        "curve": curve.round(3).tolist(),
        "peak_accuracy": round(float(curve.max()), 3),
        "peak_epoch": int(curve.argmax()) + 1,
    }
