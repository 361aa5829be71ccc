"""Figures of how unevenly ties are spread."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.point_names import name_points
from jaxcount.report.figures.style import BLUE, COLOURS, GREY, label

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults


def overdispersion(fits: "FitResults | dict[str, FitResults]") -> Figure:
    """Overdispersion by group, with 95% intervals, for one fit or several by name."""
    named = fits if isinstance(fits, dict) else {"": fits}
    first = next(iter(named.values())).groups
    order = first.overdispersion[first.n_positive > 0].sort_values(ascending=False).index
    figure, axes = canvas.rows_figure(first.label[order], "Overdispersion (variance over mean; 1 is random mixing)")
    for index, (name, fit) in enumerate(named.items()):
        groups = fit.groups.loc[order]
        rows = np.arange(len(order)) + 0.6 * ((index + 0.5) / len(named) - 0.5)
        colour = COLOURS[index % len(COLOURS)]
        axes.hlines(rows, groups.overdispersion_low, groups.overdispersion_high, colour, lw=1.3)
        axes.plot(groups.overdispersion, rows, "o", color=colour, ms=3.5, label=label(name))
    drawn = [fit.groups.loc[order].filter(regex="^overdispersion") for fit in named.values()]
    canvas.logarithmic(axes, "x", drawn)
    if len(named) > 1:
        canvas.legend_above(figure)
    return figure


def overdispersion_change(without: "FitResults", with_covariates: "FitResults") -> Figure:
    """Each group's overdispersion with covariates, against that without."""
    before, after = without.groups.overdispersion, with_covariates.groups.overdispersion
    figure, axes = canvas.single(4.6, Margins(0.8, 0.55, 0.4, 0.2))
    ends = [0.8, 1.2 * max(before.max(), after.max())]
    axes.plot(ends, ends, "--", color=GREY, lw=1)
    axes.plot(before, after, "o", color=BLUE, ms=4)
    spanned = [before, after, after * 1.3]
    canvas.logarithmic(axes, "x", spanned)
    canvas.logarithmic(axes, "y", spanned)
    furthest = np.log(before / after).abs().nlargest(3).index
    name_points(axes, before, after, without.groups.label[furthest])
    axes.set(xlabel="Overdispersion without covariates", ylabel="With covariates")
    return figure
