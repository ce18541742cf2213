"""Which of the tasks that are ready goes next. A lower priority goes first."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bench.tasks import Task

Dependents = Mapping[str, Sequence[Task]]


def longest_first(tasks: Mapping[str, Task], dependents: Dependents, seconds: Mapping[str, float]) -> dict[str, float]:
    """By the longest chain that each starts, so that no worker is left alone with one at the end."""
    priorities: dict[str, float] = {}
    for key in reversed(list(tasks)):
        priorities[key] = min((priorities[task.key] for task in dependents.get(key, ())), default=0) - seconds[key]
    return priorities


def cheapest_first(tasks: Mapping[str, Task], dependents: Dependents, seconds: Mapping[str, float]) -> dict[str, float]:
    """By the cheapest result that each leads to, so that a run that is cut short has as many as it can."""
    costs: dict[str, float] = {}
    for key, task in tasks.items():
        costs[key] = seconds[key] + sum(costs.get(need.key, 0) for need in task.needs())
    for key in reversed(list(tasks)):
        costs[key] = min((costs[task.key] for task in dependents.get(key, ())), default=costs[key])
    return costs


class ReadyTasks:
    """If `sticky`, a slot stays with one model and poison, unless a task is due that others wait for."""

    def __init__(self, priorities: Mapping[str, float], dependents: Dependents, *, sticky: bool) -> None:
        self._ranks = {key: (priority, number) for number, (key, priority) in enumerate(priorities.items())}
        self._dependents, self._sticky = dependents, sticky
        self._tasks: dict[str, Task] = {}
        # Every task is in the heap called None and in that of its group. A taken one is skipped when met.
        self._heaps: dict[object, list[tuple[tuple[float, int], str]]] = defaultdict(list)
        self._last: dict[int, object] = {}

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def add(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._tasks[task.key] = task
            for name in (None, _group(task)):
                heapq.heappush(self._heaps[name], (self._ranks[task.key], task.key))

    def take(self, slot: int) -> Task:
        key = self._first(None)
        if self._sticky and not self._dependents.get(key):
            key = self._first(self._last.get(slot)) or key
        self._last[slot] = _group(self._tasks[key])
        return self._tasks.pop(key)

    def _first(self, name: object) -> str:
        heap = self._heaps[name]
        while heap and heap[0][1] not in self._tasks:
            heapq.heappop(heap)
        return heap[0][1] if heap else ""


def _group(task: Task) -> object:
    return task.affinity(), *(need.key for need in task.needs())
