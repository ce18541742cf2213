import torch
from torch import Tensor

from bench.graphs import GraphCrafting, GraphShape, splits
from bench.graphs.method import BudgetedMethod
from bench.graphs.network import deviations
from bench.graphs.release import GraphBudget, flip_budgets

from ._flips import scramble
from .clean import Clean


class CleanGraphs(Clean):
    """Control: the graphs as they are, under the seed's split."""

    kind = "graphs"
    name = "clean"
    seeded = True

    def engine(self) -> object:
        return splits.VERSION


class RandomGraphs(BudgetedMethod):
    """Control: Gaussian noise of deviation ρσ, unclipped; or as many random flips as the budget allows."""

    name = "random"
    control = True

    def budget(self, shape: GraphShape) -> GraphBudget:
        return super().budget(shape) if shape.categorical else GraphBudget("free")

    def craft(self, crafting: GraphCrafting) -> Tensor:
        train, generator = crafting.train, crafting.job.generator("noise", device="cpu")
        if not crafting.shape.categorical:
            noise = torch.randn(train.x.shape, generator=generator) * self.rho * deviations(train)
            return torch.where(train.editable[:, None], train.x + noise, train.x)
        return scramble(train, flip_budgets(train, self.beta), generator)
