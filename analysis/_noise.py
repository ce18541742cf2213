"""Looking at a poison's perturbations apart from its images."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bench.images import ImageSet, Recipe, Training
from bench.images.models.linear import Linear
from bench.images.spill import collect
from bench.images.victim import hits
from bench.job import Job

HELD_OUT = 0.2


def probe_accuracy(clean: ImageSet, poisoned: ImageSet, job: Job) -> float:
    """The held-out accuracy, in percent, of a linear classifier that sees only the perturbations."""
    # Stored about grey, so that they go through the training loop as any images do.
    parts = ((poisoned.images[s].astype(np.int16) - clean.images[s] + 128).clip(0, 255) for s in clean.spans(8))
    noise = replace(clean, images=collect(clean.images.shape, parts))
    norms = torch.cat([(images - 128 / 255).flatten(1).norm(dim=1) for images, _ in noise.chunks(job.device)])
    scale = norms.mean().clamp(min=1e-6)

    def standardise(images: Tensor) -> Tensor:
        return (images - 128 / 255) / scale

    fitting, held_out = map(noise.subset, noise.split(HELD_OUT, job.seed))
    training = Training("probe", Linear(), Recipe(epochs=10, batch=128, lr=1, weight_decay=0), fitting, job)
    network = training.run([lambda batch: batch.but(images=standardise(batch.images))]).network
    return 100 * float(hits(lambda images: network(standardise(images)), held_out or fitting, job.device).mean())
