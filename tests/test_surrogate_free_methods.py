"""SP, AR, CUDA and OPS."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench import InputError
from bench.errors import TaskError
from bench.images import Crafting, ImageData

from helpers import batch_of, craft, grid, job, levels, module_of, plugin_class, toy, toy_set

Ar, Cuda, Ops = (plugin_class("method", name) for name in ("ar", "cuda", "ops"))
ar = module_of(Ar)
DATA = toy(100, (3, 32, 32), 10)
PUBLISHED = torch.tensor(json.loads(Path(ar.__file__).with_name("ar_coefficients.json").read_text())["coefficients"])


def crafting_for(method, train):
    return Crafting(train, job(), method.budget(train), None, 1)


def float_noise(name):
    method = grid(DATA).resolver.one("method", name).plugin
    return method.craft(crafting_for(method, DATA.train))(batch_of(DATA.train)) - batch_of(DATA.train).images


def test_sp_is_separable_patches_of_a_fixed_norm():
    noise = float_noise("lsp")
    assert noise.flatten(1).norm(dim=1).tolist() == pytest.approx([1.3041] * 100, abs=1e-4)
    torch.testing.assert_close(noise, noise[:, :, ::8, ::8].repeat_interleave(8, 2).repeat_interleave(8, 3))
    means = noise[:50].reshape(5, 10, -1).mean(0)
    assert torch.cdist(noise[50:].flatten(1), means).argmin(1).tolist() == DATA.train.labels[50:].tolist()
    assert not torch.allclose(noise[0], noise[10], atol=1e-3)


def test_sp_says_when_there_are_too_few_patterns():
    resolver = grid(toy(shape=(1, 16, 16))).resolver
    assert "2 patterns for 4 classes" in resolver.declined(resolver.one("method", "sp[patch=16]").plugin)


def test_ar_noise_has_norm_one_and_its_own_filter_cancels_it():
    noise = float_noise("ar")
    assert noise.flatten(1).norm(dim=1).tolist() == pytest.approx([1] * 100, abs=1e-4)
    assert F.conv2d(noise, ar.as_filters(PUBLISHED))[torch.arange(100), DATA.train.labels].abs().max() < 1e-6


def test_ar_equals_the_recurrence_in_raster_order():
    generator, sets = torch.Generator().manual_seed(0), PUBLISHED[:2]
    noise = ar.generate(sets, 9, 14, generator)
    expected = noise.clone()
    expected[:, :, 2:, 2:] = 0
    for row, column in np.ndindex(7, 12):
        expected[:, :, row + 2, column + 2] = (sets * expected[:, :, row : row + 3, column : column + 3]).sum((2, 3))
    torch.testing.assert_close(noise, expected, atol=1e-4, rtol=1e-4)


def test_ar_still_tells_the_class_after_rounding():
    poisoned, meta = craft("ar", DATA)
    noise = torch.tensor(levels(poisoned, DATA.train)).permute(0, 3, 1, 2).float()
    assert F.conv2d(noise, ar.as_filters(PUBLISHED)).square().sum((2, 3)).argmin(1).tolist() == list(range(10)) * 10
    assert meta["psnr"] == pytest.approx(34.87, abs=0.1)
    assert craft("ar[eps=8/255]", DATA)[1]["linf"] == 8


@pytest.mark.parametrize(("classes", "side"), [(12, 32), (3, 128)])
def test_ar_search_finds_sets_that_tell_classes_apart(classes, side):
    method, train = Ar(), toy_set(classes, (3, side, side), classes)
    sets = method.search(crafting_for(method, train))
    assert sets.sum((2, 3)).flatten().tolist() == pytest.approx([1] * 3 * classes, abs=1e-4)
    noise = ar.generate(sets, side, side, torch.Generator().manual_seed(0))
    assert noise.square().mean((1, 2, 3)).median() < 2
    assert F.conv2d(noise, ar.as_filters(sets)).square().sum((2, 3)).argmin(1).tolist() == list(range(classes))


def test_a_default_separation_that_is_not_met_gives_way(monkeypatch):
    monkeypatch.setattr(module_of(Ar), "SEPARATIONS", (1000, 1))
    method = Ar(max_candidates=3000)
    crafting = crafting_for(method, DATA.train)
    assert len(method.search(crafting)) == 10 and "separation to 1 after 1 " in crafting.job.notes[0]


def test_ar_search_has_a_cap():
    method = Ar(separation=1000, max_candidates=2000)
    with pytest.raises(TaskError, match="only 1 of 10"):
        method.search(crafting_for(method, DATA.train))


@pytest.mark.parametrize(
    ("text", "message"), [("ar[l2=8/255]", "lost in rounding"), ("ar[l2=1,eps=8/255]", "not both")]
)
def test_a_budget_in_the_wrong_norm_is_refused_before_crafting(text, message):
    with pytest.raises(InputError, match=message):
        grid(DATA).resolver.one("method", text)


def test_cuda_filters_are_the_authors_for_seed_0():
    filters = Cuda().filters(10, seed=0)
    expected = [[0.1646, 0.2146, 1], [0.1635, 0.1271, 0.1938], [0.1313, 0.2675, 0.2891]]
    torch.testing.assert_close(filters[0], torch.tensor(expected), atol=1e-4, rtol=0)
    assert ((filters == 1).sum((1, 2)) == 1).all() and filters[filters != 1].max() < 0.3 and filters.min() >= 0


def test_cuda_is_a_convolution_scaled_to_its_peak():
    batch, filters = batch_of(DATA.train), Cuda().filters(10, seed=0)
    batch.images[1] = 0
    blurred = Cuda().convolve(batch, filters)
    expected = F.conv2d(batch.images[3, :, None], filters[3, None, None], padding=1)[:, 0]
    torch.testing.assert_close(blurred[3], expected / expected.max())
    torch.testing.assert_close(Cuda().convolve(batch.but(images=batch.images / 2), filters), blurred)
    assert not blurred[1].any()


def test_cuda_star_is_cuda_clipped():
    full, clipped = craft("cuda", DATA)[0], craft("cuda*", DATA)[0]
    assert (full.images.max((1, 2, 3)) == 255).all()
    assert (levels(clipped, DATA.train) == levels(full, DATA.train).clip(-8, 8)).all()


def test_ops_gives_each_class_its_own_saturated_pixel():
    poisoned = craft("ops", DATA)[0]
    image, row, column = levels(poisoned, DATA.train).any(3).nonzero()
    assert image.tolist() == list(range(100))
    marks = np.column_stack([row, column, poisoned.images[image, row, column]])
    assert (marks[10:] == marks[:-10]).all() and len(np.unique(marks, axis=0)) == 10
    assert set(marks[:, 2:].flat) <= {0, 255}


def test_ops_maximises_mean_over_deviation_in_any_order():
    train = toy_set(40, (3, 8, 9), 2)
    places, colours = Ops().choose(train)
    own = train.images[train.labels == 0].reshape(20, 72, 3) / 255
    palette = [np.array(colour) for colour in np.ndindex(2, 2, 2)]
    pools = {(place, *colour): np.abs(colour - own[:, place]) for place in range(72) for colour in palette}
    assert max(pools, key=lambda key: pools[key].mean() / pools[key].std()) == (places[0, 0], *colours[0, 0])
    shuffled = Ops().choose(train.subset(np.random.default_rng(0).permutation(40)))
    assert (shuffled[0] == places).all() and (shuffled[1] == colours).all()


def test_ops_on_constant_images_still_gives_different_pixels():
    black = replace(DATA.train, images=np.zeros_like(DATA.train.images))
    poisoned = craft("ops[pixels=2]", ImageData("black", black, DATA.test))[0]
    assert len(np.unique(poisoned.images.reshape(100, -1), axis=0)) == 10
    assert (poisoned.images.any(3).sum((1, 2)) == 2).all()
