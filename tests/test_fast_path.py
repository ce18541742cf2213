"""The compiled and recorded steps must equal the plain ones."""

import copy

import pytest
import torch

from bench.images import Frozen, Recipe
from bench.images.learner import Learner
from bench.images.models.small_cnn import SmallCnn

from helpers import CPU, batch_of, cell, craft, make, names, toy_set

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CUDA = torch.device("cuda", 0)
TRAIN = toy_set()


def train_steps(start, device, *, compile, optimizer="sgd"):
    learner = Learner(copy.deepcopy(start), Recipe(optimizer=optimizer), device, half=False, compile=compile)
    batch = batch_of(TRAIN, device=device)
    losses = [learner.step(batch, 0.01 / step).item() for step in range(1, 9)]
    network = Frozen(learner.network, half=False, compile=compile)
    gradients = [network.gradient(batch.images[:n], batch.labels[:n]) for n in (48, 48, 48, 48, 48, 7)]
    return torch.tensor(losses), torch.cat(gradients).cpu()


def assert_alike(fast, plain):
    torch.testing.assert_close(fast[0], plain[0], atol=0.02, rtol=0.02)
    assert torch.cosine_similarity(fast[1].flatten(), plain[1].flatten(), dim=0) > 0.95


@pytest.fixture
def start():
    torch.manual_seed(0)
    return SmallCnn().build(TRAIN)


def test_the_step_traces_as_one_graph(start, monkeypatch):
    compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **kw: compile(f, backend="aot_eager", **kw))
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    assert_alike(train_steps(start, CPU, compile=True), train_steps(start, CPU, compile=False))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 2
    assert not torch._dynamo.utils.counters["graph_break"]


def test_a_compiler_that_fails_leaves_the_step_eager(start, monkeypatch):
    def no_compiler(graph, inputs):
        raise RuntimeError("no C++ compiler")

    compile = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **kw: compile(f, backend=no_compiler, **kw))
    assert_alike(train_steps(start, CPU, compile=True), train_steps(start, CPU, compile=False))


@needs_cuda
@pytest.mark.filterwarnings("error:This model cannot be captured")
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_recorded_step_equals_the_cpus(start, compile, optimizer):
    fast = train_steps(start, CUDA, compile=compile, optimizer=optimizer)
    assert_alike(fast, train_steps(start, CPU, compile=False, optimizer=optimizer))


@needs_cuda
@pytest.mark.parametrize("name", [name for name in names("method") if name != "clean"])
def test_every_method_runs_on_cuda(name):
    assert craft(name, device=CUDA)[1]["linf"] > 0


@needs_cuda
@pytest.mark.parametrize("name", names("defense"))
def test_every_defense_runs_on_cuda(name):
    assert len(make(cell(defense=name).victim, device=CUDA).meta["scores"]["curve"]) == 2
