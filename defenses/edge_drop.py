from typing import Annotated

import torch
from pydantic import Field

from bench.graphs import GraphDefense, Graphs, Network
from bench.graphs.training import Loss


class EdgeDrop(GraphDefense):
    """Removes each undirected edge from message passing with some probability."""

    name = "edge-drop"
    groups = ("augmentations",)
    probability: Annotated[float, Field(gt=0, lt=1)] = 0.2

    def augment(self, graphs: Graphs, network: Network, loss: Loss) -> Graphs:
        kept = torch.rand(graphs.edges.shape[1], device=graphs.x.device) >= self.probability
        return graphs.but(edges=graphs.edges[:, kept])
