"""Each group times our code and the conventional baseline on the same work."""

import math
from functools import partial
from itertools import islice

import pytest
import torch

from bench.devices import has_bfloat16
from bench.images import Frozen, Recipe, Training
from bench.images.augment import basic
from bench.images.defense import ordered_hooks
from bench.images.learner import place
from bench.images.victim import hits
from bench.reports.ranking import within_noise
from bench.reports.table import spread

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
@pytest.mark.parametrize(
    ("name", "defense", "size", "on_cpu", "on_gpu"),
    [
        ("small-cnn", "basic", 64, 20_000, 20_000),
        ("resnet18", "basic", 512, 1024, 50_000),
        ("resnet18", "adversarial", 512, 128, 50_000),
        *((name, "basic", 512, 128, 25_600) for name in ("resnet50", "vgg19", "densenet121", "mobilenet-v2", "vit")),
    ],
)
def test_epoch(timed, first, device, side, name, defense, size, on_cpu, on_gpu):
    """With its test pass, after a first epoch that compiles."""
    data, model = first(on_cpu if device.type == "cpu" else on_gpu), plugin_class("model", name)()
    layers = [plugin_class("defense", each)() for each in {"basic", defense}]
    long_job, network = job(device=device), model.build(data.train)
    long_job.horizon = math.inf
    training = Training("victim", model, model.adapt(Recipe(epochs=3, batch=size), data.train), data.train, long_job)
    steps = training.steps(ordered_hooks(layers, training))

    def ours():
        list(islice(steps, training.per_epoch))
        hits(training.learner.frozen(), data.test, device)

    def plain():
        baseline.train(network, data, device, epochs=1, size=size, attack=defense == "adversarial" and baseline.pgd)

    group = f"an epoch of {name} with {defense}, {len(data.train)} images"
    timed(group, ours if side == "ours" else plain, warm=True)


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


def test_a_whole_training_is_as_accurate(timed, first, device, capsys):
    data, model, scores = first(10_000), plugin_class("model", "small-cnn")(), {"ours": [], "baseline": []}

    def both():
        for seed in range(5):
            long_job = job(seed, device=device)
            long_job.horizon = math.inf
            training = Training("victim", model, Recipe(epochs=5, batch=64), data.train, long_job).run([basic])
            scores["ours"].append(100 * float(hits(training.network.eval(), data.test, device).mean()))
            torch.manual_seed(seed)
            scores["baseline"].append(baseline.train(model.build(data.train), data, device, epochs=5, size=64))

    timed("five seeds of ours and of the baseline", both)
    with capsys.disabled():
        print({side: spread(values) for side, values in scores.items()})
    assert within_noise(*scores.values())
