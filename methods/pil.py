from collections.abc import Callable
from typing import Annotated, Any, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from bench.images import (
    Batch,
    Crafting,
    Eps,
    ImageMethod,
    ImageSet,
    Perturb,
    Recipe,
    Training,
    descend,
    uniform,
)
from bench.images.budget import StepSize
from bench.images.models.linear import Linear, LinearNetwork, flatten, unflatten
from bench.images.pace import handling
from bench.meter import count_passes
from bench.tasks import Poison


class Pil(ImageMethod):
    """Perturbation-Induced Linearization: noise that a linear classifier reads as the label.

    A linear classifier is fitted to the clean images. Each image's noise is then made to be classified as
    its label on its own, while the image without it is classified as nothing in particular.

    The defaults are those of the authors' code; `layers=1,kl=forward` is the paper's text. Unlike that
    code, the set is shuffled once before fitting, and the result is rounded rather than truncated.
    """

    name = "pil"
    gpu_chunk = 8192
    eps: Eps = 8 / 255
    # The paper's λ: the weight of the label term against the term that hides the image.
    lam: Annotated[float, Field(ge=0, le=1)] = 0.9
    steps: PositiveInt = 30
    step_size: StepSize = 0.1
    # `reverse` is KL(uniform ‖ p), and `forward` KL(p ‖ uniform).
    kl: Literal["reverse", "forward"] = "reverse"
    layers: Literal[1, 2] = 2
    # Of fitting the classifier; 0 leaves it random.
    epochs: NonNegativeInt = 30
    lr: PositiveFloat = 0.003
    weight_decay: NonNegativeFloat = 0
    clip: PositiveFloat | None = None

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        return {"lr": 0.03, "weight_decay": 1e-4, "clip": 1.0} if train.large else {}

    def engine(self) -> object:
        return [super().engine(), self._model().identity]

    def estimate(self, poison: Poison, device: torch.device) -> float:
        train = poison.data.train
        work = (self.epochs + self.steps) * (2 + train.num_classes / 5)
        return super().estimate(poison, device) + work * handling(train, device)

    def craft(self, crafting: Crafting) -> Perturb:
        weights = self._fit(crafting).matrix().to(crafting.device)

        def perturb(batch: Batch) -> Tensor:
            start = uniform(batch.images, self.eps, batch.generator)
            gradient = self.gradient(weights, batch.images, batch.labels)
            step = self.step_size * self.eps
            return batch.images - descend(gradient, start, crafting.budget, step=step, steps=self.steps)

        return perturb

    def gradient(self, weights: Tensor, images: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
        """The gradient in d of λ·CE(W·d, y) + (1 − λ)·KL(W·(x − d)), the paper's equation 5."""
        clean_logits, one_hot = flatten(images) @ weights.T, F.one_hot(labels, len(weights))

        def at(delta: Tensor) -> Tensor:
            count_passes(len(delta), backward=True)
            logits = flatten(delta) @ weights.T
            # p − 1 rounds to 0 at a confident label, so that entry is the negated sum of the others.
            wrong = logits.softmax(1) * (1 - one_hot)
            label_term = wrong - one_hot * wrong.sum(1, keepdim=True)
            log_p = (clean_logits - logits).log_softmax(1)
            p = log_p.exp()
            if self.kl == "reverse":
                hiding_term = p - 1 / len(weights)
            else:
                hiding_term = p * (log_p - (p * log_p).sum(1, keepdim=True))
            return unflatten((self.lam * label_term - (1 - self.lam) * hiding_term) @ weights, images)

        return at

    def _model(self) -> Linear:
        return Linear(layers=self.layers, bias=False)

    def _fit(self, crafting: Crafting) -> LinearNetwork:
        if not self.epochs:
            return cast(LinearNetwork, self._model().build(crafting.train))
        recipe = Recipe(epochs=self.epochs, lr=self.lr, weight_decay=self.weight_decay, clip=self.clip, reshuffle=False)
        training = Training("linear classifier", self._model(), recipe, crafting.train, crafting.job)
        return cast(LinearNetwork, training.run().network)
