"""TAP, SEP and HYPO: the methods that attack a surrogate trained on the clean set."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.images import Budget, Crafting, Frozen, ImageData, augment, crop_flip, cross_entropy, descend
from bench.images.models.small_cnn import SmallCnn

from helpers import CPU, batch_of, craft, frozen, levels, module_of, plugin_class, scratch, toy, trained

Tap, Sep = (plugin_class("method", name) for name in ("tap", "sep"))
DATA = toy(count=128)


def surrogate_in(out):
    (folder,) = out.glob("surrogates/*")
    return frozen(SmallCnn().load(DATA.train, max(folder.glob("snapshot-*")), CPU))


@pytest.mark.parametrize("classes", [2, 3, 100])
def test_tap_targets_are_a_permutation_with_no_fixed_point(classes):
    labels = torch.arange(classes)
    targets = Tap().targets(labels, classes)
    assert torch.equal(targets.sort().values, labels) and (targets != labels).all()


def test_tap_fools_its_surrogate_which_is_trained_once(out):
    # The classes' colours are brought within the budget of each other.
    faint = ImageData("faint", replace(DATA.train, images=DATA.train.images // 4 + 96), DATA.test)
    settings = "eps=40/255,epochs=40,steps=30,restarts=1"
    targeted = batch_of(craft(f"tap[{settings}]", faint, out=out)[0])
    network = surrogate_in(out)
    untargeted, meta = craft(f"tap[{settings},targeted=false]", faint, out=out)

    def share(batch, shift):
        return (network(batch.images).argmax(1) == (batch.labels + shift) % 4).float().mean()

    assert share(batch_of(faint.train), 0) > 0.9
    assert share(targeted, 1) > 0.6 and share(batch_of(untargeted), 0) < 0.1
    assert len(list(out.glob("surrogates/*"))) == 1 and meta["surrogate_seconds"] > 0


def test_a_subpixel_shift_is_at_most_four_pixels_and_zero_is_the_identity():
    dot = torch.zeros(500, 1, 32, 32)
    dot[:, :, 10, 10] = 1
    _, _, rows, columns = crop_flip(dot, torch.Generator().manual_seed(0), subpixel=True).nonzero().T
    assert set(rows.tolist()) == set(range(6, 15))
    assert set(columns.tolist()) == set(range(6, 15)) | set(range(17, 26))
    images = batch_of(DATA.train).images
    torch.testing.assert_close(augment.resample(images, augment.pixel_centres(images), "bilinear"), images)


def test_tap_keeps_the_restart_with_the_lowest_loss(monkeypatch):
    made, sweep = [], Crafting.sweep

    def keeping(self, *args):
        poisoned = sweep(self, *args)
        made.append(np.array(poisoned.images))
        return poisoned

    monkeypatch.setattr(Crafting, "sweep", keeping)
    poisoned, meta = craft("tap[restarts=4]", DATA)
    losses = meta["details"]["restart_losses"]
    assert len(set(losses)) == 4 and (poisoned.images == made[np.argmin(losses)]).all()


@pytest.fixture(scope="module")
def snapshots():
    networks = [Frozen(trained(DATA.train, epochs), half=False, features=True) for epochs in (1, 2, 3)]
    return networks, [module_of(Sep).class_centres(network, DATA.train) for network in networks]


def test_sep_with_one_snapshot_is_targeted_sign_descent():
    network, batch = frozen(trained(DATA.train, epochs=1)), batch_of(DATA.train)
    plain = descend(
        lambda delta: network.gradient(batch.images + delta, (batch.labels + 2) % 4),
        torch.zeros_like(batch.images),
        Budget("linf", 8 / 255),
        step=1 / 255,
        steps=10,
    )
    torch.testing.assert_close(Sep(variant="plain", steps=10).perturb([network], [], 4, batch), batch.images + plain)


def test_one_inner_step_on_matching_centres_is_plain_feature_alignment(snapshots):
    def perturb(**settings):
        return Sep(steps=4, inner_steps=1, **settings).perturb(*snapshots, 4, batch_of(DATA.train))

    assert torch.equal(perturb(centres="own"), perturb(variant="fa"))
    assert not torch.equal(perturb(centres="last"), perturb(variant="fa"))


@pytest.mark.parametrize("variant", ["fa", "fa-vr"])
def test_sep_moves_features_towards_the_target_centre(snapshots, variant):
    (*_, network), (*_, centres) = snapshots
    batch = batch_of(DATA.train)
    direct = torch.stack([network(batch.images[batch.labels == k]).mean(0) for k in range(4)])
    torch.testing.assert_close(centres, direct, atol=1e-4, rtol=1e-4)
    poisoned = Sep(variant=variant, steps=8, inner_steps=2).perturb(*snapshots, 4, batch)
    before, after = ((network(x) - centres[(batch.labels + 2) % 4]).norm(dim=1) for x in (batch.images, poisoned))
    assert after.square().mean() < 0.95 * before.square().mean()


def test_sep_moves_a_level_a_step_and_its_variants_share_a_surrogate(out):
    for variant, count in (("plain", 5), ("fa", 3), ("fa-vr", 2)):
        poisoned, _ = craft(f"sep[variant={variant},snapshots={count}]", DATA, out=out)
        assert np.abs(levels(poisoned, DATA.train)).max() == 3
    assert len(list(out.glob("surrogates/*"))) == 1


@pytest.mark.parametrize("method", ["hypo", "hypo[eps=8/255]"])
def test_hypo_lowers_its_surrogates_loss(method, out):
    poisoned = batch_of(craft(method, DATA, out=out)[0])
    network, clean = surrogate_in(out), batch_of(DATA.train)
    before, after = (cross_entropy(network(batch.images), batch.labels) for batch in (clean, poisoned))
    assert (after < before).all()


def test_hypo_is_not_random_once_its_surrogate_is_fixed(monkeypatch):
    network = frozen(trained(DATA.train, epochs=1))
    monkeypatch.setattr(Crafting, "clean_surrogates", lambda self: [network])
    assert craft("hypo", seed=0, out=scratch())[1]["files"] == craft("hypo", seed=1)[1]["files"]
