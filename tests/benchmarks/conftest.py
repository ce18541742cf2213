"""Benchmarks run on the .npz that BENCH_DATASET names, or else on generated images of CIFAR-10's size."""

import os

import pytest

from bench.devices import choose_device, synchronize, tune
from bench.images import ImageData
from bench.loading import load_dataset

from helpers import REGISTRY, toy_set


@pytest.fixture(scope="session")
def device():
    device = choose_device()
    # Also for the baseline, so that no ratio depends on the order of the benchmarks.
    tune(device)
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
    """Times a call, once by default, and waits for the device."""

    def measure(group, function, *, rounds=1, warm=False):
        benchmark.group = group

        def whole():
            function()
            synchronize(device)

        benchmark.pedantic(whole, rounds=rounds, warmup_rounds=int(warm))

    return measure
