"""A grid gives the same results however it is run, and whatever stops it."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

import bench
from bench.execution.ordering import ReadyTasks, cheapest_first, longest_first
from bench.images import ImageDefense

from helpers import TINY, arrays, toy

# It checkpoints at every step, and so is writing at many of the moments at which it is killed.
EAGER = """
import signal

import bench.job
from bench.images import ImageDefense

bench.job.CHECKPOINT_EVERY = 0
# A process that was started in the background ignores Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Same(ImageDefense):
    name = "same"
"""
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """A command, and the weights that it ends with when nothing disturbs it."""
    folder = tmp_path_factory.mktemp("grid")
    np.savez(folder / "toy.npz", **arrays(toy()))
    (folder / "eager.py").write_text(EAGER)
    words = ["run", "--dataset", folder / "toy.npz", "--protocol", TINY, "--plugins", folder / "eager.py"]
    words += ["--methods", "em,tap", "--defenses", "cutout", "--epochs", "6", "--device", "cpu", "--json"]

    def start(out, *more):
        command, pipe = [sys.executable, "-m", "bench", *words, "--out", out, *more], subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=ONE_THREAD, start_new_session=True)

    def finish(process, out):
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        metas = (json.loads(file.read_text()) for file in out.glob("victims/*/meta.json"))
        accuracies = {(row["method"], row["defense"]): row["accuracy"] for row in map(json.loads, stdout.splitlines())}
        return (accuracies, {meta["key"]: meta["files"] for meta in metas}), stderr

    expected, _ = finish(start(folder / "out"), folder / "out")
    assert len(expected[0]) == len(expected[1]) == 6
    return SimpleNamespace(start=start, finish=finish, expected=expected)


def until_task(process, number):
    """Read its progress until so many tasks have begun."""
    while number and (line := process.stderr.readline()):
        number -= "] craft" in line or "] train" in line


def test_kills_and_ctrl_c_change_no_result(grid, out):
    moments = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = grid.start(out)
        until_task(process, 2)
        time.sleep(moments.uniform(0, 0.04))
        os.killpg(process.pid, number)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    assert not bench.status(out)["active"] and bench.status(out)["waiting"]
    assert grid.finish(grid.start(out), out)[0] == grid.expected and not list(out.glob("runs/*"))


def test_what_a_kill_left_half_written_joins_no_result(run, out, interrupt):
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        run(methods="tap", controls=False)
    (marker,) = out.glob("work/*.json")
    (marker.with_suffix("") / ".tmpufjd5E").write_bytes(b"half")
    assert run(methods="tap", controls=False).accuracy.notna().all() and not list(out.rglob(".tmp*"))


def test_two_workers_agree_though_one_is_killed(grid, out):
    process = grid.start(out, "--workers", "2")
    until_task(process, 4)
    with pytest.raises(bench.InputError, match="A run is using"):
        bench.clean(out)
    psutil.Process(process.pid).children()[0].kill()
    results, log = grid.finish(process, out)
    assert results == grid.expected and "worker died" in log


def test_two_runs_share_a_workspace(grid, out):
    ends = [grid.finish(process, out) for process in [grid.start(out), grid.start(out)]]
    assert [results for results, _ in ends] == [grid.expected] * 2
    assert sum(log.count("done in") for _, log in ends) == 10


@pytest.mark.skipif(not (shutil.which("sbatch") and "SLURM_CONF" in os.environ), reason="needs a Slurm for testing")
def test_slurm_agrees_through_a_requeue_and_a_second_start(grid, out):
    slurm = ("--executor", "slurm", "--gpus", "0", "--time", "20m", "--sbatch", "cpus-per-task=1")
    first = grid.start(out, *slurm)
    while (line := first.stderr.readline()) and "jobs are with Slurm" not in line:
        pass
    first.kill()
    first.communicate()
    second, submitted = grid.start(out, *slurm), len(list(out.glob("slurm/*_submitted.pkl")))
    # The signal with which Slurm warns a job of its end.
    while not (began := [log for log in out.glob("slurm/*log.out") if "] train small-cnn" in log.read_text()]):
        assert second.poll() is None, second.communicate()[1]
        time.sleep(0.02)
    job = began[0].name.removesuffix("_0_log.out")
    subprocess.run(["scancel", "--signal=USR2", job], check=True)
    while second.poll() is None:
        # Slurm holds a requeued job back for two minutes.
        subprocess.run(["scontrol", "update", f"job={job}", "starttime=now"], capture_output=True)
        time.sleep(1)
    assert grid.finish(second, out)[0] == grid.expected
    assert "Requeued job" in began[0].read_text() and len(list(out.glob("slurm/*log.out"))) == submitted


def test_max_time_stops_cleanly_with_cheap_cells_first(run, tmp_path):
    options = {"methods": "rem,sp", "epochs": 1, "controls": False}
    whole, tables = run(out=tmp_path / "whole", **options), []
    while not tables or tables[-1].accuracy.isna().any():
        tables.append(run(max_time=1e-3, **options))
        assert len(tables) < 30
    assert tables[-1].accuracy.equals(whole.accuracy) and "--max-time" in tables[0].error[0]
    assert [True, False] in [list(table.accuracy.isna()) for table in tables]


@pytest.mark.parametrize("writes", [0, 3, 8, 11, 14])
def test_a_full_disk_loses_nothing(run, tmp_path, monkeypatch, writes):
    whole, left = run(methods="sp", out=tmp_path / "whole"), iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run(methods="sp")
    assert run(methods="sp").accuracy.equals(whole.accuracy)


class Hungry(ImageDefense):
    name = "hungry"

    def augment(self, batch):
        return torch.empty(2**50)


def test_out_of_memory_names_the_cell_and_what_to_lower(run):
    error = run(methods="sp", defenses=[Hungry], controls=False).error[0]
    assert "on sp with hungry" in error and "out of memory. Lower" in error


def test_orders():
    def task(key, *needs, model="a"):
        return SimpleNamespace(key=key, needs=lambda: needs, affinity=lambda: model)

    fast, slow = task("fast"), task("slow")
    tasks = [fast, task("f1", fast), task("f2", fast, model="b"), task("f3", fast), slow, task("s1", slow)]
    pending, dependents = {t.key: t for t in tasks}, {"fast": tasks[1:4], "slow": tasks[5:]}
    seconds = {"fast": 1, "f1": 9, "f2": 8, "f3": 7, "slow": 5, "s1": 6}

    def taken(order, sticky):
        ready = ReadyTasks(order(pending, dependents, seconds), dependents, sticky=sticky)
        ready.add([fast, slow])
        keys = []
        while ready:
            keys.append(ready.take(0).key)
            ready.add(dependents.get(keys[-1], ()))
        return keys

    assert taken(longest_first, True) == ["slow", "fast", "f1", "f3", "f2", "s1"]
    assert taken(cheapest_first, False) == ["fast", "f3", "f2", "f1", "slow", "s1"]
