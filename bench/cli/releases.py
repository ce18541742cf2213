"""`bench protect`, `bench verify` and `bench export`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bench.cli import options as o
from bench.cli.run import run_command

Method = Annotated[str | None, Option(metavar="NAME", help="Such as sp or 'pil[eps=4/255]'. Default: pil.")]


def protect_command(
    source: Annotated[Path, Argument(help="A folder of class folders, an .npz, or a TU graph folder.")],
    dest: Annotated[Path, Argument(help="Where the copy goes. It must be new or empty.")],
    method: Method = None,
    seed: Annotated[int | None, Option(help="Default: a fresh one, kept in the manifest.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME|FILE", help="The method's settings. Default: paper.")] = None,
    image_size: o.ImageSize = None,
    remake: Annotated[Path | None, Option(metavar="MANIFEST", help="Make the copy of this manifest again.")] = None,
    check: Annotated[bool, Option("--check", help="Then train on the files as written, under defenses.")] = False,
    device: o.Device = "auto",
    plugins: o.Plugins = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="The workspace of --check.")] = Path("bench-out"),
    yes: o.Yes = False,
    json: o.Json = False,
) -> None:
    """Write a protected copy of your own labelled data, and a manifest beside it."""
    from bench.progress import Reporter
    from bench.releases import protect

    shared: dict[str, Any] = {"device": device, "plugins": o.plugin_files(plugins), "yes": yes}
    chosen: dict[str, Any] = {"method": method, "seed": seed, "protocol": protocol, "image_size": image_size}
    with o.json_lines(json) as emit:
        done = protect(source, dest, Reporter(), remake=remake, check_out=out if check else None, **chosen, **shared)
        emit(done.row)
    stream = sys.stderr if json else sys.stdout
    print(f"Wrote {dest}: {_measures(done.row)}", file=stream)
    print(f"Keep {done.row['manifest']} to yourself: its seed helps to undo some methods.\n", file=stream)
    print(done.row["advice"], file=stream, flush=True)
    if check:
        run_command(json=json, out=out, **done.check, **shared)


def verify_command(
    source: Annotated[str, Argument(help="The clean data: a folder, an .npz or a dataset's name.")],
    dest: Annotated[Path, Argument(help="The protected copy, or anyone's poison of it.")],
    eps: Annotated[str | None, Option(metavar="BUDGET", help="Such as 8/255. Default: its manifest's.")] = None,
    image_size: o.ImageSize = None,
    plugins: o.Plugins = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="The workspace, for the picture.")] = Path("bench-out"),
    json: o.Json = False,
) -> None:
    """Check that a copy lines up with its source and keeps its budget, and draw it."""
    from bench.releases import verify

    with o.json_lines(json) as emit:
        row = verify(source, dest, eps=eps, image_size=image_size, out=out, plugins=o.plugin_files(plugins))
        emit(row)
    if row["aligned"] and not json:
        print(f"{dest} lines up with {source}: {_measures(row)}")
        if "picture" in row:
            print(f"Picture: {row['picture']}")
    if row["problem"]:
        print(row["problem"], file=sys.stderr)
        raise Exit(1)


def export_command(
    dest: Annotated[Path, Argument(help="An .npz, or else a folder for numbered PNGs. It must be new or empty.")],
    method: Method = None,
    seed: Annotated[int, Option(help="The poison's seed.")] = 0,
    dataset: o.Dataset = None,
    image_size: o.ImageSize = None,
    validation: o.Validation = None,
    protocol: o.Protocol = None,
    craft_protocol: o.CraftProtocol = None,
    device: o.Device = "auto",
    plugins: o.Plugins = None,
    out: o.Out = Path("bench-out"),
    yes: o.Yes = False,
    json: o.Json = False,
) -> None:
    """Write the very poison that a run with the same options evaluated."""
    from bench.api import export

    data: dict[str, Any] = {"dataset": dataset, "image_size": image_size, "validation": validation}
    how: dict[str, Any] = {"protocol": protocol, "craft_protocol": craft_protocol, "device": device, "yes": yes}
    with o.json_lines(json) as emit:
        emit(row := export(dest, method=method, seed=seed, plugins=o.plugin_files(plugins), out=out, **data, **how))
    if not json:
        print(f"Wrote {dest}: {_measures(row)}")


def _measures(row: Mapping[str, Any]) -> str:
    forms = {
        "images": "{:,} images",
        "linf": "largest change {} of 255",
        "l2": "mean L2 {:.3g}",
        "psnr": "PSNR {:.1f} dB",
        "ssim": "SSIM {:.3f}",
        "unchanged": "{:,} unchanged",
    }
    forms = {"change": "{}"} if row.get("change") else forms
    return ", ".join(form.format(row[key]) for key, form in forms.items() if row.get(key)) + "."
