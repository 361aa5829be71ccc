"""Figures laid out by hand. Matplotlib's own ticks and layout take most of its time, and a report has ten figures."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from rich.cells import cell_len, set_cell_size

from jaxcount.report.terminal import printable

BLUE, PALE, ORANGE, GREY, INK = "#1f5fa8", "#a9c6e8", "#c8551b", "#9aa0a6", "#202124"
WIDTH, FONT, ROW = 8.0, 8.5, 0.19  # inches, points, inches
_LONGEST = 34


def label(text: object, longest: int = _LONGEST) -> str:
    """Users' text, shortened, and never read as mathematics."""
    text = " ".join(printable(str(text)).split())
    return (text if cell_len(text) <= longest else set_cell_size(text, longest - 1).rstrip() + "…").replace("$", r"\$")


def room_for(labels: Iterable[str]) -> float:
    return 0.25 + 0.068 * max(map(cell_len, labels), default=0)


def blank(height: float, width: float = WIDTH) -> Figure:
    return Figure((width, height), facecolor="white")


def panel(figure: Figure, left: float, bottom: float, right: float, top: float) -> Axes:
    """Axes with these margins, in inches."""
    width, height = figure.get_size_inches()
    axes = figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=FONT)
    axes.xaxis.label.set_fontsize(FONT + 0.5)
    axes.yaxis.label.set_fontsize(FONT + 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5))
    return axes


def name_rows(axes: Axes, labels: list[str], size: float = FONT) -> None:
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.yaxis.set_major_locator(NullLocator())
    for row, text in enumerate(labels):
        axes.text(-0.012, row, text, transform=axes.get_yaxis_transform(), ha="right", va="center_baseline", size=size)


def rows_figure(names: Iterable[object], title: str, top: float = 0.4) -> tuple[Figure, Axes]:
    """A row for each name."""
    labels = [label(name) for name in names]
    figure = blank(ROW * max(len(labels), 4) + top + 0.55)
    axes = panel(figure, room_for(labels), 0.55, 0.3, top)
    name_rows(axes, labels)
    axes.grid(axis="x", color="#e8eaed")
    axes.set_axisbelow(True)
    axes.set_xlabel(title)
    return figure, axes


def logarithmic(axes: Axes, which: str, values: Any, show: Any = "{:,.10g}".format) -> None:
    values = np.asarray(values, float).ravel()
    values = values[np.isfinite(values) & (values > 0)]
    low, high = (values.min() / 1.15, values.max() * 1.15) if len(values) else (1, 10)
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(
        LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=7) if high > 4 * low else MaxNLocator(5)
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


def legend_above(axes: Axes, columns: int = 4) -> None:
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        fontsize=FONT,
        borderaxespad=0.2,
        columnspacing=1.2,
    )


def as_svg(figure: Figure) -> str:
    """Text stays text, so the viewer's own fonts draw any script."""
    output = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxcount"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return output.getvalue()
