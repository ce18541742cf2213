"""Runs tasks after those that they need, each once, and keeps one failure from stopping the rest."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import torch

from bench.devices import tune
from bench.execution.ordering import ReadyTasks, cheapest_first, longest_first
from bench.execution.worker import BUSY_WAIT, Order, Outcome, Terms, perform
from bench.progress import Reporter
from bench.store import Artifact
from bench.tasks import Task

# Does one task at a time.
Slot = Callable[[Task, Order], Future[Outcome]]


class Scheduler:
    """Works out what is left to do for `goals`. Nothing is written before `run`."""

    def __init__(self, goals: Iterable[Task], terms: Terms, device: torch.device) -> None:
        self.terms, self.device = terms, device
        # Each after those that it needs.
        self.pending: dict[str, Task] = {}
        self.dependents: dict[str, list[Task]] = defaultdict(list)
        self.artifacts: dict[str, Artifact] = {}
        self.errors: dict[str, str] = {}
        for goal in goals:
            self._visit(goal)
        if self.pending:
            tune(device)
        self.estimates = {key: self._estimate(task) for key, task in self.pending.items()}
        self._horizons: Counter[str] = Counter()
        for key, task in self.pending.items():
            self._horizons[task.affinity()] += round(self.estimates[key])
        self._places: dict[str, int] = {}

    def unfinished(self) -> list[Task]:
        return [task for key, task in self.pending.items() if key not in self.artifacts and key not in self.errors]

    def order(self, task: Task, sharers: int = 1) -> Order:
        place = self._places.setdefault(task.key, len(self._places) + 1)
        return Order(task.key, f"[{place}/{len(self.pending)}]", self._horizons[task.affinity()] / sharers)

    def settle(self, task: Task, outcome: Outcome) -> Iterator[Task]:
        """Enter a result, and yield the tasks that it decides: this one, and those that fail with it."""
        if task.key in self.errors:
            return
        if outcome.state == "done" and (artifact := self.terms.stored(task, check=False)):
            self.artifacts[task.key] = artifact
            yield task
        elif outcome.state == "failed":
            self.errors[task.key] = outcome.error
            yield task
            for dependent in self.dependents[task.key]:
                yield from self.settle(dependent, outcome)

    def run(self, reporter: Reporter, slots: Sequence[Slot] = ()) -> Iterator[Task]:
        """Yield each pending task once it is in `artifacts` or in `errors`. Without slots it works here."""

        def here(task: Task, order: Order) -> Future[Outcome]:
            future: Future[Outcome] = Future()
            future.set_result(perform(task, order, self.terms, self.device, reporter))
            return future

        slots = slots or [here]
        ready = ReadyTasks(self._priorities(len(slots)), self.dependents, sticky=self.terms.deadline is None)
        blocked = {key: {need.key for need in t.needs()} & self.pending.keys() for key, t in self.pending.items()}
        ready.add(task for key, task in self.pending.items() if not blocked[key])
        idle, busy, awaited = list(range(len(slots))), list[Task](), set[str]()
        running: dict[Future[Outcome], tuple[int, Task]] = {}
        while True:
            # However short the time, a run makes some progress.
            while idle and ready and not (self._places and self.terms.expired()):
                task = ready.take(slot := idle.pop(0))
                running[slots[slot](task, self.order(task, len(slots)))] = slot, task
            if not running and (not busy or self.terms.expired()):
                return
            if not running:
                for task in (task for task in busy if task.key not in awaited):
                    reporter.say(f"Waiting for another run to {task.label}")
                    awaited.add(task.key)
                time.sleep(BUSY_WAIT)
            finished, _ = wait(running, BUSY_WAIT if busy and idle else None, FIRST_COMPLETED)
            for future in finished:
                slot, task = running.pop(future)
                idle.append(slot)
                busy += [task] * (future.result().state == "busy")
                yield from self.settle(task, future.result())
                for dependent in self.dependents[task.key] if task.key in self.artifacts else ():
                    blocked[dependent.key].remove(task.key)
                    ready.add([] if blocked[dependent.key] else [dependent])
            if not any(future.result().state == "busy" for future in finished):
                ready.add(busy)
                busy = []

    def _priorities(self, slots: int) -> dict[str, float]:
        if self.terms.deadline is not None:
            return cheapest_first(self.pending, self.dependents, self.estimates)
        if slots > 1:
            return longest_first(self.pending, self.dependents, self.estimates)
        return {key: number for number, key in enumerate(self.pending)}

    def _visit(self, task: Task) -> None:
        if task.key in self.pending or task.key in self.artifacts:
            return
        if artifact := self.terms.stored(task):
            self.artifacts[task.key] = artifact
            return
        for need in {need.key: need for need in task.needs()}.values():
            self._visit(need)
            self.dependents[need.key].append(task)
        self.pending[task.key] = task

    def _estimate(self, task: Task) -> float:
        try:
            return task.estimate(self.device)
        except Exception:
            # A plugin that cannot be timed fails again when it runs, and is reported with its cells.
            return 0.0
