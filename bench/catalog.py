"""What there is to choose from, as plain rows."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.errors import unknown
from bench.plugin import Plugin
from bench.protocols import BUILT_IN, load_protocol
from bench.registry import Registry
from bench.specs import format_value
from bench.suites import BUILT_IN as SUITES
from bench.suites import read_suite

CATEGORIES = {
    "methods": "method",
    "defenses": "defense",
    "models": "model",
    "datasets": "dataset",
    "analyses": "analysis",
    "protocols": "protocol",
    "suites": "suite",
}


def catalog(what: str | None = None, plugins: str | Path | Iterable[str | Path] = ()) -> list[dict[str, Any]]:
    wanted = [one for many, one in CATEGORIES.items() if what is None or what.lower() in (one, many)]
    if not wanted:
        raise unknown("category", str(what), CATEGORIES)
    registry = Registry(plugins)
    rows = [_plugin_row(plugin) for category in wanted for plugin in registry.of(category)]
    rows += [_protocol_row(name) for name in BUILT_IN if "protocol" in wanted]
    return rows + [_row(name, "suite", read_suite(name)[1].summary, {}) for name in SUITES if "suite" in wanted]


def _plugin_row(plugin: type[Plugin]) -> dict[str, Any]:
    return {
        "name": plugin.name.lower(),
        "category": plugin.category,
        "kind": plugin.kind,
        "summary": " ".join(inspect.cleandoc(plugin.__doc__ or "").partition("\n\n")[0].split()),
        "parameters": {
            key: "?" if field.is_required() else format_value(field.get_default(call_default_factory=True))
            for key, field in plugin.model_fields.items()
        },
        "aliases": list(vars(plugin).get("aliases", ())),
    }


def _protocol_row(name: str) -> dict[str, Any]:
    protocol = load_protocol(name)
    settings = {"model": protocol.model, "augmentation": protocol.augmentation}
    settings |= protocol.recipe.model_dump(exclude_unset=True)
    return _row(name, "protocol", protocol.summary, {key: format_value(value) for key, value in settings.items()})


def _row(name: str, category: str, summary: str, parameters: dict[str, str]) -> dict[str, Any]:
    return {"name": name, "category": category, "summary": summary, "parameters": parameters, "aliases": []}
