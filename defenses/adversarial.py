from pydantic import PositiveFloat, PositiveInt

from bench.errors import InputError
from bench.images import Batch, Budget, Hook, ImageDefense, ImageSet, Stage, Training
from bench.images.attack import attack
from bench.images.budget import Radius, StepSize
from bench.images.pace import GRADIENT
from bench.records import ADVERSARIAL


class Adversarial(ImageDefense):
    """Adversarial training (Madry et al. 2018): each batch is attacked by PGD before the update.

    The attack is in L∞ with radius `eps`, or in L2 if `l2` is set, and has no random start. Unlike the PIL
    paper's code it runs in evaluation mode on a copy, so it cannot leak into BatchNorm or into the update.
    """

    name = "adversarial"
    stage = Stage.STEP
    eps: Radius = 8 / 255
    l2: PositiveFloat | None = None
    steps: PositiveInt = 7
    step_size: StepSize = 0.25

    def check(self, train: ImageSet) -> None:
        if self.l2 and "eps" in self.model_fields_set:
            raise InputError("adversarial: set eps (L∞) or l2, not both.")
        if not self.eps:
            raise InputError("adversarial: eps=0 is no attack; every run has the undefended column already.")

    def family(self) -> str:
        return ADVERSARIAL

    def extra_passes(self) -> float:
        return GRADIENT * self.steps

    def hooks(self, training: Training) -> dict[int, Hook]:
        budget = Budget("l2", self.l2) if self.l2 else Budget("linf", self.eps)
        step = self.step_size * budget.radius

        def attacked(batch: Batch) -> Batch:
            return batch.but(images=attack(training.learner.frozen(), batch, budget, step=step, steps=self.steps))

        return {self.stage: attacked}
