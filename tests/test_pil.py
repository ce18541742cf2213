import pytest
import torch
import torch.nn.functional as F

from bench.images.models.linear import Linear, flatten

from helpers import batch_of, craft, levels, plugin_class, toy, toy_set

Pil = plugin_class("method", "pil")


@pytest.mark.parametrize("kl", ["reverse", "forward"])
@pytest.mark.parametrize("lam", [0, 0.9, 1])
@pytest.mark.parametrize("layers", [1, 2])
def test_the_closed_form_gradient_is_autograds(kl, lam, layers):
    torch.manual_seed(0)
    train = toy_set(shape=(3, 9, 12))
    network, batch = Linear(layers=layers, bias=False).build(train).double(), batch_of(train)
    images = batch.images.double()
    delta = torch.randn_like(images).requires_grad_()

    log_p = network(images - delta).log_softmax(1)
    log_u = torch.full_like(log_p, 0.25).log()
    pair = (log_p, log_u) if kl == "reverse" else (log_u, log_p)
    divergence = F.kl_div(*pair, reduction="sum", log_target=True)
    loss = lam * F.cross_entropy(network(delta), batch.labels, reduction="sum") + (1 - lam) * divergence
    (expected,) = torch.autograd.grad(loss, delta)

    gradient = Pil(kl=kl, lam=lam).gradient(network.matrix(), images, batch.labels)
    torch.testing.assert_close(gradient(delta.detach()), expected)


@pytest.mark.parametrize("variant", ["steps=30", "steps=30,layers=1,kl=forward", "steps=30,epochs=0"])
def test_the_noise_alone_gives_the_label_away(variant):
    data = toy()
    noise = flatten(torch.tensor(levels(craft(f"pil[{variant}]", data)[0], data.train)).permute(0, 3, 1, 2))
    means = torch.stack([noise[:24][data.train.labels[:24] == k].float().mean(0) for k in range(4)])
    assert torch.cdist(noise[24:].float(), means).argmin(1).tolist() == data.train.labels[24:].tolist()


def test_large_images_get_the_imagenet_settings():
    assert Pil.published(toy_set(4, (3, 224, 224)))["clip"] == 1 and not Pil.published(toy_set())
