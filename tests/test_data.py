import io
import pickle

import numpy as np
import pytest

from bench import InputError
from bench.images import ImageData
from bench.loading import load_dataset

from helpers import REGISTRY, arrays, toy

DATA = toy()


def load(tmp_path, content):
    np.savez(tmp_path / "data.npz", **content)
    return load_dataset(REGISTRY, tmp_path / "data.npz")


def changed(part, change, data=DATA):
    return {key: change(array) if part in key else array for key, array in arrays(data).items()}


def renamed(*keys):
    return dict(zip(keys, arrays(DATA).values(), strict=False))


FORMS = {
    "floats in 0-1": changed("images", lambda x: (x / 255).astype(np.float32)),
    "half floats": changed("images", lambda x: (x / 255).astype(np.float16)),
    "floats in 0-255": changed("images", lambda x: x.astype(float)),
    "wide integers": changed("images", lambda x: x.astype(np.int64)),
    "channels first": changed("images", lambda x: x.transpose(0, 3, 1, 2)),
    "opaque alpha": changed("images", lambda x: np.concatenate([x, np.full_like(x[..., :1], 255)], 3)),
    "label column": changed("labels", lambda y: y[:, None].astype(np.uint8)),
    "one-hot": changed("labels", lambda y: np.eye(4)[y]),
    "from 1": changed("labels", lambda y: y + 1.0),
    "strings": changed("labels", lambda y: np.array(["ant", "bee", "cat", "élan"])[y]),
    "bytes": changed("labels", lambda y: np.array([b"a", b"b", b"c", b"d"])[y]),
    "numbers as strings": changed("labels", lambda y: np.array(["2", "9", "10", "11"])[y]),
    "keras": renamed("x_train", "y_train", "x_test", "y_test"),
    "capitals and val": renamed("X_train", "Y_train", "X_val", "Y_val"),
    "val beside test": arrays(DATA) | {"val_images": DATA.train.images, "val_labels": DATA.train.labels},
    "test reversed": changed("test", lambda array: array[::-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_dataset(tmp_path, form):
    assert load(tmp_path, FORMS[form]).fingerprint == DATA.fingerprint


def test_absent_channels_are_grey(tmp_path):
    grey = toy(shape=(1, 12, 20))
    assert load(tmp_path, changed("images", lambda x: x[..., 0], grey)).fingerprint == grey.fingerprint


def test_the_fingerprint_follows_order_labels_and_the_test_set():
    others = [
        ImageData("toy", DATA.train.subset(slice(None, None, -1)), DATA.test),
        ImageData("toy", DATA.train, DATA.test.subset(slice(1, None))),
        toy(classes=3),
    ]
    assert len({DATA.fingerprint, *(data.fingerprint for data in others)}) == 4


def test_a_class_may_be_missing_from_the_test_split(tmp_path):
    content = changed("labels", lambda y: np.array(list("dcba"))[y]) | {"classes": np.array(list("dcba"))}
    kept = DATA.test.labels != 0
    data = load(tmp_path, {key: array[kept] if "test" in key else array for key, array in content.items()})
    assert data.train.classes == tuple("dcba") and (data.test.labels == DATA.test.labels[kept]).all()


def test_without_a_test_split_a_stratified_one_is_announced(tmp_path):
    data = load(tmp_path, renamed("images", "labels"))
    assert list(np.bincount(data.test.labels)) == [2] * 4 and len(data.train) == 40
    assert not {image.tobytes() for image in data.train.images} & {i.tobytes() for i in data.test.images}
    assert "held out" in data.caveat


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed("images", lambda x: x / 128 - 1), "unnormalised"),
        (changed("images", lambda x: x / 100), "neither 0-1"),
        (changed("images", lambda x: x * np.nan), "nan"),
        (changed("images", lambda x: x.reshape(len(x), -1)), "expected N x H x W"),
        (changed("images", lambda x: x[:, :6, :6]), "sides must be"),
        (changed("test_images", lambda x: x[:, :12]), "differ in shape"),
        (changed("train_labels", lambda y: y[1:]), "47 labels"),
        (changed("train", lambda array: array[:0]), "0 images"),
        (changed("labels", lambda y: y * 0), "single class"),
        (changed("labels", lambda y: y / 2), "not whole"),
        (changed("labels", lambda y: y - 1), "label -1"),
        (changed("labels", lambda y: np.eye(4)[y] / 2), "not one-hot"),
        (changed("test_labels", lambda y: y + 1), "on no training image"),
        (changed("labels", lambda y: y.astype(object)), "Python objects"),
        (renamed("a", "b"), "holds a, b"),
        (renamed("x_train", "y_train", "x_test"), "y_train, x_test; expected"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_files_that_are_not_archives(tmp_path, npz):
    bare = io.BytesIO()
    np.save(bare, DATA.train.images)
    for content in (b"", b"<html>Not found</html>", npz.read_bytes()[:5000], bare.getvalue()):
        (tmp_path / "bad.npz").write_bytes(content)
        with pytest.raises(InputError, match="Cannot read"):
            load_dataset(REGISTRY, tmp_path / "bad.npz")


def test_cifar10_is_read_from_its_official_layout(tmp_path, monkeypatch):
    data, folder = toy(50, (3, 32, 32), 10), tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    parts = {f"data_batch_{n + 1}": data.train.subset(slice(10 * n, 10 * n + 10)) for n in range(5)}
    for name, part in (parts | {"test_batch": data.test}).items():
        rows = part.images.transpose(0, 3, 1, 2).reshape(len(part), -1)
        (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": part.labels.tolist()}))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list(data.train.classes)}))
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *args: True)
    assert load_dataset(REGISTRY, f"cifar10[root={tmp_path}]").fingerprint == data.fingerprint


def test_the_demo_data_is_the_same_every_time():
    first, second = (load_dataset(REGISTRY, "demo") for _ in range(2))
    assert first.fingerprint == second.fingerprint
    assert first.train.images.shape == (8000, 16, 16, 3) and first.protocol == "demo"
