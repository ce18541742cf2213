"""Graph plugins on generated graphs, at a size and at ten times that."""

import pytest

from bench.loading import load_dataset

from helpers import REGISTRY, grid, make, names, scratch

pytest.importorskip("torch_geometric")


def planner(graphs):
    return grid(load_dataset(REGISTRY, f"graph-demo[graphs={graphs},nodes=40]"), "tu")


@pytest.mark.parametrize("graphs", [400, 4000])
@pytest.mark.parametrize("name", ["random", "em[rounds=5]", "mugen[rounds=5]"])
def test_graph_method(timed, device, name, graphs):
    plan = planner(graphs)
    poison = plan.poison(plan.resolver.one("method", name), 0)
    poison.estimate(device)
    timed(f"craft {name} on graphs", lambda: make(poison, device=device), rounds=2 if graphs < 1000 else 1)


@pytest.mark.parametrize(
    ("model", "defense"),
    [(name, "none") for name in names("model", "graphs")]
    + [("gcn", name) for name in names("defense", "graphs") if name != "none"],
)
def test_graph_victim(timed, device, model, defense):
    plan, small = planner(100), "[epochs=5]" if model in ("grace", "graphmae") else ""
    column = plan.column([plan.resolver.one("defense", defense)])
    victim = plan.cell(plan.clean, column, plan.resolver.one("model", model + small), 0).victim
    timed("train on 100 graphs", lambda: make(victim, scratch(), device))
