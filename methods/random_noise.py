from bench.images import Crafting, Eps, ImageMethod, Perturb, uniform


class RandomNoise(ImageMethod):
    """Control: noise drawn uniformly in ±eps for every value, which says nothing of the label."""

    name = "random"
    control = True
    eps: Eps = 8 / 255

    def craft(self, crafting: Crafting) -> Perturb:
        return lambda batch: batch.images + uniform(batch.images, self.eps, batch.generator)
