"""Protocols: named, versioned recipes for victims and methods, each a TOML file."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from bench.errors import unknown
from bench.keys import digest
from bench.settings import Settings, read_toml
from bench.specs import Spec

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"))}


class Recipe(Settings):
    """How a network is optimised."""

    epochs: Annotated[int, Field(ge=1, le=100_000)] = 100
    # Counts optimiser steps in place of epochs.
    steps: PositiveInt | None = None
    batch: Annotated[int, Field(ge=2)] = 512
    optimizer: Literal["sgd", "nesterov", "adam", "adamw"] = "sgd"
    lr: PositiveFloat = 0.1
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    schedule: Literal["cosine", "steps"] = "cosine"
    # Under `steps`, the rate is multiplied by `decay` at each of these shares of the training.
    milestones: tuple[float, ...] = ()
    decay: PositiveFloat = 0.1
    warmup_epochs: NonNegativeFloat = 0
    clip: PositiveFloat | None = None
    # False shuffles once, and keeps that order.
    reshuffle: bool = True

    def total_steps(self, per_epoch: int) -> int:
        return self.steps or self.epochs * per_epoch

    def rate(self, step: int, per_epoch: int) -> float:
        """The learning rate of a step, counted from 0."""
        total = self.total_steps(per_epoch)
        if self.schedule == "cosine":
            factor = (1 + math.cos(math.pi * (step - step % per_epoch) / total)) / 2
        else:
            factor = self.decay ** sum(step >= round(share * total) for share in self.milestones)
        return self.lr * factor * min(1, (step + 1) / max(1, self.warmup_epochs * per_epoch))


class Protocol(Settings):
    name: str
    version: PositiveInt = 1
    summary: str = ""
    model: str
    augmentation: str
    # Replaces the published surrogate of every method that has one.
    surrogate: str | None = None
    recipe: Recipe
    methods: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @property
    def identity(self) -> str:
        """What results must share to share a table. Methods' settings are part of their own revisions."""
        return digest(self.name, self.version, self.augmentation, self.recipe.model_dump())

    def derive(self, *, epochs: int | None = None, craft: "Protocol | None" = None) -> "Protocol":
        """With other epochs, or with the methods' settings of `craft`. Either makes it another protocol."""
        changes: dict[str, Any] = {}
        shown: dict[str, Any] = {}
        if epochs not in (None, self.recipe.epochs):
            values = self.recipe.model_dump() | {"epochs": epochs, "steps": None}
            changes["recipe"], shown["epochs"] = Recipe.read(values, owner="--epochs"), epochs
        if craft and (craft.methods, craft.surrogate) != (self.methods, self.surrogate):
            changes["methods"], changes["surrogate"], shown["craft"] = craft.methods, craft.surrogate, craft.name
        return self.but(name=str(Spec(self.name, shown)), **changes)


def load_protocol(name: str | Path) -> Protocol:
    """A built-in protocol by name, or a user's from a TOML file."""
    file = BUILT_IN.get(str(name).lower()) or Path(name).expanduser()
    if file.suffix.lower() != ".toml":
        raise unknown("protocol", str(name), BUILT_IN)
    values = read_toml(file, "protocol")
    # A user's file keeps its suffix, so that it cannot pass for a built-in protocol.
    return Protocol.read(values | {"name": file.stem if file in BUILT_IN.values() else file.name}, owner=file.name)
