"""Every method, defense, model and analysis, on a part of the set that keeps the suite to minutes."""

import pytest

from bench.images import Recipe, Training
from bench.images.learner import place
from bench.images.victim import start_training
from bench.job import Job

import baseline
from helpers import cell, craft, grid, job, make, module_of, names, plugin_class, scratch

# These take seconds on the whole set.
WHOLE = {"random", "pil", "sp", "ar", "cuda", "cuda-star", "ops"}


@pytest.mark.parametrize("name", [name for name in names("method") if name != "clean"])
def test_method(timed, cifar, first, device, name):
    data, protocol = (cifar, "paper") if name in WHOLE else (first(1000), "demo")
    timed(
        f"craft {len(data.train)} images under {protocol}", lambda: craft(name, data, protocol=protocol, device=device)
    )


@pytest.mark.parametrize("name", names("defense"))
def test_defense(timed, first, device, name):
    """All that a defense adds to an epoch: its filter, and its hooks on every batch."""
    victim = cell(first(2048), defense=name, protocol="paper").victim
    inputs = [make(victim.poison)]

    def work():
        training, hooks, _ = start_training(victim, Job(scratch(), device, 0, "test", inputs), {})
        for step in range(training.per_epoch):
            batch = training.draw(step)
            for hook in hooks:
                batch = hook(batch)

    timed("defend 2048 images for an epoch", work, rounds=3)


@pytest.mark.parametrize("name", names("model"))
def test_model(timed, first, device, name):
    train, model = first(128 if device.type == "cpu" else 10_240).train, plugin_class("model", name)()
    recipe = model.adapt(Recipe(epochs=1, batch=64 if device.type == "cpu" else 512), train)
    timed(
        f"train on {len(train)} images",
        lambda: Training("victim", model, recipe, train, job(device=device)).run(),
        warm=True,
    )


@pytest.mark.parametrize("name", names("analysis"))
def test_analysis(timed, first, device, name):
    """One measurement, once its victims are there."""
    data, out = first(1000), scratch()
    probe, *_ = plugin_class("analysis", name)().probes(cell(data, method="sp"), grid(data))
    for need in probe.task.needs():
        make(need, out, device)
    timed("measure, with 1000 training images", lambda: make(probe.task, out, device))


@pytest.mark.parametrize("side", ["ours", "a pass an image"])
@pytest.mark.parametrize("name", ["jacobian", "intra-class"])
def test_per_image_gradients(timed, first, device, name, side):
    images = first(100 if name == "jacobian" else 1000).train
    network = place(plugin_class("model", "small-cnn")().build(images), device).eval()
    module = module_of(plugin_class("analysis", name))
    if side == "ours":
        network.requires_grad_(False)
        work = module.mean_cosine if name == "intra-class" else lambda *args: list(module.spectra(*args))
    else:
        work = baseline.unit_gradient_sum if name == "intra-class" else baseline.spectra
    timed(f"{name} of {len(images)} images", lambda: work(network, images, device), rounds=2)
