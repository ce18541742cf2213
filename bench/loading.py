"""Finds the plugin for a dataset that is given by name, by path or as a Python object."""

import shlex
from pathlib import Path
from typing import Any

from bench.choices import read_selection
from bench.errors import InputError
from bench.manifest import find_manifest
from bench.plugin import Data, Dataset, Plugin
from bench.registry import Registry
from bench.specs import Spec


def load_dataset(registry: Registry, dataset: Any, *, size: int | None = None, download: bool = True) -> Data:
    """Without `download`, a dataset that is not on disk gives a stand-in of its known size."""
    if not isinstance(dataset, str | Path | Plugin | type):
        for source in _sources(registry):
            if data := source.adopt(dataset, size):
                return data
        raise InputError(f"A {type(dataset).__name__} is not a dataset: pass a name, a path, arrays or a Dataset.")
    plugin = find_dataset(registry, dataset, size=size)
    return (None if download else plugin.stand_in()) or plugin.load()


def find_dataset(registry: Registry, dataset: Any, *, size: int | None = None) -> Dataset:
    """A name wins over a folder of the same name."""
    sources = _sources(registry)
    known = {name for source in sources for name in (source.name, *source.aliases)}
    if isinstance(dataset, str) and dataset.partition("[")[0].strip().lower() not in known:
        path = Path(dataset).expanduser()
        dataset = path if dataset and (path.suffix or "/" in dataset or path.exists()) else dataset
    params: dict[str, Any]
    if isinstance(dataset, Path):
        if not dataset.exists():
            raise InputError(f"No such dataset: {dataset}")
        # Later plugins first: the built-in image folder opens any folder.
        source = next((source for source in reversed(sources) if source.opens(dataset)), None)
        if source is None:
            raise InputError(f"{dataset} is not a kind of dataset that can be read; see `bench list datasets`.")
        params = {"path": dataset}
    else:
        stacks = read_selection(registry, "dataset", dataset)
        if len(stacks) != 1 or stacks[0][0].name == "all":
            raise InputError("A run takes one dataset; a suite can have several.")
        ((spec,),) = stacks
        (source,) = (cls for cls in _sources(registry) if cls in registry.find("dataset", spec.name, None))
        params = dict(spec.params)
    if size is not None and "size" not in source.model_fields:
        raise InputError(f"--image-size is for folders of photos; {source.name} data keeps its own size.")
    plugin = source.read(params | ({} if size is None else {"size": size}), owner=source.name)
    if isinstance(location := getattr(plugin, "path", None), Path):
        _refuse_protected(location)
    return plugin


def _sources(registry: Registry) -> list[type[Dataset]]:
    return [cls for cls in registry.of("dataset") if issubclass(cls, Dataset)]


def _refuse_protected(path: Path) -> None:
    if found := find_manifest(path):
        words = ["bench", "run", "--dataset", found["source"], "--methods", str(Spec("file", {"path": path}))]
        raise InputError(
            f"{path} is already protected, as its manifest shows, and test data must be clean. To measure it:\n"
            f"{shlex.join(words)}"
        )
