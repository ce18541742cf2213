"""Each measure against an answer that is known, or computed the slow way."""

import copy
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from bench.images import ImageSet, Recipe, Training
from bench.images.augment import basic
from bench.images.models.linear import Linear
from bench.images.models.small_cnn import SmallCnn

from helpers import CPU, craft, frozen, job, make, module_of, plugin_class, same, snapshot, toy, toy_set, trained
from helpers import cell as make_cell
from helpers import grid as make_grid


def module(name):
    return module_of(plugin_class("analysis", name))


@pytest.fixture(scope="module")
def images():
    return toy_set(400, (1, 8, 8))


@pytest.fixture(scope="module")
def linear(images):
    torch.manual_seed(0)
    return Linear(layers=2).build(images).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def cnn(images):
    return copy.deepcopy(trained(images, epochs=2)).eval().requires_grad_(False)


def test_a_linear_models_spectrum_is_that_of_its_weights(images, linear):
    values = torch.cat(list(module("jacobian").spectra(linear, images, CPU)))
    expected = torch.linalg.svdvals(linear.matrix().double())
    torch.testing.assert_close(values, expected.expand(len(images), -1), rtol=1e-4, atol=1e-6)


def test_spectra_equal_those_of_one_image_at_a_time(images, cnn):
    some = images.subset(slice(5))
    jacobians = [torch.autograd.functional.jacobian(cnn, x[None]).view(4, -1) for x in some.load(slice(None), CPU)[0]]
    values = torch.cat(list(module("jacobian").spectra(cnn, some, CPU)))
    torch.testing.assert_close(values.float(), torch.linalg.svdvals(torch.stack(jacobians)), rtol=1e-3, atol=1e-4)


def test_only_a_linear_model_has_error_0_and_share_1(images, linear, cnn):
    linearity, (x, y) = module("linearity"), images.load(slice(64), CPU)
    held_out, design = toy_set(80, (1, 8, 8), seed=1), linearity.affine.design(images, CPU)

    def measures(network):
        (delta,) = linearity.fgsm(frozen(network), x, y, (8,))
        assert float(delta.abs().max()) == pytest.approx(8 / 255)
        share = linearity.affine.affine_share(network, design, images, held_out, CPU)
        return float(linearity.local_error(network, x, delta).median()), share

    assert measures(linear) == pytest.approx((0, 1), abs=1e-4)
    error, share = measures(cnn)
    assert error > 0.02 and share < 0.95


def test_fgsm_is_the_sign_of_the_gradient(images, cnn):
    x, y = images.load(slice(16), CPU)
    (slope,) = torch.autograd.grad(F.cross_entropy(cnn(x.requires_grad_()), y), x)
    none, delta = module("linearity").fgsm(frozen(cnn), x.detach(), y, (0, 2))
    assert not none.any() and torch.isclose(delta, slope.sign() * 2 / 255).float().mean() > 0.99


def test_the_probe_reads_labels_from_noise_that_has_them():
    data, probe = toy(400), module("linearity").probe_accuracy
    assert probe(data.train, craft("sp", data)[0], job()) > 95
    assert probe(data.train, craft("random", data)[0], job()) < 45


def test_intra_class_cosine_is_the_mean_over_pairs(images, cnn):
    members, exact = images.subset(np.flatnonzero(images.labels == 1)[:7]), copy.deepcopy(cnn).double()
    parameters = list(exact.requires_grad_().parameters())
    gradients = [
        torch.cat(
            [g.flatten() for g in torch.autograd.grad(F.cross_entropy(exact(x[None].double()), y[None]), parameters)]
        )
        for x, y in zip(*members.load(slice(None), CPU), strict=True)
    ]
    pairs = [float(torch.cosine_similarity(a, b, dim=0, eps=1e-30)) for a, b in itertools.combinations(gradients, 2)]
    assert module("intra-class").mean_cosine(cnn, members, CPU) == pytest.approx(np.mean(pairs), abs=1e-4)


def test_intra_class_cosine_survives_a_confident_network(images):
    network = Linear().build(images).requires_grad_(False)
    network[0].bias[1] = 200
    members = images.subset(np.flatnonzero(images.labels == 1))
    assert 0.8 < module("intra-class").mean_cosine(network, members, CPU) <= 1


def test_a_zero_perturbation_has_gradient_cosine_1_and_measuring_changes_nothing(images, float32):
    batch_cosine, other = (
        module("gradient-cosine").batch_cosine,
        ImageSet(255 - images.images, images.labels, images.classes),
    )

    def train(clean):
        training = Training("victim", SmallCnn(), Recipe(steps=4, batch=32), images, job())
        twin = copy.deepcopy(training.network)
        cosines = [batch_cosine(training, [basic], twin, clean, step) for step in training.steps([basic]) if clean]
        return cosines, snapshot(training.network)

    (_, plain), (ones, _), (others, measured) = map(train, (None, images, other))
    assert ones == pytest.approx([1] * 4) and max(others) < 0.9
    assert same(plain, measured)


def test_a_shuffled_perturbation_takes_its_label_along(images):
    marked = images.images.copy()
    marked[np.arange(len(images)), 0, images.labels] = 255
    clean = ImageSet(np.where(np.arange(8)[:, None, None] == 0, 0, images.images), images.labels, images.classes)
    poisoned = ImageSet(np.where(marked == 255, 255, clean.images), images.labels, images.classes)
    shuffled = module("shortcut").shuffled_accuracy
    assert shuffled(lambda x: x[:, 0, 0, :4], clean, clean, poisoned, job()) == 100
    assert 15 < shuffled(frozen(trained(clean, epochs=2)), clean, clean, clean, job()) < 35


def test_worth_is_read_off_the_controls_curve():
    ratios, control = np.array([0, 0.5, 0.75, 1]), np.array([90.0, 80, 60, 10])
    worth = module("partial").worth(ratios, np.array([90.0, 80, 70, 10]), control)
    np.testing.assert_allclose(worth, [0, 0, 0.125, 0], atol=1e-12)


def test_a_constant_guess_fills_one_column_and_has_its_entropy(images):
    logits = torch.tensor([1.0, 1, 2, 4]).log()
    matrix, entropy = module("confusion").tally(lambda x: logits.expand(len(x), -1), images, CPU)
    assert matrix.tolist() == [[0, 0, 0, 100]] * 4
    np.testing.assert_allclose(entropy / 100, 1.75 * np.log(2), rtol=1e-6)


def test_quality_agrees_with_scikit_image():
    data, analysis = toy(), plugin_class("analysis", "quality")()
    (probe,) = analysis.probes(make_cell(data, method="sp"), make_grid(data))
    (row,), pairs = (
        make(probe.task).meta["rows"],
        list(zip(data.train.images, craft("sp", data)[0].images, strict=True)),
    )
    assert row["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*pair) for pair in pairs]), abs=2e-3)
    assert row["ssim"] == pytest.approx(np.mean([structural_similarity(*p, channel_axis=2) for p in pairs]), abs=2e-4)
