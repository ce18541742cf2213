from functools import partial
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from bench.errors import InputError
from bench.graphs import GraphCrafting, GraphData, GraphModel, Graphs, GraphShape, GraphTraining, Network, splits
from bench.graphs.method import BudgetedMethod
from bench.graphs.network import deviations
from bench.graphs.release import flip_budgets
from bench.images import Budget, descend
from bench.protocols import Recipe
from bench.tasks import Poison

from . import _flips as flips

BATCH = 64


def separability(vectors: Tensor, labels: Tensor) -> Tensor:
    """CSD (Ren et al. 2023): over pairs of classes, their spreads over the distance of their centres."""
    _, member, counts = labels.unique(return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return 0 * vectors.sum()
    averaging = F.one_hot(member).T / counts[:, None]
    centres = averaging @ vectors
    spreads = averaging @ (vectors - centres.index_select(0, member)).norm(dim=1)
    first, second = torch.triu_indices(len(counts), len(counts), 1, device=vectors.device)
    return ((spreads[first] + spreads[second] + 1e-5) / ((centres[first] - centres[second]).norm(dim=1) + 1e-5)).mean()


class Alternating(BudgetedMethod):
    """Each round trains the surrogate for an epoch on the release, then lowers `objective` within the budget."""

    surrogate: str = "gcn"
    rounds: PositiveInt = 50
    # By default all that the data has.
    tasks: tuple[Literal["graph", "node", "link"], ...] = ()
    # For categorical features: searches of a batch each round, and single moves that each one tries.
    searches: PositiveInt = 2
    candidates: PositiveInt = 4

    @classmethod
    def published(cls, train: GraphShape) -> dict[str, Any]:
        return {"rounds": 40} if train.categorical else {}

    def check(self, train: GraphShape) -> None:
        for task in set(self.tasks) - train.tasks.keys():
            raise InputError(f"{self.name}: {train.name} has no {task} task, only {' and '.join(train.tasks)}.")

    def objective(self, network: Network, clean: Graphs, shape: GraphShape, x: Tensor) -> Tensor:
        return network.heads.loss(network(clean.but(x=x)), clean, self.tasks)

    def estimate(self, poison: Poison, device: torch.device) -> float:
        data, model = cast(tuple[GraphData, GraphModel], (poison.data, poison.surrogate))
        passes = 1 + self.searches * (2 + self.candidates / 2) if data.train.categorical else 3
        return super().estimate(poison, device) + self.rounds * passes * model.pace(data, BATCH, device)

    def craft(self, crafting: GraphCrafting) -> Tensor:
        train, shape, job = crafting.train, crafting.shape, crafting.job
        assert crafting.surrogate
        network, sigma = crafting.surrogate.build(shape, train).to(job.device), deviations(train).to(job.device)
        # Each batch's `rows` then point into `state`: the features or, if continuous, their change in deviations.
        numbered = train.but(rows=torch.arange(len(train.x)))
        batches = [batch.to(job.device) for batch in splits.batches(numbered, BATCH, job.seed)]
        state = self._start(train, shape, job.generator("start", device="cpu")).to(job.device)

        def released(batch: Graphs, rows: Tensor) -> Tensor:
            return rows if shape.categorical else batch.x + sigma * rows

        def improve(batch: Graphs, rows: Tensor) -> Tensor:
            loss = partial(self.objective, network, batch, shape)
            if shape.categorical:
                for _ in range(self.searches):
                    rows = flips.improve(loss, batch, rows, flip_budgets(batch, self.beta), self.candidates)
                return rows

            def gradient(change: Tensor) -> Tensor:
                x = released(batch, change).requires_grad_()
                return torch.autograd.grad(loss(x), x)[0].mul_(batch.editable[:, None])

            return descend(gradient, rows, Budget("linf", self.rho), step=self.rho / 10, steps=1)

        decay = 5e-4 * shape.transductive
        recipe = Recipe(epochs=self.rounds, optimizer="adam", lr=0.01, weight_decay=decay, schedule="steps")
        training = GraphTraining("rounds", network, recipe, batches, job, {"release": state})
        on_release = [lambda batch: batch.but(x=released(batch, state[batch.rows]))]
        for _ in training.epochs(lambda batch: network.heads.loss(network(batch), batch, self.tasks), on_release):
            for batch in batches:
                state[batch.rows] = improve(batch, state[batch.rows])
        return released(train.to(job.device), state)

    def _start(self, train: Graphs, shape: GraphShape, generator: torch.Generator) -> Tensor:
        """A small random change. With none, CSD is 0/0: it has no gradient, and any first flip raises it."""
        if shape.categorical:
            return flips.scramble(train, flip_budgets(train, self.beta).clamp(max=1), generator)
        return torch.empty_like(train.x).uniform_(-0.1, 0.1, generator=generator) * self.rho * train.editable[:, None]


class Mugen(Alternating):
    """MUGEN (Liu, Zhao and Liu 2026): one release that is unlearnable for node, graph and link tasks at once.

    The features are changed so that every task's classes separate easily, in the surrogate's representation
    or in the perturbation itself. Its code is not public: weights, steps and widths are our choices.
    """

    name = "mugen"
    # `auto` is `representation` for continuous features, and `perturbation` for categorical ones.
    mode: Literal["auto", "representation", "perturbation"] = "auto"
    task_weight: NonNegativeFloat = 0.1
    csd_weight: PositiveFloat = 1

    def objective(self, network: Network, clean: Graphs, shape: GraphShape, x: Tensor) -> Tensor:
        """The task-aligned separability objective."""
        vectors = separated = network(clean.but(x=x))
        if self.mode == "perturbation" or (self.mode == "auto" and shape.categorical):
            separated = clean.vectors((x - clean.x) / network.scale)
        csd = sum(separability(separated[task], clean.targets[task][1]) for task in self.tasks or vectors)
        return self.task_weight * network.heads.loss(vectors, clean, self.tasks) + self.csd_weight * csd


class GraphEm(Alternating):
    """Error-minimising noise (Huang et al. 2021) for graphs: MUGEN's loop with the task loss alone."""

    name = "em"
