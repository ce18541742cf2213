"""The defenses that change the victim's set, its step, or which of its weights are kept."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file

from bench import InputError
from bench.images import Budget, Recipe, Training, cross_entropy
from bench.images import victim as victims
from bench.images.defense import ordered_hooks
from bench.images.models.linear import flatten
from bench.images.models.small_cnn import SmallCnn

from helpers import batch_of, cell, craft, job, make, module_of, plugin_class, same, snapshot, toy

DATA = toy()


def training_with(name, **params):
    training = Training("test", SmallCnn(), Recipe(epochs=10, batch=48), DATA.train, job())
    return training, ordered_hooks([plugin_class("defense", name)(**params)], training)


@pytest.fixture
def seen(monkeypatch):
    """The set that each victim is given."""
    sets = []
    monkeypatch.setattr(victims, "Training", lambda *args: sets.append(args[3]) or Training(*args))
    return sets


@pytest.mark.parametrize(
    ("params", "budget"), [({"eps": "4/255"}, Budget("linf", 4 / 255)), ({"l2": 0.5}, Budget("l2", 0.5))]
)
def test_the_attack_raises_the_loss_and_touches_nothing(float32, params, budget):
    training, (hook,) = training_with("adversarial", **params)
    network, batch = training.run().network, batch_of(DATA.train)
    weights, gradients = snapshot(network), [p.grad.clone() for p in network.parameters()]
    attacked = hook(batch).images
    assert same(weights, snapshot(network)) and network.training
    assert all(torch.equal(p.grad, before) for p, before in zip(network.parameters(), gradients, strict=True))
    assert budget.sizes(attacked - batch.images).tolist() == pytest.approx([budget.radius] * 48, rel=1e-3)
    before, after = (cross_entropy(network.eval()(x), batch.labels) for x in (batch.images, attacked))
    assert (after > before).all()


def test_an_adversarial_update_is_a_plain_update_on_the_attacked_batch(float32):
    training, hooks = training_with("adversarial")
    plain, batches = copy.deepcopy(training.network), []
    next(training.steps([lambda b: batches.append(b) or b, *hooks, lambda b: batches.append(b) or b]))
    clean, attacked = batches

    images = clean.images
    for _ in range(7):
        images = images.detach().requires_grad_()
        (slope,) = torch.autograd.grad(F.cross_entropy(plain.eval()(images), clean.labels), images)
        images = (images + 2 / 255 * slope.sign()).clamp(clean.images - 8 / 255, clean.images + 8 / 255)
    assert ((images - attacked.images).abs() < 1e-6).float().mean() > 0.99

    F.cross_entropy(plain.train()(attacked.images), clean.labels).backward()
    torch.optim.SGD(plain.parameters(), 0.1, momentum=0.9, weight_decay=1e-4).step()
    torch.testing.assert_close(training.network.state_dict(), plain.state_dict())


@pytest.mark.parametrize(("variant", "steps"), [("lite", 0), ("standard", 3), ("max", 10)])
def test_ueraser_takes_five_copies_for_its_share_of_the_training(variant, steps):
    (training, hooks), sizes = training_with("ueraser", variant=variant), []
    training.run([*hooks, lambda batch: sizes.append(len(batch.images)) or batch])
    assert sizes == [5 * 48] * steps + [48] * (10 - steps)


def test_the_projection_removes_all_that_its_classifier_sees():
    module, batch = module_of(plugin_class("defense", "orthogonal-projection")), batch_of(DATA.train)
    weights = module.fit_probe(DATA.train, job())
    _, (project,) = training_with("orthogonal-projection", strong=False)
    once = project(batch)
    assert (flatten(batch.images) @ weights.T).abs().max() > 1
    assert (flatten(once.images) @ weights.T).abs().max() < 1e-3
    torch.testing.assert_close(project(once).images, once.images)
    assert (flatten(once.images).norm(dim=1) <= flatten(batch.images).norm(dim=1)).all() and once.images.min() < 0


def test_partial_mixes_nested_subsets_and_stores_them(seen):
    poisoned, masks = craft("random", DATA)[0], []
    for ratio in (0.25, 0.75):
        artifact = make(cell(DATA, method="random", defense=f"partial[ratio={ratio}]").victim)
        masks.append(load_file(artifact.folder / "selection.safetensors")["poisoned"])
        assert (seen[-1].images == np.where(masks[-1].reshape(-1, 1, 1, 1), poisoned.images, DATA.train.images)).all()
    assert [mask.sum() for mask in masks] == [12, 36] and (masks[0] <= masks[1]).all()


def test_partial_by_class_and_its_control(seen):
    for control in ("false", "true"):
        make(cell(DATA, method="random", defense=f"partial[classes=(c1,2),control={control}]").victim)
    mixed, control = seen
    assert ((mixed.images != DATA.train.images).any((1, 2, 3)) == np.isin(DATA.train.labels, [1, 2])).all()
    assert np.bincount(control.labels).tolist() == [24, 0, 0, 24]
    assert {image.tobytes() for image in control.images} <= {image.tobytes() for image in DATA.train.images}


def test_controls_are_added_and_partials_is_shared_by_all_methods(run, out):
    table = run(methods="random,sp", defenses="partial[ratio=0.25],orthogonal-projection")
    controls = {"partial[ratio=0.25,control=true]", "orthogonal-projection[project=false]"}
    assert set(table.defense) == {"none", "partial[ratio=0.25]", "orthogonal-projection"} | controls
    assert (len(table), len(list(out.glob("victims/*")))) == (15, 13)


def test_early_stop_chooses_on_held_out_clean_images_only(seen, monkeypatch):
    scripted, hits, asked = iter([0.25, 1, 0.5, 0.5, 0.25, 0]), victims.hits, []

    def scoring(predict, images, device):
        if images is DATA.test:
            return hits(predict, images, device)
        asked.append(images)
        return np.full(len(images), next(scripted))

    monkeypatch.setattr(victims, "hits", scoring)
    artifact = make(cell(DATA, method="random", defense="early-stop[holdout=0.25]").victim)
    stored = load_file(artifact.folder / "selection.safetensors")
    assert sorted([*stored["holdout"], *stored["index"]]) == list(range(48)) and len(seen[0]) == 36
    assert (asked[0].images == DATA.train.images[stored["holdout"]]).all()
    assert artifact.meta["details"] == {"holdout_accuracy": 100, "stopped_at_epoch": 0.667}
    assert load_file(artifact.folder / "weights.safetensors")["1.num_batches_tracked"] == 2


@pytest.mark.parametrize(
    "text",
    [
        "jpeg[quality=101]",
        "partial[ratio=1.5]",
        "partial[classes=zebra]",
        "partial[classes=(0,4)]",
        "partial[classes=0,ratio=0.3]",
        "partial[ratio=0.999]",
        "adversarial[eps=8]",
        "adversarial[eps=0]",
        "adversarial[eps=4/255,l2=1]",
        "blur[sigma=0.1]",
        "bit-depth[bits=8]",
        "cutout[size=16]",
        "cutout[size=0.01]",
        "ueraser[variant=huge]",
    ],
)
def test_parameters_out_of_range_are_refused_before_training(run, out, text):
    with pytest.raises(InputError):
        run(defenses=text)
    assert not out.exists()
