"""One encoder, shared by a linear head for each task."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.graphs.batch import Graphs
from bench.graphs.data import GraphShape

Backbone = Literal["gcn", "sage", "gat", "gin"]
GAT_HEADS = 4


def convolution(backbone: Backbone, inputs: int, outputs: int) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        from torch_geometric import nn as geometric

    if backbone == "gin":
        return geometric.GINConv(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs)))
    if backbone == "gat":
        heads = 1 if outputs % GAT_HEADS else GAT_HEADS
        return geometric.GATConv(inputs, outputs // heads, heads)
    return (geometric.GCNConv if backbone == "gcn" else geometric.SAGEConv)(inputs, outputs)


class Encoder(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        widths: Sequence[int],
        activation: nn.Module,
        *,
        dropout: float = 0,
        linear: bool = False,
    ) -> None:
        """With `linear`, the last layer has no activation."""
        super().__init__()
        self.layers = nn.ModuleList(convolution(backbone, *pair) for pair in pairwise(widths))
        self.activation, self.dropout, self.linear, self.width = activation, dropout, linear, widths[-1]

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = F.dropout(self.activation(layer(x, edge_index)), self.dropout, self.training)
        return last(x, edge_index) if self.linear else self.activation(last(x, edge_index))


class Heads(nn.ModuleDict):
    def __init__(self, shape: GraphShape, width: int) -> None:
        super().__init__({task: nn.Linear(width, 1 if task == "link" else k) for task, k in shape.tasks.items()})

    def forward(self, vectors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {task: self[task](rows) for task, rows in vectors.items()}

    def loss(self, vectors: dict[str, Tensor], graphs: Graphs, tasks: Iterable[str] = ()) -> Tensor:
        """The sum over the tasks, by default all, of the mean cross-entropy."""
        losses = []
        for task in tasks or vectors:
            logits, labels = self[task](vectors[task]), graphs.targets[task][1]
            binary = task == "link"
            losses.append(
                F.binary_cross_entropy_with_logits(logits[:, 0], labels.float())
                if binary
                else F.cross_entropy(logits, labels)
            )
        return torch.stack(losses).sum()


class Network(nn.Module):
    """It takes raw features, and standardises inside, so that budgets stay in the data's units."""

    centre: Tensor
    scale: Tensor
    deviation: Tensor

    def __init__(self, encoder: Encoder, shape: GraphShape, train: Graphs, readout: str = "mean") -> None:
        super().__init__()
        self.encoder, self.heads, self.readout = encoder, Heads(shape, encoder.width), readout
        self.standardised, spread = shape.standardised, deviations(train)
        self.register_buffer("centre", train.x[train.editable].mean(0) * shape.standardised)
        self.register_buffer("deviation", spread)
        self.register_buffer("scale", torch.where((spread > 0) & shape.standardised, spread, 1))

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.scale if self.standardised else x

    def forward(self, graphs: Graphs) -> dict[str, Tensor]:
        """Each task's vectors."""
        return graphs.vectors(self.encoder(self.standardise(graphs.x), graphs.edge_index), self.readout)

    def loss(self, graphs: Graphs) -> Tensor:
        return self.heads.loss(self(graphs), graphs)


def deviations(graphs: Graphs) -> Tensor:
    """σ: each feature's deviation over the training rows, exactly 0 where it is constant."""
    return graphs.x[graphs.editable].double().std(0, correction=0).float()
