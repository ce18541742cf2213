"""The real loaders, on small files in the official formats."""

import pickle

import numpy as np
import pytest
import scipy.io
from torchvision import datasets

from bench import InputError
from bench.loading import load_dataset

from helpers import REGISTRY, photo, toy

DATA = toy(40, (3, 32, 32), 10)
SPLITS = {"train": DATA.train, "test": DATA.test}


@pytest.fixture(autouse=True)
def any_checksum(monkeypatch, data_folder):
    data_folder.mkdir()
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    monkeypatch.setattr(datasets.svhn, "check_integrity", lambda *_: True)
    monkeypatch.setattr(datasets.svhn, "download_url", lambda *_: None)


def test_cifar100(data_folder):
    (folder := data_folder / "cifar-100-python").mkdir()
    for name, split in SPLITS.items():
        rows = split.images.transpose(0, 3, 1, 2).reshape(len(split), -1)
        (folder / name).write_bytes(pickle.dumps({"data": rows, "fine_labels": split.labels.tolist()}))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list("abcdefghij")}))
    data = load_dataset(REGISTRY, "CIFAR-100")
    assert data.fingerprint == DATA.fingerprint and data.train.classes[2] == "c"


def test_svhn_whose_zero_is_stored_as_ten(data_folder):
    for name, split in SPLITS.items():
        content = {"X": split.images.transpose(1, 2, 3, 0), "y": np.where(split.labels, split.labels, 10)[:, None]}
        scipy.io.savemat(data_folder / f"{name}_32x32.mat", content)
    assert load_dataset(REGISTRY, "svhn").fingerprint == DATA.fingerprint


def test_imagenet100_takes_the_first_classes_or_those_listed(data_folder, tmp_path):
    with pytest.raises(InputError, match="cannot be downloaded"):
        load_dataset(REGISTRY, "imagenet100")
    for number in range(1000):
        for split in ("train", "val"):
            (folder := data_folder / "imagenet" / split / f"n{number:08}").mkdir(parents=True)
            if number < 102:
                photo(12, 16, number).save(folder / f"n{number:08}_1.JPEG")
    data = load_dataset(REGISTRY, "imagenet100", size=8)
    assert data.train.images.shape == (100, 8, 8, 3) and "n00000000 to n00000099" in data.caveat
    (tmp_path / "mine.txt").write_text("\ufeffn00000101 tench\r\n\r\nn00000003,shark\r\n")
    mine = load_dataset(REGISTRY, f"imagenet100[classes={tmp_path / 'mine.txt'}]")
    assert mine.train.classes == ("n00000003", "n00000101") and mine.train.shape == (3, 224, 224)
