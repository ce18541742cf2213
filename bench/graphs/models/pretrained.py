"""The base of self-supervised victims: pretrain on the release, freeze, and fit linear heads on it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from bench.graphs import GraphModel, Graphs, GraphShape, GraphTraining, Network
from bench.graphs.scores import Scorer
from bench.graphs.training import Hook
from bench.job import Job
from bench.protocols import Recipe

HEADS = Recipe(epochs=300, optimizer="adam", lr=0.01, weight_decay=0, schedule="steps")


class SelfSupervised(GraphModel):
    """Its network's `loss` is the pretraining objective. Defenses act on the pretraining."""

    remark = "A self-supervised victim pretrains for its own epochs, not the protocol's; its heads are then fitted."
    epochs: PositiveInt = 100
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0
    batch: PositiveInt = 64

    def adapt(self, recipe: Recipe, train: GraphShape) -> Recipe:
        return recipe.but(epochs=self.epochs, lr=self.lr, weight_decay=self.weight_decay, batch=max(2, self.batch))

    def learn(
        self, network: Network, recipe: Recipe, batches: list[Graphs], hooks: Sequence[Hook], scorer: Scorer, job: Job
    ) -> dict[str, Any]:
        pretraining = GraphTraining("pretraining", network, recipe, batches, job)
        for epoch in pretraining.epochs(network.loss, hooks):
            if epoch == recipe.epochs:
                pretraining.save()
        vectors = cache(torch.no_grad()(network.__call__))
        # The heads take one step an epoch, on all the training data.
        every = {task: torch.cat([vectors(batch)[task] for batch in batches]) for task in batches[0].targets}
        targets = {
            task: (units, torch.cat([b.targets[task][1] for b in batches]))
            for task, (units, _) in batches[0].targets.items()
        }
        fitting = GraphTraining("heads", network.heads, HEADS, [batches[0].but(targets=targets)], job, scorer.state)
        epochs = fitting.epochs(lambda labelled: network.heads.loss(every, labelled))
        return scorer.follow(epochs, HEADS.epochs, lambda graphs: network.heads(vectors(graphs)))
