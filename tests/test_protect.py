"""`protect`, `verify` and `export`."""

import json
import shlex
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import bench
from bench import InputError, photos
from bench.images.sources import FolderSource
from bench.keys import file_digest

from helpers import TINY, photo, toy, write_folder

protect = partial(bench.protect, protocol=TINY, device="cpu", quiet=True)


@pytest.fixture
def album(tmp_path):
    """JPEG photos of mixed sizes that say where they were taken."""
    place = Image.Exif()
    place.get_ifd(0x8825)[1] = "N"
    for number in range(12):
        (folder := tmp_path / "album" / ("my cats", "crème")[number % 2]).mkdir(parents=True, exist_ok=True)
        photo(40 + 7 * number, 110 - 5 * number, number).save(folder / f"IMG {number}.JPG", exif=place, comment="home")
    photo(50, 50, 99).save(folder / "img 11.png")
    return tmp_path / "album"


def pixels(file):
    return np.asarray(Image.open(file)).astype(int)


def test_photos_keep_their_size_folder_and_stem_and_lose_their_metadata(album, tmp_path):
    before = file_digest(album)
    row = protect(album, tmp_path / "safe", image_size=16)
    assert file_digest(album) == before and (row["linf"], row["images"]) == (8, 13)
    copies = sorted(str(file.relative_to(tmp_path / "safe")) for file in (tmp_path / "safe").rglob("*.*"))
    assert len(copies) == 13 and {"crème/IMG 11-jpg.png", "crème/img 11-png.png"} < set(copies)
    for source in album.glob("my cats/*"):
        copy = tmp_path / "safe" / "my cats" / f"{source.stem}.png"
        change = np.abs(pixels(copy) - pixels(source))
        assert change.max() == 8 and change.mean() > 2
        assert Image.open(source).getexif() and not Image.open(copy).getexif() and not Image.open(copy).info
    assert {path.name for path in tmp_path.iterdir()} - {"data-folder"} == {"album", "safe", "safe.manifest.json"}


def test_an_l2_budget_holds_at_each_photos_size(album, tmp_path):
    protect(album, tmp_path / "safe", method="sp", image_size=16)
    for source in album.glob("my cats/*"):
        change = pixels(tmp_path / "safe" / "my cats" / f"{source.stem}.png") - pixels(source)
        assert 4 < np.sqrt(np.square(change).mean()) <= 6.5


@given(st.integers(48, 150), st.integers(48, 150))
def test_noise_spread_over_a_photo_comes_back_at_training_size(height, width):
    noise = np.random.default_rng(0).choice([-8, 8], (12, 12, 3))
    large = photos.spread(noise, height, width)
    back = photos.fit(Image.fromarray(np.uint8(128 + large)), noise.shape).astype(int) - 128
    assert large.shape == (height, width, 3) and (np.sign(back) == np.sign(noise)).mean() > 0.97


def test_protect_verify_and_run(album, cli, tmp_path):
    done = cli("protect", "album", "safe", "--protocol", TINY, "--image-size", 16)
    assert done.status == 0 and all(
        word in done.stdout for word in ("JPEG", "adversarial", "clean copies", "small set")
    )
    (row,) = cli("verify", "album", "safe", "--json").rows
    assert row["linf"] == 8 and row["aligned"] and 0.5 < row["ssim"] < 1 and (tmp_path / row["picture"]).exists()
    assert cli("verify", "album", "safe", "--eps", "4/255").status == 1
    _, *advised = shlex.split(done.stdout.splitlines()[-1])
    ran = cli(*advised, "--epochs", 1, "--json")
    assert ran.status == 0 and {row["method"] for row in ran.rows} == {"clean", "protected"}

    refused = cli("run", "--dataset", "safe")
    assert refused.status == 2 and "already protected" in refused.stderr
    assert cli(*shlex.split(refused.stderr.splitlines()[-1])[1:], "--protocol", TINY).status == 0

    first, second = sorted((tmp_path / "safe" / "crème").iterdir())[:2]
    first.write_bytes(second.read_bytes())
    assert cli("verify", "album", "safe").status == 1


def test_check_trains_on_the_files_as_written(npz, tmp_path, out):
    table = protect(npz, tmp_path / "safe.npz", method="sp", check=True, out=out)["check"]
    assert {"jpeg", "adversarial", "partial"} < set(table[table.method == "protected"].defense)


def test_a_dataset_with_splits_gives_its_training_split_alone(tmp_path, cli):
    write_folder(tmp_path / "set", toy())
    done = cli("protect", "set", "safe", "--method", "sp")
    assert "no clean image" in done.stderr and [path.name for path in (tmp_path / "safe").iterdir()] == ["train"]
    assert "already protected" in cli("run", "--dataset", "safe/train").stderr


def test_an_npz_keeps_its_keys_layout_and_range(tmp_path):
    data = toy()
    images, labels = (
        np.float32(data.train.images.transpose(0, 3, 1, 2) / 255),
        np.array(list("wxyz"))[data.train.labels],
    )
    np.savez(tmp_path / "set.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    protect(tmp_path / "set.npz", tmp_path / "safe.npz")
    with np.load(tmp_path / "safe.npz") as copy:
        assert list(copy) == ["x_train", "y_train"] and (copy["y_train"] == labels).all()
        assert copy["x_train"].dtype == np.float32 and np.abs(copy["x_train"] - images).max() == pytest.approx(
            8 / 255, 1e-4
        )


def test_the_seed_is_fresh_and_the_manifest_remakes_the_copy(album, tmp_path):
    for name in ("a", "b"):
        protect(album, tmp_path / name, method="pil[lam=0.5]", image_size=16)
    bench.protect(album, tmp_path / "c", remake=tmp_path / "a.manifest.json", device="cpu", quiet=True)
    a, b, c = (file_digest(tmp_path / name) for name in "abc")
    assert a == c == json.loads((tmp_path / "a.manifest.json").read_text())["sha256"] != b
    assert (tmp_path / "a.manifest.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("dest", ["album", "album/new", "link/new", "full", "full/file", "old", "safe.npz"])
def test_nothing_is_overwritten(album, tmp_path, dest):
    (tmp_path / "link").symlink_to(album)
    (tmp_path / "full").mkdir()
    for name in ("full/file", "old.manifest.json"):
        (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*")), file_digest(tmp_path)
    with pytest.raises(InputError):
        protect(album, tmp_path / dest)
    assert (sorted(tmp_path.rglob("*")), file_digest(tmp_path)) == before


def test_an_interrupted_protect_leaves_nothing_that_looks_finished_and_resumes(album, tmp_path, monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FolderSource, "compare", stop)
        protect(album, tmp_path / "safe", image_size=16)
    assert not list(tmp_path.glob("safe*"))
    protect(album, tmp_path / "safe", image_size=16, quiet=False)
    assert "craft" not in capsys.readouterr().err and not list(tmp_path.glob(".safe*"))


@pytest.mark.parametrize("dest", ["poison.npz", "poison"])
def test_an_export_is_the_poison_that_was_evaluated(run, out, tmp_path, dest):
    data = toy()
    options = {"dataset": (data.train.images, data.train.labels), "protocol": TINY, "out": out, "quiet": True}
    ours = run(methods="pil", seeds=3, controls=False, **options).iloc[0]
    bench.clean(out)
    bench.export(tmp_path / dest, method="pil", seed=3, **options)
    theirs = run(methods=f"file[path={tmp_path / dest}]", seeds=3, controls=False, **options).iloc[0]
    assert (theirs.accuracy, theirs.psnr) == (ours.accuracy, ours.psnr)
    assert len({file_digest(file) for file in out.glob("poisons/*/images.npy")}) == 1


def test_an_export_with_other_bytes_than_the_records_is_refused(run, npz, out, tmp_path):
    run(methods="sp", controls=False)
    (record,) = out.glob("records/*")
    record.write_text(record.read_text().replace('"images.npy": "', '"images.npy": "0'))
    with pytest.raises(bench.TaskError, match="other bytes"):
        bench.export(tmp_path / "poison", method="sp", dataset=npz, protocol=TINY, out=out, quiet=True)
    assert not (tmp_path / "poison").exists()
