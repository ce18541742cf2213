"""A dataset of graphs, or of one graph. Unlike images, it is split afresh for each seed."""

import hashlib
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Literal

import numpy as np

from bench.errors import InputError, missing_extra
from bench.keys import digest
from bench.plugin import Data
from bench.source import Source

# Features are dense, and a single graph trains whole.
MAX_VALUES = 2**30
# So that each split has a member.
LEAST_UNITS = 10
# With fewer graphs than this, an epoch is a few steps, and the protocol has twice as many.
FEW_GRAPHS = 300


@dataclass(frozen=True, eq=False)
class GraphSet:
    # N x F float32; one-hot if `categorical`.
    x: np.ndarray
    # 2 x E: each undirected edge once, in order, with no loops.
    edges: np.ndarray
    # Each node's graph.
    member: np.ndarray
    # Of the tasks `graph` and `node`, numbered from 0.
    labels: dict[str, np.ndarray]
    categorical: bool = False

    @property
    def count(self) -> int:
        return int(self.member.max()) + 1


@dataclass(frozen=True)
class GraphShape:
    """All that a plugin is told of a dataset before it works on it."""

    name: str
    nodes: int
    edges: int
    graphs: int
    features: int
    categorical: bool
    # The number of classes of each task.
    tasks: dict[str, int]

    @property
    def transductive(self) -> bool:
        return self.graphs == 1

    @property
    def standardised(self) -> bool:
        return not (self.transductive or self.categorical)


@dataclass(eq=False)
class GraphData(Data):
    kind = "graphs"
    controls = ("clean", "random")
    default_method = "mugen"
    name: str
    graphs: GraphSet
    # `nothing` makes all of it training data, as for an owner's release.
    scored_on: Literal["test", "validation", "nothing"] = "test"
    caveat: str = ""
    train: GraphShape = field(init=False)
    fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        graphs, single = self.graphs, self.graphs.count == 1
        tasks = {task: int(labels.max()) + 1 for task, labels in graphs.labels.items()}
        if not tasks or min(tasks.values()) < 2:
            raise InputError(f"{self.name} has a single class. Methods tie noise to labels, and would protect nothing.")
        if (len(graphs.x) if single else graphs.count) < LEAST_UNITS or (single and graphs.edges.shape[1] < 20):
            raise InputError(f"{self.name} is too small to split: it needs 10 graphs, or 10 nodes and 20 edges.")
        sizes = len(graphs.x), graphs.edges.shape[1], graphs.count, graphs.x.shape[1]
        self.train = GraphShape(self.name, *sizes, graphs.categorical, tasks | ({"link": 2} if single else {}))
        self.protocol = "planetoid" if single else "tu-small" if graphs.count < FEW_GRAPHS else "tu"
        arrays = {"x": graphs.x, "edges": graphs.edges, "member": graphs.member} | graphs.labels
        hashes = {name: hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for name, array in arrays.items()}
        self.fingerprint = digest(graphs.x.shape, hashes, graphs.categorical, self.scored_on)

    def describe(self) -> str:
        shape = self.train
        return (
            f"{shape.graphs:,} graph{'s' * (shape.graphs > 1)}, {shape.nodes:,} nodes, {shape.edges:,} edges, "
            f"{shape.features:,} {'categories' if shape.categorical else 'features'}; tasks: {', '.join(shape.tasks)}"
        )

    def for_validation(self, share: float) -> "GraphData":
        if share != 0.1:
            raise InputError("Graph data has a validation split of its own, a tenth: use --validation 0.1.")
        caveat = "Scored on the validation split, and not on the test split."
        return replace(self, name=f"{self.name}[validation=0.1]", scored_on="validation", caveat=caveat)

    def as_source(self) -> Source:
        from bench.graphs.sources import GraphSource

        return GraphSource(self)


def require_extra() -> None:
    if not find_spec("torch_geometric"):
        raise missing_extra("Graph data", "graphs")


def undirected(pairs: np.ndarray) -> np.ndarray:
    """2 x E edges as a `GraphSet` keeps them."""
    low, high = np.sort(pairs.astype(np.int64), axis=0)
    size = int(high.max(initial=0)) + 1
    return np.stack(np.divmod(np.unique((low * size + high)[low != high]), size))


def numbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1].astype(np.int64)
