"""What the standard graph datasets share: they are looked for in a folder, and downloaded if they are not there."""

import urllib.request
from abc import abstractmethod
from http.client import HTTPException
from pathlib import Path
from typing import ClassVar
from zipfile import BadZipFile

from bench.cache import data_folder
from bench.errors import InputError
from bench.graphs.data import GraphData, GraphSet, require_extra
from bench.plugin import Dataset


class Named(Dataset):
    kind = "graphs"
    # As its files spell it.
    stem: ClassVar[str]
    # Its raw files may be in it, or up to three folders down, as torch-geometric keeps them.
    root: Path | None = None

    @abstractmethod
    def last_file(self) -> str:
        """The file that is written last, and so shows that all are there."""

    @abstractmethod
    def download(self, folder: Path) -> None: ...

    @abstractmethod
    def parse(self, folder: Path) -> GraphSet: ...

    def load(self) -> GraphData:
        require_extra()
        root = (self.root or data_folder()).expanduser()
        found = next((file for depth in range(4) for file in sorted(root.glob("*/" * depth + self.last_file()))), None)
        folder = found.parent if found else root / self.stem / "raw"
        try:
            if not found:
                self.download(folder)
        except (OSError, HTTPException, BadZipFile) as error:
            raise InputError(
                f"Cannot download {self.name}: {error}\nWithout a network, use {self.name}[root=FOLDER]."
            ) from error
        return GraphData(self.name, self.parse(folder))


def fetch(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()
