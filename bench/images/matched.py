"""The accuracy-matched control: a clean victim, stopped when it is as good as a poisoned one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from bench.images.victim import WEIGHTS, hits, image_parts, start_training
from bench.job import Job, save_tensors
from bench.tasks import Task, Victim

SAMPLE = 2000
# Accuracy rises fastest at the start, so each check comes this much later than the last.
SPACING = 1.1


@dataclass(eq=False)
class Matched(Task):
    """Follows the training of `clean` until it reaches the test accuracy of `target`, and keeps the nearest step."""

    shelf = "controls"
    clean: Victim
    target: Victim

    def determinants(self) -> list[Any]:
        return [self.clean.key, SAMPLE, SPACING]

    def needs(self) -> Sequence[Task]:
        return self.clean.poison, self.target

    def affinity(self) -> str:
        return self.clean.affinity()

    def estimate(self, device: torch.device) -> float:
        return self.clean.estimate(device) / 2

    def run(self, job: Job) -> dict[str, Any]:
        data, _, _ = image_parts(self.clean)
        goal, sample = job.inputs[1].meta["scores"]["accuracy"], data.test.sample(SAMPLE, self.seed)
        nearest = torch.tensor([math.inf, 0], dtype=torch.float64)
        training, hooks, _ = start_training(self.clean, job.as_stream(self.clean.shelf), {"nearest": nearest})
        checks = {math.ceil(SPACING**n) for n in range(200)} | {training.total}
        for step in training.steps(hooks):
            if step in checks:
                accuracy = 100 * hits(training.learner.frozen(), sample, job.device).mean()
                if abs(accuracy - goal) < nearest[0]:
                    nearest[0], nearest[1] = abs(accuracy - goal), step
                    save_tensors(job.folder / WEIGHTS, training.network.state_dict())
                if accuracy >= goal:
                    break
        return {"step": int(nearest[1]), "goal": goal}
