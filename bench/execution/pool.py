"""Local workers: long-lived processes, each on one device, fed through their standard input."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import torch

from bench.execution.remote import Brief, Worker
from bench.execution.worker import Order, Outcome, fail
from bench.progress import Reporter
from bench.tasks import Task

# A task that kills so many workers fails.
ATTEMPTS = 3


class LocalWorker:
    """A slot of the scheduler. Its process starts with its first task, and again if it dies."""

    def __init__(self, brief: Brief, device: torch.device, threads: int, parts: Mapping[str, int], reporter: Reporter):
        self._settings = {"brief": brief, "device": str(device), "threads": threads, "quiet": reporter.quiet}
        self._workspace, self._parts, self._reporter = brief.terms.workspace, parts, reporter
        self._thread, self._guard, self._closed = ThreadPoolExecutor(1), threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, task: Task, order: Order) -> Future[Outcome]:
        return self._thread.submit(self._do, task, order)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            if self._process:
                self._process.kill()
        self._thread.shutdown()
        self._reap()

    def _do(self, task: Task, order: Order) -> Outcome:
        for _ in range(ATTEMPTS):
            with self._guard:
                if self._closed:
                    return Outcome("stopped")
                messages = [*[self._settings] * (self._process is None), (self._parts[task.key], order)]
                command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
                process = self._process = self._process or subprocess.Popen(command, stdin=pipe, stdout=pipe)
            assert process.stdin and process.stdout
            with suppress(EOFError, BrokenPipeError):
                for message in messages:
                    pickle.dump(message, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            if not self._closed:
                self._reporter.say(f"{order.place}   its worker died")
                self._reap()
        reason = f"its worker died {ATTEMPTS} times. If memory ran out, lower --workers."
        return fail(task, self._workspace, self._reporter, reason)

    def _reap(self) -> None:
        process, self._process = self._process, None
        with suppress(BrokenPipeError), process or ExitStack():
            pass


@contextmanager
def local_workers(
    brief: Brief, devices: Sequence[torch.device], parts: Mapping[str, int], reporter: Reporter
) -> Iterator[list[LocalWorker]]:
    """One for each entry of `devices`. They share the threads, unless OMP_NUM_THREADS gives each one's."""
    threads = max(1, torch.get_num_threads() // (1 if "OMP_NUM_THREADS" in os.environ else len(devices)))
    with ExitStack() as stack:
        yield [stack.enter_context(closing(LocalWorker(brief, d, threads, parts, reporter))) for d in devices]


def _serve() -> None:
    # Ctrl-C is for the parent, which then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(sys.stdin.buffer))
        finally:
            # The parent is gone, even if by SIGKILL, and no one would record the work.
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    worker = Worker(**inbox.get())
    while True:
        pickle.dump(worker.do(*inbox.get()), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
