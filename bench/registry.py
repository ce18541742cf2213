"""Finds plugins: the built-in ones, those of installed packages, and those in a user's files."""

import importlib
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from bench.errors import InputError, one_line, unknown
from bench.keys import digest
from bench.plugin import Plugin
from bench.revision import local_sources
from bench.specs import NAME

ENTRY_POINTS = "unlearnable_bench.plugins"
PACKAGES = (
    "bench.methods",
    "bench.defenses",
    "bench.analysis",
    "bench.images.models",
    "bench.images.datasets",
    "bench.graphs.models",
    "bench.graphs.datasets",
)


class Registry:
    def __init__(self, files: str | Path | Iterable[str | Path] = ()) -> None:
        files = [files] if isinstance(files, str | Path) else files
        self._plugins: list[type[Plugin]] = []
        for package in PACKAGES:
            for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
                self._add_module(importlib.import_module(module.name))
        for entry in entry_points(group=ENTRY_POINTS):
            try:
                loaded = entry.load()
            except Exception as error:
                raise InputError(f"The installed plugin {entry.value} fails: {one_line(error)}") from error
            (self._add_module if isinstance(loaded, ModuleType) else self.add)(loaded)
        for file in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
            if not self._add_module(_run_file(file)):
                raise InputError(f"{file} defines no plugin: subclass one and give it a `name`.")

    def add(self, plugin: type[Plugin]) -> None:
        if plugin in self._plugins:
            return
        name = vars(plugin).get("name")
        if not isinstance(name, str) or not NAME.fullmatch(name.lower()) or name.lower() == "all":
            raise InputError(f"{plugin.__name__} needs a `name` of letters, digits and hyphens, not {name!r}.")
        if inspect.isabstract(plugin):
            raise InputError(f"{plugin.__name__} must define {', '.join(sorted(plugin.__abstractmethods__))}.")
        for other in self.of(plugin.category):
            if other.kind == plugin.kind and (taken := _names(other) & _names(plugin)):
                raise InputError(
                    f"The {plugin.category} name {min(taken)!r} of {plugin.__name__} is taken by "
                    f"{other.__name__}; choose another."
                )
        self._plugins.append(plugin)

    def of(self, category: str) -> list[type[Plugin]]:
        return [plugin for plugin in self._plugins if plugin.category == category]

    def find(self, category: str, name: str, kind: str | None) -> list[type[Plugin]]:
        """The plugin of that name, for this kind of data if there is one, or the members of that group."""
        plugins = self.of(category)
        if named := [plugin for plugin in plugins if name in _names(plugin)]:
            return [min(named, key=lambda plugin: plugin.kind != kind)]
        if members := [plugin for plugin in plugins if kind in (plugin.kind, None) and name in _groups(plugin)]:
            return members
        raise unknown(category, name, (known for p in plugins for known in (*_names(p), *_groups(p))))

    def _add_module(self, module: ModuleType) -> int:
        plugins = [
            value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, Plugin) and "name" in vars(value)
            if value.__module__ == module.__name__ or value.code
        ]
        for plugin in plugins:
            self.add(plugin)
        return len(plugins)


def _names(plugin: type[Plugin]) -> set[str]:
    return {name.lower() for name in (plugin.name, *vars(plugin).get("aliases", ()))}


def _groups(plugin: type[Plugin]) -> tuple[str, ...]:
    needs_values = any(field.is_required() for field in plugin.model_fields.values())
    return () if needs_values else ("all", *plugin.groups)


def _run_file(file: Path) -> ModuleType:
    """Run a plugin file afresh, with its local imports, so that an edit is never missed."""
    if not file.is_file():
        raise InputError(f"No such plugin file: {file}")
    module = ModuleType(f"bench_plugin_{digest(str(file))}")
    module.__file__ = str(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    try:
        local = {str(path) for path in local_sources(file, file.parent)}
        for name, loaded in list(sys.modules.items()):
            if name != "__main__" and getattr(loaded, "__dict__", {}).get("__file__") in local:
                del sys.modules[name]
        sys.modules[module.__name__] = module
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file.name}, line {frames[-1].lineno}" if frames else file.name
        raise InputError(f"Cannot load {where}: {one_line(error)}") from error
    return module
