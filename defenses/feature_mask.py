from typing import Annotated

import torch
from pydantic import Field

from bench.graphs import GraphDefense, Graphs, Network
from bench.graphs.training import Loss


class FeatureMask(GraphDefense):
    """Zeroes each entry of the network's input, after standardising, with some probability."""

    name = "feature-mask"
    groups = ("augmentations",)
    probability: Annotated[float, Field(gt=0, lt=1)] = 0.2

    def augment(self, graphs: Graphs, network: Network, loss: Loss) -> Graphs:
        return graphs.but(x=torch.where(torch.rand_like(graphs.x) < self.probability, network.centre, graphs.x))
