"""Everything around the training: start-up, planning, loading, protecting and reporting."""

import json
import os
import subprocess
import sys

import pytest
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import PILToTensor

import bench
from bench.keys import digest
from bench.loading import load_dataset

from helpers import REGISTRY, TINY, arrays, photo, plugin_class, scratch, toy, write_folder

SMALL = {"dataset": arrays(toy()), "protocol": TINY, "quiet": True}


@pytest.mark.parametrize("words", ["--help", "list methods"])
def test_start_up(timed, words):
    command = [sys.executable, "-m", "bench", *words.split()]
    timed("start-up", lambda: subprocess.run(command, capture_output=True, check=True), rounds=3)


def test_planning(timed, out):
    defenses = f"jpeg[quality={list(range(1, 100))}]"
    timed(
        "10,000 cells", lambda: bench.run(methods="sp", defenses=defenses, seeds="0-49", dry_run=True, out=out, **SMALL)
    )


def test_overhead(timed, out):
    timed(
        "100 cells of one step",
        lambda: bench.run(methods="clean", models="linear", epochs=1, seeds="0-99", out=out, **SMALL),
    )


@pytest.fixture(scope="module")
def many_records():
    """A board of 20 methods, 50 defenses and 10 seeds, multiplied from one real record."""
    out = scratch()
    bench.run(methods="sp", defenses="jpeg", controls=False, out=out, **SMALL)
    (file,) = out.glob("records/*")
    record = json.loads(file.read_text())
    for n in range(10_000):
        cell = {"method": f"m{n % 20}", "defense": f"d{n // 20 % 50}", "seed": n // 1000, "key": digest(n)}
        scores = dict.fromkeys(("accuracy", "balanced_accuracy"), n * 7919 % 997 / 10)
        file.with_name(f"{n}.json").write_text(json.dumps(record | cell | scores, indent=1))
    return out


def test_status(timed, many_records):
    timed("10,000 cells", lambda: bench.status(many_records))


@pytest.mark.parametrize("form", ["md", "html", "csv"])
def test_pages(timed, many_records, form):
    timed("10,000 cells", lambda: bench.leaderboard(many_records, formats=form))


@pytest.fixture(scope="module")
def pictures(cifar):
    return write_folder(scratch(), cifar)


@pytest.mark.parametrize("side", ["ours", "ours again", "ImageFolder"])
def test_loading_pngs(timed, pictures, side):
    def plain():
        for split in ("train", "test"):
            for _ in DataLoader(ImageFolder(pictures / split, PILToTensor()), 512, num_workers=min(8, os.cpu_count())):
                pass

    timed(
        "load 60,000 PNGs",
        plain if side == "ImageFolder" else lambda: load_dataset(REGISTRY, pictures),
        warm="again" in side,
    )


@pytest.mark.parametrize("count", [10, 100])
def test_protecting_photos(timed, tmp_path, count):
    for number in range(count):
        (folder := tmp_path / "album" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        photo(1200, 1600, number).save(folder / f"{number}.jpg")
    timed("protect photos of 2 megapixels", lambda: bench.protect(tmp_path / "album", tmp_path / "safe", quiet=True))


@pytest.mark.parametrize("cores", sorted({1, os.cpu_count()}))
def test_jpeg_on_more_cores(timed, cifar, monkeypatch, cores):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", str(cores))
    timed("JPEG of 50,000 images", lambda: plugin_class("defense", "jpeg")().filter(cifar.train.images))
