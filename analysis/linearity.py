from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import torch
from pydantic import Field, PositiveInt
from safetensors.torch import load_file
from torch import Tensor, nn

from bench.grid import Cell, Grid
from bench.images import Frozen, ImageData, ImageSet, descend
from bench.images.analysis import MATCHED_NOTE, ImageAnalysis, Trained, open_victim
from bench.images.budget import UNBOUNDED
from bench.images.defended import open_poison
from bench.images.victim import image_parts
from bench.job import Job
from bench.reports.figures import lines, one_legend, panels
from bench.study import Probe, Rows, Summary
from bench.tasks import Poison

from . import _affine as affine
from ._noise import probe_accuracy
from ._ratios import Ratios

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Images for the local error, which costs several passes each.
LOCAL_IMAGES = 512


def fgsm(network: Frozen, images: Tensor, labels: Tensor, levels: tuple[int, ...]) -> Iterator[Tensor]:
    """The perturbation of one FGSM step of each size."""
    slope, zero = network.gradient(images, labels), torch.zeros_like(images)
    for level in levels:
        yield descend(lambda _: slope.clone(), zero, UNBOUNDED, step=-level / 255, steps=1, origin=images)


def local_error(network: nn.Module, images: Tensor, delta: Tensor) -> Tensor:
    """‖f(x + d) − f(x) − J·d‖ / ‖J·d‖ for each image; NaN where J·d is 0."""
    with warnings.catch_warnings():
        # PyTorch warns of its own use of TorchScript.
        warnings.filterwarnings("ignore", ".*torch.jit.script")
        logits, change, *_ = torch.func.jvp(network, (images,), (delta,))
    size = change.norm(dim=1)
    return torch.where(size > 0, (network(images + delta) - logits - change).norm(dim=1) / size, torch.nan)


class Linearity(ImageAnalysis):
    """Does the poison make a network more linear? The PIL paper's FGSM proxy, and direct measures beside it.

    For each ratio a victim trains on a mix of protected and clean images, and a control on the clean part.
    The paper reads a larger drop under FGSM as more linear (its section 5, Tables 7 and 8).
    """

    name = "linearity"
    ratios: Ratios = (0.5, 0.9)
    levels: Annotated[tuple[Annotated[int, Field(ge=1, le=255)], ...], Field(min_length=1)] = (1, 2, 4, 8)
    images: PositiveInt = 10_000

    def probes(self, cell: Cell, grid: Grid) -> Iterator[Probe]:
        data, _, _ = image_parts(cell.victim)
        design = [] if affine.obstacle(data.train) else [affine.Design("fit the affine design", 0, data)]

        def probe(subject: Trained, **names: object) -> Probe:
            return self.probe(self.attack, subject, subject, *design, **names)

        if cell.method.label == "clean":
            yield probe(cell.victim, ratio=0.0, victim="trained")
            return
        for ratio in self.ratios:
            mixed, control = (self.with_defense(cell, grid, "partial", ratio=ratio, control=c) for c in (False, True))
            yield probe(mixed.victim, ratio=ratio, victim="trained")
            yield probe(control.victim, ratio=ratio, victim="control")
            if grid.controls and not cell.method.plugin.control:
                yield probe(self.matched(cell, mixed.victim, grid), ratio=ratio, victim="matched")
        yield from (probe(victim, ratio=1.0, **names) for victim, names in self.victims(cell, grid))
        yield self.probe(self.separate, cell.poison)

    def passes(self, function: str, data: ImageData) -> float:
        fitting = 0 if affine.obstacle(data.train) else len(data.train)
        return (1 + len(self.levels) / 2) * min(self.images, len(data.test)) + fitting / 2

    def attack(self, victim: Trained, job: Job) -> Rows:
        network, data = open_victim(victim, job)
        frozen, test = Frozen(network, half=False), data.test.sample(self.images, job.seed)
        levels = (0, *sorted(set(self.levels)))
        correct = torch.zeros(len(levels), device=job.device)
        for images, labels in test.chunks(job.device):
            attacked = (images + delta for delta in fgsm(frozen, images, labels, levels))
            correct += torch.stack([(frozen(x).argmax(1) == labels).sum() for x in attacked])
        local = test.sample(LOCAL_IMAGES, job.seed)
        errors = [None, *self._median_errors(network, frozen, local, levels[1:])]
        share, obstacle = None, affine.obstacle(data.train)
        if not obstacle:
            design = load_file(job.inputs[1].folder / affine.FILE)
            share = affine.affine_share(frozen, design, affine.fitting_set(data.train), test, job.device)
        common = {"affine_share": share, "obstacle": obstacle, "images": len(test), "local_images": len(local)}
        return [
            {"level": level, "accuracy": 100 * count / len(test), "error": error} | common
            for level, count, error in zip(levels, correct.tolist(), errors, strict=True)
        ]

    def separate(self, poison: Poison, job: Job) -> Rows:
        clean = poison.data.train
        pair = (images.sample(self.images, job.seed) for images in (clean, open_poison(clean, job.inputs[0])))
        clean, poisoned = pair
        return [{"probe_accuracy": probe_accuracy(clean, poisoned, job), "images": len(clean)}]

    def summarise(self, rows: DataFrame) -> list[Summary]:
        attacks, first = _with_drops(rows), rows[rows.part == "attack"].iloc[0]
        paired = dict.fromkeys(["accuracy", "drop", "control", "control_drop", "extra_drop", "extra_relative"], 1)
        paired |= {"over_matched": 1} if (attacks.victim == "matched").any() else {}
        fgsm_notes = [
            f"Accuracy (%) on {first.images:,.0f} test images under FGSM; a level is 1/255.",
            "extra drop is the paper's proxy: the drop, minus that of the control on the clean part alone.",
            "extra relative takes each drop as a percentage of its starting accuracy, which removes the head start.",
            "over matched is the drop minus that of the matched victim." * ("over_matched" in paired),
        ]
        direct_notes = [
            f"error: the median of ‖f(x+d) − f(x) − J·d‖ / ‖J·d‖ along FGSM, on {first.local_images:,.0f} test images.",
            f"The affine share is left out: {first.obstacle}."
            if isinstance(first.obstacle, str)
            else "affine share: the part of the logits' variance on test images that an affine map explains.",
            "A linear model has error 0 and share 1.",
            MATCHED_NOTE * ("over_matched" in paired),
        ]
        keys, errors = ["method", "ratio", "victim"], sorted({min(self.levels), max(self.levels)})
        direct = attacks[attacks.level == 0].set_index([*keys, "seed"])
        for level in errors:
            direct[f"error_at_{level}"] = attacks[attacks.level == level].set_index([*keys, "seed"]).error
        measures = {"accuracy": 1, **{f"error_at_{level}": 3 for level in errors}, "affine_share": 3}
        summaries = [
            Summary("direct", "Direct measures", direct.reset_index(), keys, measures, list(filter(None, direct_notes)))
        ]
        if len(probes := rows[rows.part == "separate"]):
            note = f"Held-out accuracy (%), on a sample of {probes.images.iloc[0]:,.0f} perturbations."
            index, notes = ["method", "ratio", "level"], list(filter(None, fgsm_notes))
            summaries.insert(0, Summary("fgsm", "FGSM proxy", _paired(attacks), index, paired, notes))
            summaries.append(
                Summary("probe", "Linear probe on the noise", probes, ["method"], {"probe_accuracy": 1}, [note])
            )
        return summaries

    def draw(self, rows: DataFrame, figure: Figure) -> None:
        attacks = _with_drops(rows)
        shares = attacks[(attacks.level == 0) & attacks.affine_share.notna() & (attacks.victim != "control")]
        proxy, local, *rest = panels(figure, 3 if len(shares) else 2)
        paired = _paired(attacks).assign(protected=lambda frame: frame.ratio.map("{:.0%} protected".format))
        if len(paired):
            lines(proxy, paired, "level", "extra_drop", style="protected", title="The paper's proxy")
        proxy.set(xlabel="FGSM step (levels of 255)", ylabel="Extra drop (points)")
        whole = attacks[attacks.ratio.isin([0, 1]) & (attacks.level > 0)]
        lines(local, whole, "level", "error", style="victim", title="Local error, all protected (0 is linear)")
        local.set(xlabel="FGSM step (levels of 255)", ylabel="Median relative error")
        for axes in rest:
            lines(axes, shares, "ratio", "affine_share", style="victim", title="Affine share (1 is linear)")
            axes.set(xlabel="Protected share of the training set", ylabel="Share of the logits' variance")
        one_legend(figure)

    @staticmethod
    def _median_errors(
        network: nn.Module, frozen: Frozen, images: ImageSet, levels: tuple[int, ...]
    ) -> list[float | None]:
        errors = [
            torch.stack([local_error(network, x, delta) for delta in fgsm(frozen, x, labels, levels)])
            for x, labels in images.chunks(frozen.device)
        ]
        return [None if median.isnan() else float(median) for median in torch.cat(errors, 1).nanmedian(1).values]


def _with_drops(rows: DataFrame) -> DataFrame:
    attacks = rows[rows.part == "attack"].astype({"level": int, "error": float, "affine_share": float})
    start = attacks.groupby(["method", "seed", "ratio", "victim"]).accuracy.transform("first")
    return attacks.assign(drop=start - attacks.accuracy, relative=100 * (1 - attacks.accuracy / start.where(start > 0)))


def _paired(attacks: DataFrame) -> DataFrame:
    """Each mixed victim beside its controls, seed by seed."""
    mixes = attacks[attacks.ratio.between(0, 1, inclusive="neither")].set_index(["method", "seed", "ratio", "level"])
    mixed, control, matched = (mixes[mixes.victim == name] for name in ("trained", "control", "matched"))
    return mixed.assign(
        control=control.accuracy,
        control_drop=control["drop"],
        extra_drop=mixed["drop"] - control["drop"],
        extra_relative=mixed.relative - control.relative,
        over_matched=mixed["drop"] - matched["drop"].reindex(mixed.index),
    ).reset_index()
