from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.graphs import Graphs, GraphShape, Network
from bench.graphs.models.pretrained import SelfSupervised
from bench.graphs.models.supervised import Width
from bench.graphs.network import Backbone, Encoder

Share = Annotated[float, Field(ge=0, lt=1)]
# A step compares at most so many nodes, drawn at random, as its memory grows with their square.
COMPARED = 4096


def contrast(first: Tensor, second: Tensor, tau: float) -> Tensor:
    """Symmetric InfoNCE: a node's other view is its positive, and every other node of both views a negative."""
    both = F.normalize(torch.cat([first, second]))
    partners = torch.arange(len(both), device=both.device).roll(len(first))
    return F.cross_entropy((both @ both.T / tau).fill_diagonal_(-torch.inf), partners)


class Contrastive(Network):
    def __init__(self, model: "Grace", shape: GraphShape, train: Graphs) -> None:
        widths, activation = [shape.features, 2 * model.width, model.width], nn.PReLU() if model.prelu else nn.ReLU()
        super().__init__(Encoder(model.backbone, widths, activation), shape, train)
        self.projector = nn.Sequential(
            nn.Linear(model.width, model.width), nn.ELU(), nn.Linear(model.width, model.width)
        )
        self.model = model

    def loss(self, graphs: Graphs) -> Tensor:
        x, views = self.standardise(graphs.x), []
        compared = torch.randperm(len(x), device=x.device)[:COMPARED]
        for edges, features in zip(self.model.edge_drop, self.model.feature_drop, strict=True):
            kept = graphs.edge_index[:, torch.rand(graphs.edge_index.shape[1], device=x.device) >= edges]
            z = self.encoder(x * (torch.rand(x.shape[1], device=x.device) >= features), kept)
            views.append(self.projector(z.index_select(0, compared)))
        return contrast(views[0], views[1], self.model.tau)


class Grace(SelfSupervised):
    """GRACE (Zhu et al. 2020): contrasts two views of a graph, each with edges and feature columns dropped.

    The defaults are its authors' for Cora, or for CiteSeer on that. Negatives come from the batch.
    """

    name = "grace"
    backbone: Backbone = "gcn"
    width: Width = 128
    prelu: bool = False
    edge_drop: tuple[Share, Share] = (0.2, 0.4)
    feature_drop: tuple[Share, Share] = (0.3, 0.4)
    tau: PositiveFloat = 0.4
    epochs: PositiveInt = 200
    lr: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 1e-5

    @classmethod
    def published(cls, train: GraphShape) -> dict[str, Any]:
        own = {"width": 256, "prelu": True, "lr": 1e-3, "edge_drop": (0.2, 0), "feature_drop": (0.3, 0.2), "tau": 0.9}
        return own if train.name.startswith("citeseer") else {}

    def build(self, shape: GraphShape, train: Graphs) -> Network:
        return Contrastive(self, shape, train)
