"""The base of graph defenses. Each is drawn afresh at every training step, and is off at test time."""

from typing import ClassVar

from bench.graphs.batch import Graphs
from bench.graphs.network import Network
from bench.graphs.training import Loss
from bench.plugin import Defense


class GraphDefense(Defense):
    kind = "graphs"
    stage: ClassVar[int] = 1

    def augment(self, graphs: Graphs, network: Network, loss: Loss) -> Graphs:
        """The batch to train on. `loss` is what the step will lower. Use PyTorch's own random numbers."""
        return graphs

    def extra_passes(self) -> float:
        """Work that it adds to a step, in steps; for time estimates."""
        return 0.0
