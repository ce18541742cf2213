"""Progress on standard error: live bars on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")
LINE_EVERY = 30.0


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.{int(seconds < 600)}f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


class Reporter:
    def __init__(self, *, quiet: bool = False, indent: str | None = None) -> None:
        """A worker shares the terminal, so it draws no bars, and its `indent` says whose each line is."""
        self.quiet, self._indent = quiet, indent
        self._console = Console(file=sys.stderr, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bars = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        )

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def detail(self, line: str) -> None:
        """A line about the task in hand."""
        self.say(f"{self._indent or '  '}{line}")

    def track(self, items: Sequence[T], label: str) -> Iterator[T]:
        live = self._console.is_terminal and not self.quiet and not self._indent
        return (self._with_bar if live else self._with_lines)(items, label)

    def close(self) -> None:
        """Clear the bars of loops that an error left open."""
        if self._bars.live.is_started:
            self._bars.stop()
        for bar in self._bars.task_ids:
            self._bars.remove_task(bar)

    def _with_bar(self, items: Sequence[T], label: str) -> Iterator[T]:
        self._bars.start()
        bar = self._bars.add_task(label, total=len(items))
        for item in items:
            yield item
            self._bars.advance(bar)
        self._bars.remove_task(bar)

    def _with_lines(self, items: Sequence[T], label: str) -> Iterator[T]:
        start = said = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - said >= LINE_EVERY:
                left = (now - start) / done * (len(items) - done)
                self.detail(f"{label}: {done:,}/{len(items):,}, {duration(left)} left")
                said = now
