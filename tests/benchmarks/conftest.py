"""Benchmarks run on the .npz that BENCH_DATASET names, or else on generated images of CIFAR-10's size."""

import gc
import importlib
import os

import pytest

from bench.devices import choose_device, synchronize, tune
from bench.images import ImageData, learner
from bench.loading import load_dataset
from bench.meter import watching

from helpers import REGISTRY, toy_set

PEAKS = {}


def pytest_terminal_summary(terminalreporter):
    if PEAKS:
        terminalreporter.section("peak memory (MB): the GPU's, or else the process's")
    for name, megabytes in PEAKS.items():
        terminalreporter.line(f"{megabytes:>7,}  {name}")


@pytest.fixture(scope="session")
def device():
    device = choose_device()
    # Any first optimiser imports this, which takes seconds.
    importlib.import_module("torch._dynamo")
    return device


@pytest.fixture(scope="session")
def cifar():
    if path := os.environ.get("BENCH_DATASET"):
        return load_dataset(REGISTRY, path)
    return ImageData("generated", toy_set(50_000, (3, 32, 32), 10), toy_set(10_000, (3, 32, 32), 10, seed=1))


@pytest.fixture(scope="session")
def first(cifar):
    """The first so many training images, with a fifth as many test images."""
    return lambda n: ImageData("part", cifar.train.subset(slice(n)), cifar.test.subset(slice(n // 5)))


@pytest.fixture
def timed(benchmark, device):
    """Times a call, once by default, and waits for the device. A command's own peak memory comes back in `usage`."""
    # What earlier benchmarks left would count in this one's peak. The baseline is tuned too, so order cannot matter.
    learner._learners.clear()
    gc.collect()
    tune(device)

    def measure(group, function, *, rounds=1, warm=False, usage=()):
        benchmark.group = group

        def whole():
            function()
            synchronize(device)

        with watching(device) as own:
            benchmark.pedantic(whole, rounds=rounds, warmup_rounds=int(warm))
        benchmark.extra_info.update(own | dict(usage))
        PEAKS[benchmark.name] = benchmark.extra_info["peak_megabytes"]

    return measure
