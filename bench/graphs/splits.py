"""A seed's split: by graph, or by node and link where there is one graph."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from bench.errors import TaskError
from bench.graphs.batch import Graphs
from bench.graphs.data import GraphData, GraphSet
from bench.keys import derive_seed

# Raised when a seed would give another split.
VERSION = 1
# Of all undirected edges, for validation and for testing.
HELD_EDGES = (0.05, 0.1)


@dataclass(frozen=True)
class Split:
    # None of these has a label, or a held-out edge, of another split.
    train: Graphs
    validation: Graphs | None
    test: Graphs | None


@lru_cache(maxsize=1)
def split(data: GraphData, seed: int) -> Split:
    graphs, rng = data.graphs, np.random.default_rng(derive_seed("split", seed))
    single = graphs.count == 1
    strata = graphs.labels["node"] if single else graphs.labels.get("graph", np.zeros(graphs.count, np.int64))
    parts = [np.arange(len(strata))] if data.scored_on == "nothing" else _thirds(strata, rng)
    views = _by_node(graphs, parts, rng) if single else [select(_whole(graphs), [part])[0] for part in parts]
    if data.scored_on == "nothing":
        return Split(views[0], None, None)
    return Split(views[0], views[1], views[1 if data.scored_on == "validation" else 2])


def batches(graphs: Graphs, size: int, seed: int) -> list[Graphs]:
    """Their members are fixed for a seed."""
    order = np.random.default_rng(derive_seed("batches", seed)).permutation(graphs.count)
    return [graphs] if graphs.count == 1 else select(graphs, np.split(order, range(size, graphs.count, size)))


def select(graphs: Graphs, groups: list[np.ndarray]) -> list[Graphs]:
    """The graphs of each group on their own, in one pass over the nodes and edges."""
    group_of, place = torch.full([graphs.count], len(groups)), torch.zeros(graphs.count, dtype=torch.int64)
    for number, group in enumerate(groups):
        group_of[group], place[group] = number, torch.arange(len(group))

    def sort(owners: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return owners.argsort(stable=True).split(owners.bincount(minlength=len(groups) + 1).tolist())

    node_groups, local, found = group_of[graphs.member], torch.zeros_like(graphs.member), []
    for group, nodes, edges in zip(groups, sort(node_groups), sort(node_groups[graphs.edges[0]]), strict=False):
        local[nodes] = torch.arange(len(nodes))
        units = {"graph": torch.from_numpy(group), "node": nodes}
        targets = {task: (torch.arange(len(units[task])), y[units[task]]) for task, (_, y) in graphs.targets.items()}
        parts = local[graphs.edges[:, edges]], place[graphs.member[nodes]], graphs.rows[nodes]
        found.append(Graphs(graphs.x[nodes], *parts, len(group), graphs.editable[nodes], targets))
    return found


def _whole(graphs: GraphSet) -> Graphs:
    x, edges, member = map(torch.from_numpy, (graphs.x, graphs.edges, graphs.member))
    targets = {task: (torch.arange(len(y)), torch.from_numpy(y)) for task, y in graphs.labels.items()}
    return Graphs(x, edges, member, torch.arange(len(x)), graphs.count, torch.ones(len(x), dtype=torch.bool), targets)


def _thirds(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Exactly floor(0.8n), floor(0.1n) and the rest, each class spread evenly over them."""
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        place[members] = (np.arange(len(members)) + rng.random()) / len(members)
    first = len(labels) * 8 // 10
    return list(map(np.sort, np.split(np.argsort(place), [first, first + len(labels) // 10])))


def _by_node(graphs: GraphSet, parts: list[np.ndarray], rng: np.random.Generator) -> list[Graphs]:
    training = np.isin(np.arange(len(graphs.x)), parts[0])
    inside = training[graphs.edges].all(0)
    others, sizes = (
        rng.permutation(np.flatnonzero(~inside)),
        [int(s * len(inside)) for s in HELD_EDGES[: len(parts) - 1]],
    )
    if sum(sizes) > len(others) or not inside.any():
        raise TaskError("This split leaves too few edges for the link task.")
    *held, _ = np.split(others, np.cumsum(sizes, dtype=int))
    negatives = [_negatives(graphs, training, int(inside.sum()), rng, inside=True)]
    negatives += np.split(_negatives(graphs, training, sum(sizes), rng, inside=False), sizes[:1], axis=1)
    whole = _whole(graphs).but(
        edges=torch.from_numpy(np.delete(graphs.edges, others[: sum(sizes)], axis=1)),
        editable=torch.from_numpy(training),
    )
    views = []
    for nodes, positive, negative in zip(parts, [inside, *held], negatives, strict=False):
        pairs = torch.from_numpy(np.concatenate([graphs.edges[:, positive], negative], axis=1))
        links = pairs, (torch.arange(pairs.shape[1]) < negative.shape[1]).long()
        labelled = torch.from_numpy(nodes), torch.from_numpy(graphs.labels["node"][nodes])
        views.append(whole.but(targets={"node": labelled, "link": links}))
    return views


def _negatives(
    graphs: GraphSet, training: np.ndarray, count: int, rng: np.random.Generator, *, inside: bool
) -> np.ndarray:
    """Distinct non-edges whose ends obey their positives' rule, or else being perturbed would give the label away."""
    size, found = len(training), np.empty(0, np.int64)
    for _ in range(20):
        low, high = np.sort(rng.integers(size, size=(2, 4 * count + 64)), axis=0)
        drawn = (low * size + high)[(low != high) & ((training[low] & training[high]) == inside)]
        found = np.setdiff1d(np.union1d(found, drawn), graphs.edges[0] * size + graphs.edges[1])
        if len(found) >= count:
            return np.stack(np.divmod(rng.permutation(found)[:count], size))
    raise TaskError("The graph is too dense to have a non-edge for each edge.")
