from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from bench.images import Batch, Crafting, Eps, Frozen, ImageMethod, ImageSet, Perturb, Recipe, descend

# Sample-wise noise is kept in 8 bits, in this many parts of eps: steps of a tenth or a fifth are exact.
PARTS = 120
CLASS_WISE_SHARE = 0.2


class Em(ImageMethod):
    """Error-minimising noise (Huang et al. 2021): noise that leaves a model nothing to learn.

    A surrogate takes a few training steps on the noisy images, then the noise takes sign steps that lower
    the surrogate's loss, and so on until the surrogate's error on the noisy images is below `stop_error`.

    Unlike the authors' code: negative noise is kept, the result is rounded, the set is shuffled once,
    rounds are capped, and the budget is 8/255 at any image size.
    """

    name = "em"
    eps: Eps = 8 / 255
    mode: Literal["sample", "class"] = "sample"
    surrogate: str = "resnet18"
    # Of the noise, each round; a step is a tenth of eps. Class-wise noise takes one step a batch instead.
    steps: PositiveInt = 20
    # Of the surrogate, each round.
    train_steps: PositiveInt = 10
    batch: Annotated[int, Field(ge=2)] = 512
    weight_decay: NonNegativeFloat = 5e-4
    stop_error: Annotated[float, Field(ge=0, lt=1)] = 0.01
    max_rounds: PositiveInt = 50

    @classmethod
    def published(cls, train: ImageSet) -> dict[str, Any]:
        if train.large:
            return {"train_steps": 100, "batch": 32, "weight_decay": 5e-5, "stop_error": 0.1}
        return {"train_steps": 20, "weight_decay": 5e-5} if train.num_classes >= 100 else {}

    def passes(self, train: ImageSet) -> float:
        noise = self.steps * len(train) if self.mode == "sample" else CLASS_WISE_SHARE * len(train)
        # Ten rounds is what the authors' own run took.
        return min(self.max_rounds, 10) * (noise + 2 * self.train_steps * self.batch)

    def craft(self, crafting: Crafting) -> Perturb:
        train, by_class = crafting.train, self.mode == "class"
        channels, height, width = train.shape
        rows, dtype = (train.num_classes, torch.float32) if by_class else (len(train), torch.int8)
        noise = torch.zeros(rows, height, width, channels, dtype=dtype, device=crafting.device).permute(
            0, 3, 1, 2
        )
        error = torch.ones(())

        def perturb(batch: Batch) -> Tensor:
            return batch.images + noise[batch.labels if by_class else batch.index] * (self.eps / PARTS)

        recipe = Recipe(
            steps=self.max_rounds * self.train_steps,
            batch=self.batch,
            weight_decay=self.weight_decay,
            schedule="steps",
            clip=5,
            reshuffle=by_class,
        )
        training = crafting.fit_surrogate(recipe, {"noise": noise, "error": error})
        for step in training.steps([lambda batch: batch.but(images=perturb(batch))]):
            if step % self.train_steps == 0:
                sweep = self.sweep_classes if by_class else self.sweep_samples
                error.fill_(sweep(training.learner.frozen(), noise, crafting))
                if error <= self.stop_error:
                    return perturb
        crafting.job.note(
            f"stopped at its cap of {self.max_rounds} rounds with a training error of {error:.1%}, "
            f"above {self.stop_error:.1%}."
        )
        return perturb

    def sweep_samples(self, network: Frozen, noise: Tensor, crafting: Crafting) -> float:
        """Improve every image's noise in place, and return the share that the network then gets wrong."""
        wrong = torch.zeros((), device=crafting.device)
        for span in crafting.job.track(crafting.train.spans(crafting.scale), "noise"):
            images, labels = crafting.train.load(span, crafting.device)
            delta = self._improve(network, images, labels, noise[span], crafting, self.steps)
            noise[span] = (delta * (PARTS / self.eps)).round_()
            wrong += (network(images + delta).argmax(1) != labels).sum()
        return float(wrong) / len(crafting.train)

    def sweep_classes(self, network: Frozen, noise: Tensor, crafting: Crafting) -> float:
        """The same for each class's noise, over a fifth of the set: the mean of its images' steps."""
        job = crafting.job
        _, index = crafting.train.split(CLASS_WISE_SHARE, job.generator("subset").initial_seed())
        order = torch.randperm(len(index), generator=job.generator("subset order", device="cpu"))
        subset = crafting.train.subset(index[order.numpy()]) if len(index) else crafting.train
        for first in range(0, len(subset), self.batch):
            images, labels = subset.load(slice(first, first + self.batch), crafting.device)
            delta = self._improve(network, images, labels, noise[labels], crafting, 1)
            present, member, counts = labels.unique(return_inverse=True, return_counts=True)
            sums = torch.zeros_like(noise[present]).index_add_(0, member, delta)
            noise[present] = sums * (PARTS / self.eps / counts.view(-1, 1, 1, 1))
        wrong = sum(
            int((network(images + noise[labels] * (self.eps / PARTS)).argmax(1) != labels).sum())
            for images, labels in subset.chunks(crafting.device)
        )
        return wrong / len(subset)

    def _improve(
        self, network: Frozen, images: Tensor, labels: Tensor, noise: Tensor, crafting: Crafting, steps: int
    ) -> Tensor:
        return descend(
            lambda delta: network.gradient(images + delta, labels),
            noise * (self.eps / PARTS),
            crafting.budget,
            step=self.eps / 10,
            steps=steps,
            origin=images,
        )
