import numpy as np
import pytest
import torch

from bench.images import Budget, crop_flip, descend, uniform
from bench.images import data as image_data

from helpers import batch_of, craft, frozen, levels, plugin_class, toy, toy_set, trained

Rem, Sem = (plugin_class("method", name) for name in ("rem", "sem"))
TRAIN = toy_set()
EPS = 8 / 255


@pytest.fixture(scope="module")
def network():
    return frozen(trained(TRAIN, epochs=1))


def test_without_attack_or_augmentation_it_is_plain_sign_descent(network):
    batch = batch_of(TRAIN)
    start = uniform(batch.images, EPS, batch.generator)
    plain = descend(
        lambda d: network.gradient(batch.images + d, batch.labels),
        start,
        Budget("linf", EPS),
        step=EPS / 5,
        steps=10,
    )
    torch.testing.assert_close(Rem(rho=0, draws=0).protect(network, batch_of(TRAIN)), batch.images + plain)


def test_the_augmentations_gradient_is_the_upstream_one_moved_back():
    # Each pixel holds its own number, so the output says where every pixel went.
    numbers = torch.arange(1.0, 8 * 256 + 1).view(8, 1, 16, 16).requires_grad_()
    moved = crop_flip(numbers, torch.Generator().manual_seed(0))
    upstream = torch.rand(moved.shape, generator=torch.Generator().manual_seed(1)) + 1
    expected = torch.zeros(8 * 256 + 1).index_put_((moved.detach().long(),), upstream)[1:]
    (gradient,) = torch.autograd.grad(moved, numbers, upstream)
    assert torch.equal(gradient.flatten(), expected) and (expected == 0).any()


@pytest.mark.parametrize(("method", "each"), [(Rem, 4 + 1), (Sem, 1)])
def test_the_number_of_passes(network, method, each):
    calls = []
    with network.network.register_forward_hook(lambda *_: calls.append(1)):
        method(steps=2, draws=3, attack_steps=4).protect(network, batch_of(TRAIN))
    assert len(calls) == 2 * 3 * each


def test_sem_is_rem_when_there_is_nothing_to_withstand(network):
    def protect(method, rho):
        return method(rho=rho, steps=2, attack_steps=2).protect(network, batch_of(TRAIN))

    assert torch.equal(protect(Rem, 0), protect(Sem, 0))
    assert not torch.equal(protect(Rem, 4 / 255), protect(Sem, 4 / 255))


def test_the_last_short_chunk_is_covered(monkeypatch):
    monkeypatch.setattr(image_data, "CHUNK_VALUES", 16 * 3 * 16 * 16)
    data = toy(count=37)
    assert (np.abs(levels(craft("rem", data)[0], data.train)).max((1, 2, 3)) == 8).all()
