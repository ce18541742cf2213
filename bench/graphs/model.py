"""The base of graph models, and how a victim trains."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import torch

from bench.devices import synchronize
from bench.graphs import splits, training
from bench.graphs.batch import Graphs
from bench.graphs.data import GraphData, GraphShape
from bench.graphs.defense import GraphDefense
from bench.graphs.network import Network
from bench.graphs.release import open_poison
from bench.graphs.scores import Scorer
from bench.graphs.training import GraphTraining, Hook
from bench.job import Job, save_tensors
from bench.plugin import Model
from bench.protocols import Recipe
from bench.tasks import Victim

_paces: dict[object, float] = {}


class GraphModel(Model):
    kind = "graphs"

    @abstractmethod
    def build(self, shape: GraphShape, train: Graphs) -> Network:
        """A fresh network. It may take statistics from the training rows that it is given."""

    def engine(self) -> object:
        return training.VERSION

    def estimate(self, victim: Victim, device: torch.device) -> float:
        data, defenses = cast(tuple[GraphData, Sequence[GraphDefense]], (victim.poison.data, victim.defenses))
        passes = 1.2 + sum(defense.extra_passes() for defense in defenses)
        return victim.recipe.epochs * passes * self.pace(data, victim.recipe.batch, device)

    def pace(self, data: GraphData, batch: int, device: torch.device) -> float:
        """Seconds that an epoch takes, from a few passes of one batch."""
        if (key := (self.identity, data.fingerprint, batch, device)) not in _paces:
            every, times = splits.batches(splits.split(data, 0).train, batch, 0), []
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                network, sample = self.build(data.train, every[0]).to(device), every[0].to(device)
                for _ in range(3):
                    start = time.perf_counter()
                    network.loss(sample).backward()
                    synchronize(device)
                    times.append(time.perf_counter() - start)
            _paces[key] = min(times) * len(every)
        return _paces[key]

    def fit(self, victim: Victim, job: Job) -> dict[str, Any]:
        data, defenses = cast(tuple[GraphData, Sequence[GraphDefense]], (victim.poison.data, victim.defenses))
        split = splits.split(data, victim.poison.seed)
        train = open_poison(split.train, job.inputs[0])
        job.reseed("weights")
        network = self.build(data.train, train).to(job.device)
        batches = [batch.to(job.device) for batch in splits.batches(train, victim.recipe.batch, job.seed)]
        scorer = Scorer(data.train, split, batches[0].x, job.device)
        hooks = [partial(defense.augment, network=network, loss=network.loss) for defense in defenses]
        scores = self.learn(network, victim.recipe, batches, hooks, scorer, job)
        save_tensors(job.folder / "weights.safetensors", network.state_dict())
        return scores

    def learn(
        self, network: Network, recipe: Recipe, batches: list[Graphs], hooks: Sequence[Hook], scorer: Scorer, job: Job
    ) -> dict[str, Any]:
        """All tasks together, on their labels."""
        epochs = GraphTraining("victim", network, recipe, batches, job, scorer.state).epochs(network.loss, hooks)
        return scorer.follow(epochs, recipe.epochs, lambda graphs: network.heads(network(graphs)))
