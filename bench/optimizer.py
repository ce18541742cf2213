"""The optimiser that a recipe names, for any kind of data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bench.protocols import Recipe


def make_optimizer(parameters: Sequence[Tensor], recipe: Recipe, rate: Tensor) -> torch.optim.Optimizer:
    """`rate` is a tensor, at 0, that the caller fills, so that a recorded step follows the schedule."""
    decay, optimizer = recipe.weight_decay, torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    made: torch.optim.Optimizer
    if recipe.optimizer in ("adam", "adamw"):
        made = optimizer(
            parameters, rate, (recipe.momentum, 0.999), weight_decay=decay, fused=True, capturable=rate.is_cuda
        )
    else:
        made = torch.optim.SGD(parameters, rate, recipe.momentum, 0, decay, recipe.optimizer == "nesterov", fused=True)
    # An empty step allocates the optimiser's state, which from here on never moves.
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    made.step()
    reset_optimizer(made)
    return made


def reset_optimizer(optimizer: torch.optim.Optimizer) -> None:
    optimizer.zero_grad()
    for tensor in optimizer_state(optimizer).values():
        tensor.zero_()


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Copying into these tensors restores it."""
    return {
        f"optimizer.{number}.{name}": value
        for number, parameter in enumerate(optimizer.param_groups[0]["params"])
        for name, value in optimizer.state[parameter].items()
        if isinstance(value, Tensor)
    }
