"""What every defense must do, and how they stack."""

import io

import numpy as np
import pytest
from PIL import Image

from bench.specs import parse

from helpers import cell, grid, make, names, plugin_class, toy, toy_set


@pytest.fixture(scope="module")
def undefended():
    return make(cell(method="random").victim).meta["files"]["weights.safetensors"]


@pytest.mark.parametrize("name", [name for name in names("defense") if name != "none"])
def test_a_defense_changes_the_victim_in_the_same_way_each_time(name, undefended):
    victims = (make(cell(method="random", defense=name).victim) for _ in range(2))
    first, again = (victim.meta["files"]["weights.safetensors"] for victim in victims)
    assert first == again != undefended


@pytest.mark.parametrize(
    ("protocol", "typed", "label", "layers"),
    [
        ("demo", "jpeg", "jpeg", ["jpeg", "none"]),
        ("demo", "basic+jpeg", "jpeg+basic", ["jpeg", "basic"]),
        ("quick", "jpeg", "jpeg", ["jpeg", "basic"]),
        ("quick", "basic+jpeg[quality=10]", "jpeg", ["jpeg", "basic"]),
        ("quick", "none", "none", ["none"]),
        ("quick", "jpeg+none", "jpeg+none", ["jpeg", "none"]),
    ],
)
def test_defenses_add_to_the_protocols_augmentation(protocol, typed, label, layers):
    column = cell(defense=typed, protocol=protocol).defense
    assert (column.label, [layer.plugin.name for layer in column.layers]) == (label, layers)


@pytest.mark.parametrize(("count", "shape"), [(5, (3, 13, 19)), (5, (1, 16, 16)), (2700, (3, 32, 32))])
def test_jpeg_is_pillows_for_each_image_alone(count, shape):
    images = toy_set(count, shape).images
    compressed = plugin_class("defense", "jpeg")(quality=30).filter(images)
    for position in (0, count // 2, count - 1):
        file = io.BytesIO()
        Image.fromarray(images[position].squeeze()).save(file, "JPEG", quality=30)
        assert (compressed[position].squeeze() == np.asarray(Image.open(file))).all()


def test_jpeg_runs_once_for_the_models_that_share_a_poison(run, monkeypatch):
    calls, jpeg = [], plugin_class("defense", "jpeg")
    monkeypatch.setattr(jpeg, "filter", lambda self, images: calls.append(len(images)) or images)
    run(methods="random", defenses="jpeg[quality=77]", models="small-cnn,linear", controls=False)
    assert calls == [48]


def test_a_pair_that_does_not_fit_is_skipped_with_the_reason():
    planner = grid(toy(shape=(2, 16, 16)))
    assert [column.label for column in planner.columns(parse("jpeg"))] == ["none"]
    assert list(planner.skipped) == ["jpeg: JPEG takes 1 or 3 channels, not 2"]


def test_a_stack_runs_by_stage_and_as_typed_within_one():
    typed = "adversarial+mixup+cutout+rotation+jpeg+grayscale+partial"
    layers = [layer.plugin.name for layer in cell(defense=typed, protocol="quick").defense.layers]
    assert layers == ["partial", "jpeg", "grayscale", "rotation", "basic", "cutout", "mixup", "adversarial"]
    assert cell(defense="jpeg+grayscale").victim.key != cell(defense="grayscale+jpeg").victim.key
    assert cell(defense="jpeg+cutout").victim.key == cell(defense="cutout+jpeg").victim.key


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 13, 19)])
def test_all_defenses_can_be_stacked_at_once(shape):
    data = toy(shape=shape)
    resolver = grid(data).resolver
    usable = [name for name in names("defense") if not resolver.declined(resolver.one("defense", name).plugin)]
    stack = "+".join(name for name in usable if name != "none")
    assert len(make(cell(data, method="random", defense=stack).victim).meta["scores"]["curve"]) == 2


def test_groups():
    columns = [column.label for column in grid(toy()).columns(parse("augmentations"))]
    papers = "none basic rotation perspective grayscale channel-shuffle cutout cutmix mixup"
    assert sorted(columns) == sorted(papers.split())
    assert set(names("defense")) < {column.label for column in grid(toy()).columns(parse("all"))}
