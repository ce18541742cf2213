"""The optimiser that a recipe names, for any kind of data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bench.protocols import Recipe


def make_optimizer(parameters: Sequence[Tensor], recipe: Recipe, rate: Tensor) -> torch.optim.Optimizer:
    """`rate` is a tensor that the caller fills, so that a recorded step follows the schedule."""
    decay = recipe.weight_decay
    if recipe.optimizer in ("adam", "adamw"):
        adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        return adam(parameters, rate, (recipe.momentum, 0.999), weight_decay=decay, fused=True, capturable=rate.is_cuda)
    return torch.optim.SGD(parameters, rate, recipe.momentum, 0, decay, recipe.optimizer == "nesterov", fused=True)
