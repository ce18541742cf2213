from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from bench.graphs import GraphDefense, Graphs, GraphShape, Network
from bench.graphs.training import Loss
from bench.images import Budget, descend
from bench.records import ADVERSARIAL


class GraphAdversarial(GraphDefense):
    """Adversarial training on continuous features: sign steps up the loss, within `radius` deviations."""

    name = "adversarial"
    stage = 2
    radius: Annotated[float, Field(gt=0, le=10)] = 0.1
    steps: PositiveInt = 5

    def declines(self, train: GraphShape) -> str | None:
        return "the features are categorical" if train.categorical else None

    def family(self) -> str:
        return ADVERSARIAL

    def extra_passes(self) -> float:
        return self.steps

    def augment(self, graphs: Graphs, network: Network, loss: Loss) -> Graphs:
        def gradient(change: Tensor) -> Tensor:
            x = (graphs.x + network.deviation * change).requires_grad_()
            return torch.autograd.grad(loss(graphs.but(x=x)), x)[0]

        network.eval()
        budget = Budget("linf", self.radius)
        change = descend(gradient, torch.zeros_like(graphs.x), budget, step=-0.4 * self.radius, steps=self.steps)
        network.train()
        return graphs.but(x=graphs.x + network.deviation * change)
