"""Each operation against torchvision's on the same parameters, and each augmentation's effect."""

import importlib
import math

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as tv

from bench.images import Batch, cross_entropy

from helpers import batch_of, module_of, plugin_class, toy_set

geometry, colour, plasma, trivial = (
    importlib.import_module(f"bench.defenses._{name}") for name in ("geometry", "colour", "plasma", "trivial")
)
TRAIN = toy_set(6, (3, 20, 28))
IMAGES = batch_of(TRAIN).images
BILINEAR = InterpolationMode.BILINEAR


def defense(name, **params):
    return plugin_class("defense", name)(**params)


def flat(count, side=32):
    """Images of one grey each, which is also their class."""
    labels = torch.arange(count) % 8
    images = ((labels + 1) / 8).view(-1, 1, 1, 1).repeat(1, 3, side, side)
    return Batch(images, labels, 8, torch.arange(count), torch.Generator().manual_seed(0))


def each(function, values):
    return torch.stack([function(image, value) for image, value in zip(IMAGES, values, strict=True)])


def test_rotation_is_torchvisions_with_an_angle_for_each_image():
    angles = batch_of(TRAIN).between(-20, 20).flatten().tolist()
    rotated = defense("rotation").augment(batch_of(TRAIN)).images
    assert len(set(angles)) == 6 and (rotated != each(tv.rotate, angles)).float().mean() < 1e-3


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda u: {"degrees": 30 * u}, lambda u: {"angle": -30 * u}),
        (lambda u: {"scale": 1 + u / 5}, lambda u: {"scale": 1 + u / 5}),
        (lambda u: {"shift": (u / 2, -u / 4)}, lambda u: {"translate": [28 * u / 2, -20 * u / 4]}),
        (lambda u: {"shear": (0.3 * u, 0)}, lambda u: {"shear": [math.degrees(math.atan(0.3 * u)), 0]}),
        (lambda u: {"shear": (0, 0.3 * u)}, lambda u: {"shear": [0, math.degrees(math.atan(0.3 * u))]}),
    ],
)
def test_affine_is_torchvisions(ours, theirs):
    strengths, identity = (
        torch.linspace(-1, 1, 6),
        {"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0]},
    )
    expected = each(lambda x, u: tv.affine(x, **identity | theirs(u), interpolation=BILINEAR), strengths.tolist())
    torch.testing.assert_close(geometry.affine(IMAGES, **ours(strengths), mode="bilinear"), expected, atol=1e-4, rtol=0)


def test_perspective_is_torchvisions():
    corners, start = defense("perspective").corners(batch_of(TRAIN)), [[0, 0], [27, 0], [27, 19], [0, 19]]
    expected = each(lambda x, end: tv.perspective(x, start, end, BILINEAR), corners.int().tolist())
    torch.testing.assert_close(geometry.perspective(IMAGES, corners, "bilinear"), expected, atol=1e-3, rtol=0)

    # torchvision is bicubic only through Pillow, which does not fade the image's edge into the black.
    picture = tv.perspective(
        Image.fromarray(TRAIN.images[0]), start, corners[0].int().tolist(), InterpolationMode.BICUBIC
    )
    difference = geometry.perspective(IMAGES, corners, "bicubic")[0] - tv.pil_to_tensor(picture) / 255
    assert difference[:, 7:13, 9:19].abs().mean() < 2.5 / 255


def test_perspective_draws_torchvisions_corners_for_half_of_the_images():
    torch.manual_seed(0)
    theirs = torch.tensor([transforms.RandomPerspective.get_params(32, 32, 0.5)[1] for _ in range(300)]).float()
    ours = defense("perspective").corners(flat(300))
    assert torch.equal(ours.amin(0), theirs.amin(0)) and torch.equal(ours.amax(0), theirs.amax(0))
    warped = defense("perspective").augment(flat(300)).images
    assert 0.4 < (warped != flat(300).images).flatten(1).any(1).float().mean() < 0.6


@pytest.mark.parametrize(
    ("name", "theirs", "values"),
    [
        ("brightness", tv.adjust_brightness, [0.1, 0.5, 0.9, 1, 1.4, 1.9]),
        ("contrast", tv.adjust_contrast, [0.1, 0.5, 0.9, 1, 1.4, 1.9]),
        ("saturation", tv.adjust_saturation, [0.1, 0.5, 0.9, 1, 1.4, 1.9]),
        ("sharpness", tv.adjust_sharpness, [0.1, 0.5, 0.9, 1, 1.4, 1.9]),
        ("posterize", tv.posterize, [0, 1, 2, 3, 4, 4]),
        ("solarize", tv.solarize, [0, 0.25, 0.41, 0.5, 0.75, 1]),
    ],
)
def test_colour_operations_are_torchvisions(name, theirs, values):
    ours = getattr(colour, name)(IMAGES, torch.tensor(values).float().view(-1, 1, 1, 1)).clamp(0, 1)
    torch.testing.assert_close(ours, each(theirs, values), atol=2e-4, rtol=0)


def test_stored_filters():
    primaries = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [200, 100, 63]], np.uint8).reshape(1, 2, 2, 3)
    assert defense("grayscale").filter(primaries).reshape(4, 3)[:3].tolist() == [
        [76] * 3,
        [150] * 3,
        [29] * 3,
    ]
    assert defense("bit-depth").filter(primaries)[0, 1, 1].tolist() == [192, 64, 0]
    for name, theirs in (
        ("grayscale", lambda x: tv.rgb_to_grayscale(x, 3)),
        ("bit-depth", lambda x: tv.posterize(x, 2)),
    ):
        once = defense(name).filter(TRAIN.images)
        assert (once == np.stack([theirs(Image.fromarray(image)) for image in TRAIN.images])).all()
        assert (defense(name).filter(once) == once).all()


def test_blur_is_a_gaussian_that_removes_most_fine_noise():
    from scipy.ndimage import gaussian_filter

    blurred = defense("blur").filter(TRAIN.images)
    expected = gaussian_filter(TRAIN.images.astype(float), (0, 1, 1, 0), mode="mirror", truncate=2)
    assert np.abs(blurred - expected).max() <= 0.501
    assert blurred.std((1, 2)).max() < TRAIN.images.std((1, 2)).min() / 2


def test_channel_shuffle_draws_every_permutation():
    batch = flat(200).but(images=torch.arange(3.0).view(1, 3, 1, 1).repeat(200, 1, 8, 8))
    shuffled = defense("channel-shuffle").augment(batch).images
    assert (shuffled == shuffled[:, :, :1, :1]).all() and (shuffled.sort(1).values == batch.images).all()
    assert len(shuffled.unique(dim=0)) == 6


def test_cutout_is_a_black_square_of_half_the_side_cut_at_the_border():
    cut = defense("cutout").augment(flat(500)).images
    black = (cut == 0).all(1)
    rows, columns = black.any(2).sum(1), black.any(1).sum(1)
    assert torch.equal(black.sum((1, 2)), rows * columns) and ((cut == 0) | (cut == flat(500).images)).all()
    assert set(rows.tolist()) == set(columns.tolist()) == set(range(8, 17))


@pytest.mark.parametrize("name", ["cutmix", "mixup"])
def test_mixed_labels_follow_the_mixed_pixels(name):
    once, twice = (defense(name, times=times).augment(flat(1000)) for times in (1, 2))
    torch.testing.assert_close(once.labels @ (torch.arange(1, 9) / 8), once.images.mean((1, 2, 3)))
    torch.testing.assert_close(twice.labels.sum(1), torch.ones(1000))
    # An image stays whole unless it draws, with probability 1/2, one of the 7/8 that have another class.
    assert (twice.labels.amax(1) > 0.9999).float().mean() == pytest.approx((1 - 7 / 16) ** 2, abs=0.05)
    assert (len(once.images.unique()) == 8) == (name == "cutmix")


def test_coin():
    def coin(batch, alpha=2):
        return defense("coin", alpha=alpha).augment(batch).images

    torch.testing.assert_close(coin(batch_of(TRAIN), 0), IMAGES)
    torch.testing.assert_close(coin(flat(4)), flat(4).images)
    assert IMAGES.min() <= coin(batch_of(TRAIN)).min() and coin(batch_of(TRAIN)).max() <= IMAGES.max()
    ramp = torch.arange(32.0).expand(50, 3, 32, 32)
    offsets = coin(flat(50).but(images=ramp)) - ramp
    assert 1.99 < offsets[..., 2:-2].abs().max() < 2.001 and offsets[..., 0].max() > 29
    assert torch.equal(offsets[:, 0], offsets[:, 2])


def test_plasma_is_in_range_and_rougher_with_its_roughness():
    smooth, rough = (plasma.plasma(batch_of(TRAIN), torch.full((6, 1, 1, 1), r)) for r in (0.3, 0.7))
    assert smooth.shape == IMAGES.shape and min(smooth.min(), rough.min()) >= 0 and rough.max() <= 1
    assert rough.diff().abs().mean() > 2 * smooth.diff().abs().mean()
    assert not torch.equal(smooth[0, 0], smooth[0, 1])


def test_trivial_augment_gives_each_image_one_operation_of_any_kind(monkeypatch):
    marks = [lambda images, _, n=n: torch.full_like(images, n / 12) for n in range(12)]
    monkeypatch.setattr(trivial, "operations", lambda: marks)
    batch = flat(5, side=8)
    drawn = torch.stack([trivial.trivial_augment(batch)[:, 0, 0, 0] for _ in range(600)])
    counts = torch.stack([(12 * column).round().long().bincount() for column in drawn.T])
    assert counts.shape == (5, 12) and counts.min() > 25


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 13, 19)])
def test_ueraser_goes_far_beyond_the_budget_but_stays_in_range(shape):
    train = toy_set(60, shape)
    first, again = (defense("ueraser").augment(batch_of(train)).images for _ in range(2))
    assert torch.equal(first, again) and first.min() >= 0 and first.max() <= 1
    assert (first - batch_of(train).images).abs().mean() > 32 / 255


def test_ueraser_takes_each_images_worst_copy():
    worst_copy = module_of(plugin_class("defense", "ueraser")).worst_copy
    logits, labels = torch.randn(5, 7, 4, generator=torch.Generator().manual_seed(0)), torch.arange(7) % 4
    losses = torch.stack([cross_entropy(copy, labels) for copy in logits])
    assert torch.equal(worst_copy(logits[0], labels), losses[0])
    assert torch.equal(worst_copy(logits.flatten(0, 1), labels), losses.amax(0))
