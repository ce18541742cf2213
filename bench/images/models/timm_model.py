from importlib.util import find_spec
from statistics import fmean
from typing import Annotated, Any, Literal

import torch
from pydantic import AfterValidator, Field, PositiveFloat
from torch import nn

from bench.errors import InputError, missing_extra, one_line, unknown
from bench.images import ImageModel, ImageSet, Recipe
from bench.images.models.adapt import Prepare, for_transformers


class Timm(ImageModel):
    """Any model of the timm library, pretrained or not: timm[arch=resnet18.a1_in1k,pretrained=true].

    The architecture is timm's own, with no CIFAR stem. Fine-tuning uses a tenth of the learning rate.
    """

    name = "timm"
    arch: Annotated[str, AfterValidator(lambda arch: arch.lower().removeprefix("timm/"))]
    pretrained: bool = False
    # The side that images are resized to. By default the model's own, if it is pretrained or needs that.
    size: Annotated[int, Field(ge=8, le=2048)] | None = None
    optimizer: Literal["protocol", "adamw"] = "protocol"
    lr: PositiveFloat | None = None

    def check(self, train: ImageSet) -> None:
        if not find_spec("timm"):
            raise missing_extra("A timm model", "timm")
        import timm

        if not timm.is_model(self.arch):
            raise unknown("timm model", self.arch, timm.list_models())
        # Built now, so that a failed download or an impossible size is reported before any training.
        try:
            with torch.random.fork_rng([]), torch.no_grad():
                self.build(train).eval()(torch.zeros(1, *train.shape))
        except Exception as error:
            raise InputError(f"Cannot load the timm model {self.arch}: {one_line(error)}") from error

    def engine(self) -> object:
        # Where `arch` has no tag, the weights are those of timm's default, which may change.
        return [super().engine(), self._config()["tag"] if self.pretrained else None]

    def build(self, train: ImageSet) -> nn.Module:
        import timm

        config, channels = self._config(), train.shape[0]
        fixed = config["fixed_input_size"]
        size = (self.size, self.size) if self.size else config["input_size"][1:] if fixed or self.pretrained else None
        options: dict[str, Any] = {"img_size": size} if fixed and self.size else {}
        network = timm.create_model(
            self.arch, self.pretrained, num_classes=train.num_classes, in_chans=channels, **options
        )
        mean, std = (config[key] if len(config[key]) == channels else [fmean(config[key])] for key in ("mean", "std"))
        return nn.Sequential(Prepare(mean, std, None if size == train.shape[1:] else size), network)

    def adapt(self, recipe: Recipe, train: ImageSet) -> Recipe:
        recipe = for_transformers(recipe, train, 1e-3) if self.optimizer == "adamw" else super().adapt(recipe, train)
        return recipe.but(lr=self.lr or recipe.lr / (10 if self.pretrained else 1))

    def _config(self) -> dict[str, Any]:
        from timm.models import PretrainedCfg, get_pretrained_cfg

        return (get_pretrained_cfg(self.arch) or PretrainedCfg()).to_dict()
