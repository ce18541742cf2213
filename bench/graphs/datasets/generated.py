from typing import Annotated

import numpy as np
from pydantic import Field

from bench.graphs.data import GraphData, GraphSet, require_extra, undirected
from bench.plugin import Dataset

FEATURES, NODE_CLASSES = 8, 3


class GraphDemo(Dataset):
    """Small random graphs, with no download. With graphs=1 it has node and link tasks."""

    kind = "graphs"
    name = "graph-demo"
    graphs: Annotated[int, Field(ge=1, le=100_000)] = 120
    # Of each graph; by default 15, or 300 for a single one.
    nodes: Annotated[int, Field(ge=6, le=2000)] | None = None
    categorical: bool = False

    def load(self) -> GraphData:
        require_extra()
        rng, size = np.random.RandomState(0), self.nodes or (300 if self.graphs == 1 else 15)
        member = np.repeat(np.arange(self.graphs, dtype=np.int64), size)
        place = np.tile(np.arange(size), self.graphs)
        labels = {"graph": np.arange(self.graphs, dtype=np.int64) % 2} if self.graphs > 1 else {}
        # A ring whose nodes join others close by, and whose classes are arcs of it.
        labels["node"] = (place * NODE_CLASSES // size).astype(np.int64)
        starts = np.repeat(np.arange(len(member)), 2)
        ends = member[starts] * size + (place[starts] + rng.randint(1, 4, len(starts))) % size
        x = (
            rng.normal(size=(len(member), FEATURES))
            + np.eye(FEATURES)[labels["node"]]
            + 0.5 * np.eye(FEATURES)[-1 - member % 2]
        )
        if self.categorical:
            x = np.eye(FEATURES)[x.argmax(1)]
        graphs = GraphSet(x.astype(np.float32), undirected(np.stack([starts, ends])), member, labels, self.categorical)
        return GraphData(self.name, graphs, caveat="Generated data: these figures rank nothing.")
