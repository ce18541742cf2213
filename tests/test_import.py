"""Other people's poisons, in the forms that they release them."""

import os
import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import bench
from bench import InputError
from bench.images import ImageData, ImageSet

from helpers import TINY, arrays, craft, photo

LABELS = np.arange(24) % 4
CLEAN = np.stack([np.asarray(photo(16, 16, seed)) for seed in range(24)]).clip(8, 247)
DATA = ImageData("set", *(ImageSet(images, LABELS, tuple("abcd")) for images in (CLEAN, 255 - CLEAN)))
BY_CLASS = np.random.default_rng(0).integers(-8, 9, (4, 16, 16, 3))
NOISE = BY_CLASS[LABELS]
POISON = (CLEAN + NOISE).astype(np.uint8)
SHUFFLE = np.random.default_rng(1).permutation(24)


def first(array):
    return torch.tensor(array.transpose(0, 3, 1, 2) / 255).float()


def pngs(folder, images=POISON, start=0):
    (folder / "data").mkdir(parents=True)
    for number, image in enumerate(images, start):
        Image.fromarray(image).save(folder / "data" / f"{number}.png")
    return folder


def torch_file(content, name="perturbation.pt", **options):
    return lambda folder: (torch.save(content, folder / name, **options), folder / name)[1]


def raw_file(content, name):
    return lambda folder: ((folder / name).write_bytes(content), folder / name)[1]


def npys(**files):
    def write(folder):
        for name, array in files.items():
            np.save(folder / name, array)
        return folder / f"{next(iter(files))}.npy"

    return write


def shards(folder):
    for start in (12, 0):
        np.save(folder / f"eps8-1_iter30_sp{start:05}-{start + 12:05}_ts0.9.npy", first(POISON[start : start + 12]))
    return folder


FORMATS = {
    "TAP, AR and APBench": pngs,
    "a tar": lambda folder: shutil.make_archive(folder / "tap", "gztar", pngs(folder / "x")),
    "a zip": lambda folder: shutil.make_archive(folder / "ar", "zip", pngs(folder / "x")),
    "EM and TUE": torch_file(first(NOISE)),
    "EM by class, in the old format": torch_file(first(BY_CLASS), _use_new_zipfile_serialization=False),
    "HYPO": torch_file((first(POISON), torch.tensor(LABELS)), "Linf.p2"),
    "PIL": torch_file({"data": first(POISON), "labels": torch.tensor(LABELS)}),
    **{
        f"REM, protocol {n}": raw_file(pickle.dumps(NOISE.transpose(0, 3, 1, 2).astype(np.int8), n), "noise.pkl")
        for n in (2, 4, 5)
    },
    "TAP's arrays": npys(poisoned_training_data=POISON.astype(float), poisoned_training_labels=LABELS.astype(float)),
    "SEP": shards,
    "SP": npys(simple_data=NOISE[SHUFFLE] / 255, simple_label=LABELS[SHUFFLE]),
    "NTGA": npys(x_train_cifar10_ntga_cnn_best=POISON[SHUFFLE] / 255, x_train_cifar10=CLEAN[SHUFFLE] / 255),
    "AVATAR": lambda folder: (np.savez(folder / "a.npz", data=POISON, targets=LABELS), folder / "a.npz")[1],
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_poison(form, tmp_path):
    poisoned, meta = craft(f"file[path={FORMATS[form](tmp_path)},eps=8/255]", DATA)
    assert np.array_equal(poisoned.images, POISON) and meta["linf"] == 8


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def swapped():
    images = POISON.copy()
    images[[3, 7]] = images[[7, 3]]
    return images


FAULTS = [
    (lambda folder: pngs(folder, POISON[SHUFFLE]), "does not line up"),
    (lambda folder: pngs(folder, swapped()), "its image [37] is the clean image [37]"),
    (lambda folder: pngs(folder, start=1), "numbers 1 to 24"),
    (lambda folder: pngs(folder, POISON[:20]), "missing=clean"),
    (lambda folder: pngs(folder, POISON[:, :8, :8]), "not 16x16"),
    (lambda folder: pngs(folder, [np.asarray(photo(16, 16, 99 + n)) for n in range(24)]), "does not line up"),
    (lambda folder: pngs(folder, CLEAN), "nearly unchanged"),
    (torch_file(first(NOISE)[..., :8, :8]), "never resized"),
    (torch_file(first(NOISE)[:9]), "does not line up"),
    (torch_file((first(NOISE), torch.tensor(LABELS[SHUFFLE]))), "labels are in another order"),
    (torch_file(2 * first(POISON) - 1), "normalised"),
    (torch_file(first(POISON) * torch.nan), "NaN"),
    (torch_file({"data": Payload()}), "could run code"),
    (raw_file(pickle.dumps(Payload()), "noise.pkl"), "would run posix.mkdir"),
    (raw_file(pickle.dumps(np.array([Payload()])), "noise.pkl"), "Cannot read"),
    (raw_file(b"\n<!DOCTYPE html><title>Virus scan warning</title>", "perturbation.pt"), "is a web page"),
    (raw_file(b"PK\x03\x04 cut short", "perturbation.pt"), "damaged"),
    (npys(x_train_cifar10_ntga_cnn_best=POISON / 255), "only with x_train_cifar10.npy"),
    (lambda folder: folder / "absent", "No such file"),
]


@pytest.mark.parametrize(("write", "message"), FAULTS)
def test_what_does_not_fit_is_refused_before_training(write, message, tmp_path, run, out, monkeypatch):
    (folder := tmp_path / "given").mkdir()
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=message):
        run(dataset=arrays(DATA), methods=f"file[path={write(folder)}]")
    assert not out.exists() and not (folder / "ran").exists()


def test_a_declared_budget_is_held_and_none_is_assumed(tmp_path):
    blurred, _ = craft("cuda", DATA)
    assert np.array_equal(craft(f"file[path={pngs(tmp_path, blurred.images)}]", DATA)[0].images, blurred.images)
    with pytest.raises(InputError, match="over its budget"):
        craft(f"file[path={tmp_path},eps=8/255]", DATA)


def test_missing_images_stay_clean_if_asked(tmp_path):
    poisoned, meta = craft(f"file[path={pngs(tmp_path, POISON[:20])},missing=clean]", DATA)
    assert np.array_equal(poisoned.images, [*POISON[:20], *CLEAN[20:]]) and "4 images" in meta["notes"][0]


def test_as_many_rows_as_classes_and_images_asks_which(tmp_path):
    data = ImageData("four", ImageSet(CLEAN[:4], np.array([3, 2, 1, 0]), DATA.train.classes), DATA.test)
    np.save(file := tmp_path / "noise.npy", BY_CLASS.astype(np.int8))
    with pytest.raises(InputError, match="noise_by=class or noise_by=sample"):
        craft(f"file[path={file}]", data)
    for which, noise in (("class", BY_CLASS[::-1]), ("sample", BY_CLASS)):
        assert np.array_equal(craft(f"file[path={file},noise_by={which}]", data)[0].images, data.train.images + noise)


def test_it_follows_a_validation_split(tmp_path):
    data = DATA.for_validation(0.25)
    assert np.array_equal(craft(f"file[path={pngs(tmp_path)}]", data)[0].images, POISON[data.train.origin.rows])


def test_it_is_keyed_by_content_named_freely_and_analysed(tmp_path, run, out):
    folder = pngs(tmp_path / "one")

    def cell(path, name="theirs"):
        return run(dataset=arrays(DATA), methods=f"file[path={path},name='{name}']", controls=False).iloc[0]

    assert not cell(folder).cached and cell(shutil.copytree(folder, tmp_path / "two"), "a|b").cached
    assert "| a\\|b |" in (out / "leaderboard.md").read_text()
    Image.fromarray(CLEAN[0]).save(folder / "data" / "0.png")
    assert not cell(folder).cached
    with pytest.raises(InputError, match="name of another method"):
        cell(folder, "pil")
    options = {"dataset": arrays(DATA), "protocol": TINY, "out": out, "quiet": True}
    assert "theirs" in set(bench.analyze("shortcut", methods=f"file[path={folder},name=theirs]", **options).method)


def test_a_purified_set_fills_its_methods_cell(tmp_path, run, out):
    table = run(dataset=arrays(DATA), methods=f"sp,file[path={pngs(tmp_path / 'pure')},name=sp,defense=diffusion]")
    assert list(zip(table.method, table.defense, strict=True)) == [
        ("clean", "none"),
        ("sp", "none"),
        ("sp", "diffusion"),
    ]
    (row,) = (line for line in (out / "leaderboard.md").read_text().splitlines()[:12] if "| sp " in line)
    assert all(f"{value:.1f}" in row for value in (*table.accuracy[1:], table.psnr[1]))
