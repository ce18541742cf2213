"""The picture of a poison: clean images, their noise scaled to be seen, and the result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bench.images.data import ImageSet
from bench.reports.figures import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def examples(clean: ImageSet, poisoned: ImageSet, count: int = 8) -> np.ndarray:
    """The first image of so many classes, before and after: 2 x N x H x W x C."""
    index = np.unique(clean.labels, return_index=True)[1][:count]
    return np.stack([clean.images[index], poisoned.images[index]])


def draw_examples(figure: Figure, methods: Mapping[str, np.ndarray]) -> None:
    strips: list[tuple[str, np.ndarray]] = []
    for method, pair in methods.items():
        clean, poisoned = pair / 255
        delta = poisoned - clean
        scaled = 0.5 + delta / (2 * np.abs(delta).max((1, 2, 3), keepdims=True).clip(min=1e-9))
        strips += [("clean", clean)] * (not strips) + [(f"{method}\nnoise, scaled", scaled), (method, poisoned)]
    draw_strips(figure, strips)


def draw_strips(figure: Figure, strips: list[tuple[str, np.ndarray]]) -> None:
    """A labelled row of images for each strip, which is N x H x W x C in [0, 1]."""
    count, height, width, channels = strips[0][1].shape
    spaces = panels(figure, 1, len(strips), width=0.7 * count, height=0.72 * height / width + 0.05)
    for axes, (label, images) in zip(spaces, strips, strict=True):
        gapped = np.pad(images, ((0, 0), (0, 0), (0, max(1, width // 16)), (0, 0)), constant_values=1)
        strip = np.hstack(list(gapped))
        axes.imshow(strip if channels == 3 else strip.mean(2), cmap="gray", vmin=0, vmax=1, interpolation="none")
        axes.set_axis_off()
        axes.text(-0.02, 0.5, label, transform=axes.transAxes, ha="right", va="center")
