"""Crosses methods, defenses, models and seeds into cells, with their controls."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bench.choices import Choice, Resolver
from bench.errors import InputError
from bench.keys import digest
from bench.plugin import Data, Method
from bench.protocols import Protocol, Recipe
from bench.specs import Spec, check_size
from bench.tasks import Poison, Victim


@dataclass(frozen=True)
class Column:
    """A stack of defenses in the order in which they run, with the protocol's augmentation if it applies."""

    layers: tuple[Choice, ...]
    typed: str
    label: str


@dataclass(frozen=True)
class Cell:
    data: Data
    protocol: Protocol
    method: Choice
    defense: Column
    model: Choice
    seed: int
    poison: Poison
    victim: Victim

    @cached_property
    def key(self) -> str:
        """Cells that differ only in their names share a victim, but each has its own record."""
        labels = [self.method.label, self.defense.label, self.model.label]
        return digest(self.victim.key, self.poison.key, self.protocol.identity, labels)

    def names(self) -> dict[str, Any]:
        """The cell as the user asked for it."""
        return {
            "dataset": self.data.name,
            "protocol": self.protocol.name,
            "method": self.method.typed,
            "defense": self.defense.typed,
            "model": self.model.typed,
            "seed": self.seed,
            "poison_seed": self.poison.seed,
        }


class Grid:
    def __init__(self, resolver: Resolver, *, controls: bool = True) -> None:
        self.resolver, self.controls = resolver, controls
        self.data, self.protocol = resolver.data, resolver.protocol
        self.skipped: dict[str, None] = {}
        self.clean = resolver.one("method", "clean")
        self._base = resolver.one("defense", self.protocol.augmentation)
        self._poisons: dict[tuple[str, int], Poison] = {}
        self._recipes: dict[str, Recipe] = {}
        if reason := resolver.declined(self._base.plugin):
            raise InputError(f"The protocol {self.protocol.name} is not for this data: {reason}.")
        if not self._base.plugin.base:
            raise InputError(f"{self.protocol.name}: {self._base.label} is not a base augmentation.")

    def cells(
        self,
        methods: Sequence[tuple[Spec, ...]],
        defenses: Sequence[tuple[Spec, ...]],
        models: Sequence[tuple[Spec, ...]],
        seeds: Sequence[int],
        poison_seeds: Sequence[int] | None = None,
    ) -> list[Cell]:
        """Cells that share a poison are adjacent, and each seed is whole before the next starts."""
        controls = [(Spec(name),) for name in self.data.controls if self.controls]
        rows = _unique(self.choose("method", [*controls, *methods]))
        columns = self.columns(defenses)
        victims = _unique(self.choose("model", models)) if models else [self.default_model()]
        check_size(len(rows) * len(columns) * len(victims) * len(seeds) * len(poison_seeds or [0]))
        fixed: list[int | None] = [*poison_seeds] if poison_seeds else [None]
        crossed = itertools.product(seeds, fixed, rows, columns, victims)
        cells = (self.cell(method, column, model, seed, crafted) for seed, crafted, method, column, model in crossed)
        return list({cell.key: cell for cell in cells}.values())

    def default_model(self) -> Choice:
        model = self.resolver.one("model", self.protocol.model)
        if reason := self.resolver.declined(model.plugin):
            raise InputError(f"The protocol {self.protocol.name} is not for this data: {reason}.")
        return model

    def choose(self, category: str, stacks: Sequence[tuple[Spec, ...]]) -> list[Choice]:
        return [choice for (spec,) in stacks for choice in self._usable(category, spec)]

    def columns(self, stacks: Sequence[tuple[Spec, ...]]) -> list[Column]:
        columns = [self.column([])] if self.controls or not stacks else []
        for stack in stacks:
            for layers in itertools.product(*(self._usable("defense", spec) for spec in stack)):
                columns += [self.column(layers), *(self._control_columns(layers) if self.controls else ())]
                check_size(len(columns))
        return _unique(columns)

    def column(self, layers: Sequence[Choice]) -> Column:
        bases = [layer for layer in layers if layer.plugin.base] or [self._base]
        if len(bases) > 1:
            raise InputError(f"{bases[0].label} and {bases[1].label} each set the base augmentation; keep one.")
        stack = [*bases, *(layer for layer in layers if not layer.plugin.base)]
        stack.sort(key=lambda layer: layer.plugin.stage)
        shown = [layer for layer in stack if layer.label != self._base.label] or stack
        return Column(tuple(stack), "+".join(c.typed for c in shown), "+".join(c.label for c in shown))

    def cell(self, method: Choice, column: Column, model: Choice, seed: int, poison_seed: int | None = None) -> Cell:
        crafted = seed if poison_seed is None else poison_seed
        defenses = tuple(layer.plugin for layer in column.layers)
        source = self.clean if any(defense.ignores_poison() for defense in defenses) else method
        if (tool := method.plugin.purified_by()) and column.label.partition("+")[0] != tool:
            plain = column.label == self._base.label
            column = Column(column.layers, *(tool if plain else f"{tool}+{s}" for s in (column.typed, column.label)))
        label = f"train {model.typed} on {source.typed} with {column.typed}, seed {seed}"
        if model.label not in self._recipes:
            self._recipes[model.label] = model.plugin.adapt(self.protocol.recipe, self.data.train)
        victim = Victim(label, seed, self.poison(source, crafted), defenses, model.plugin, self._recipes[model.label])
        return Cell(self.data, self.protocol, method, column, model, seed, self.poison(method, crafted), victim)

    def poison(self, method: Choice, seed: int) -> Poison:
        seed = seed if method.plugin.seeded else 0
        if (key := (method.plugin.identity, seed)) not in self._poisons:
            name = getattr(method.plugin, "surrogate", None)
            surrogate = self.resolver.one("model", name).plugin if name else None
            if surrogate and (reason := self.resolver.declined(surrogate)):
                raise InputError(f"{method.typed} cannot use its surrogate: {reason}.")
            label = f"craft {method.typed}" + f", seed {seed}" * method.plugin.seeded
            self._poisons[key] = Poison(label, seed, self.data, method.plugin, surrogate)
        return self._poisons[key]

    def _usable(self, category: str, spec: Spec) -> list[Choice]:
        usable = []
        for choice in self.resolver.resolve(category, spec):
            if reason := self.resolver.declined(choice.plugin):
                self.skipped[reason] = None
            else:
                usable.append(choice)
        return usable

    def _control_columns(self, layers: Sequence[Choice]) -> Iterable[Column]:
        for position, layer in enumerate(layers):
            for changes in layer.plugin.controls():
                params = layer.plugin.model_dump(exclude_unset=True) | changes
                (control,) = self.resolver.resolve("defense", Spec(layer.plugin.name.lower(), params))
                yield self.column([*layers[:position], control, *layers[position + 1 :]])


def _unique(items: list[Any]) -> list[Any]:
    """Choices or columns, once each. Two that differ may not share a label."""
    kept: dict[object, tuple[Any, list[str]]] = {}
    for item in items:
        plugins = [layer.plugin for layer in item.layers] if isinstance(item, Column) else [item.plugin]
        key = item.label, plugins[0].purified_by() if isinstance(plugins[0], Method) else None
        identities = [plugin.identity for plugin in plugins]
        if kept.setdefault(key, (item, identities))[1] != identities:
            raise InputError(f"Two different settings are both called {item.label!r}; give each its own name.")
        kept[key] = item, identities
    return [item for item, _ in kept.values()]
