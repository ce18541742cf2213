"""The one training loop for graphs. Victims, surrogates, pretraining and linear heads all go through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from bench.errors import TaskError
from bench.graphs.batch import Graphs
from bench.job import Job
from bench.meter import count_passes
from bench.optimizer import make_optimizer, optimizer_state
from bench.protocols import Recipe

# Raised when a change to the loop changes its results.
VERSION = 1
Loss = Callable[[Graphs], Tensor]
Hook = Callable[[Graphs], Graphs]


class GraphTraining:
    """Trains `network`, or resumes from the job's checkpoint called `name`. `state` is saved and restored with it.

    Random numbers are PyTorch's own, seeded for each epoch, so that resuming is exact.
    """

    def __init__(
        self,
        name: str,
        network: nn.Module,
        recipe: Recipe,
        batches: Sequence[Graphs],
        job: Job,
        state: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.name, self.network, self.recipe, self.batches, self.job = name, network, recipe, batches, job
        self._rate = torch.zeros((), device=job.device if job.device.type == "cuda" else "cpu")
        self._optimizer = make_optimizer(list(network.parameters()), recipe, self._rate)
        self._state = network.state_dict(prefix="network.") | optimizer_state(self._optimizer) | dict(state or {})
        self.epoch = job.resume(name, self._state)

    def epochs(self, loss: Loss, hooks: Sequence[Hook] = ()) -> Iterator[int]:
        """Train, yielding the number of epochs done after each, with the network in evaluation mode."""
        for epoch in self.job.track(range(self.epoch, self.recipe.epochs), self.name):
            self.job.reseed(self.name, epoch)
            self.network.train()
            total = torch.zeros((), device=self.job.device)
            for step, number in enumerate(torch.randperm(len(self.batches)).tolist(), epoch * len(self.batches)):
                batch = self.batches[number]
                for hook in hooks:
                    batch = hook(batch)
                total += self._step(loss(batch), self.recipe.rate(step, len(self.batches)))
                count_passes(batch.count, backward=True)
            if not total.isfinite():
                raise TaskError(f"The {self.name} diverged in epoch {epoch + 1}: its loss is not finite.")
            self.network.eval()
            self.epoch = epoch + 1
            yield self.epoch
            if self.job.checkpoint_due():
                self.save()
        self.network.eval()

    def save(self) -> None:
        self.job.checkpoint_at(self.name, self._state, self.epoch)

    def _step(self, loss: Tensor, rate: float) -> Tensor:
        self._rate.fill_(rate)
        self._optimizer.zero_grad()
        loss.backward()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip)
        self._optimizer.step()
        return loss.detach()
