from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench.images import ImageData
from bench.job import Job

from helpers import CPU, batch_of, craft, levels, module_of, plugin_class, scratch, toy, toy_set

Ntga = plugin_class("method", "ntga")
ntga = module_of(Ntga)
kernels = pytest.mark.parametrize("name", ["fnn", "cnn"])


@pytest.mark.parametrize(("name", "expected"), [("fnn", [2.6996, 1.4267, 2.7710]), ("cnn", [10.5708, 8.8910, 11.9957])])
def test_known_values(name, expected):
    images = torch.zeros(2, 3, 32, 32, dtype=torch.float64)
    images[0], images[1, 0] = 0.5, 1
    assert getattr(ntga.ntk, name)(images, images).flatten()[[0, 1, 3]].tolist() == pytest.approx(expected, abs=1e-4)


@kernels
def test_a_kernel_is_positive_semi_definite_with_finite_gradients_even_on_duplicates(name):
    images = batch_of(toy_set(6, (3, 9, 12))).images.double()
    images = torch.cat([images, images[:1], 0 * images[:1]]).requires_grad_()
    kernel = getattr(ntga.ntk, name)(images, images)
    torch.testing.assert_close(kernel, kernel.T)
    assert torch.linalg.eigvalsh(kernel).min() > -1e-9
    assert torch.autograd.grad(kernel.sum(), images)[0].isfinite().all()


def test_a_short_training_is_one_step_of_gradient_descent():
    batch = batch_of(toy_set(12))
    kernel, targets = (
        ntga.ntk.fnn(batch.images.double(), batch.images.double()),
        F.one_hot(batch.labels).double(),
    )
    torch.testing.assert_close(Ntga(time=1e-4).weights(kernel, targets) * 48 / 1e-4, targets, atol=1e-3, rtol=0)


@kernels
def test_the_chunked_gradient_is_that_of_the_whole_loss(name, monkeypatch):
    monkeypatch.setitem(ntga.MAP_VALUES, "cpu", 40)
    method, kernel, validation = Ntga(kernel=name), getattr(ntga.ntk, name), toy_set(10, seed=1)
    batch, probes = batch_of(toy_set(12)), batch_of(validation)
    block = batch.images.double().requires_grad_()
    weights = method.weights(kernel(block, block), F.one_hot(batch.labels).double())
    F.cross_entropy(kernel(probes.images.double(), block) @ weights, probes.labels, reduction="sum").backward()
    chunked = method.gradient(batch.images, batch.labels, validation, torch.zeros_like(batch.images))
    assert (chunked - block.grad).norm() < 1e-3 * block.grad.norm()


@kernels
def test_one_step_moves_every_value_by_the_budget_and_more_steps_do_not(name):
    data = toy(count=37)
    one, three = (np.abs(levels(craft(f"ntga[kernel={name},steps={n}]", data)[0], data.train)) for n in (1, 3))
    assert (one == 8).all() and (three < 8).any()


@kernels
def test_a_block_raises_the_loss_on_the_images_outside_it(name):
    data, method, kernel = toy(count=24), Ntga(kernel=name), getattr(ntga.ntk, name)
    order = torch.randperm(24, generator=Job(scratch(), CPU, 0, "poisons").generator("blocks")).numpy()
    probes = batch_of(data.train.subset(order[12:]))

    def loss(images):
        block = batch_of(images.subset(order[:12]))
        weights = method.weights(kernel(block.images, block.images), F.one_hot(block.labels, 4).float())
        return F.cross_entropy(kernel(probes.images, block.images) @ weights, probes.labels)

    assert loss(craft(f"ntga[kernel={name},eps=2/255]", data)[0]) > loss(data.train)


def test_the_test_set_plays_no_part():
    data = toy()
    other = ImageData("other", data.train, replace(data.test, images=255 - data.test.images))
    assert craft("ntga", data)[1]["files"] == craft("ntga", other)[1]["files"]
