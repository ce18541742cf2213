"""A table, whatever it is then rendered as."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

MISSING = "–"
Place = tuple[int, int]


@dataclass(frozen=True)
class Table:
    """Plain text throughout: each renderer escapes it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    # How many of the first columns name a row, rather than measure it.
    names: int = 1
    # By row and column: 1 for the best of a column and 2 for the next; and heat, from 0 for good to 1 for bad.
    marks: dict[Place, int] = field(default_factory=dict)
    heat: dict[Place, float] = field(default_factory=dict)


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def deviation(values: Sequence[float]) -> float:
    centre = mean(values)
    return math.sqrt(math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1))


def spread(values: Sequence[float], digits: int = 1, *, signed: bool = False) -> str:
    """The mean, with the sample deviation where there are several values."""
    if not values:
        return MISSING
    centre = f"{mean(values):{'+' * signed}z.{digits}f}"
    return f"{centre} ± {deviation(values):.{digits}f}" if len(values) > 1 else centre


def cell_text(values: Sequence[float | None], usual: int) -> str:
    """None stands for a failed seed. The count is shown where it is not the table's usual one."""
    known = [value for value in values if value is not None]
    if not known:
        return "failed" if values else MISSING
    failed = f", {len(values) - len(known)} failed" * (len(known) < len(values))
    return spread(known) + f" (n={len(known)}{failed})" * (len(known) != usual or bool(failed))


def seeds_note(count: int) -> str:
    return "one seed" if count == 1 else f"mean ± sample deviation over {count} seeds"
