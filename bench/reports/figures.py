"""Figures fit for a paper: one style, a colour-blind palette, PDF and PNG."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.store import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

# Fonts are embedded as TrueType, which venues ask for, and a `$` in a name is not mathematics.
STYLE = {"pdf.fonttype": 42, "text.parse_math": False, "axes.titlesize": 10}
CONTROL_COLOURS = {"clean": "0.15", "random": "0.6"}


def save_figure(draw: Callable[[Figure], None], stem: Path) -> None:
    import matplotlib
    import seaborn as sns
    from matplotlib import ticker
    from matplotlib.figure import Figure

    with matplotlib.rc_context(sns.axes_style("whitegrid") | sns.plotting_context("paper", 1.1) | STYLE):
        figure = Figure((5.5, 3.4), layout="constrained")
        draw(figure)
        # The usual labels of a logarithmic axis are written as mathematics, which is off.
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if axis.get_scale() == "log"):
            low, high = sorted(axis.get_view_interval())
            axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(ticker.NullFormatter())
        for kind, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
            with replacing(stem.with_suffix(f".{kind}")) as file:
                figure.savefig(file, format=kind, dpi=200, metadata=metadata)


def panels(figure: Figure, columns: int, rows: int = 1, *, width: float = 3.3, height: float = 3.0) -> list[Axes]:
    """Axes in reading order, each of about this size in inches, with room for a legend."""
    figure.set_size_inches(columns * width + 1.4, rows * height)
    return list(figure.subplots(rows, columns, squeeze=False).flat)


def palette(methods: Iterable[str]) -> dict[str, Any]:
    """A colour for each method. The controls are always black and grey."""
    import seaborn as sns

    colours = itertools.cycle(colour for colour in sns.color_palette("colorblind") if len(set(colour)) > 1)
    return {name: CONTROL_COLOURS.get(name) or next(colours) for name in dict.fromkeys(methods)}


def lines(axes: Axes, frame: DataFrame, x: str, y: str, *, style: str = "method", **labels: Any) -> None:
    """A line for each method, with a band of one deviation over the seeds."""
    import seaborn as sns

    colours, few = palette(frame.method), frame[x].nunique() <= 20
    sns.lineplot(frame, x=x, y=y, hue="method", style=style, palette=colours, markers=few, errorbar="sd", ax=axes)
    axes.set(**labels)


def bars(axes: Axes, frame: DataFrame, x: str, y: str, **labels: Any) -> None:
    """Bars coloured by method, with one deviation over the seeds."""
    import seaborn as sns

    sns.barplot(frame, x=x, y=y, hue="method", palette=palette(frame.method), saturation=1, errorbar="sd", ax=axes)
    axes.set(**labels)


def one_legend(figure: Figure) -> None:
    """Merge the panels' legends into one beside them."""
    entries: dict[str, Any] = {}
    for axes in reversed(figure.axes):
        if legend := axes.get_legend():
            entries |= {
                t.get_text(): handle for t, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
            }
            legend.remove()
    figure.legend(list(entries.values()), list(entries), loc="outside right upper", frameon=False)
