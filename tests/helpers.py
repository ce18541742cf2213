"""Small seeded data, and short ways to run one plugin."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench.choices import Resolver, read_selection
from bench.execution.scheduler import Scheduler
from bench.execution.worker import Terms
from bench.grid import Grid
from bench.images import Batch, Frozen, ImageData, ImageSet, Recipe, Training
from bench.images.defended import open_poison
from bench.images.models.small_cnn import SmallCnn
from bench.job import Job
from bench.progress import Reporter
from bench.protocols import load_protocol
from bench.registry import Registry
from bench.store import Workspace

CPU = torch.device("cpu")
TINY = Path(__file__).with_name("tiny.toml")
REGISTRY = Registry()
SCRATCH = tempfile.TemporaryDirectory()


def scratch():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def names(category, kind="images"):
    return [plugin.name for plugin in REGISTRY.find(category, "all", kind)]


def plugin_class(category, name, kind="images"):
    return REGISTRY.find(category, name, kind)[0]


def module_of(plugin):
    return sys.modules[plugin.__module__]


def toy_set(count=48, shape=(3, 16, 16), classes=4, seed=0):
    """Each class is a colour, under noise. No value is within 24 levels of black or white."""
    channels, height, width = shape
    labels = np.arange(count) % classes
    colours = np.random.default_rng(99).integers(64, 192, (classes, 1, 1, channels))
    colours[:, 0, 0, 0] = np.linspace(64, 191, classes)
    noise = np.random.default_rng(seed).integers(-40, 41, (count, height, width, channels), dtype=np.int16)
    noise += colours.astype(np.int16)[labels]
    return ImageSet(noise.astype(np.uint8), labels, tuple(f"c{k}" for k in range(classes)))


def toy(count=48, shape=(3, 16, 16), classes=4):
    return ImageData("toy", toy_set(count, shape, classes), toy_set(5 * classes, shape, classes, seed=1))


def arrays(data):
    return {
        "train_images": data.train.images,
        "train_labels": data.train.labels,
        "test_images": data.test.images,
        "test_labels": data.test.labels,
    }


def photo(height, width, seed=0):
    """Smooth, and unlike that of any other seed."""
    cells = np.random.default_rng(seed).integers(20, 236, (4, 4, 3), np.uint8)
    return Image.fromarray(cells).resize((width, height), Image.Resampling.BILINEAR)


def write_folder(root, data, classes=None):
    for name, split in (("train", data.train), ("test", data.test)):
        for number, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
            (folder := root / name / (classes or split.classes)[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.squeeze()).save(folder / f"{number}.png")
    return root


def grid(data, protocol=TINY):
    return Grid(Resolver(REGISTRY, data, load_protocol(protocol)))


def make(task, out=None, device=CPU):
    scheduler = Scheduler([task], Terms(Workspace(out or scratch())), device)
    list(scheduler.run(Reporter(quiet=True)))
    assert not scheduler.errors, scheduler.terms.workspace.failure_log(next(iter(scheduler.errors))).read_text()
    return scheduler.artifacts[task.key]


def craft(method, data=None, *, seed=0, out=None, protocol=TINY, device=CPU):
    """The released set, and its measurements."""
    planner = grid(data or toy(), protocol)
    artifact = make(planner.poison(planner.resolver.one("method", method), seed), out, device)
    return open_poison(planner.data.train, artifact), artifact.meta


def cell(data=None, *, method="clean", defense="none", model="small-cnn", seed=0, protocol=TINY):
    planner = grid(data or toy(), protocol)
    planner.controls = False
    (column,) = planner.columns(read_selection(REGISTRY, "defense", defense))
    choose = planner.resolver.one
    return planner.cell(choose("method", method), column, choose("model", model), seed)


def levels(poisoned, clean):
    return poisoned.images.astype(int) - clean.images


def job(seed=0, folder=None, device=CPU):
    return Job(folder or scratch(), device, seed, "test")


def batch_of(images, seed=0, device=CPU):
    pixels, labels = images.load(slice(None), device)
    return Batch(
        pixels,
        labels,
        images.num_classes,
        torch.arange(len(images)),
        torch.Generator(device).manual_seed(seed),
    )


def trained(images, epochs=8):
    """A small CNN that has learnt a toy set."""
    return Training("test", SmallCnn(), Recipe(epochs=epochs, batch=16), images, job()).run().network


def frozen(network, **options):
    return Frozen(network, half=False, **options)


def snapshot(network):
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
