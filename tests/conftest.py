import json
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import bench
from bench.cli import main
from bench.images import learner
from bench.job import Job

from helpers import TINY, arrays, toy

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def data_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "data-folder"))
    return tmp_path / "data-folder"


@pytest.fixture
def npz(tmp_path):
    np.savez(tmp_path / "toy.npz", **arrays(toy()))
    return tmp_path / "toy.npz"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(npz, out):
    return partial(bench.run, dataset=npz, protocol=TINY, out=out, device="cpu", quiet=True)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        stdout, stderr = capsys.readouterr()
        rows = [json.loads(line) for line in stdout.splitlines()] if "--json" in words else None
        return SimpleNamespace(status=stop.value.code, stdout=stdout, stderr=stderr, rows=rows)

    return call


@pytest.fixture
def float32(monkeypatch):
    """Full precision on any hardware, for comparisons with a reference."""
    monkeypatch.setattr(learner, "has_bfloat16", lambda device: False)
    monkeypatch.setattr(learner, "_learners", type(learner._learners)())


@pytest.fixture
def interrupt(monkeypatch):
    """Checkpoints at every chance, and raises KeyboardInterrupt after the nth. Returns the names saved."""

    def after(count):
        saved, checkpoint = [], original

        def counting(self, name, state):
            checkpoint(self, name, state)
            saved.append(name)
            if len(saved) == count:
                raise KeyboardInterrupt

        monkeypatch.setattr(Job, "checkpoint_due", lambda self: True)
        monkeypatch.setattr(Job, "checkpoint", counting)
        return saved

    original = Job.checkpoint
    return after
