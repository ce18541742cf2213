"""Perturbation budgets, in fractions of the pixel range."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import AfterValidator, Field
from torch import Tensor

from bench.errors import InputError
from bench.specs import format_budget

LEVEL = 1 / 255


def _fraction_of_range(value: float) -> float:
    if value >= 1:
        raise ValueError(f"a budget is a fraction of the pixel range; for {value:g} levels write {value:g}/255")
    if value < 0:
        raise ValueError("it should not be negative")
    # 0.031 and 0.0314 are how papers write 8/255.
    levels = round(value * 255)
    return levels / 255 if levels and abs(value * 255 - levels) < 0.1 else value


def _storable(value: float) -> float:
    if value < LEVEL:
        raise ValueError("8-bit images cannot hold a change below 1/255")
    return value


# A distance for each pixel value, which may be 0; and the L∞ budget of a method.
Radius = Annotated[float, AfterValidator(_fraction_of_range)]
Eps = Annotated[Radius, AfterValidator(_storable)]
# A step, as a share of its budget.
StepSize = Annotated[float, Field(gt=0, le=2)]


@dataclass(frozen=True)
class Budget:
    """How far each image may move. `l0` counts pixels."""

    norm: Literal["linf", "l2", "l0"]
    radius: float

    def __str__(self) -> str:
        return self.format(self.radius)

    def format(self, size: float) -> str:
        return format_budget(self.norm, size)

    def sizes(self, delta: Tensor) -> Tensor:
        """The norm of each of N x C x H x W perturbations."""
        if self.norm == "l0":
            return sum(delta.abs().unbind(1), torch.zeros_like(delta[:, 0])).count_nonzero((1, 2)).float()
        rows = delta.permute(0, 2, 3, 1).flatten(1)
        return torch.linalg.vector_norm(rows, dim=1) if self.norm == "l2" else rows.abs().amax(1)

    def project_(self, delta: Tensor) -> Tensor:
        if self.norm == "linf":
            return delta.clamp_(-self.radius, self.radius)
        if self.norm == "l2":
            return delta.mul_((self.radius / self.sizes(delta).clamp_(min=1e-12)).clamp_(max=1).view(-1, 1, 1, 1))
        raise ValueError("There is no projection onto an L0 budget.")

    def fill_(self, delta: Tensor) -> Tensor:
        """Scale each perturbation to use the whole budget."""
        return delta.mul_((self.radius / self.sizes(delta).clamp_(min=1e-12)).view(-1, 1, 1, 1))

    def stored(self, values: int) -> "Budget":
        """The budget of 8-bit images of so many values. Rounding may not add to L∞, but must add to L2."""
        if self.norm == "linf":
            return Budget("linf", math.floor(self.radius * 255 + 1e-6) / 255)
        return Budget(self.norm, self.radius + (self.norm == "l2") * math.sqrt(values) * LEVEL / 2)


UNBOUNDED = Budget("linf", 1)


def either_budget(name: str, eps: float | None, l2: float | None, default: Budget) -> Budget:
    """For plugins whose `eps` parameter asks for L∞ and whose `l2` asks for L2."""
    if eps is not None and l2 is not None:
        raise InputError(f"{name}: set eps (L∞) or l2, not both.")
    return Budget("linf", eps) if eps is not None else Budget("l2", l2) if l2 is not None else default


def l2_as_on_cifar(radius: float, values: int) -> Budget:
    """The L2 budget that gives images of so many values the PSNR that `radius` gives CIFAR's."""
    return Budget("l2", radius * math.sqrt(values / (3 * 32 * 32)))
