"""Each task's metrics, and the record's scores from them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from bench.errors import TaskError
from bench.graphs.batch import Graphs
from bench.graphs.data import GraphShape
from bench.graphs.splits import Split

# The first of each task is the one that a checkpoint is chosen on.
METRICS = {"graph": ("graph_f1", "graph_accuracy"), "node": ("node_accuracy",), "link": ("link_auc", "link_ap")}
CHECK_EVERY = 5
NOTES = [
    f"at best validation: at the epoch, checked every {CHECK_EVERY}, with the best summed clean validation score.",
    "on released: with the released features as the test input, and not the clean ones.",
]
# From graphs to each task's logits.
Predict = Callable[[Graphs], dict[str, Tensor]]


@torch.no_grad()
def measure(predict: Predict, graphs: Graphs) -> dict[str, float]:
    """In percent. Graph F1 is macro-averaged; node accuracy equals micro-averaged F1."""
    from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

    found: dict[str, float] = {}
    for task, logits in predict(graphs).items():
        if not logits.isfinite().all():
            raise TaskError("The model diverged: its outputs are not finite.")
        truth, outputs = graphs.targets[task][1].cpu().numpy(), logits.cpu().numpy()
        if task == "link":
            values = [roc_auc_score(truth, outputs[:, 0]), average_precision_score(truth, outputs[:, 0])]
        else:
            guesses = outputs.argmax(1)
            values = [f1_score(truth, guesses, average="macro")] if task == "graph" else []
            values.append((guesses == truth).mean())
        found |= {name: round(100 * float(value), 3) for name, value in zip(METRICS[task], values, strict=True)}
    return found


class Scorer:
    """Follows a training. `state` goes into its checkpoint."""

    def __init__(self, shape: GraphShape, split: Split, released: Tensor, device: torch.device) -> None:
        assert split.validation and split.test, "An owner's release is never trained on."
        self._shape, self._validation, self._test = shape, split.validation.to(device), split.test.to(device)
        self._released = self._test.but(x=released) if shape.transductive else None
        self._names = [name for task in self._test.targets for name in METRICS[task]]
        # The best validation score, then the test metrics at that epoch.
        self._best = torch.full([1 + len(self._names)], -math.inf, dtype=torch.float64)
        self.state = {"best": self._best}

    def follow(self, epochs: Iterable[int], total: int, predict: Predict) -> dict[str, Any]:
        for epoch in epochs:
            if epoch % CHECK_EVERY == 0 or epoch == total:
                checked = measure(predict, self._validation)
                if (score := sum(checked[METRICS[task][0]] for task in self._shape.tasks)) > self._best[0]:
                    self._best[:] = self._best.new_tensor([score, *measure(predict, self._test).values()])
        metrics, task = measure(predict, self._test), next(iter(self._shape.tasks))
        further = {
            f"{name}_at_best_validation": v for name, v in zip(self._names, self._best[1:].tolist(), strict=True)
        }
        if self._released:
            further |= {f"{name}_on_released": value for name, value in measure(predict, self._released).items()}
        return {
            "accuracy": metrics[f"{task}_accuracy"],
            "chance": round(100 / self._shape.tasks[task], 3),
            "metrics": metrics,
            "further_metrics": further,
            "further_notes": NOTES[: 1 + bool(self._released)],
        }
