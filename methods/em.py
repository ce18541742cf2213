from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from bench.images import Batch, Budget, Crafting, Eps, Frozen, ImageMethod, ImageSet, Perturb, Recipe, descend
from bench.images.noise import SampleNoise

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
        noise: Tensor | SampleNoise = (
            torch.zeros(train.num_classes, *train.shape, device=crafting.device)
            if by_class
            else SampleNoise(train, self.eps, crafting.device)
        )

        def perturb(batch: Batch) -> Tensor:
            return batch.images + noise[batch.labels if by_class else batch.index]

        recipe = Recipe(
            steps=self.max_rounds * self.train_steps,
            batch=self.batch,
            weight_decay=self.weight_decay,
            schedule="steps",
            clip=5,
            reshuffle=by_class,
        )
        training = crafting.fit_surrogate(recipe, {"noise": noise if isinstance(noise, Tensor) else noise.parts})
        error = None
        for step in training.steps([lambda batch: batch.but(images=perturb(batch))]):
            if step % self.train_steps == 0:
                network = training.learner.frozen()
                if isinstance(noise, Tensor):
                    error = self.sweep_classes(network, noise, crafting)
                else:
                    error = self.sweep_samples(network, noise, crafting)
                if error <= self.stop_error:
                    break
        else:
            crafting.job.note(f"hit its cap of {self.max_rounds} rounds with the error still above stop_error.")
        crafting.job.details.update(rounds=training.step // self.train_steps, error=error)
        return perturb

    def sweep_samples(self, network: Frozen, noise: SampleNoise, crafting: Crafting) -> float:
        """Improve every image's noise in place, and return the share that the network then gets wrong."""
        wrong = torch.zeros((), device=crafting.device)
        for span in crafting.job.track(crafting.train.spans(crafting.scale), "noise"):
            images, labels = crafting.train.load(span, crafting.device)
            noise[span] = delta = self._improve(network, images, labels, noise[span], self.steps)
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
            delta = self._improve(network, images, labels, noise[labels], 1)
            present, member, counts = labels.unique(return_inverse=True, return_counts=True)
            sums = torch.zeros_like(noise[present]).index_add_(0, member, delta)
            noise[present] = sums / counts.view(-1, 1, 1, 1)
        chunks = subset.chunks(crafting.device)
        return sum(int((network(x + noise[y]).argmax(1) != y).sum()) for x, y in chunks) / len(subset)

    def _improve(self, network: Frozen, images: Tensor, labels: Tensor, noise: Tensor, steps: int) -> Tensor:
        def gradient(delta: Tensor) -> Tensor:
            return network.gradient(images + delta, labels)

        return descend(gradient, noise, Budget("linf", self.eps), step=self.eps / 10, steps=steps, origin=images)
