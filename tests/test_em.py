import numpy as np
import pytest

from bench.images import Budget, Crafting, cross_entropy
from bench.images.noise import SampleNoise

from helpers import CPU, batch_of, craft, frozen, job, levels, plugin_class, same, snapshot, toy, trained

Em = plugin_class("method", "em")
DATA = toy()


@pytest.fixture(scope="module")
def network():
    return trained(DATA.train, epochs=1)


def sweep(network, steps):
    noise = SampleNoise(DATA.train, 8 / 255, CPU)
    crafting = Crafting(DATA.train, job(), Budget("linf", 8 / 255), None, 1)
    Em(steps=steps).sweep_samples(frozen(network), noise, crafting)
    return noise[:] * 255


def test_a_sweep_lowers_the_loss_and_leaves_the_surrogate_alone(network):
    before, batch = snapshot(network), batch_of(DATA.train)
    noise = sweep(network, 10)
    assert same(before, snapshot(network))
    clean, noisy = (cross_entropy(frozen(network)(batch.images + d), batch.labels) for d in (0, noise / 255))
    assert (noisy < clean).all()


def test_one_step_is_a_tenth_of_the_budget_in_either_direction(network):
    assert {round(size, 4) for size in sweep(network, 1).unique().tolist()} - {0} == {-0.8, 0.8}


def test_it_stops_at_its_threshold_or_says_that_it_hit_the_cap():
    assert craft("em[max_rounds=50]", DATA)[1]["notes"] == []
    (note,) = craft("em[max_rounds=1,train_steps=1,steps=2,stop_error=0]", DATA)[1]["notes"]
    assert "cap of 1 rounds" in note


def test_class_wise_noise_is_shared_within_a_class():
    delta = levels(craft("em[mode=class,max_rounds=8,stop_error=0,batch=4]", DATA)[0], DATA.train)
    assert len(np.unique(delta.reshape(48, -1), axis=0)) == 4
    assert (delta[4:] == delta[:-4]).all()
