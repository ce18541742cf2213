"""The citation graphs of Sen et al. 2008, in the files of Yang et al. 2016. Their pickles are never run."""

from pathlib import Path

import numpy as np

from bench.errors import InputError, one_line
from bench.graphs.data import GraphData, GraphSet, require_extra, undirected
from bench.graphs.datasets.named import Named, fetch
from bench.plugin import Dataset
from bench.store import replacing
from bench.unpickle import unpickle

SITE = "https://github.com/kimiyoung/planetoid/raw/master/data"
PARTS = ("allx", "ally", "tx", "ty", "test.index", "graph")


def read_planetoid(folder: Path, stem: str) -> GraphSet:
    files = {part: folder / f"ind.{stem}.{part}" for part in PARTS}
    allx, ally, tx, ty, graph = (unpickle(file) for part, file in files.items() if part != "test.index")
    try:
        tested = np.array(files["test.index"].read_text().split(), np.int64)
        # CiteSeer's numbers skip some isolated nodes. They get no features and class 0, as in torch-geometric.
        x, labels = np.zeros((tested.max() + 1, allx.shape[1]), np.float32), np.zeros(tested.max() + 1, np.int64)
        x[: len(allx)], x[tested], labels[: len(allx)], labels[tested] = allx, tx, ally.argmax(1), ty.argmax(1)
        pairs = np.array([(node, other) for node, others in graph.items() for other in others]).T
        if pairs.min() < 0 or pairs.max() >= len(x):
            raise ValueError("an edge leads to no node")
    except (OSError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"Cannot read the Planetoid files in {folder}: {one_line(error)}") from error
    return GraphSet(x, undirected(pairs), np.zeros(len(x), np.int64), {"node": labels})


class Planetoid(Dataset):
    """Any folder of Planetoid's ind.NAME.* files."""

    kind = "graphs"
    name = "planetoid"
    path: Path

    @classmethod
    def opens(cls, path: Path) -> bool:
        return path.is_dir() and bool(_graphs_in(path))

    def load(self) -> GraphData:
        require_extra()
        if len(files := _graphs_in(self.path)) != 1:
            raise InputError(f"{self.path} holds {len(files)} Planetoid datasets; name one, as cora[root=FOLDER].")
        stem = files[0].stem.removeprefix("ind.")
        return GraphData(stem, read_planetoid(files[0].parent, stem))


def _graphs_in(folder: Path) -> list[Path]:
    return [*folder.glob("ind.*.graph"), *folder.glob("raw/ind.*.graph")]


class Cora(Named):
    """Cora: one citation graph of 2,708 papers, with node and link tasks."""

    name = stem = "cora"

    def last_file(self) -> str:
        return f"ind.{self.stem}.{PARTS[-1]}"

    def download(self, folder: Path) -> None:
        for name in (f"ind.{self.stem}.{part}" for part in PARTS):
            content = fetch(f"{SITE}/{name}")
            with replacing(folder / name) as file:
                file.write_bytes(content)

    def parse(self, folder: Path) -> GraphSet:
        return read_planetoid(folder, self.stem)


class CiteSeer(Cora):
    """CiteSeer: one citation graph of 3,327 papers, with node and link tasks."""

    name = stem = "citeseer"


class PubMed(Cora):
    """PubMed: one citation graph of 19,717 papers, with node and link tasks."""

    name = stem = "pubmed"
