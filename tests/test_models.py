import pytest
import torch
from torch import nn

from bench import InputError
from bench.images import ImageModel, Recipe, Training

from helpers import batch_of, cell, craft, frozen, grid, job, make, names, same, snapshot, toy, toy_set

MODELS = [*names("model"), "timm[arch=resnet10t]", "timm[arch=test_vit,size=32,optimizer=adamw]"]


class Mlp(ImageModel):
    name = "mlp"

    def build(self, train):
        return nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(train.images[0].size, train.num_classes))


def model_for(text, data):
    return grid(data).resolver.one("model", text).plugin


@pytest.mark.parametrize("shape", [(3, 32, 32), (3, 224, 224), (1, 9, 20)], ids=["32", "224", "odd-grey"])
@pytest.mark.parametrize("text", MODELS)
def test_every_model_trains_a_step_and_can_be_attacked(text, shape):
    data = toy(2, shape, 2)
    model, batch = model_for(text, data), batch_of(data.train)
    training = Training("test", model, model.adapt(Recipe(epochs=1), data.train), data.train, job())
    before = snapshot(training.network)
    assert not same(before, snapshot(training.run().network))
    gradient = training.learner.frozen().gradient(batch.images, batch.labels)
    assert gradient.shape == batch.images.shape and gradient.isfinite().all()
    assert training.learner.frozen()(batch.images).shape == (2, 2)


@pytest.mark.parametrize("text", MODELS)
def test_folding_batchnorm_changes_no_models_output(text):
    torch.manual_seed(0)
    data = toy(4, (3, 16, 16))
    network, images = model_for(text, data).build(data.train), batch_of(data.train).images
    with torch.no_grad():
        network(images)
        torch.testing.assert_close(frozen(network)(images), network.eval()(images), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "small", "large"),
    [
        ("resnet18", 11.17, 11.18),
        ("resnet50", 23.52, 23.53),
        ("vgg19", 20.04, 20.04),
        ("densenet121", 6.96, 6.96),
        ("mobilenet-v2", 2.24, 2.24),
    ],
)
def test_the_usual_forms_by_size_and_by_final_resolution(name, small, large):
    for side, millions, final in ((32, small, 1 if name == "vgg19" else 4), (224, large, 7)):
        train, sides = toy_set(10, (3, side, side), 10), []
        network = model_for(name, toy()).build(train).eval()
        assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.006)
        last = [module for module in network.modules() if isinstance(module, nn.Conv2d)][-1]
        last.register_forward_hook(lambda _, __, output, sides=sides: sides.append(output.shape[-1]))
        network(torch.zeros(1, 3, side, side))
        assert sides == [final * (2 if name == "vgg19" else 1)]


def test_convolutions_have_pytorchs_default_initialisation():
    weight = model_for("resnet18", toy()).build(toy_set()).layer1[0].conv1.weight
    assert weight.abs().max().item() == pytest.approx((64 * 9) ** -0.5, rel=0.01)


@pytest.mark.parametrize("name", ["vit[depth=1]", "linear"])
def test_models_with_their_own_recipe_learn(name):
    assert make(cell(toy(count=320), model=name).victim).meta["scores"]["accuracy"] > 90


def test_an_outside_model_is_a_victim_and_a_surrogate(run):
    table = run(methods="em[surrogate=mlp]", models=[Mlp])
    assert list(table.model) == ["mlp", "mlp"] and table.accuracy.notna().all()
    assert list(run(methods="em[surrogate=mlp]", models=[Mlp], force=True).accuracy) == list(table.accuracy)


def test_a_surrogate_may_have_parameters():
    assert craft("sep[surrogate=vit[depth=1]]")[1]["files"] != craft("sep")[1]["files"]


def test_a_pretrained_timm_model_gets_its_weights_its_size_and_a_lower_rate(monkeypatch):
    import timm

    create, asked = timm.create_model, []
    monkeypatch.setattr(timm, "create_model", lambda *a, **kw: asked.append(a) or create(a[0], **kw))
    victim = cell(model="timm[arch=timm/resnet18.a1_in1k,pretrained=true]").victim
    assert asked == [("resnet18.a1_in1k", True)] and victim.recipe.lr == pytest.approx(0.01)
    assert victim.model.build(toy_set())[0](torch.zeros(1, 3, 16, 16)).shape == (1, 3, 224, 224)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timm", "needs a value for arch"),
        ("timm[arch=resnet81]", "Did you mean"),
        ("timm[arch=resnet18.x]", "tag"),
    ],
)
def test_a_wrong_timm_model_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        cell(model=text)
