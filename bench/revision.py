"""The hash of an outside plugin's code: its file and the local modules that it imports."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.errors import InputError
from bench.keys import digest


def code_digest(cls: type) -> str:
    """A hash that changes with the code behind `cls`, but not with its comments, layout or location."""
    module = sys.modules.get(cls.__module__)
    file = Path(getattr(module, "__file__", None) or "").resolve()
    if not file.is_file():
        raise InputError(f"Define {cls.__name__} in a .py file: results are keyed by its code, which has no file here.")
    depth = cls.__module__.count(".") + (file.name == "__init__.py")
    return digest(sorted(local_sources(file, file.parents[depth]).values()))


def local_sources(file: Path, root: Path) -> dict[Path, str]:
    """The normalised source of `file` and of what it imports, however indirectly, from its author's code.

    `root` is the folder from which `file` is imported. Installed libraries are left out, except the
    package that `file` is itself part of.
    """
    own_package = file.relative_to(root).parts[0]
    folders = [folder for folder in (root, *map(Path, sys.path)) if not _is_installed(folder)]
    sources: dict[Path, str] = {}
    queue = [file]
    while queue:
        if (path := queue.pop().resolve()) in sources:
            continue
        tree = ast.parse(path.read_bytes(), path)
        sources[path] = ast.unparse(tree)
        for level, parts in _imports(tree):
            if level:
                bases = [path.parents[level - 1]]
            elif parts[0] == own_package:
                bases = [root]
            else:
                bases = [] if parts[0] == "bench" or parts[0] in sys.stdlib_module_names else folders
            queue += next(filter(None, (_module_files(base, parts) for base in bases)), [])
    return sources


def _is_installed(folder: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.resolve().parts)


def _imports(tree: ast.AST) -> Iterator[tuple[int, list[str]]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)


def _module_files(base: Path, parts: list[str]) -> list[Path]:
    """The files that importing `a.b.c` from `base` runs."""
    stems = [base.joinpath(*parts[: count + 1]) for count in range(len(parts))]
    files = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return [file for file in files if file.is_file()]
