"""The figure of how many people respondents know."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from jaxcount.common.privacy import pooled_starts
from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.style import BLUE

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults


def degrees(fit: "FitResults") -> Figure:
    """The distribution of respondents' network sizes, averaged over draws."""
    source = fit.posterior["posterior"]["degree"].to_numpy()
    values = np.log(source[:, :: max(source.shape[1] // 10, 1)].ravel())
    respondents = source.shape[2]
    tail = min(max(fit.survey.fewest_rows / respondents, 0.002), 0.5)
    low, high = np.quantile(values, (tail, 1 - tail)) + (-0.1, 0.1)
    counts, edges = np.histogram(np.clip(values, low, high), 40, (low, high))
    starts = pooled_starts(counts * respondents / len(values), fit.survey.fewest_rows)
    widths = np.diff(starts, append=len(counts))
    counts = np.add.reduceat(counts, starts) / widths
    edges = np.append(edges[starts], high)
    figure, axes = canvas.single(3, Margins(0.8, 0.55, 0.3, 0.15))
    axes.stairs(100 * counts / len(values), np.exp(edges), fill=True, color=BLUE)
    canvas.logarithmic(axes, "x", np.exp(edges))
    axes.set_xlabel("Relative degree" if fit.facts["relative_degrees"] else "People known")
    axes.set_ylabel("Respondents (% per bin)")
    return figure
