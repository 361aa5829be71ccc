"""Figures of which groups are known by the same people."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxcount.analysis.contacts.correlation import map_of_groups
from jaxcount.errors import InputError
from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.heat_map import heat_map
from jaxcount.report.figures.point_names import name_points
from jaxcount.report.figures.style import COLOURS

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_MOST_NAMED = 40
_LEAST_SPAN = 0.8  # so that faint differences are not blown up


def _draws(fit: "FitResults") -> np.ndarray:
    if "correlation" not in fit.posterior["posterior"]:
        raise InputError("This fit has no correlations. Fit again with model.factors: auto.")
    return fit.posterior["posterior"]["correlation"].to_numpy()


def correlation(fit: "FitResults") -> Figure:
    """The matrix of correlations between groups. A dot marks a 95% interval that excludes 0."""
    low, middle, high = np.quantile(_draws(fit), (0.025, 0.5, 0.975), axis=(0, 1))
    enough = fit.survey.known_by_enough
    shown = ~np.eye(len(middle), dtype=bool) & enough & enough[:, None]
    values, marks = np.where(shown, middle, np.nan), (low * high > 0) & shown
    return heat_map(values, marks, fit.groups.label.tolist(), None, 1, ["−1", "0", "1"], "too few positive answers")


def group_map(fit: "FitResults") -> Figure:
    """The groups in a plane, with those that are known by the same people close together."""
    shown, mean = fit.survey.known_by_enough, _draws(fit).mean((0, 1), dtype=float)
    if shown.sum() < 3:
        raise InputError("A map needs three groups that enough respondents report.")
    groups = fit.groups[shown]
    places, share = map_of_groups(mean[np.ix_(shown, shown)])
    x, y = (pd.Series(own, groups.index) for own in places.T)
    figure, axes = canvas.single(6, Margins(0.55, 0.55, 0.25, 0.4))
    known = groups.known_share.notna()
    for chosen, name, style in ((known, "known size", "o"), (~known, "unknown size", "D")):
        if chosen.any():
            axes.plot(x[chosen], y[chosen], style, color=COLOURS[style == "D"], ms=4.5, label=name)
    # One unit both ways, with room at the sides for names.
    frame = axes.get_window_extent()
    unit = max(1.45 * np.ptp(x) / frame.width, 1.2 * np.ptp(y) / frame.height, _LEAST_SPAN / frame.height)
    for limit, own, length in ((axes.set_xlim, x, frame.width), (axes.set_ylim, y, frame.height)):
        limit((own.min() + own.max()) / 2 + unit * length * np.array([-0.5, 0.5]))
    shows = "There is hardly any pattern" if np.isnan(share) else f"The plane shows {share:.0%} of the pattern"
    axes.set_xlabel(f"{shows} in the correlations")
    name_points(axes, x, y, groups.label[np.hypot(x, y).nlargest(_MOST_NAMED).index])
    canvas.legend_above(figure)
    return figure
