"""The fast path on CUDA: compile a function, and replay a whole step as one graph."""

import warnings
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from bench.job import Job
from bench.meter import warming_up

# Compiling takes about 30 s and saves about 30%, so shorter work than this is done eagerly.
WORTH_COMPILING = 100.0
WARM_UP = 3
_graphs: "weakref.WeakSet[torch.cuda.CUDAGraph]" = weakref.WeakSet()


def worth_compiling(job: Job) -> bool:
    return job.device.type == "cuda" and job.horizon >= WORTH_COMPILING


def autocast(device: torch.device, enabled: bool) -> torch.autocast:
    # A cached cast of the weights would be frozen into a captured graph.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Compiled for the shapes of its first call. Others, such as a short last chunk, run eagerly."""
    fast = torch.compile(function, dynamic=False)
    first: list[list[torch.Size]] = []

    def call(*inputs: Tensor) -> Tensor:
        shapes = [tensor.shape for tensor in inputs]
        first[:] = first or [shapes]
        if shapes != first[0]:
            return function(*inputs)
        # Every model shares this function's cache. Where there is no compiler, it runs eagerly.
        with torch._dynamo.config.patch(suppress_errors=True, recompile_limit=128):
            return fast(*inputs)

    return call


@dataclass
class _Capture:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replay:
    """Calls `function`; on CUDA, once it has seen the same shapes a few times, replays a recording of it.

    The calls before the recording are real ones, and recording runs nothing, so no step is lost or
    repeated. Any other tensor that `function` uses must be updated in place, never replaced.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._enabled = device.type == "cuda"
        self._calls: Counter[object] = Counter()
        self._captures: dict[object, _Capture] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._enabled:
            return self._function(*inputs)
        signature = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        self._calls[signature] += 1
        if self._calls[signature] <= WARM_UP:
            with warming_up(self._device):
                return self._warm_up(inputs)
        if signature not in self._captures:
            try:
                with warming_up(self._device):
                    self._captures[signature] = self._record(inputs)
            except RuntimeError as error:
                warnings.warn(f"This model cannot be captured, and runs eagerly: {error}", stacklevel=2)
                self._enabled = False
                return self._function(*inputs)
        capture = self._captures[signature]
        for static, tensor in zip(capture.inputs, inputs, strict=True):
            static.copy_(tensor)
        capture.graph.replay()
        return capture.output.clone()

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Compilation and cuDNN's autotuning cannot be recorded, so they happen here, on the same stream."""
        main, side = torch.cuda.current_stream(self._device), _side_stream(self._device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            output = self._function(*inputs)
        main.wait_stream(side)
        return output.clone()

    def _record(self, inputs: tuple[Tensor, ...]) -> _Capture:
        graph, static = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        # Graphs run one at a time and their outputs are copied at once, so they can share their memory.
        sibling = next(iter(_graphs), None)
        side = _side_stream(self._device)
        # The outer context restores the current stream even when a recording fails to end.
        with torch.cuda.stream(side), torch.cuda.graph(graph, sibling.pool() if sibling else None, side):
            output = self._function(*static)
        _graphs.add(graph)
        return _Capture(graph, static, output)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
