"""Some graphs side by side, with the labels of one split."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Graphs:
    x: Tensor
    # 2 x E: each undirected edge once.
    edges: Tensor
    # Each node's graph here, and its row in the whole dataset.
    member: Tensor
    rows: Tensor
    count: int
    # The nodes whose features a method may change.
    editable: Tensor
    # For each task, what is labelled (graph numbers, node numbers or 2 x P pairs) and its labels.
    targets: dict[str, tuple[Tensor, Tensor]]

    @cached_property
    def edge_index(self) -> Tensor:
        return torch.cat([self.edges, self.edges.flip(0)], dim=1)

    def but(self, **changes: Any) -> "Graphs":
        return replace(self, **changes)

    def to(self, device: torch.device) -> "Graphs":
        tensors = {name: getattr(self, name).to(device) for name in ("x", "edges", "member", "rows", "editable")}
        targets = {task: (units.to(device), labels.to(device)) for task, (units, labels) in self.targets.items()}
        return self.but(targets=targets, **tensors)

    def vectors(self, z: Tensor, readout: str = "mean") -> dict[str, Tensor]:
        """Each task's vectors, from a row a node: the row, the graph's readout, or the product of a link's ends."""
        found = {}
        for task, (units, _) in self.targets.items():
            if task == "graph":
                spread = self.member[:, None].expand_as(z)
                found[task] = z.new_zeros(self.count, z.shape[1]).scatter_reduce(
                    0, spread, z, readout, include_self=False
                )
            elif task == "node":
                found[task] = z.index_select(0, units)
            else:
                found[task] = z.index_select(0, units[0]) * z.index_select(0, units[1])
        return found
