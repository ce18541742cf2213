"""Everything that knows about pixels. Plugins import what they need from here."""

from bench.images.attack import descend, uniform
from bench.images.augment import crop_flip
from bench.images.batch import Batch, Hook, cross_entropy
from bench.images.budget import Budget, Eps
from bench.images.crafting import Crafting, Perturb
from bench.images.data import ImageData, ImageSet
from bench.images.defense import ImageDefense, Stage
from bench.images.frozen import Frozen
from bench.images.method import ImageMethod
from bench.images.model import ImageModel
from bench.images.surrogate import CleanTraining
from bench.images.training import Training
from bench.protocols import Recipe

__all__ = [
    "Batch",
    "Budget",
    "CleanTraining",
    "Crafting",
    "Eps",
    "Frozen",
    "Hook",
    "ImageData",
    "ImageDefense",
    "ImageMethod",
    "ImageModel",
    "ImageSet",
    "Perturb",
    "Recipe",
    "Stage",
    "Training",
    "crop_flip",
    "cross_entropy",
    "descend",
    "uniform",
]
