"""`protect`, `verify` and `export`, for any kind of data."""

import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.choices import Choice, Resolver, Selection, read_selection
from bench.delivery import Delivery
from bench.devices import choose_device, describe_device
from bench.errors import InputError, Misaligned, TaskError
from bench.execution.scheduler import Scheduler
from bench.execution.worker import Terms
from bench.grid import Grid
from bench.keys import file_digest
from bench.loading import find_dataset
from bench.manifest import find_manifest
from bench.options import Options, read_seeds
from bench.plan import Planner
from bench.progress import Reporter, duration
from bench.protocols import load_protocol
from bench.records import craft_seconds, read_records, slug
from bench.registry import Registry
from bench.reports.figures import save_figure
from bench.runner import confirm
from bench.source import Comparison
from bench.specs import Spec
from bench.store import Artifact, Workspace, read_json
from bench.tasks import Poison


@dataclass(frozen=True)
class Protected:
    row: dict[str, Any]
    # The options of the run that measures it.
    check: dict[str, Any]


def protect(
    source: Path,
    dest: Path,
    reporter: Reporter,
    *,
    method: Selection | None = None,
    seed: int | None = None,
    protocol: str | Path | None = None,
    image_size: int | None = None,
    remake: Path | None = None,
    check_out: str | Path | None = None,
    device: str = "auto",
    plugins: Any = (),
    yes: bool = False,
) -> Protected:
    source, registry, hardware = source.expanduser(), Registry(plugins), choose_device(device)
    delivery, earlier = Delivery(dest, source), None
    if check_out:
        _outside(Workspace(check_out), source, dest)
    if remake:
        if not (earlier := read_json(remake)) or "resolved" not in earlier:
            raise InputError(f"{remake} is not the manifest of a copy that `bench protect` made.")
        if any(option is not None for option in (method, seed, protocol, image_size)):
            raise InputError("--remake takes the method, seed, protocol and size from its manifest; leave them out.")
        method, seed, image_size = (earlier[key] for key in ("resolved", "seed", "image_size"))
    # Fresh, because whoever knows the seed can undo some methods.
    (seed,) = read_seeds(delivery.begun().get("seed", secrets.randbits(59)) if seed is None else seed)
    if method is not None:
        read_selection(registry, "method", method)
    origin = find_dataset(registry, source, size=image_size).source()
    grid = Grid(Resolver(registry, origin.data, load_protocol(protocol or origin.data.protocol)))
    choice = _one_method(grid, method or origin.data.default_method)
    poison = grid.poison(choice, seed)
    # Without the seed, which should not reach a log.
    poison.label = f"craft {choice.typed}"
    origin.check(poison, delivery.dest)
    if earlier and earlier["fingerprint"] != origin.data.fingerprint:
        raise InputError(f"{source} is not the data that {remake} was made from.")
    reporter.say(" ".join([f"{origin.data.name}: {origin.describe()}.", *origin.notes]))
    scheduler = _plan(poison, delivery.workspace, hardware, reporter, yes=yes)

    with delivery.attempt({"seed": seed}) as copy:
        artifact = _craft(scheduler, poison, reporter)
        origin.write(poison, artifact, copy, reporter)
        comparison = origin.compare(copy, artifact.meta["budget"])
        if comparison.problem:
            raise TaskError(f"The copy fails its check, and was not put in place: {comparison.problem}")
        about = _manifest(source.resolve(), choice, poison, artifact) | {"seed": seed, "image_size": image_size}
        delivery.finish(copy, about | {"measures": comparison.measures})
    if earlier and earlier["sha256"] != file_digest(delivery.dest):
        reporter.say(f"Its bytes differ from those of the first copy, which was made on {earlier['hardware']}.")
    seconds = craft_seconds(artifact.meta)
    row = {"dest": str(dest), "manifest": str(delivery.manifest), "method": choice.typed, "craft_seconds": seconds}
    check: dict[str, Any] = {"dataset": str(source), "methods": str(Spec("file", {"path": dest, "name": "protected"}))}
    check |= {"defenses": origin.defenses, "protocol": origin.check_protocols[hardware.type != "cpu"]}
    options = {key: value for key, value in (check | {"image_size": image_size}).items() if value}
    words = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", str(value))]
    advice = f"{origin.warning}\nTo measure it on your data:\n  {shlex.join(['bench', 'run', *words])}"
    return Protected(row | comparison.measures | {"advice": advice}, options)


def verify(
    source: str | Path,
    dest: Path,
    *,
    eps: float | str | None = None,
    image_size: int | None = None,
    out: str | Path = "bench-out",
    plugins: Any = (),
) -> dict[str, Any]:
    """The copy is held to `eps`, or else to the budget in its manifest if that is beside it."""
    dest, workspace = dest.expanduser(), Workspace(out)
    manifest = find_manifest(dest) or {}
    if not dest.exists():
        raise InputError(f"No such file or folder: {dest}")
    origin = find_dataset(Registry(plugins), source, size=image_size or manifest.get("image_size")).source()
    _outside(workspace, Path(source), dest)
    try:
        comparison = origin.compare(dest, manifest.get("budget") if eps is None else origin.read_budget(eps))
    except Misaligned as error:
        comparison = Comparison(dict.fromkeys(("linf", "psnr", "ssim")), str(error))
    row = {"aligned": comparison.measures["linf"] is not None, **comparison.measures, "problem": comparison.problem}
    if comparison.draw:
        save_figure(comparison.draw, stem := workspace.root / "verified" / slug(dest.resolve().name).replace(".", "-"))
        row["picture"] = f"{stem}.png"
    return row


def export(dest: Path, options: Options, reporter: Reporter) -> dict[str, Any]:
    """The stored poison. One that is not stored is crafted, and must then be the one that the records name."""
    planner, hardware, workspace = Planner(options), choose_device(options.device), Workspace(options.out)
    (asked,) = planner.grids
    named = Path(asked.dataset).expanduser() if isinstance(asked.dataset, str | Path) else None
    delivery, grid = Delivery(dest, named), planner.grid(0)
    choice, (seed,) = _one_method(grid, asked.methods or grid.data.default_method), read_seeds(asked.seeds)
    poison = grid.poison(choice, seed)
    artifact = _craft(_plan(poison, workspace, hardware, reporter, yes=options.yes), poison, reporter)
    evaluated = [
        p["files"] for record in read_records(workspace) if (p := record.get("poison")) and p["key"] == poison.key
    ]
    if evaluated and artifact.meta["files"] not in evaluated:
        raise TaskError(
            "The poison that was evaluated is gone, and this machine crafts other bytes: rerun with --force."
        )
    if not evaluated:
        reporter.say(f"No run in {workspace.root} has evaluated this poison yet.")
    with delivery.attempt({}) as copy:
        grid.data.as_source().write(poison, artifact, copy, reporter)
        source = named.resolve() if named and named.exists() else asked.dataset if named else grid.data.name
        delivery.finish(copy, _manifest(source, choice, poison, artifact) | {"seed": seed})
    measures = {key: artifact.meta.get(key) for key in ("linf", "l2", "psnr", "ssim", "change") if key in artifact.meta}
    return {"dest": str(dest), "manifest": str(delivery.manifest), "method": choice.typed} | measures


def _outside(workspace: Workspace, *folders: Path) -> None:
    for folder in folders:
        if workspace.root.resolve().is_relative_to(folder.expanduser().resolve()):
            raise InputError(f"The workspace {workspace.root} would lie inside {folder}; give --out another place.")


def _one_method(grid: Grid, method: Selection) -> Choice:
    choices = grid.choose("method", read_selection(grid.resolver.registry, "method", method))
    if len(choices) != 1:
        raise InputError("; ".join(grid.skipped) + "." if not choices and grid.skipped else "Name exactly one method.")
    if choices[0].label == "clean":
        raise InputError("clean is the data as it is, and protects nothing.")
    return choices[0]


def _plan(poison: Poison, workspace: Workspace, device: torch.device, reporter: Reporter, *, yes: bool) -> Scheduler:
    scheduler = Scheduler([poison], Terms(workspace), device)
    if scheduler.pending:
        reporter.say(f"Estimated time: {duration(sum(scheduler.estimates.values()))} on {describe_device(device)}.")
    confirm(sum(scheduler.estimates.values()), device, yes=yes)
    return scheduler


def _craft(scheduler: Scheduler, poison: Poison, reporter: Reporter) -> Artifact:
    for task in scheduler.run(reporter):
        if task.key in scheduler.errors:
            raise TaskError(f"Failed to {scheduler.errors[task.key]}")
    return scheduler.artifacts[poison.key]


def _manifest(source: object, choice: Choice, poison: Poison, artifact: Artifact) -> dict[str, Any]:
    parameters = poison.method.model_dump(mode="json")
    return {
        "source": str(source),
        "fingerprint": poison.data.fingerprint,
        "method": choice.typed,
        "parameters": parameters,
        # With every parameter, so that it means the same under any protocol and in later releases.
        "resolved": str(Spec(poison.method.name.lower(), {k: v for k, v in parameters.items() if v != []})),
        **{key: artifact.meta[key] for key in ("budget", "hardware", "versions")},
    }
