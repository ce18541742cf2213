import json
import shutil

import numpy as np
import pytest
import torch

from bench import InputError
from bench.images import Eps, ImageDefense, ImageMethod

from helpers import TINY, arrays, toy


class Broken(ImageMethod):
    name = "broken"
    eps: Eps = 8 / 255

    def craft(self, crafting):
        raise RuntimeError("no luck")


class Explode(ImageDefense):
    name = "explode"

    def augment(self, batch):
        return batch.but(images=batch.images * torch.nan)


def count(out, shelf):
    return len(list((out / shelf).iterdir()))


def test_a_grid_has_its_controls_and_crafts_each_poison_once(run, out):
    table = run(methods="pil", defenses="jpeg[quality=[50,10]]", seeds="0,1")
    assert len(table) == 12 == count(out, "records")
    assert set(table.method) == {"clean", "pil"}
    assert set(table.defense) == {"none", "jpeg[quality=50]", "jpeg[quality=10]"}
    assert count(out, "poisons") == 3
    assert list(run(methods="pil", defenses="jpeg", controls=False).cached) == [True]


def test_a_second_run_trains_nothing_and_force_trains_the_same_again(run, out):
    def with_makers(**options):
        return run(**options), {json.loads(file.read_text())["run"] for file in out.glob("victims/*/meta.json")}

    (first, made), (second, kept), (forced, remade) = with_makers(), with_makers(), with_makers(force=True)
    assert second.cached.all() and not first.cached.any() and not forced.cached.any()
    assert list(first.accuracy) == list(second.accuracy) == list(forced.accuracy)
    assert list(first.train_seconds) == list(second.train_seconds)
    assert made == kept and len(remade) == 1 and not made & remade


def test_other_epochs_make_another_board_but_no_new_poison(run, out):
    run()
    table = run(epochs=1)
    assert not table.cached.any() and set(table.protocol) == {"tiny.toml[epochs=1]"}
    assert count(out, "poisons") == 2
    assert (out / "leaderboard.md").read_text().count("## toy") == 2


def test_a_protocols_name_is_in_no_key(run, tmp_path, out):
    run()
    table = run(protocol=shutil.copy(TINY, tmp_path / "other.toml"))
    assert table.cached.all() and set(table.protocol) == {"other.toml"}
    assert (count(out, "victims"), count(out, "records")) == (2, 4)


def test_data_is_known_by_content_not_by_path(run, npz, tmp_path):
    run()
    assert run(dataset=shutil.copy(npz, tmp_path / "copy.npz")).cached.all()
    np.savez(npz, **arrays(toy(count=40)))
    assert not run().cached.any()


def test_records_alone_are_enough(run, out, tmp_path):
    first = run()
    shutil.copytree(out / "records", tmp_path / "merged" / "records")
    second = run(out=tmp_path / "merged")
    assert second.cached.all() and list(second.accuracy) == list(first.accuracy)


def test_a_failure_is_isolated(run, out):
    table = run(methods=[Broken, "random"], defenses=[Explode]).set_index(["method", "defense"])
    assert list(table.accuracy.dropna().index) == [("clean", "none"), ("random", "none")]
    assert "no luck" in table.error["broken", "none"]
    assert "diverged" in table.error["random", "explode"]
    assert count(out, "records") == 2 and len(list(out.glob("failures/*.txt"))) == 3
    assert "| broken | failed | failed |" in (out / "leaderboard.md").read_text()


def test_a_dry_run_estimates_and_writes_nothing(run, out):
    plan = run(epochs=500, dry_run=True)
    assert (plan.estimated_seconds > 0).all() and plan.accuracy.isna().all()
    assert not out.exists()


def test_a_long_cpu_run_asks_first(run, out):
    with pytest.raises(InputError, match=r"--protocol quick.*--yes"):
        run(epochs=100_000, seeds="0-999")
    assert not out.exists()


def test_damaged_files_are_made_again(run, out):
    first = run(controls=False)
    (poison,) = out.glob("poisons/*/images.npy")
    whole = poison.read_bytes()
    for file in (poison, *out.glob("records/*"), *out.glob("victims/*/meta.json")):
        file.write_bytes(file.read_bytes()[:-9])
    assert list(run(controls=False).accuracy) == list(first.accuracy)
    assert poison.read_bytes() == whole


def test_a_record_says_how_it_was_made(run, out):
    run(controls=False)
    (record,) = (json.loads(file.read_text()) for file in out.glob("records/*.json"))
    assert record["format"] == 1
    assert record["accuracy"] == record["curve"][-1] <= record["peak_accuracy"] == max(record["curve"])
    assert record["balanced_accuracy"] == pytest.approx(np.mean(record["per_class"]), abs=0.01)
    assert record["cut_down"] == {"epochs": 30, "steps": 30}
    assert record["poison"]["linf"] == 8 and record["poison"]["files"]["images.npy"]
    assert record["versions"]["torch"] in torch.__version__


def test_a_run_leaves_the_callers_random_numbers_alone(run):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    run()
    assert torch.equal(before[0], torch.get_rng_state()) and (before[1] == np.random.get_state()[1]).all()
