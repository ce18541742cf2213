"""Shapes that nothing was tuned for, each at a size and at ten times that."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import bench

from helpers import arrays, craft, toy

# The smaller number of images, their shape, and the number of classes.
SHAPES = {
    "28px-grey": (2000, (1, 28, 28), 10),
    "100-classes": (2000, (3, 32, 32), 100),
    "1000-classes": (2000, (3, 32, 32), 1000),
    "64px": (500, (3, 64, 64), 10),
    "224px": (40, (3, 224, 224), 10),
}
JOB = {"methods": "pil", "defenses": "jpeg", "protocol": "quick", "epochs": 1}

pytestmark = [pytest.mark.parametrize("scale", [1, 10]), pytest.mark.parametrize("shape", SHAPES)]


@pytest.fixture
def data(shape, scale):
    count, *rest = SHAPES[shape]
    return toy(scale * count, *rest)


@pytest.mark.parametrize("way", ["python", "command"])
def test_a_cell(timed, data, shape, way, tmp_path, out):
    np.savez(file := tmp_path / "set.npz", **arrays(data))
    options, usage = JOB | {"dataset": file, "out": out}, {}

    def python():
        assert bench.run(controls=False, quiet=True, **options).error.isna().all()

    def command():
        words = [sys.executable, "-m", "bench", "run", "--no-controls", *(f"--{k}={v}" for k, v in options.items())]
        with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            peak = 0
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
        assert not process.returncode
        usage["peak_megabytes"] = round(peak / 2**20)

    timed(f"PIL, JPEG and an epoch: {shape}", python if way == "python" else command, usage=usage)


@pytest.mark.parametrize("name", ["sp", "ar", "cuda", "ops"])
def test_a_method_without_a_surrogate(timed, data, device, shape, name):
    timed(f"craft: {shape}", lambda: craft(name, data, protocol="quick", device=device))
