"""The base of image models."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file
from torch import nn

from bench.images import training
from bench.images.data import ImageSet
from bench.images.learner import place
from bench.images.pace import FORWARD, pace
from bench.images.victim import image_parts, train_victim
from bench.job import Job
from bench.plugin import Model
from bench.protocols import Recipe
from bench.tasks import Victim


class ImageModel(Model):
    kind = "images"
    # Whether it may train in bfloat16 where the hardware has that.
    half_precision: ClassVar[bool] = True

    @abstractmethod
    def build(self, train: ImageSet) -> nn.Module:
        """A fresh network for `train.shape` and `train.num_classes`. It takes pixels in [0, 1]."""

    def load(self, train: ImageSet, weights: Path, device: torch.device) -> nn.Module:
        """A stored network, in evaluation mode."""
        network = self.build(train)
        network.load_state_dict(load_file(weights))
        return place(network, device).eval()

    def engine(self) -> object:
        return training.VERSION

    def adapt(self, recipe: Recipe, train: ImageSet) -> Recipe:
        # The PIL paper caps the gradient on ImageNet.
        return recipe.but(clip=1) if train.large and recipe.clip is None else recipe

    def estimate(self, victim: Victim, device: torch.device) -> float:
        data, _, defenses = image_parts(victim)
        steps = victim.recipe.total_steps(-(-len(data.train) // victim.recipe.batch))
        images = steps * min(victim.recipe.batch, len(data.train))
        passes = 1 + sum(defense.extra_passes() for defense in defenses) + FORWARD * len(data.test) / len(data.train)
        return images * passes * pace(self, data.train, device, victim.recipe.batch)

    def fit(self, victim: Victim, job: Job) -> dict[str, Any]:
        return train_victim(victim, job)
