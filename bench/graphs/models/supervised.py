"""The four backbones, each trained on all its tasks at once."""

from typing import Annotated, cast

from pydantic import Field
from torch import nn

from bench.graphs import GraphModel, Graphs, GraphShape, Network
from bench.graphs.network import Backbone, Encoder

Width = Annotated[int, Field(ge=1, le=8192)]
Layers = Annotated[int, Field(ge=1, le=32)]


class Gcn(GraphModel):
    """A graph convolutional network (Kipf and Welling 2017)."""

    name = "gcn"
    width: Width = 64
    layers: Layers = 2

    def build(self, shape: GraphShape, train: Graphs) -> Network:
        widths, single = [shape.features, *[self.width] * self.layers], shape.transductive
        encoder = Encoder(cast(Backbone, self.name), widths, nn.ReLU(), dropout=0.5 * single, linear=single)
        return Network(encoder, shape, train)


class Sage(Gcn):
    """GraphSAGE with mean aggregation (Hamilton et al. 2017)."""

    name = "sage"
    aliases = ("graphsage",)


class Gat(Gcn):
    """A graph attention network with four heads (Veličković et al. 2018)."""

    name = "gat"


class Gin(Gcn):
    """A graph isomorphism network with two-layer MLPs (Xu et al. 2019)."""

    name = "gin"
