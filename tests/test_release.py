from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from bench.errors import TaskError
from bench.images import Budget, Crafting, descend
from bench.images.release import verify

from helpers import CPU, batch_of, job, levels, toy_set

TRAIN = toy_set()
LINF = Budget("linf", 8 / 255)


def release(perturb, budget=LINF, train=TRAIN):
    crafting = Crafting(train, job(), budget, None, 1)
    poisoned = crafting.sweep(perturb, crafting.job.folder / "images.npy")
    return poisoned, verify(train, poisoned, budget, CPU)


@given(st.floats(1, 20), st.sampled_from([-1, 1]))
def test_stored_bytes_never_pass_an_linf_budget(size, sign):
    poisoned, measured = release(lambda batch: batch.images + sign * size / 255, Budget("linf", size / 255))
    assert np.unique(levels(poisoned, TRAIN)).tolist() == [sign * int(size + 1e-6)]
    assert measured["linf"] == int(size + 1e-6)


def test_values_are_rounded_not_floored():
    for shift, stored in ((2.6, 3), (-2.4, -2)):
        poisoned, _ = release(lambda batch, shift=shift: batch.images + shift / 255)
        assert (levels(poisoned, TRAIN) == stored).all()


def test_values_are_clipped_and_do_not_wrap_round():
    train = replace(TRAIN, images=np.where(TRAIN.images > 127, 254, 100).astype(np.uint8))
    assert set(np.unique(release(lambda batch: batch.images + 8 / 255, train=train)[0].images)) == {108, 255}


@pytest.mark.parametrize(
    ("perturb", "budget", "message"),
    [
        (lambda b: b.images + 9 / 255, LINF, "over its budget"),
        (lambda b: b.images.add_(9 / 255), LINF, "over its budget"),
        (lambda b: b.images + 8 / 255, Budget("l2", 0.5), "over its budget"),
        (lambda b: b.images + 8 / 255, Budget("l0", 1), "over its budget"),
        (lambda b: b.images + 0.4 / 255, LINF, "nearly unchanged"),
        (lambda b: b.images + 1 / 255, Budget("l2", 8), "nearly unchanged"),
        (lambda b: b.images / (b.labels != 2).view(-1, 1, 1, 1), LINF, "NaN or infinite in class c2"),
        (lambda b: b.images.permute(0, 2, 3, 1), LINF, "must return float images"),
        (lambda b: (255 * b.images).byte(), LINF, "must return float images"),
        (lambda b: None, LINF, "must return float images"),
    ],
)
def test_a_faulty_poison_is_refused(perturb, budget, message):
    with pytest.raises(TaskError, match=message):
        release(perturb, budget)


def test_the_budget_is_checked_on_stored_bytes_too():
    with pytest.raises(TaskError, match="9/255"):
        verify(TRAIN, replace(TRAIN, images=TRAIN.images + 9), LINF, CPU)


def test_psnr_and_ssim_agree_with_scikit_image():
    poisoned, measured = release(lambda batch: batch.images + (batch.rand(3, 16, 16) - 0.5) / 16)
    pairs = list(zip(TRAIN.images, poisoned.images, strict=True))
    assert measured["psnr"] == pytest.approx(np.mean([peak_signal_noise_ratio(*p) for p in pairs]), abs=1e-3)
    ssim = np.mean([structural_similarity(*pair, channel_axis=2) for pair in pairs])
    assert measured["ssim"] == pytest.approx(ssim, abs=1e-4)


@given(st.sampled_from(["linf", "l2"]), st.floats(0.01, 2), st.floats(-1, 1), st.sampled_from([1, 1e-30]))
def test_steps_stay_within_the_budget_and_the_box(norm, radius, step, scale):
    images, budget = batch_of(TRAIN).images[:4], Budget(norm, radius)
    slope = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    delta = descend(lambda _: slope * scale, torch.zeros_like(images), budget, step=step, steps=3, origin=images)
    assert budget.sizes(delta).max() <= radius * 1.0001
    assert (images + delta).min() >= 0 and (images + delta).max() <= 1
    assert abs(step) < 1e-3 or (delta * slope).sum() * step < 0
