"""The one place where released features are stored and checked."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from bench.errors import TaskError
from bench.graphs.batch import Graphs
from bench.graphs.network import deviations
from bench.store import Artifact

# The features of the training split, in its order.
FEATURES = "features.npy"


@dataclass(frozen=True)
class GraphBudget:
    """`sigma`: each feature within `radius` deviations. `flips`: `radius` is β. `free`: only measured."""

    norm: Literal["sigma", "flips", "free"]
    radius: float = 0


def flip_budgets(graphs: Graphs, beta: float) -> Tensor:
    """The nodes of each graph that may change: floor(min(E / 10, β·V²)), where E counts both directions."""
    nodes, edges = (
        owners.bincount(minlength=graphs.count) for owners in (graphs.member, graphs.member[graphs.edges[0]])
    )
    return torch.minimum(edges // 5, (beta * nodes.cpu().double().square() + 1e-9).long().to(edges.device))


def changed_nodes(graphs: Graphs, x: Tensor) -> Tensor:
    """How many of each graph's."""
    return graphs.member[(x != graphs.x).any(1)].bincount(minlength=graphs.count)


def round_features(train: Graphs, x: Tensor, budget: GraphBudget) -> Tensor:
    """A value that float32 has rounded out of its box goes back by one step."""
    if budget.norm != "sigma":
        return x
    limit = budget.radius * deviations(train).double()
    over = (x.double() - train.x).abs() - limit
    edge = (train.x + (x - train.x).sign() * limit).float().nextafter(train.x)
    return torch.where((over > 0) & (over <= 1e-6 * (limit + train.x.abs())), edge, x)


def describe(train: Graphs, x: Tensor, budget: GraphBudget, *, categorical: bool) -> dict[str, Any]:
    """`linf` is the largest change, in deviations or in changed nodes of a graph."""
    if categorical:
        counts = changed_nodes(train, x)
        largest, change = float(counts.max()), f"{int(counts.sum()):,} of {int(train.editable.sum()):,} nodes changed"
    else:
        spread = deviations(train)
        largest = float(torch.where(spread > 0, (x - train.x).abs().amax(0) / spread, 0).max())
        change = f"largest change {largest:.3g} deviations"
    return {"budget": vars(budget), "linf": round(largest, 4), "psnr": None, "ssim": None, "change": change}


def judge(train: Graphs, x: Tensor, budget: GraphBudget, *, categorical: bool) -> None:
    if not x.isfinite().all():
        raise TaskError("The poison is NaN or infinite.")
    if not torch.equal(x[~train.editable], train.x[~train.editable]):
        raise TaskError("The poison changes nodes outside the training split.")
    if torch.equal(x, train.x):
        raise TaskError("The poison changes nothing. Check its budget.")
    if categorical and not (((x == 0) | (x == 1)).all() and (x.sum(1) == 1).all()):
        raise TaskError("The poison's categorical features are not one-hot.")
    if budget.norm == "flips" and (changed_nodes(train, x) > flip_budgets(train, budget.radius)).any():
        raise TaskError("The poison is over its budget: too many nodes of a graph have changed.")
    if budget.norm == "sigma" and ((x.double() - train.x).abs() > budget.radius * deviations(train).double()).any():
        raise TaskError(f"The poison is over its budget of {budget.radius:g} deviations.")


def open_poison(train: Graphs, poison: Artifact) -> Graphs:
    stored = FEATURES in poison.meta["files"]
    return train.but(x=torch.from_numpy(np.load(poison.folder / FEATURES))) if stored else train
