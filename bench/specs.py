"""The one syntax for choosing plugins: `name[key=value]`, sweeps, `+` and commas."""

import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bench.errors import InputError

MAX_CELLS = 100_000
NAME = re.compile(r"[a-z0-9][a-z0-9_.*-]*")
_CLOSERS = {"[": "]", "(": ")"}
_QUOTES = "'\""


@dataclass(frozen=True)
class Spec:
    """A plugin's name and the parameters that were set for it, not yet validated."""

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        settings = ",".join(f"{key}={format_value(value)}" for key, value in self.params.items())
        return f"{self.name}[{settings}]" if settings else self.name


def format_budget(norm: str, size: float) -> str:
    return {"linf": f"L∞ {size * 255:.3g}/255", "l2": f"L2 {size:.3g}", "l0": f"{size:.3g} px"}[norm]


def format_value(value: object) -> str:
    """A value as a user would type it."""
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    if isinstance(value, float):
        if len(repr(value)) > 8 and round(value * 255, 2) / 255 == value:
            return f"{round(value * 255, 2):g}/255"
        return repr(value).removesuffix(".0")
    if isinstance(value, tuple | list):
        return f"({','.join(map(format_value, value))})"
    text = str(value)
    if text and text == text.strip() and not re.search(r"""[][(),=+'"]""", text):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def check_size(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"That grid has at least {count:,} cells; the limit is {MAX_CELLS:,} a run.")


def parse(text: str) -> list[tuple[Spec, ...]]:
    """Every stack of plugins that `text` names, with its sweeps expanded."""
    stacks: list[tuple[Spec, ...]] = []
    for item in filter(None, split(text, ",")):
        layers = [_parse_plugin(layer) for layer in split(item, "+")]
        check_size(len(stacks) + math.prod(map(len, layers)))
        stacks += itertools.product(*layers)
    return stacks


def _parse_plugin(text: str) -> list[Spec]:
    name, bracket, rest = text.partition("[")
    name = name.strip().lower()
    if not NAME.fullmatch(name) or (bracket and not rest.endswith("]")):
        raise InputError(f"Cannot read {text!r}: write name or name[key=value], separated by commas.")
    sweeps: dict[str, list[Any]] = {}
    for setting in filter(None, split(rest[:-1], ",")):
        key, equals, value = (part.strip() for part in setting.partition("="))
        key = key.lower().replace("-", "_")
        if not (key and equals and value):
            raise InputError(f"Cannot read {setting!r} in {text!r}: write key=value, or key=[a,b] to sweep.")
        if key in sweeps:
            raise InputError(f"{key!r} is set twice in {text!r}; write {key}=[a,b] to sweep.")
        sweeps[key] = [_parse_value(item) for item in (_items(value, "[") or [value])]
    check_size(math.prod(map(len, sweeps.values())))
    return [Spec(name, dict(zip(sweeps, row, strict=True))) for row in itertools.product(*sweeps.values())]


def _parse_value(text: str) -> str | tuple[str, ...]:
    items = _items(text, "(")
    return tuple(map(_unquote, items)) if items else _unquote(text)


def _unquote(text: str) -> str:
    return text[1:-1] if text[0] in _QUOTES and text[-1] == text[0] else text


def _items(text: str, opener: str) -> list[str]:
    """The items of a bracketed list, or none if `text` is not one."""
    if text[0] != opener or text[-1] != _CLOSERS[opener]:
        return []
    if items := list(filter(None, split(text[1:-1], ","))):
        return items
    raise InputError(f"The list {text} is empty.")


def split(text: str, separator: str) -> list[str]:
    """Split outside brackets and quotes. A quote opens only where a value starts, so `o'neil` is plain."""
    parts, start, previous = [], 0, ","
    awaited: list[str] = []
    for position, char in enumerate(text):
        if awaited and char == awaited[-1]:
            awaited.pop()
        elif awaited and awaited[-1] in _QUOTES:
            continue
        elif char in _QUOTES and previous in "=,[(":
            awaited.append(char)
        elif char in _CLOSERS:
            awaited.append(_CLOSERS[char])
        elif char in _CLOSERS.values():
            raise InputError(f"Unexpected {char!r} in {text!r}.")
        elif char == separator and not awaited:
            parts.append(text[start:position].strip())
            start = position + 1
        previous = previous if char.isspace() else char
    if awaited:
        raise InputError(f"Missing {awaited[-1]!r} in {text!r}. In a shell, put the whole option in quotes.")
    return [*parts, text[start:].strip()]


def natural(text: str) -> str:
    """A sort key under which quality=90 comes before quality=100, and 2.png before 10.png."""
    return re.sub(r"(?<![\d.])\d+", lambda number: number[0].zfill(20), text)
