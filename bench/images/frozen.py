"""A network in evaluation mode, tuned for predictions and for gradients in the input."""

import copy
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor, fx, nn

from bench.images.batch import Loss, cross_entropy
from bench.images.replay import Replay, autocast, compiled
from bench.meter import count_passes


class Frozen:
    """A copy of `source` with BatchNorm folded into its convolutions, and its weights already in `half`.

    Nothing done here can touch the source's weights, gradients or statistics. With `features`, the
    output is the input of the last linear layer.
    """

    def __init__(self, source: nn.Module, *, half: bool, compile: bool = False, features: bool = False) -> None:
        self.device = next(source.parameters()).device
        self._source, self._half, self._compile = source, half, compile
        self.network = copy.deepcopy(source).eval().requires_grad_(False)
        self.network.zero_grad()
        self._pairs = _conv_norm_pairs(self.network)
        for name, norm in self._pairs:
            conv = self.network.get_submodule(name)
            conv.bias = nn.Parameter(torch.zeros_like(source.get_buffer(f"{norm}.running_mean")), False)
            self.network.set_submodule(norm, nn.Identity())
        if features:
            head = [name for name, module in source.named_modules() if isinstance(module, nn.Linear)][-1]
            self.network.set_submodule(head, nn.Identity())
        for module in self.network.modules():
            if half and type(module) in (nn.Conv2d, nn.Linear):
                module.bfloat16()
        self._gradients: dict[Loss, Replay] = {}
        self._refresh = Replay(self._copy_weights, self.device)
        self.refresh()

    def refresh(self) -> "Frozen":
        """Catch up with the source's present weights."""
        self._refresh()
        return self

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        count_passes(len(images), backward=False)
        return self._forward(images)

    def gradient(self, images: Tensor, targets: Tensor, loss: Loss = cross_entropy) -> Tensor:
        """The gradient of each image's loss in that image."""
        if loss not in self._gradients:
            self._gradients[loss] = Replay(self._differentiate(loss), self.device)
        count_passes(len(images), backward=True)
        return self._gradients[loss](images.detach(), targets)

    def _forward(self, images: Tensor) -> Tensor:
        with autocast(self.device, self._half):
            return self.network(images.contiguous(memory_format=torch.channels_last)).float()

    def _differentiate(self, loss: Loss) -> Callable[[Tensor, Tensor], Tensor]:
        def total(images: Tensor, targets: Tensor) -> Tensor:
            # Summed: a mean would shrink gradients towards what half precision flushes to zero.
            return loss(self._forward(images), targets).sum()

        objective = compiled(total) if self._compile else total

        @torch.enable_grad()
        def gradient(images: Tensor, targets: Tensor) -> Tensor:
            images = images.detach().requires_grad_()
            return torch.autograd.grad(objective(images, targets), images)[0]

        return gradient

    @torch.no_grad()
    def _copy_weights(self) -> Tensor:
        values = dict(self._source.state_dict())
        for conv, norm in self._pairs:
            scale = torch.rsqrt(values[f"{norm}.running_var"] + self._source.get_submodule(norm).eps)
            scale *= values[f"{norm}.weight"]
            centred = values.get(f"{conv}.bias", 0) - values[f"{norm}.running_mean"]
            values[f"{conv}.weight"] = values[f"{conv}.weight"] * scale.view(-1, 1, 1, 1)
            values[f"{conv}.bias"] = centred * scale + values[f"{norm}.bias"]
        for name, tensor in self.network.state_dict().items():
            tensor.copy_(values[name])
        return torch.zeros((), device=self.device)


def _conv_norm_pairs(network: nn.Module) -> list[tuple[str, str]]:
    """Names of the plain convolutions whose output goes to a plain BatchNorm and nowhere else."""
    try:
        nodes = [node for node in fx.Tracer().trace(copy.deepcopy(network)).nodes if node.op == "call_module"]
    except Exception:
        # Not every network can be traced. It then keeps its BatchNorm layers, and is only slower.
        return []
    calls = Counter(node.target for node in nodes)
    once = {node: network.get_submodule(node.target) for node in nodes if calls[node.target] == 1}
    return [
        (conv.target, node.target)
        for node, norm in once.items()
        if type(norm) is nn.BatchNorm2d and norm.affine and norm.track_running_stats
        for conv in node.all_input_nodes
        if type(once.get(conv)) is nn.Conv2d and len(conv.users) == 1
    ]
