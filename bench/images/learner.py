"""A network with its optimiser, and the one optimisation step."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from bench.devices import has_bfloat16
from bench.images.batch import Batch, Loss
from bench.images.data import ImageSet
from bench.images.frozen import Frozen
from bench.images.replay import Replay, autocast, compiled
from bench.keys import digest
from bench.meter import count_passes
from bench.optimizer import make_optimizer, optimizer_state, reset_optimizer
from bench.protocols import Recipe

if TYPE_CHECKING:
    from bench.images.model import ImageModel

KEPT = 6
_learners: OrderedDict[str, Learner] = OrderedDict()


def obtain(
    role: str, model: ImageModel, recipe: Recipe, train: ImageSet, device: torch.device, *, compile: bool
) -> Learner:
    """A learner with fresh weights. An earlier cell's is reset in place, and keeps its compiled step."""
    settings = recipe.model_dump(include={"optimizer", "momentum", "weight_decay", "clip"})
    key = digest(role, model.identity, settings, train.shape, train.num_classes, str(device), compile)
    network = model.build(train)
    if key in _learners:
        _learners[key].reset(network.state_dict())
        _learners.move_to_end(key)
    else:
        half = model.half_precision and has_bfloat16(device)
        _learners[key] = Learner(network, recipe, device, half=half, compile=compile)
        if len(_learners) > KEPT:
            _learners.popitem(last=False)
    return _learners[key]


def place(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Learner:
    def __init__(
        self, network: nn.Module, recipe: Recipe, device: torch.device, *, half: bool, compile: bool = False
    ) -> None:
        self.network, self.device, self.half = place(network, device).train(), device, half
        self._compile, self._clip = compile, recipe.clip
        self._parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        # In a tensor, so that a recorded step follows the schedule.
        self._rate = torch.zeros((), device=device if device.type == "cuda" else "cpu")
        self._optimizer = make_optimizer(self._parameters, recipe, self._rate)
        self._steps: dict[Loss, Replay] = {}

    def reset(self, weights: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(weights)
        self.network.train()
        reset_optimizer(self._optimizer)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint needs. Copying into them restores it."""
        return dict(self.network.state_dict(prefix="network.")) | optimizer_state(self._optimizer)

    def frozen(self) -> Frozen:
        """The network as it is now, in evaluation mode."""
        return self._frozen.refresh()

    def step(self, batch: Batch, rate: float) -> Tensor:
        """One update; returns the loss without reading it back from the device."""
        if batch.loss not in self._steps:
            self._steps[batch.loss] = Replay(self._make_step(batch.loss), self.device)
        count_passes(len(batch.images), backward=True)
        self._rate.fill_(rate)
        return self._steps[batch.loss](batch.images.contiguous(memory_format=torch.channels_last), batch.labels)

    @cached_property
    def _frozen(self) -> Frozen:
        return Frozen(self.network, half=self.half, compile=self._compile)

    def _make_step(self, loss: Loss) -> Callable[[Tensor, Tensor], Tensor]:
        def mean_loss(images: Tensor, labels: Tensor) -> Tensor:
            with autocast(self.device, self.half):
                logits = self.network(images)
            return loss(logits.float(), labels).mean()

        objective = compiled(mean_loss) if self._compile else mean_loss

        @torch.enable_grad()
        def step(images: Tensor, labels: Tensor) -> Tensor:
            self._optimizer.zero_grad()
            value = objective(images, labels)
            value.backward()
            if self._clip:
                nn.utils.clip_grad_norm_(self._parameters, self._clip)
            self._optimizer.step()
            return value.detach()

        return step
