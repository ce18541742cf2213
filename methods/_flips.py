"""MUGEN's budgeted search over categorical features."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.graphs import Graphs
from bench.graphs.release import changed_nodes


def scramble(clean: Graphs, counts: Tensor, generator: torch.Generator) -> Tensor:
    """The features with so many random nodes of each graph moved to another category."""
    # Each graph's nodes in a random order, those that may change first.
    draws = torch.rand(len(clean.x), generator=generator, dtype=torch.float64) + ~clean.editable
    order, sizes = (2 * clean.member + draws).argsort(), clean.member.bincount()
    owners = clean.member[order]
    early = torch.arange(len(order)) - (sizes.cumsum(0) - sizes)[owners] < counts[owners]
    chosen, categories, kinds = order[early & clean.editable[order]], clean.x.argmax(1), clean.x.shape[1]
    categories[chosen] += torch.randint(1, max(2, kinds), chosen.shape, generator=generator)
    return F.one_hot(categories % kinds, kinds).float()


def improve(loss: Callable[[Tensor], Tensor], clean: Graphs, x: Tensor, budgets: Tensor, candidates: int) -> Tensor:
    """One round: plan a move for each graph from the gradient, and keep the plan or one move only if `loss` falls."""
    before = loss(probe := x.clone().requires_grad_())
    (slope,) = torch.autograd.grad(before, probe)
    now, original = x.argmax(1), clean.x.argmax(1)
    gains = (slope - slope.gather(1, now[:, None])).masked_fill((x > 0) | ~clean.editable[:, None], torch.inf)
    (gain, target), changed = gains.min(1), now != original

    def best(scores: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
        """In each graph, the lowest of these nodes' scores and its node."""
        scores, nodes = scores.masked_fill(~among, torch.inf), torch.arange(len(x), device=x.device)
        lowest = scores.new_full([clean.count], torch.inf).scatter_reduce(0, clean.member, scores, "amin")
        ties = nodes.masked_fill(scores != lowest[clean.member], len(x) - 1)
        return lowest, nodes.new_full([clean.count], len(x) - 1).scatter_reduce(0, clean.member, ties, "amin")

    # Changing a changed node again costs nothing. A swap restores one node and changes another.
    single, mover = best(gain, changed | (changed_nodes(clean, x) < budgets)[clean.member])
    undo, restored = best(gains.gather(1, original[:, None])[:, 0], changed)
    redo, fresh = best(gain, ~changed)
    swap = undo + redo < single
    scores, mover = torch.minimum(single, undo + redo), torch.where(swap, fresh, mover)
    plan = scores.argsort(stable=True)[: int((scores < 0).sum())]

    def after(graphs: Tensor) -> Tensor:
        categories, back = now.clone(), restored[graphs[swap[graphs]]]
        categories[mover[graphs]], categories[back] = target[mover[graphs]], original[back]
        return F.one_hot(categories, x.shape[1]).float()

    options = [after(graphs) for graphs in (plan, *plan[:candidates, None]) if len(graphs)]
    with torch.no_grad():
        losses = torch.stack([before, *map(loss, options)])
    # The first of equal losses wins, so a move is kept only if it is strictly better.
    return [x, *options][int(losses.argmin())]
