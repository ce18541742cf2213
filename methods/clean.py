from typing import Any

import torch

from bench.job import Job
from bench.plugin import Method
from bench.tasks import Poison


class Clean(Method):
    """Control: the training set as it is."""

    kind = "images"
    name = "clean"
    control = True
    seeded = False

    def estimate(self, poison: Poison, device: torch.device) -> float:
        return 0.0

    def release(self, poison: Poison, job: Job) -> dict[str, Any]:
        """Store no images: victims then read the dataset's own."""
        return {"linf": 0, "l2": 0.0, "psnr": None, "ssim": 1.0}
