"""Figures of what covariates do."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxcount.analysis.effects.contrasts import curved_numbers
from jaxcount.analysis.effects.predictions import QUANTILES, log_rates
from jaxcount.analysis.posterior.tree import pooled, raw_draws
from jaxcount.common.privacy import inner_range
from jaxcount.errors import InputError
from jaxcount.model.layout import evenly_spaced
from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.heat_map import heat_map
from jaxcount.report.figures.style import BLUE, FONT, GREY, PALE, label

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_NETWORK = "(network size)"
_POINTS, _DRAWS, _MOST_CURVES, _ACROSS = 40, 1000, 9, 3
_PANEL_HEIGHT = 1.35  # inches


def effects(fit: "FitResults") -> Figure:
    """The contrasts of `effects`, by group. A dot marks a clear one."""
    table = fit.contrasts[fit.contrasts.in_model & fit.contrasts.contrast.notna()]
    if table.empty:
        raise InputError("This fit has no effects to draw. Add covariates to its model.")
    rows, groups = pd.factorize(table.group)
    columns, compared = pd.factorize(table.compares)
    values = np.full((len(groups), len(compared)), np.nan)
    marks = np.zeros(values.shape, bool)
    values[rows, columns], marks[rows, columns] = np.log(table.contrast), table.clear
    names = [fit.survey.groups.label.get(group, _NETWORK) for group in groups]
    ends = ["¼ as many", "the same", "4 times"]
    return heat_map(values, marks, names, list(compared), np.log(4), ends, "not in the model")


class Curve(NamedTuple):
    covariate: str
    owner: str
    points: np.ndarray
    ratios: np.ndarray  # the estimate and its two limits × points


def curves_of(fit: "FitResults") -> list[Curve]:
    """Against the middle value. Those of the degree come first, and then those of groups by how surely they vary."""
    design, draws, found = fit.problem.design, pooled(raw_draws(fit.posterior["parameters"])), []
    draws = draws.at(evenly_spaced(len(draws.level), _DRAWS))
    owners, shown = [_NETWORK, *fit.groups.label], [True, *fit.survey.known_by_enough]
    for name, rows in curved_numbers(design).items():
        values = design.sources[name]
        points = np.linspace(*inner_range(values.to_numpy(), fit.survey.fewest_rows), _POINTS)
        x = design.encode(pd.DataFrame({name: [values.median(), *points]}))
        places = [row for row in rows if shown[row]]
        rates = log_rates(fit.problem.renormaliser, draws, x)[..., places]
        ratios = np.exp(np.quantile(rates[:, 1:] - rates[:, :1], QUANTILES, axis=0))
        found += [Curve(name, owners[place], points, ratios[..., at]) for at, place in enumerate(places)]
    return sorted(found, key=lambda own: (own.owner != _NETWORK, -max(own.ratios[1].max(), 1 / own.ratios[2].min())))


def curves(fit: "FitResults") -> Figure:
    """How the people known vary with each number that is not linear in the model, in up to nine panels."""
    if not (found := curves_of(fit)):
        raise InputError("This fit has no curve to draw. Add a term such as spline(age, 4) to its model.")
    shown = found[:_MOST_CURVES]
    across = min(len(shown), _ACROSS)
    left_out = len(found) > len(shown)
    margins = Margins(0.75, 0.8 if left_out else 0.55, 0.2, 0.45)
    figure, panels = canvas.grid(len(shown), across, _PANEL_HEIGHT, margins, gaps=(0.65, 0.95))
    for axes, curve in zip(panels, shown, strict=True):
        axes.fill_between(curve.points, *curve.ratios[1:], color=PALE, lw=0)
        axes.axhline(1, color=GREY, lw=0.8, ls="--")
        axes.plot(curve.points, curve.ratios[0], color=BLUE)
        canvas.logarithmic(axes, "y", curve.ratios)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        canvas.set_title(axes, label(curve.owner, wrap=30))
        axes.set_xlabel(label(curve.covariate, 30))
    for axes in panels[::across]:
        axes.set_ylabel("Times as many")
    if left_out:
        figure.supxlabel(f"The {len(shown)} clearest of {len(found)} curves.", size=FONT)
    return figure
