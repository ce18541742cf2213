"""Time estimates, from a few steps of the real model on the real device."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import torch

from bench.devices import has_bfloat16, synchronize
from bench.images.augment import basic
from bench.images.batch import Batch
from bench.images.data import ImageSet
from bench.images.learner import Learner
from bench.images.replay import WARM_UP
from bench.protocols import Recipe

if TYPE_CHECKING:
    from bench.images.model import ImageModel

# The cost of an input gradient and of a prediction, in training passes.
GRADIENT, FORWARD = 0.6, 0.2
# In seconds.
SLOW_STEP, TIMED_FOR = 1.5, 0.4
_paces: dict[object, float] = {}


def pace(model: ImageModel, train: ImageSet, device: torch.device, batch: int = 512) -> float:
    """Seconds that one image takes in training, in batches of that size."""
    # A CPU gains nothing from a larger batch, and a GPU little from one of large images.
    most = train.chunk_size() // 2 if device.type == "cpu" else max(64, train.chunk_size(4))
    size = min(batch, most, len(train))
    key = (model.identity, train.shape, train.num_classes, device, size)
    if key not in _paces:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            _paces[key] = _measure(model, train.subset(slice(size)), device)
    return _paces[key]


def handling(train: ImageSet, device: torch.device) -> float:
    """Roughly the seconds that one elementwise operation over the whole set takes."""
    return train.images.size / (4e9 if device.type == "cpu" else 1e11)


def _measure(model: ImageModel, train: ImageSet, device: torch.device) -> float:
    learner = Learner(model.build(train), Recipe(), device, half=model.half_precision and has_bfloat16(device))
    images, labels = train.load(slice(None), device)
    batch = Batch(images, labels, train.num_classes, labels, torch.Generator(device))

    def seconds(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            learner.step(basic(batch), 0.0)
        synchronize(device)
        return (time.perf_counter() - start) / steps

    # On a GPU the first steps tune and record. On a CPU, a first step this slow is mostly arithmetic.
    step = seconds(1 if device.type == "cpu" else WARM_UP + 1)
    if device.type != "cpu" or step < SLOW_STEP:
        step = seconds(1)
    if count := min(20, int(TIMED_FOR / step)):
        step = seconds(count)
    return step / len(images)
