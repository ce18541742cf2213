import copy

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from bench.images import Recipe, Training, crop_flip, cross_entropy
from bench.images.learner import Learner
from bench.images.models.small_cnn import SmallCnn

from helpers import CPU, batch_of, cell, frozen, job, make, same, scratch, snapshot, toy, toy_set, trained

TRAIN = toy_set(50)


def batches_seen(recipe, train=TRAIN):
    seen = []
    training = Training("test", SmallCnn(), recipe, train, job())
    start = copy.deepcopy(training.network)
    training.run([lambda batch: seen.append(batch) or batch])
    return start, seen, training.network


def test_the_loop_equals_plain_pytorch(float32):
    plain, seen, network = batches_seen(Recipe(epochs=3, batch=25))
    optimizer = torch.optim.SGD(plain.parameters(), 0.1, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
    for step, batch in enumerate(seen, 1):
        optimizer.zero_grad()
        images = torch.tensor(TRAIN.images[batch.index.numpy()]).permute(0, 3, 1, 2) / 255
        F.cross_entropy(plain(images), torch.tensor(TRAIN.labels)[batch.index]).backward()
        optimizer.step()
        if step % 2 == 0:
            schedule.step()
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), atol=1e-3, rtol=1e-3)


def test_step_decay_and_warm_up():
    recipe = Recipe(epochs=4, lr=1, schedule="steps", milestones=(0.5, 0.75), warmup_epochs=1)
    assert [recipe.rate(step, 2) for step in range(8)] == pytest.approx([0.5, 1, 1, 1, 0.1, 0.1, 0.01, 0.01])


def test_every_epoch_has_every_image_in_a_new_order():
    _, seen, _ = batches_seen(Recipe(epochs=2, batch=16))
    first, second = torch.cat([batch.index for batch in seen]).view(2, 64).tolist()
    assert set(first) == set(second) == set(range(50)) and first != second


def test_a_set_smaller_than_a_batch_trains():
    start, seen, network = batches_seen(Recipe(epochs=2, batch=512))
    assert [len(batch.index) for batch in seen] == [50, 50] and not same(snapshot(start), snapshot(network))


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov", "adamw"])
def test_a_reused_learner_keeps_nothing_of_the_last_cell(float32, optimizer):
    recipe = Recipe(epochs=1, batch=16, optimizer=optimizer)
    first = Training("test", SmallCnn(), recipe, TRAIN, job()).run()
    expected = snapshot(first.network)
    assert not same(expected, snapshot(Training("test", SmallCnn(), recipe, TRAIN, job(1)).run().network))
    again = Training("test", SmallCnn(), recipe, TRAIN, job()).run()
    assert again.learner is first.learner and same(expected, snapshot(again.network))


def test_a_killed_victim_resumes_to_the_same_weights(interrupt):
    victim, out = cell(defense="basic").victim, scratch()
    expected = make(victim).meta
    interrupt(4)
    with pytest.raises(KeyboardInterrupt):
        make(victim, out)
    rest = interrupt(0)
    resumed = make(victim, out).meta
    assert len(rest) == 2 and (resumed["files"], resumed["scores"]) == (expected["files"], expected["scores"])


def test_the_stored_weights_give_the_recorded_accuracy():
    data = toy(classes=8)
    artifact = make(cell(data).victim)
    network, test = SmallCnn().build(data.train).eval(), batch_of(data.test)
    network.load_state_dict(load_file(artifact.folder / "weights.safetensors"))
    accuracy = 100 * (network(test.images).argmax(1) == test.labels).double().mean()
    assert 0 < artifact.meta["scores"]["accuracy"] == pytest.approx(float(accuracy), abs=1e-3)


def test_a_frozen_network_equals_its_source_in_evaluation_mode():
    network, batch = trained(TRAIN, epochs=2), batch_of(TRAIN)
    folded = frozen(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.network.modules())
    with torch.no_grad():
        network[1].running_mean += 0.1
    images = batch.images.clone().requires_grad_()
    logits = network.eval()(images)
    (expected,) = torch.autograd.grad(cross_entropy(logits, batch.labels).sum(), images)
    torch.testing.assert_close(folded.refresh()(batch.images), logits, atol=1e-4, rtol=1e-4)
    assert (folded.gradient(batch.images, batch.labels) - expected).norm() < 1e-2 * expected.norm()


def test_reduced_precision_takes_nearly_the_same_step():
    torch.manual_seed(0)
    start, batch, steps = SmallCnn().build(TRAIN), batch_of(TRAIN), []
    for half in (False, True):
        learner = Learner(copy.deepcopy(start), Recipe(), CPU, half=half)
        learner.step(batch, 0.1)
        steps.append(torch.cat([p.grad.flatten() for p in learner.network.parameters()]))
    assert 0.97 < F.cosine_similarity(*steps, dim=0) < 1


def test_crop_and_flip_is_a_window_on_the_padded_image_drawn_for_each():
    image = batch_of(toy_set(1, (3, 32, 32))).images
    padded = F.pad(image[0], (4, 4, 4, 4))
    windows = [padded[:, top : top + 32, left : left + 32] for top in range(9) for left in range(9)]
    expected = {window.numpy().tobytes() for crop in windows for window in (crop, crop.flip(2))}
    drawn = crop_flip(image.expand(2000, -1, -1, -1), torch.Generator().manual_seed(0))
    assert {window.numpy().tobytes() for window in drawn} == expected


def test_large_images_get_a_resized_crop_with_no_black_border():
    ramp = torch.linspace(0.5, 1, 224).expand(64, 1, 224, 224)
    crops = crop_flip(ramp, torch.Generator().manual_seed(0))
    widths = (crops[:, 0, 0, -1] - crops[:, 0, 0, 0]) / 0.5
    assert crops.min() >= 0.5 - 1e-6 and 0.2 < widths.abs().min() < 0.5 and widths.min() < -0.9 < 0.9 < widths.max()
