"""Splits, MUGEN and its baselines, and the graph victims and defenses."""

import itertools
from functools import cache, partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.errors import TaskError
from bench.graphs import splits
from bench.graphs.models.grace import contrast
from bench.graphs.network import deviations
from bench.graphs.release import GraphBudget, changed_nodes, flip_budgets, judge, open_poison, round_features
from bench.graphs.scores import measure
from bench.loading import load_dataset

from helpers import REGISTRY, grid, make, module_of, names, plugin_class

pytest.importorskip("torch_geometric")
FORMS = {"many": "graphs=40", "categorical": "graphs=40,categorical=true", "one": "graphs=1,nodes=150"}
MUGEN = module_of(plugin_class("method", "mugen", "graphs"))


@cache
def data(form):
    return load_dataset(REGISTRY, f"graph-demo[{FORMS[form]}]")


def release(method, form, seed=0):
    planner = grid(data(form), data(form).protocol)
    train = splits.split(data(form), seed).train
    return train, open_poison(train, make(planner.poison(planner.resolver.one("method", method), seed)))


def network(form, model="gcn"):
    torch.manual_seed(0)
    train = splits.split(data(form), 0).train
    return plugin_class("model", model, "graphs")().build(data(form).train, train).eval(), train


def pairs(edges):
    return set(map(tuple, edges.T.tolist()))


@settings(max_examples=10)
@given(st.integers(0, 10**9))
def test_graphs_are_split_whole_and_by_class(seed):
    split, whole = splits.split(data("many"), seed), data("many").graphs
    parts = [split.train, split.validation, split.test]
    assert [part.count for part in parts] == [32, 4, 4]
    assert sorted(torch.cat([part.rows for part in parts]).tolist()) == list(range(len(whole.x)))
    assert set().union(*(pairs(part.rows[part.edges]) for part in parts)) == pairs(whole.edges)
    for part in [*parts, *splits.batches(split.train, 7, seed)]:
        assert np.array_equal(part.x, whole.x[part.rows])
        assert np.array_equal(part.targets["graph"][1][part.member], whole.labels["graph"][whole.member[part.rows]])
        assert np.array_equal(part.targets["node"][1], whole.labels["node"][part.rows])
    assert [int(part.targets["graph"][1].sum()) for part in parts] == [16, 2, 2]


@settings(max_examples=10)
@given(st.integers(0, 10**9))
def test_no_held_out_edge_leaks(seed):
    split, edges = splits.split(data("one"), seed), pairs(data("one").graphs.edges)
    parts, training = [split.train, split.validation, split.test], split.train.editable
    assert [len(part.targets["node"][0]) for part in parts] == [120, 15, 15]
    positives, negatives = ([pairs(p.targets["link"][0][:, p.targets["link"][1] == y]) for p in parts] for y in (1, 0))
    assert [len(s) for s in positives[1:]] == [len(edges) // 20, len(edges) // 10]
    assert list(map(len, positives)) == list(map(len, negatives))
    assert all(pairs(part.edges) == edges - positives[1] - positives[2] for part in parts)
    assert all(not a & b for a, b in itertools.combinations([edges, *negatives], 2))
    assert all(u != v for u, v in set().union(*negatives))
    for number, part in enumerate(parts):
        assert (training[part.targets["link"][0]].all(0) == (number == 0)).all()
        assert (training[part.targets["node"][0]] == (number == 0)).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", sorted(set(names("method", "graphs")) - {"clean"}))
def test_only_training_features_change_and_within_the_budget(name, form):
    method, before = name if name == "random" else f"{name}[rounds=14]", data(form).graphs.x.copy()
    clean, poisoned = release(method, form)
    assert np.array_equal(data(form).graphs.x, before) and torch.equal(poisoned.x, release(method, form)[1].x)
    assert poisoned.edges is clean.edges and poisoned.targets is clean.targets
    change = (poisoned.x.double() - clean.x).numpy()
    assert not change[~clean.editable].any()
    sigma = clean.x[clean.editable].numpy().std(0, dtype=np.float64)
    if form == "categorical":
        assert set(poisoned.x.unique().tolist()) == {0, 1} and (poisoned.x.sum(1) == 1).all()
        edges = 2 * np.bincount(clean.member[clean.edges[0]])
        budgets, used = np.floor(np.minimum(edges / 10, 0.05 * 15**2)), np.bincount(clean.member, change.any(1))
        assert (used == budgets).all() if name == "random" else (used <= budgets).all() and used.mean() > 2
    elif name == "random":
        np.testing.assert_allclose(change[clean.editable].std(0), 0.2 * sigma, rtol=0.25)
    else:
        np.testing.assert_allclose(np.abs(change).max(0), 0.2 * sigma, rtol=1e-5)


@pytest.mark.parametrize("mode", ["representation", "perturbation"])
def test_mugen_makes_each_task_more_separable_than_random_noise_does(mode):
    (clean, crafted), (_, noisy) = release(f"mugen[rounds=15,mode={mode}]", "many"), release("random", "many")
    base = clean.x if mode == "perturbation" else 0
    for task in ("graph", "node"):
        ours, theirs = (MUGEN.separability(g.vectors(g.x - base)[task], g.targets[task][1]) for g in (crafted, noisy))
        assert ours < theirs


def test_separability_is_spread_over_distance():
    vectors, labels = torch.tensor([[0.0, 1], [0, -1], [4, 2], [4, -2], [0, 3]]), torch.tensor([0, 0, 2, 2, 5])
    assert float(MUGEN.separability(vectors, labels)) == pytest.approx((3 / 4 + 1 / 3 + 2 / 5) / 3, abs=1e-4)
    assert MUGEN.separability(vectors, 0 * labels) == 0


@pytest.mark.parametrize("mode", ["representation", "perturbation"])
def test_the_search_never_raises_the_loss_and_swaps_when_its_budget_is_spent(mode):
    surrogate, clean = network("categorical")
    loss = partial(MUGEN.Mugen(mode=mode).objective, surrogate, clean, data("categorical").train)
    steps = [MUGEN.flips.scramble(clean, torch.ones(clean.count), torch.Generator().manual_seed(0))]
    for _ in range(12):
        steps.append(MUGEN.flips.improve(loss, clean, steps[-1], torch.ones(clean.count), 4))
    losses = [loss(x).item() for x in steps]
    assert all(after <= before for before, after in itertools.pairwise(losses)) and losses[-1] < losses[0]
    assert all(changed_nodes(clean, x).max() <= 1 for x in steps)
    changed = [(x != clean.x).any(1) for x in steps]
    assert any((before & ~after).any() for before, after in itertools.pairwise(changed))


def test_the_check_refuses_what_breaks_a_rule():
    one, many = (splits.split(data(form), 0).train for form in ("one", "categorical"))
    inside = one.editable[:, None] * deviations(one)
    faults = {"outside the training": one.x + 0.01, "over its budget": one.x + 0.21 * inside, "nothing": one.x}
    for message, x in faults.items():
        with pytest.raises(TaskError, match=message):
            judge(one, x, GraphBudget("sigma", 0.2), categorical=False)
    for message, x in {"one-hot": many.x / 2, "too many nodes": many.x.roll(1, 1)}.items():
        with pytest.raises(TaskError, match=message):
            judge(many, x, GraphBudget("flips", 0.05), categorical=True)
    far, budget = one.but(x=one.x + 1000), GraphBudget("sigma", 0.2)
    judge(far, round_features(far, far.x + 0.2 * inside, budget), budget, categorical=False)
    assert flip_budgets(many, 0.01).tolist() == [2] * many.count


def test_metrics_against_known_answers():
    graphs = splits.split(data("many"), 0).test
    truth = graphs.targets["node"][1]
    logits = {"graph": torch.tensor([[1.0, 0]] * 4), "node": torch.eye(3)[truth]}
    assert measure(lambda _: logits, graphs) == {"graph_f1": 33.333, "graph_accuracy": 50, "node_accuracy": 100}
    links = splits.split(data("one"), 0).test
    assert measure(lambda g: {"link": -1.0 * g.targets["link"][1][:, None]}, links)["link_auc"] == 0


def test_contrast_is_infonce():
    first, second = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))

    def side(a, b):
        within, across = (torch.cosine_similarity(a[:, None], x[None], dim=2).div(0.4).exp() for x in (a, b))
        return -(across.diag() / (across.sum(1) + within.sum(1) - within.diag())).log().mean()

    assert float(contrast(first, second, 0.4)) == pytest.approx(float(side(first, second) + side(second, first)) / 2)


@pytest.mark.parametrize("form", ["graphs=40", "graphs=1,nodes=900"])
@pytest.mark.parametrize("name", names("model", "graphs"))
def test_every_victim_learns(name, form, out):
    small = "[width=16,epochs=4]" if name in ("grace", "graphmae") else ""
    options = {"dataset": f"graph-demo[{form}]", "epochs": 25, "controls": False, "quiet": True}
    (row,) = bench.run(methods="clean", models=name + small, out=out, **options).itertuples()
    assert row.node_accuracy > 45 and row.error is None


def test_each_defense_does_what_it_says():
    net, train = network("many")
    masked, dropped, attacked = (
        plugin_class("defense", name, "graphs")().augment(train, net, net.loss)
        for name in ("feature-mask", "edge-drop", "adversarial")
    )
    assert float((net.standardise(masked.x) == 0).float().mean()) == pytest.approx(0.2, abs=0.03)
    assert pairs(dropped.edges) < pairs(train.edges) and pairs(dropped.edge_index) == pairs(dropped.edge_index.flip(0))
    assert dropped.edges.shape[1] / train.edges.shape[1] == pytest.approx(0.8, abs=0.05)
    assert net.loss(attacked) > net.loss(train) and all(weight.grad is None for weight in net.parameters())
    torch.testing.assert_close((attacked.x - train.x).abs().amax(0), 0.1 * deviations(train))


@pytest.mark.parametrize(("model", "stop"), [("gcn", 2), ("gcn", 7), ("grace[width=8,epochs=2]", 12)])
def test_an_interrupted_run_ends_the_same(interrupt, tmp_path, model, stop):
    options = {"dataset": "graph-demo[graphs=1]", "epochs": 6, "controls": False, "quiet": True}
    run = partial(bench.run, methods="mugen[rounds=4]", defenses="edge-drop", models=model, **options)
    whole = run(out=tmp_path / "whole")
    interrupt(stop)
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "cut")
    interrupt(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bench.job.Job.checkpoint_due", lambda self: False)
        assert run(out=tmp_path / "cut").link_auc.equals(whole.link_auc)
