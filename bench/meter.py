"""What a task costs: time, passes through networks, memory, and whether it had the machine to itself."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import psutil
import torch

COUNTED = ("forward_passes", "backward_passes", "warm_up_seconds")
_totals: dict[str, float] = defaultdict(int)


def count_passes(examples: int, *, backward: bool) -> None:
    _totals["forward_passes"] += examples
    _totals["backward_passes"] += examples * backward


@contextmanager
def warming_up(device: torch.device) -> Iterator[None]:
    """Counts the block as compilation or autotuning, which a longer job would not pay again."""
    torch.cuda.synchronize(device)
    start = time.monotonic()
    yield
    torch.cuda.synchronize(device)
    _totals["warm_up_seconds"] += time.monotonic() - start


class Meter:
    """Counts from its creation, on top of `carried`, the reading at the checkpoint that a task resumes from."""

    def __init__(self, carried: Mapping[str, float]) -> None:
        self._start = {name: value - carried.get(name, 0) for name, value in self._now().items()}

    def read(self) -> dict[str, float]:
        return {name: round(value - self._start[name], 3) for name, value in self._now().items()}

    @staticmethod
    def _now() -> dict[str, float]:
        return {"seconds": time.monotonic()} | {name: _totals[name] for name in COUNTED}


@contextmanager
def watching(device: torch.device) -> Iterator[dict[str, Any]]:
    """A dictionary that, after the block, has its peak memory and whether other processes took its cores."""
    process, finished, report = psutil.Process(), threading.Event(), dict[str, Any]()
    sizes = [process.memory_info().rss]

    def sample() -> None:
        while not finished.wait(0.05):
            sizes[0] = max(sizes[0], process.memory_info().rss)

    def others_seconds() -> float:
        machine, own = psutil.cpu_times(), process.cpu_times()
        return machine.user + machine.system + getattr(machine, "nice", 0) - own.user - own.system

    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    start, busy = time.monotonic(), others_seconds()
    threading.Thread(target=sample, daemon=True).start()
    try:
        yield report
    finally:
        finished.set()
    peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else sizes[0]
    cores = (others_seconds() - busy) / max(0.5, time.monotonic() - start) + torch.get_num_threads()
    report.update(peak_megabytes=round(peak / 2**20), contended=cores > (psutil.cpu_count() or 1) + 0.25)
