"""What every method must do, whatever its algorithm."""

import numpy as np
import pytest

from bench.images import data as image_data
from bench.protocols import BUILT_IN

from helpers import craft, grid, levels, names, plugin_class, scratch, toy

METHODS = [name for name in names("method") if name != "clean"]


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(
    ("count", "shape", "classes"),
    [(48, (3, 16, 16), 4), (21, (1, 13, 19), 2), (203, (3, 8, 8), 100)],
    ids=["plain", "odd-grey-2-classes", "100-classes"],
)
def test_a_poison_is_within_budget_and_leaves_its_input_alone(name, count, shape, classes):
    data = toy(count, shape, classes)
    poisoned, _ = craft(name, data)
    untouched = toy(count, shape, classes).train
    assert (data.train.images == untouched.images).all() and (poisoned.labels == untouched.labels).all()

    delta = levels(poisoned, data.train).reshape(count, -1, shape[0])
    budget = grid(data).resolver.one("method", name).plugin.budget(data.train).stored(delta[0].size)
    sizes = {
        "linf": np.abs(delta).max((1, 2)) / 255,
        "l2": np.sqrt((delta**2).sum((1, 2))) / 255,
        "l0": delta.any(2).sum(1),
    }[budget.norm]
    assert sizes.min() > 0 and sizes.max() <= budget.radius
    assert delta.min() < 0 < delta.max() or name in ("ops", "cuda", "cuda-star")


@pytest.mark.parametrize("name", METHODS)
def test_the_same_seed_gives_the_same_bytes(name):
    first, again, other = (craft(name, seed=seed)[1]["files"] for seed in (0, 0, 1))
    assert first == again
    assert (first != other) == plugin_class("method", name).seeded


@pytest.mark.parametrize("name", METHODS)
def test_a_killed_method_resumes_to_the_same_bytes(name, interrupt, monkeypatch):
    monkeypatch.setattr(image_data, "CHUNK_VALUES", 16 * 3 * 16 * 16)
    checkpoints = interrupt(0)
    expected = craft(name)[1]["files"]
    for count in {1, len(checkpoints) // 2 + 1, len(checkpoints) - 1}:
        out = scratch()
        interrupt(count)
        with pytest.raises(KeyboardInterrupt):
            craft(name, out=out)
        assert not list(out.glob("poisons/*"))
        rest = interrupt(0)
        assert craft(name, out=out)[1]["files"] == expected
        assert len(rest) < len(checkpoints)


@pytest.mark.parametrize("protocol", BUILT_IN)
def test_every_protocol_has_valid_settings_and_marks_what_it_cuts(protocol):
    resolver = grid(toy(), protocol).resolver
    for name in METHODS:
        choice = resolver.one("method", name)
        published = grid(toy(), "paper").resolver.one("method", name).plugin
        assert bool(choice.cut) == (choice.plugin.identity != published.identity)


def test_the_clean_control_is_the_training_set():
    data = toy()
    assert craft("clean", data)[0] is data.train


def test_random_noise_fills_its_budget_evenly():
    data = toy()
    delta = levels(craft("random", data)[0], data.train)
    assert abs(delta.mean()) < 0.1 and delta.std() == pytest.approx(8 / 3**0.5, abs=0.1)
