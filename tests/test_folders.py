"""Image folders and Python objects, as people bring them."""

import shutil
import unicodedata

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from torch.utils.data import TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from bench import InputError, photos
from bench.images import decoding, npz, spill
from bench.images.folders import Listing
from bench.loading import load_dataset

from helpers import REGISTRY, arrays, photo, toy, write_folder

DATA = toy(classes=12)


def load(dataset, **options):
    return load_dataset(REGISTRY, dataset, **options)


@pytest.fixture
def tidy(tmp_path):
    return write_folder(tmp_path / "tidy", DATA)


@pytest.mark.parametrize("split", ["test", "Test", "val", "valid"])
def test_numbered_classes_and_files_keep_their_order_in_any_split(tmp_path, split):
    folder = write_folder(tmp_path / "set", DATA, classes=list(map(str, range(12))))
    (folder / "test").rename(folder / split)
    assert load(folder).fingerprint == DATA.fingerprint


def test_a_class_may_be_missing_from_the_test_split_but_not_from_training(tidy):
    shutil.rmtree(tidy / "test" / "c1")
    assert list(load(tidy).test.labels) == [label for label in DATA.test.labels if label != 1]
    shutil.rmtree(tidy / "train" / "c2")
    with pytest.raises(InputError, match="has the class 'c2'"):
        load(tidy)


def test_without_a_test_split_a_stratified_one_is_announced(tidy):
    data = load(tidy / "train")
    assert "stratified 20%" in data.caveat and list(np.bincount(data.test.labels)) == [1] * 12
    assert data.fingerprint == load((DATA.train.images, DATA.train.labels)).fingerprint


def test_a_class_called_train_is_not_a_split(tidy):
    (tidy / "train" / "c0").rename(tidy / "train" / "train")
    assert "train" in load(tidy / "train").train.classes


def test_a_single_class_is_refused(tidy, tmp_path):
    shutil.copytree(tidy / "train" / "c0", tmp_path / "one" / "cats")
    with pytest.raises(InputError, match="single class"):
        load(tmp_path / "one")
    with pytest.raises(InputError, match="no images in class folders"):
        load(tmp_path / "one" / "cats")


def test_clutter_and_odd_names_change_nothing(tidy):
    for name in (".DS_Store", "train/Thumbs.db", "train/c0/._0.png", "train/c0/notes.txt", "__MACOSX/c0/1.png"):
        (tidy / name).parent.mkdir(parents=True, exist_ok=True)
        (tidy / name).write_text("not an image")
    (tidy / "train" / "empty").mkdir()
    (tidy / "train" / "c0" / "loop").symlink_to(tidy / "train")
    (tidy / "train" / "c0" / "12.png").rename(tidy / "train" / "c0" / "12.PNG")
    for split, form in (("train", "NFC"), ("test", "NFD")):
        (tidy / split / "c11").rename(tidy / split / unicodedata.normalize(form, "c11 crème"))
    assert load(tidy).fingerprint == DATA.fingerprint


def saved(tmp_path, image, name="a.png", **options):
    image.save(tmp_path / name, **options)
    return photos.read_photo(str(tmp_path / name), 3).astype(int)


def test_every_mode_is_read_as_a_person_sees_it(tmp_path):
    picture = photo(24, 40)
    rgb, grey = np.asarray(picture), np.asarray(picture.convert("L").convert("RGB"))
    palette, clear = picture.quantize(64), picture.convert("RGBA")
    clear.putalpha(0)
    turned = Image.Exif()
    turned[0x0112] = 6
    assert (saved(tmp_path, picture.convert("L")) == grey).all()
    assert (saved(tmp_path, Image.fromarray(grey[..., 0].astype(np.uint16) * 257)) == grey).all()
    assert (saved(tmp_path, palette) == np.asarray(palette.convert("RGB"))).all()
    assert (saved(tmp_path, picture.convert("RGBA")) == rgb).all() and (saved(tmp_path, clear) == 255).all()
    assert np.abs(saved(tmp_path, picture.convert("CMYK"), "a.jpg", quality=98) - rgb).mean() < 2
    assert np.abs(saved(tmp_path, picture.rotate(90, expand=True), "b.jpg", quality=98, exif=turned) - rgb).mean() < 3
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert all((saved(tmp_path, picture, icc_profile=profile) == rgb).all() for profile in (srgb, b"damaged"))


def test_mixed_sizes_are_cut_not_squashed(tmp_path):
    for number, (height, width) in enumerate([(60, 60), (60, 180), (240, 80), (90, 120)]):
        y, x = np.ogrid[:height, :width]
        disc = np.hypot(y + 0.5 - height / 2, x + 0.5 - width / 2) < min(height, width) / 3
        (tmp_path / "set" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * disc)).save(tmp_path / "set" / str(number % 2) / f"{number}.png")
    data = load(tmp_path / "set", size=20)
    images = np.concatenate([data.train.images, data.test.images]).astype(int)
    assert images.shape == (4, 20, 20, 1) and np.abs(images - images[0]).mean() < 3 and "20x20" in data.caveat
    assert load(tmp_path / "set").train.shape == (1, 60, 60)


def test_one_colour_image_among_grey_ones_keeps_its_colour(tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "grey", toy(shape=(1, 16, 16)))
    photo(16, 16).save(folder / "train" / "c1" / "1.png")
    monkeypatch.setattr(decoding, "SAMPLE", 1)
    assert (load(folder).train.images[1] == np.asarray(photo(16, 16))).all()


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "text.png", "phone.HEIC"])
def test_an_unreadable_image_is_named_before_any_training(tidy, run, out, name):
    file = tidy / "train" / "c3" / name
    photo(64, 64).save(file, "JPEG" if "jpg" in name else "PNG")
    file.write_bytes(file.read_bytes()[:-400] if "cut" in name else b"words")
    with pytest.raises(InputError, match=name):
        run(dataset=tidy)
    assert not out.exists()


def test_an_image_past_the_limit_is_refused(tidy):
    Image.new("1", (14_000, 14_000)).save(tidy / "train" / "c0" / "huge.png")
    with pytest.raises(InputError, match=r"huge.png.*limit"):
        load(tidy)


def test_the_cache_is_used_and_follows_edits_and_damage(tidy, data_folder, monkeypatch):
    load(tidy)
    with monkeypatch.context() as patch:
        patch.setattr(photos, "decode", None)
        assert load(tidy).fingerprint == DATA.fingerprint
    (cache,) = data_folder.glob("decoded/*/images.npy")
    cache.write_bytes(cache.read_bytes()[:-5] + b"wrong")
    assert load(tidy).fingerprint == DATA.fingerprint
    photo(16, 16).save(tidy / "train" / "c0" / "0.png")
    assert load(tidy).fingerprint != DATA.fingerprint and len(list(data_folder.glob("decoded/*/images.npy"))) == 1


@given(
    st.lists(
        st.tuples(st.text("aAé-2pngj", min_size=1, max_size=7), st.sampled_from(["png", "PNG", "jpg"])), unique=True
    )
)
def test_no_two_copies_share_a_name(files):
    names = Listing(None, [f"cat/{stem}.{suffix}" for stem, suffix in files]).names
    assert len({name.casefold() for name in names}) == len(files)
    assert all(name.startswith(f"cat/{stem}") for name, (stem, _) in zip(names, files, strict=True))


def test_arrays_tensors_and_datasets_from_python_are_one_dataset(tidy):
    pairs = [(split.images.copy(), split.labels.copy()) for split in (DATA.train, DATA.test)]
    tensors = [TensorDataset(torch.tensor(x).permute(0, 3, 1, 2) / 255, torch.tensor(y)) for x, y in pairs]
    assert {load(given).fingerprint for given in (arrays(DATA), pairs, tensors)} == {DATA.fingerprint}
    assert pairs[0][0].flags.writeable
    folders = [load([ImageFolder(tidy / s, t) for s in ("train", "test")]) for t in (None, transforms.ToTensor())]
    assert folders[0].fingerprint == folders[1].fingerprint and set(folders[0].train.classes) == set(DATA.train.classes)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (transforms.RandomHorizontalFlip(), "random transforms"),
        (transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.2)]), "unnormalised"),
    ],
)
def test_a_dataset_with_training_transforms_is_refused(tidy, transform, message):
    with pytest.raises(InputError, match=message):
        load(ImageFolder(tidy / "train", transform))


def test_data_beyond_memory_gives_the_same_results(run, tmp_path, monkeypatch):
    options = {"methods": "sp", "defenses": "grayscale+partial", "validation": 0.25}
    held = run(**options)
    for module in (spill, npz):
        monkeypatch.setattr(module, "IN_MEMORY", 1000)
    assert isinstance(load(tmp_path / "toy.npz").train.images.base.base, np.memmap)
    assert list(run(out=tmp_path / "mapped", **options).accuracy) == list(held.accuracy)
