"""Datasets in the TU format: a user's own, and three of the collection of Morris et al. 2020."""

import io
import zipfile
from pathlib import Path

from bench.errors import InputError
from bench.graphs.data import GraphData, GraphSet, require_extra
from bench.graphs.datasets.named import Named, fetch
from bench.graphs.sources import GraphSource
from bench.graphs.tu import find_prefix, read_tu
from bench.plugin import Dataset
from bench.store import replacing

SITE = "https://www.chrsmrrs.com/graphkerneldatasets"


class Tu(Dataset):
    """Any folder in the TU format: NAME_A.txt, NAME_graph_indicator.txt, and labels or attributes."""

    kind = "graphs"
    name = "tu"
    path: Path

    @classmethod
    def opens(cls, path: Path) -> bool:
        return path.is_dir() and find_prefix(path) is not None

    def load(self) -> GraphData:
        require_extra()
        if not (prefix := find_prefix(self.path)):
            raise InputError(f"{self.path} has no file called NAME_A.txt.")
        return GraphData(prefix.name.lower().replace("_", "-"), read_tu(prefix))

    def source(self) -> GraphSource:
        return GraphSource(self.load(), find_prefix(self.path))


class Proteins(Named):
    """PROTEINS_full (Borgwardt et al. 2005; Dobson and Doig 2003): 1,113 graphs, with graph and node tasks."""

    name, stem = "proteins-full", "PROTEINS_full"
    aliases = ("proteins_full",)

    def last_file(self) -> str:
        return f"{self.stem}_A.txt"

    def download(self, folder: Path) -> None:
        with zipfile.ZipFile(io.BytesIO(fetch(f"{SITE}/{self.stem}.zip"))) as archive:
            members = [name for name in archive.namelist() if name.endswith(".txt")]
            for member in sorted(members, key=lambda name: name.endswith(self.last_file())):
                with replacing(folder / Path(member).name) as file:
                    file.write_bytes(archive.read(member))

    def parse(self, folder: Path) -> GraphSet:
        return read_tu(folder / self.stem)


class Enzymes(Proteins):
    """ENZYMES (Borgwardt et al. 2005; Schomburg et al. 2004): 600 graphs, with graph and node tasks."""

    name, stem = "enzymes", "ENZYMES"


class Mutag(Proteins):
    """MUTAG (Debnath et al. 1991): 188 molecules with categorical features, and a graph task."""

    name, stem = "mutag", "MUTAG"
