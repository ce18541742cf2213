"""The base of graph methods. A method holds only its algorithm."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from bench.errors import TaskError
from bench.graphs import splits
from bench.graphs.batch import Graphs
from bench.graphs.data import GraphData, GraphShape
from bench.graphs.model import GraphModel
from bench.graphs.release import FEATURES, GraphBudget, describe, judge, round_features
from bench.job import Job
from bench.plugin import Method
from bench.tasks import Poison

VERSION = 1


@dataclass(frozen=True)
class GraphCrafting:
    """The training split, on the CPU. No other split's labels or held-out edges are in reach."""

    train: Graphs
    shape: GraphShape
    job: Job
    # The model that the method's `surrogate` parameter names.
    surrogate: GraphModel | None


class GraphMethod(Method):
    """Its seed also chooses the split. Only features change, and only those of training nodes."""

    kind = "graphs"

    @abstractmethod
    def craft(self, crafting: GraphCrafting) -> Tensor:
        """The released features, shaped as `crafting.train.x`."""

    @abstractmethod
    def budget(self, shape: GraphShape) -> GraphBudget: ...

    def engine(self) -> object:
        return VERSION, splits.VERSION

    def estimate(self, poison: Poison, device: torch.device) -> float:
        return poison.data.train.nodes * poison.data.train.features / 2e7

    def release(self, poison: Poison, job: Job) -> dict[str, Any]:
        data = cast(GraphData, poison.data)
        train, budget = splits.split(data, poison.seed).train, self.budget(data.train)
        surrogate = cast(GraphModel | None, poison.surrogate)
        x = self.craft(GraphCrafting(train.but(x=train.x.clone()), data.train, job, surrogate))
        if not isinstance(x, Tensor) or x.shape != train.x.shape:
            raise TaskError(f"{self.name}.craft must return features of shape {tuple(train.x.shape)}.")
        x = round_features(train, x.detach().cpu().float(), budget)
        judge(train, x, budget, categorical=data.train.categorical)
        np.save(job.folder / FEATURES, x.numpy())
        return describe(train, x, budget, categorical=data.train.categorical)


class BudgetedMethod(GraphMethod):
    """With MUGEN's budgets: `rho` for continuous features, and `beta` for categorical ones."""

    rho: Annotated[float, Field(gt=0, le=10)] = 0.2
    beta: Annotated[float, Field(gt=0, le=1)] = 0.05

    def budget(self, shape: GraphShape) -> GraphBudget:
        return GraphBudget("flips", self.beta) if shape.categorical else GraphBudget("sigma", self.rho)
