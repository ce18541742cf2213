from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.graphs import Graphs, GraphShape, Network
from bench.graphs.models.pretrained import SelfSupervised
from bench.graphs.models.supervised import Layers, Width
from bench.graphs.network import Backbone, Encoder, convolution


class Masked(Network):
    def __init__(self, model: "GraphMae", shape: GraphShape, train: Graphs) -> None:
        encoder = Encoder(model.backbone, [shape.features, *[model.width] * model.layers], nn.PReLU())
        super().__init__(encoder, shape, train, {"max": "amax"}.get(model.pooling, model.pooling))
        self.token, self.bridge = nn.Parameter(torch.zeros(shape.features)), nn.Linear(model.width, model.width, False)
        self.decoder, self.model = convolution(model.backbone, model.width, shape.features), model

    def loss(self, graphs: Graphs) -> Tensor:
        x = self.standardise(graphs.x)
        order, others = (torch.randperm(len(x), device=x.device) for _ in range(2))
        hidden = order[: max(1, int(self.model.hidden * len(x)))]
        replaced = hidden[: int(self.model.replaced * len(hidden))]
        masked = x.index_copy(0, hidden, self.token.expand(len(hidden), -1))
        masked = masked.index_copy(0, replaced, x.index_select(0, others[: len(replaced)]))
        code = self.bridge(self.encoder(masked, graphs.edge_index)).index_fill(0, hidden, 0)
        rebuilt, true = (rows.index_select(0, hidden) for rows in (self.decoder(code, graphs.edge_index), x))
        return (1 - F.cosine_similarity(rebuilt, true)).clamp(min=0).pow(self.model.gamma).mean()


class GraphMae(SelfSupervised):
    """GraphMAE (Hou et al. 2022): hides some nodes, and rebuilds their features from their neighbours.

    Sizes and rates are its authors' for each kind of data. Unlike their code, the layers are the plain
    backbone's, with no normalisation, dropout or residual connection.
    """

    name = "graphmae"
    backbone: Backbone = "gin"
    width: Width = 512
    layers: Layers = 3
    hidden: Annotated[float, Field(gt=0, lt=1)] = 0.5
    # The share of the hidden nodes that get another node's features, and not the token.
    replaced: Annotated[float, Field(ge=0, le=1)] = 0
    gamma: Annotated[float, Field(ge=1)] = 1
    pooling: Literal["mean", "max", "sum"] = "max"
    epochs: PositiveInt = 100
    lr: PositiveFloat = 1.5e-4
    batch: PositiveInt = 32

    @classmethod
    def published(cls, train: GraphShape) -> dict[str, Any]:
        if train.transductive:
            cora = {"backbone": "gat", "layers": 2, "replaced": 0.05, "gamma": 3, "lr": 1e-3, "epochs": 1500}
            return cora | ({"replaced": 0.1, "gamma": 1, "epochs": 300} if train.name.startswith("citeseer") else {})
        mutag = {"layers": 5, "width": 32, "hidden": 0.75, "replaced": 0.1, "gamma": 2, "lr": 5e-4}
        return mutag | {"batch": 64, "epochs": 20, "pooling": "sum"} if train.categorical else {}

    def build(self, shape: GraphShape, train: Graphs) -> Network:
        return Masked(self, shape, train)
