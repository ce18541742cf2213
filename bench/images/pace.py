"""Time estimates, from a few steps of the real model on the real device."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import torch

from bench.devices import has_bfloat16, synchronize
from bench.images.batch import Batch
from bench.images.data import ImageSet
from bench.images.learner import Learner
from bench.protocols import Recipe

if TYPE_CHECKING:
    from bench.images.model import ImageModel

# The cost of an input gradient and of a prediction, in training passes.
GRADIENT, FORWARD = 0.5, 0.2
_paces: dict[object, float] = {}


def pace(model: ImageModel, train: ImageSet, device: torch.device) -> float:
    """Seconds that one image takes in training."""
    key = (model.identity, train.shape, train.num_classes, device)
    if key not in _paces:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            _paces[key] = _measure(model, train, device)
    return _paces[key]


def handling(train: ImageSet, device: torch.device) -> float:
    """Roughly the seconds that one elementwise operation over the whole set takes."""
    return train.images.size / (4e9 if device.type == "cpu" else 1e11)


def _measure(model: ImageModel, train: ImageSet, device: torch.device) -> float:
    learner = Learner(model.build(train), Recipe(), device, half=model.half_precision and has_bfloat16(device))
    size = max(2, train.spans(1 if device.type == "cpu" else 8)[0].stop // 2)
    images, labels = train.load(slice(size), device)
    batch = Batch(images, labels, train.num_classes, labels, torch.Generator(device))
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 0.3 and len(times) < 12):
        start = time.perf_counter()
        learner.step(batch, 0.0)
        synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times) / len(images)
