"""Each group times our code and the conventional baseline on the same work."""

from functools import partial

import pytest

from bench.devices import has_bfloat16
from bench.images import Frozen, Recipe, Training
from bench.images.augment import basic
from bench.images.learner import place
from bench.images.replay import WORTH_COMPILING
from bench.images.victim import hits

import baseline
from helpers import craft, job, plugin_class

sides = pytest.mark.parametrize("side", ["ours", "baseline"])


@sides
def test_pil(timed, cifar, device, side):
    work = {
        "ours": lambda: craft("pil", cifar, protocol="paper", device=device),
        "baseline": lambda: baseline.pil(cifar, device),
    }
    timed("craft PIL", work[side], warm=device.type == "cuda")


@sides
@pytest.mark.parametrize(("name", "size", "on_cpu"), [("small-cnn", 64, 20_000), ("resnet18", 512, 1024)])
def test_epoch(timed, cifar, first, device, side, name, size, on_cpu):
    data, model = first(on_cpu) if device.type == "cpu" else cifar, plugin_class("model", name)()

    def ours():
        long_job = job(device=device)
        long_job.horizon = WORTH_COMPILING
        training = Training("victim", model, Recipe(epochs=1, batch=size), data.train, long_job).run([basic])
        hits(training.learner.frozen(), data.test, device)

    def plain():
        baseline.train(model.build(data.train), data, device, epochs=1, size=size)

    timed(f"an epoch of {name}, {len(data.train)} images", ours if side == "ours" else plain, warm=True)


@sides
@pytest.mark.parametrize(("name", "on_cpu"), [("small-cnn", 10_240), ("resnet18", 512)])
def test_input_gradients(timed, cifar, first, device, side, name, on_cpu):
    train = (first(on_cpu) if device.type == "cpu" else cifar).train
    network = plugin_class("model", name)().build(train).to(device).eval()
    if side == "ours":
        frozen = Frozen(place(network, device), half=has_bfloat16(device), compile=device.type == "cuda")
        chunks, gradient = list(train.chunks(device)), frozen.gradient
    else:
        chunks, gradient = list(baseline.batches(train, device)), partial(baseline.input_gradient, network)
    group = f"input gradients of {name}, {len(train)} images"
    timed(group, lambda: [gradient(*chunk).shape for chunk in chunks], warm=True)
