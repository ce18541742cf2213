"""The TU format (Morris et al. 2020): text files that share a prefix, with nodes and graphs numbered from 1."""

import io
from pathlib import Path

import numpy as np

from bench.errors import InputError, first_line
from bench.graphs.data import MAX_VALUES, GraphSet, numbered, undirected

MAX_BYTES = 2**32


def find_prefix(folder: Path) -> Path | None:
    """Such as `folder/raw/MUTAG`, for `MUTAG_A.txt` and its siblings."""
    found = [file for pattern in ("[!.]*_A.txt", "raw/[!.]*_A.txt") for file in folder.glob(pattern)]
    if len(found) > 1:
        raise InputError(f"{folder} holds several graph datasets; give each a folder.")
    return found[0].with_name(found[0].name.removesuffix("_A.txt")) if found else None


def part(prefix: Path, name: str) -> Path:
    return prefix.with_name(f"{prefix.name}_{name}.txt")


def read_part(prefix: Path, name: str, *, rows: int | None = None, columns: int | None = 1) -> np.ndarray:
    """Whole numbers, unless `columns` is None."""
    file = part(prefix, name)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 30} GiB")
        text = "\n".join(filter(str.strip, file.read_text(encoding="utf-8-sig").splitlines()))
        if not text:
            raise ValueError("it is empty")
        values = np.loadtxt(io.StringIO(text), delimiter="," if "," in text else None, ndmin=2)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file}: {first_line(error)}") from error
    if not np.isfinite(values.astype(np.float32)).all():
        raise InputError(f"{file} has a value that is missing or infinite.")
    if columns and (values.shape[1] != columns or (values != np.floor(values)).any()):
        raise InputError(f"{file} must have {columns} whole number{'s' * (columns > 1)} a line.")
    if rows is not None and len(values) != rows:
        raise InputError(f"{file} has {len(values):,} lines, where {rows:,} are expected.")
    return values.astype(np.int64 if columns else np.float32)


def read_tu(prefix: Path) -> GraphSet:
    """Attributes are the features and node labels a task; without attributes, node labels are the features."""
    member, pairs = numbered(read_part(prefix, "graph_indicator")[:, 0]), read_part(prefix, "A", columns=2).T - 1
    if pairs.min() < 0 or pairs.max() >= len(member) or (member[pairs[0]] != member[pairs[1]]).any():
        raise InputError(f"{part(prefix, 'A')} must join nodes of one graph, numbered from 1 to {len(member):,}.")
    sizes = {"graph": int(member.max()) + 1, "node": len(member)}
    raw = {
        task: read_part(prefix, f"{task}_labels", rows=size)[:, 0]
        for task, size in sizes.items()
        if size > 1 and part(prefix, f"{task}_labels").exists()
    }
    categorical = not part(prefix, "node_attributes").exists()
    if not categorical:
        x = read_part(prefix, "node_attributes", rows=len(member), columns=None)
    elif "node" in raw:
        categories = np.unique(raw["node"])
        if len(member) * len(categories) > MAX_VALUES:
            raise InputError(f"{prefix.name} has {len(categories):,} categories; the limit is {MAX_VALUES:,} values.")
        x = (raw.pop("node")[:, None] == categories).astype(np.float32)
    else:
        raise InputError(f"{prefix.name} has no node attributes or node labels, and so no features to protect.")
    if not raw:
        raise InputError(f"{prefix.name} has no labels to learn: {part(prefix, 'graph_labels').name} is missing.")
    # A task with one class, beside one with several, is no task.
    varied = {task: labels for task, labels in raw.items() if len(np.unique(labels)) > 1}
    labels = {task: numbered(labels) for task, labels in (varied or raw).items()}
    return GraphSet(x, undirected(pairs), member, labels, categorical)


def write_part(prefix: Path, name: str, values: np.ndarray) -> None:
    # Nine digits give a float32 back exactly.
    np.savetxt(part(prefix, name), values, "%.9g" if values.dtype.kind == "f" else "%d", ", ")
