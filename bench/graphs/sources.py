"""Protected copies of graph data, as TU folders."""

import glob
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from bench.errors import InputError, Misaligned, TaskError
from bench.graphs import tu
from bench.graphs.data import GraphData, GraphSet
from bench.graphs.release import GraphBudget, describe, judge, open_poison
from bench.graphs.splits import split
from bench.progress import Reporter
from bench.records import slug
from bench.source import Comparison, Source
from bench.store import Artifact
from bench.tasks import Poison


def read_copy(folder: Path) -> GraphSet:
    if not (prefix := tu.find_prefix(folder) if folder.is_dir() else None):
        raise InputError(f"{folder} is not a folder in the TU format.")
    return tu.read_tu(prefix)


def features_of(copy: GraphSet, clean: GraphSet, folder: Path) -> torch.Tensor:
    """The copy's features, if all else in it is as in the clean data."""
    arrays = [(copy.edges, clean.edges), (copy.member, clean.member)]
    arrays += [(copy.labels.get(task, np.empty(0)), labels) for task, labels in clean.labels.items()]
    if not all(np.array_equal(*pair) for pair in arrays):
        raise Misaligned(f"{folder} does not line up with the clean data: its edges or its labels differ.")
    if copy.x.shape != clean.x.shape:
        raise Misaligned(
            f"{folder} has {copy.x.shape[1]} features or categories, and the clean data {clean.x.shape[1]}."
        )
    return torch.from_numpy(copy.x)


class GraphSource(Source):
    """Every graph, or every node, is protected. With `prefix`, the source's other files are copied as they are."""

    warning = (
        "This protection is partial: expect a loss of some points, not chance. Feature masking, edge dropping, "
        "adversarial training and clean copies mixed in may undo it. On a single graph it nearly vanishes "
        "where the released features are also the test input."
    )
    defenses = "feature-mask,edge-drop,adversarial"

    def __init__(self, data: GraphData, prefix: Path | None = None) -> None:
        self.data = self._data = replace(data, scored_on="nothing")
        self._prefix, self.notes = prefix, []

    def describe(self) -> str:
        return self._data.describe()

    def read_budget(self, eps: float | str) -> dict[str, Any]:
        raise InputError("--eps is for images; a graph's copy is held to the budget in its manifest.")

    def write(self, poison: Poison, artifact: Artifact, dest: Path, reporter: Reporter) -> None:
        data = cast(GraphData, poison.data)
        graphs, train = data.graphs, open_poison(split(data, poison.seed).train, artifact)
        x, prefix = graphs.x.copy(), dest / (self._prefix.name if self._prefix else slug(data.name))
        x[train.rows] = train.x.numpy()
        dest.mkdir()
        if self._prefix:
            for file in self._prefix.parent.glob(f"{glob.escape(self._prefix.name)}_*.txt"):
                shutil.copyfile(file, dest / file.name)
        else:
            tu.write_part(prefix, "A", np.concatenate([graphs.edges, graphs.edges[::-1]], axis=1).T + 1)
            tu.write_part(prefix, "graph_indicator", graphs.member + 1)
            for task, labels in graphs.labels.items():
                tu.write_part(prefix, f"{task}_labels", labels)
        if not graphs.categorical:
            tu.write_part(prefix, "node_attributes", x)
        else:
            values = np.unique(tu.read_part(self._prefix, "node_labels")) if self._prefix else np.arange(x.shape[1])
            tu.write_part(prefix, "node_labels", values[x.argmax(1)])
        if data.scored_on != "nothing":
            tu.write_part(prefix, "node_protected", np.isin(np.arange(len(x)), train.rows[train.editable]))
            reporter.say(
                f"Nodes outside the training split are clean; {tu.part(prefix, 'node_protected').name} has which."
            )

    def compare(self, dest: Path, budget: dict[str, Any] | None) -> Comparison:
        train, categorical = split(self._data, 0).train, self._data.train.categorical
        x = features_of(read_copy(dest), self._data.graphs, dest)[train.rows]
        limit, problem = GraphBudget(**budget or {"norm": "free"}), None
        try:
            judge(train, x, limit, categorical=categorical)
        except TaskError as error:
            problem = str(error)
        return Comparison(describe(train, x, limit, categorical=categorical), problem)
