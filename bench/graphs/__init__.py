"""Everything that knows about graphs. torch-geometric is imported only when a network is built."""

from bench.graphs.batch import Graphs
from bench.graphs.data import GraphData, GraphSet, GraphShape
from bench.graphs.defense import GraphDefense
from bench.graphs.method import GraphCrafting, GraphMethod
from bench.graphs.model import GraphModel
from bench.graphs.network import Network
from bench.graphs.training import GraphTraining

__all__ = [
    "GraphCrafting",
    "GraphData",
    "GraphDefense",
    "GraphMethod",
    "GraphModel",
    "GraphSet",
    "GraphShape",
    "GraphTraining",
    "Graphs",
    "Network",
]
