"""Turns what a user asked for into validated plugins, each with a canonical label."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.errors import InputError
from bench.plugin import Data, Method, Plugin
from bench.protocols import Protocol
from bench.registry import Registry
from bench.specs import Spec, check_size, parse

Named = str | Plugin | type[Plugin]
Selection = Named | Iterable[Named]


@dataclass(frozen=True)
class Choice:
    plugin: Any
    # The name with the parameters that the user set, and with only those of them that change anything.
    typed: str
    label: str
    # The published value of each parameter that the protocol has changed.
    cut: Mapping[str, Any] = field(default_factory=dict)


def read_selection(registry: Registry, category: str, selection: Selection) -> list[tuple[Spec, ...]]:
    """Parse a selection and check its names. Classes and instances join the registry."""
    stacks: list[tuple[Spec, ...]] = []
    for item in [selection] if isinstance(selection, str | Plugin | type) else selection:
        cls = item if isinstance(item, type) else type(item)
        if isinstance(item, str):
            stacks += parse(item)
        elif issubclass(cls, Plugin) and cls.category == category:
            registry.add(cls)
            params = item.model_dump(exclude_unset=True) if isinstance(item, Plugin) else {}
            stacks.append((Spec(cls.name.lower(), params),))
        else:
            raise InputError(f"{item!r} is not a {category}, nor the name of one.")
        check_size(len(stacks))
    for stack in stacks:
        if len(stack) > 1 and category != "defense":
            raise InputError(f"Only defenses stack with '+'; separate {category}s with commas.")
        for spec in stack:
            registry.find(category, spec.name, None)
    return stacks


class Resolver:
    """Fills in parameters: declared defaults, then the dataset's, the protocol's and the user's."""

    def __init__(self, registry: Registry, data: Data, protocol: Protocol) -> None:
        self.registry, self.data, self.protocol = registry, data, protocol
        for name in protocol.methods:
            registry.find("method", name, data.kind)

    def resolve(self, category: str, spec: Spec) -> list[Choice]:
        """One choice, or one for each member where `spec` names a group."""
        return [self._choose(cls, spec.params) for cls in self.registry.find(category, spec.name, self.data.kind)]

    def one(self, category: str, text: str) -> Choice:
        stacks = read_selection(self.registry, category, text)
        choices = [choice for stack in stacks for spec in stack for choice in self.resolve(category, spec)]
        if len(choices) != 1:
            raise InputError(f"{text!r} must name exactly one {category}.")
        return choices[0]

    def declined(self, plugin: Plugin) -> str | None:
        if plugin.kind != self.data.kind:
            return f"{plugin.name} takes {plugin.kind}, and {self.data.name} holds {self.data.kind}"
        reason = plugin.declines(self.data.train)
        return reason and f"{plugin.name}: {reason}"

    def _choose(self, cls: type[Plugin], params: Mapping[str, Any]) -> Choice:
        name, fits = cls.name.lower(), cls.kind == self.data.kind
        for_data = cls.published(self.data.train) if fits else {}
        imposed, params = self._imposed(cls), dict(params)
        title = params.pop("name", None)
        plugin = cls.read(for_data | imposed | params, owner=name)
        if fits:
            plugin.check_data(self.data)
        declared = {key: field.get_default(call_default_factory=True) for key, field in cls.model_fields.items()}
        published = declared | for_data
        typed = {key: getattr(plugin, key) for key in declared if key in params}
        required = {key: typed[key] for key, field in cls.model_fields.items() if field.is_required()}
        default = cls.read(required | for_data | imposed, owner=name)
        changed = {key: value for key, value in typed.items() if key in required or value != getattr(default, key)}
        cut = {key: published[key] for key in imposed if key not in changed and getattr(default, key) != published[key]}
        if title is not None:
            self._check_title(title, plugin)
            return Choice(plugin, title, title, cut)
        return Choice(plugin, str(Spec(name, typed)), str(Spec(name, changed)), cut)

    def _check_title(self, title: object, plugin: Plugin) -> None:
        """`name=` may not pass one plugin off as another. A purified set does belong to another's row."""
        if not isinstance(title, str) or not title.strip() or not title.isprintable() or len(title) > 100:
            raise InputError(f"{plugin.name}: name={title!r}: it should be one line of up to 100 characters.")
        taken = {other.name.lower() for other in self.registry.of(plugin.category)}
        if title.lower() in taken and not (isinstance(plugin, Method) and plugin.purified_by()):
            raise InputError(f"{plugin.name}: name={title} is the name of another {plugin.category}; choose another.")

    def _imposed(self, cls: type[Plugin]) -> dict[str, Any]:
        if cls.category != "method":
            return {}
        settings = self.protocol.methods.get(cls.name.lower(), {})
        if self.protocol.surrogate and "surrogate" in cls.model_fields:
            return {"surrogate": self.protocol.surrogate} | settings
        return settings
