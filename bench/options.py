"""What a user may ask for, on the command line and from Python alike. `bench.run` documents each option."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bench.choices import Selection
from bench.errors import InputError, unknown
from bench.specs import check_size

Seeds = int | str | Iterable[int]
MAX_WORKERS = 1024


@dataclass(frozen=True, kw_only=True)
class GridOptions:
    """What to compute. With `analyses`, the cells are analysed and not recorded."""

    methods: Selection | None = None
    defenses: Selection = ()
    models: Selection = ()
    analyses: Selection | None = None
    dataset: Any = "demo"
    image_size: int | None = None
    validation: float | None = None
    protocol: str | Path | None = None
    craft_protocol: str | Path | None = None
    epochs: int | None = None
    seeds: Seeds = 0
    poison_seeds: Seeds | None = None
    controls: bool = True


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where and how to compute it. `grid` has the `GridOptions` that were given, which override a suite's."""

    grid: Mapping[str, Any] = field(default_factory=dict)
    suite: str | Path | None = None
    plugins: str | Path | Iterable[str | Path] = ()
    out: str | Path = "bench-out"
    device: str = "auto"
    workers: int | None = None
    executor: str = "local"
    partition: str | None = None
    time: str | float | None = None
    gpus: int | None = None
    sbatch: Iterable[str] = ()
    max_time: str | float | None = None
    force: bool = False
    yes: bool = False
    dry_run: bool = False

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> "Options":
        of_grid, own = ({field.name for field in fields(kind)} - {"grid"} for kind in (GridOptions, cls))
        for name in options.keys() - of_grid - own:
            raise unknown("option", name, of_grid | own)
        # Workers read the options again, so an iterator must not be used up.
        given: dict[str, Any] = {
            k: list(v) if isinstance(v, Iterator) else v for k, v in options.items() if v is not None
        }
        return cls(grid={k: given[k] for k in of_grid & given.keys()}, **{k: given[k] for k in own & given.keys()})

    def __post_init__(self) -> None:
        if self.executor not in ("local", "slurm"):
            raise unknown("executor", self.executor, ("local", "slurm"))
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS:,}, not {self.workers}.")
        if self.executor == "local" and (self.partition or self.time or self.gpus is not None or self.sbatch):
            raise InputError("--partition, --time, --gpus and --sbatch need --executor slurm. Or is it --max-time?")


def read_seeds(seeds: Seeds) -> list[int]:
    """Seeds as `3`, `0,1,2` or `0-4`, or as numbers."""
    text = ",".join(map(str, seeds)) if isinstance(seeds, Iterable) and not isinstance(seeds, str) else str(seeds)
    found: dict[int, None] = {}
    for item in text.strip().rstrip(",").split(","):
        match = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", item.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"Cannot read the seed {item!r}: write whole numbers from 0, as 0,1,2 or 0-2.")
        check_size(len(found) + len(span))
        found |= dict.fromkeys(span)
    return list(found)


def read_duration(value: str | float) -> float:
    """Seconds, from `90s`, `45m`, `1h30m`, `2d` or Slurm's `[D-]H:MM:SS`. From Python, a number is seconds."""
    text = "".join(value.lower().split()) if isinstance(value, str) else f"{value:f}s"
    units = (r"d(?:ays?)?", r"h(?:ours?|rs?)?", r"m(?:inutes?|ins?)?", r"s(?:econds?|ecs?)?")
    words = "".join(rf"(?:(\d{{1,9}}(?:\.\d+)?){unit})?" for unit in units)
    if match := re.fullmatch(words, text) or re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,4}):(\d\d):(\d\d)", text):
        sizes = zip(match.groups(), (86_400, 3600, 60, 1), strict=True)
        if seconds := sum(float(count or 0) * size for count, size in sizes):
            return seconds
    raise InputError(f"Cannot read the time {value!r}: give its unit, as in 90s, 45m or 1h30m, or write 1:30:00.")
