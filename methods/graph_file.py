from pathlib import Path
from typing import Annotated

import torch
from pydantic import AfterValidator, PrivateAttr
from torch import Tensor

from bench.graphs import GraphCrafting, GraphData, GraphMethod, GraphShape
from bench.graphs.release import GraphBudget
from bench.graphs.sources import features_of, read_copy


class GraphFile(GraphMethod):
    """A released copy of the graphs, as a TU folder. Its features take the place of the training split's."""

    name = "file"
    path: Annotated[Path, AfterValidator(Path.expanduser)]
    _features: Tensor = PrivateAttr()

    def check_data(self, data: GraphData) -> None:
        self._features = features_of(read_copy(self.path), data.graphs, self.path)

    def budget(self, shape: GraphShape) -> GraphBudget:
        return GraphBudget("free")

    def craft(self, crafting: GraphCrafting) -> Tensor:
        train = crafting.train
        return torch.where(train.editable[:, None], self._features[train.rows], train.x)
