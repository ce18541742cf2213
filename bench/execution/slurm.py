"""Slurm, through submitit: everything is submitted at once, so the run needs no process on the login node."""

import math
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.errors import InputError, first_line, missing_extra
from bench.execution.journal import Journal, queued_jobs
from bench.execution.remote import Brief, Worker
from bench.execution.scheduler import Scheduler
from bench.execution.worker import BUSY_WAIT, Order, Outcome, fail
from bench.options import Options, read_duration
from bench.progress import Reporter
from bench.store import write_text
from bench.tasks import Task

# Slurm's default MaxArraySize is 1001.
ARRAY_SIZE = 1000
LONGEST_POLL = 30.0


@dataclass(frozen=True)
class SlurmJob:
    brief: Brief
    device: str
    orders: list[tuple[int, Order]]

    def __call__(self) -> None:
        worker = Worker(self.brief, self.device)
        for part, order in self.orders:
            if self.brief.terms.expired():
                return
            while (outcome := worker.do(part, order)).state == "busy" and not self.brief.terms.expired():
                time.sleep(10 * BUSY_WAIT)
            if outcome.error and not (log := self.brief.terms.workspace.failure_log(order.key)).exists():
                write_text(log, f"{outcome.error}\n")

    def checkpoint(self) -> Any:
        """Has submitit requeue the job on pre-emption and at its time limit. Tasks keep their own checkpoints."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def sbatch_parameters(options: Options) -> dict[str, Any]:
    """submitit's parameters. A dry run needs no Slurm."""
    if not options.dry_run and not find_spec("submitit"):
        raise missing_extra("--executor slurm", "slurm")
    if not options.dry_run and not shutil.which("sbatch"):
        raise InputError("--executor slurm needs sbatch, which is not on this machine's PATH.")
    if options.gpus not in (None, 0, 1) or "," in options.device or options.device == "all":
        raise InputError("A job uses one GPU, or none with --gpus 0; --workers limits the jobs of an array.")
    further: dict[str, Any] = {"cpus-per-task": 4, "requeue": True}
    further |= {} if options.gpus == 0 or options.device == "cpu" else {"gres": "gpu:1"}
    for setting in [options.sbatch] if isinstance(options.sbatch, str) else options.sbatch:
        key, equals, value = setting.lstrip("-").partition("=")
        if not key.replace("-", "").replace("_", "").isalnum() or not value.isprintable():
            raise InputError(f"Cannot read --sbatch {setting!r}: write an option of sbatch, such as account=lab.")
        further[key.replace("_", "-")] = value if equals else True
    minutes = math.ceil(read_duration(options.time or "4h") / 60)
    if minutes < 5:
        raise InputError("--time must be at least 5m: a job is requeued 90 s before its limit.")
    named = {"job_name": "bench", "time": minutes, "array_parallelism": options.workers or 256}
    return named | {"partition": options.partition, "stderr_to_stdout": True, "additional_parameters": further}


def arrays(scheduler: Scheduler, tasks: Sequence[Task]) -> Iterator[list[list[Task]]]:
    """Arrays of jobs of tasks, each array after those that it needs. Tasks with the same needs share one."""
    depths: dict[str, int] = {}
    groups: dict[tuple[int, tuple[str, ...]], list[Task]] = defaultdict(list)
    for task in tasks:
        needs = tuple(need.key for need in task.needs() if need.key in depths)
        depths[task.key] = 1 + max(map(depths.__getitem__, needs), default=0)
        groups[depths[task.key], needs].append(task)
    seconds = sorted(scheduler.estimates[task.key] for task in tasks)
    # Starting a job takes time too, so tasks that are far shorter than most are done several to a job.
    capacity = seconds[len(seconds) * 3 // 4] / 4 if seconds else 0
    for depth, needs in list(groups):
        members = groups[depth, needs]
        if len(members) == 1 and needs and not scheduler.dependents.get(members[0].key):
            groups[depth, ()] += groups.pop((depth, needs))
    for _, members in sorted(groups.items()):
        jobs, load = list[list[Task]](), math.inf
        for task in sorted(members, key=lambda task: -scheduler.estimates[task.key]):
            if (load := load + scheduler.estimates[task.key]) > capacity:
                jobs.append([])
                load = scheduler.estimates[task.key]
            jobs[-1].append(task)
        yield from (jobs[first : first + ARRAY_SIZE] for first in range(0, len(jobs), ARRAY_SIZE))


def run_on_slurm(
    scheduler: Scheduler, options: Options, brief: Brief, parts: Mapping[str, int], journal: Journal, reporter: Reporter
) -> Iterator[Task]:
    """Submit what is not queued already, then yield each task as it is settled."""
    _submit(scheduler, sbatch_parameters(options), brief, parts, journal)
    reporter.say(
        f"{len(set(journal.jobs.values()))} jobs are with Slurm, and go on if this command is stopped. "
        "Run it again to collect them; `bench status` shows them, and `scancel --me --name bench` ends them."
    )
    waiting, pause = dict(scheduler.pending), 1.0
    while waiting:
        time.sleep(pause := min(LONGEST_POLL, pause * 1.1))
        # A controller that does not answer has not lost the jobs.
        with suppress(subprocess.CalledProcessError):
            queued = queued_jobs()
            for task in [task for key, task in waiting.items() if journal.jobs[key] not in queued]:
                del waiting[task.key]
                if task.key not in scheduler.errors:
                    outcome = _outcome(task, scheduler, journal.jobs[task.key], reporter)
                    reporter.say(f"{scheduler.order(task).place} {task.label}: {outcome.state}")
                    yield from scheduler.settle(task, outcome)
    for job in set(journal.jobs.values()):
        for name in (f"{job}_submitted.pkl", f"{job}_0_result.pkl"):
            (_folder(scheduler) / name).unlink(missing_ok=True)


def _submit(
    scheduler: Scheduler, parameters: dict[str, Any], brief: Brief, parts: Mapping[str, int], journal: Journal
) -> None:
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError

    executor = SlurmExecutor(_folder(scheduler), max_num_timeout=1000)
    # Without this, a job that was given no GPU would crawl on its CPUs.
    device = "cuda" if "gres" in parameters["additional_parameters"] else "cpu"
    try:
        if not scheduler.terms.force:
            journal.adopt_queued_jobs()
        for jobs in arrays(scheduler, [task for key, task in scheduler.pending.items() if key not in journal.jobs]):
            tasks = [task for job in jobs for task in job]
            after = {journal.jobs[need.key] for task in tasks for need in task.needs() if need.key in scheduler.pending}
            after &= queued_jobs() if after else after
            executor.update_parameters(
                **parameters, dependency=f"afterany:{':'.join(sorted(after))}" if after else None
            )
            for task in tasks:
                scheduler.terms.workspace.failure_log(task.key).unlink(missing_ok=True)
            # Each job is a process of its own, so only its own tasks can repay compiling.
            orders = [[Order(t.key, scheduler.order(t).place, scheduler.estimates[t.key]) for t in job] for job in jobs]
            calls = [SlurmJob(brief, device, [(parts[order.key], order) for order in job]) for job in orders]
            for job, handle in zip(jobs, executor.submit_array(calls), strict=True):
                journal.jobs |= {task.key: handle.job_id for task in job}
            journal.save()
    except (FailedJobError, subprocess.CalledProcessError) as error:
        said = getattr(error, "stderr", None) or error
        raise InputError(f"Slurm refused the jobs: {first_line(said)}") from error


def _outcome(task: Task, scheduler: Scheduler, job: str, reporter: Reporter) -> Outcome:
    terms = scheduler.terms
    if terms.stored(task, check=False):
        return Outcome("done")
    if error := terms.workspace.failure(task.key):
        return Outcome("failed", error)
    if terms.expired():
        return Outcome("stopped")
    reason = f"job {job} was cancelled or killed; its log is in {_folder(scheduler)}."
    return fail(task, terms.workspace, reporter, reason)


def _folder(scheduler: Scheduler) -> Path:
    return scheduler.terms.workspace.root.absolute() / "slurm"
