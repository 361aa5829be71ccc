"""Figures of ratios: between waves, and between each area and the nation."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from jaxcount.analysis.sizes.trust import wanted_rows
from jaxcount.errors import InputError
from jaxcount.report.areas import latest_domains
from jaxcount.report.changes import steps
from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.style import BLUE, GREY, INK, ORANGE, PALE, label

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_MOST_STEPS, _MOST_PANELS, _FURTHEST = 3, 8, 30


def changes(fit: "FitResults") -> Figure:
    """Each group's ratio between successive waves, for the last few of them."""
    if fit.changes is None:
        raise InputError("This fit has no waves. Name their column with survey.wave.")
    table = steps(fit, fit.groups.index).groupby("place").tail(_MOST_STEPS)
    table = table.assign(known=np.append(fit.groups.known_share.notna(), False)[table.place])
    table = table.sort_values("known", kind="stable")
    names, title = table.label, f"Ratio of wave {table.to.iloc[0]} to wave {table['from'].iloc[0]}"
    if table.to.nunique() > 1:
        names = names.map(lambda name: label(name, 26)) + ", " + table["from"] + " to " + table.to
        title = "Ratio to the wave before"
    figure, axes = canvas.rows_figure(names, label(title, 90))
    ends = table[["ratio_low", "ratio_high", "sampling_low", "sampling_high"]].clip(1 / _FURTHEST, _FURTHEST)
    for kind in ("ratio", "sampling"):  # with none reported in the earlier wave, there is no upper limit
        ends[f"{kind}_high"] = ends[f"{kind}_high"].fillna(_FURTHEST).where(ends[f"{kind}_low"].notna())
    rows = np.arange(len(table))
    axes.axvline(1, color=GREY, lw=1)
    if ends.ratio_low.notna().any():
        axes.hlines(rows, ends.ratio_low, ends.ratio_high, PALE, lw=3, label="95% interval")
    axes.hlines(rows, ends.sampling_low, ends.sampling_high, BLUE, lw=5, label="sampling error only")
    axes.plot(table.ratio, rows, "|", color=INK, ms=9, label="estimate")
    if table.known_ratio.notna().any():
        axes.plot(table.known_ratio, rows, "D", color=ORANGE, ms=4, label="known ratio")
    canvas.logarithmic(axes, "x", np.concatenate([ends.to_numpy().ravel(), table.ratio, table.known_ratio, [1]]))
    canvas.legend_above(figure)
    return figure


def areas(fit: "FitResults") -> Figure:
    """Each domain's prevalence over the nation's, in rising order, for the first few hidden groups."""
    if (domains := latest_domains(fit)) is None or "ratio" not in domains or domains.ratio.isna().all():
        raise InputError("This fit compares no domains' sizes. Name their column with estimates.by.")
    compared = fit.groups[fit.groups.group.isin(domains.group[domains.ratio.notna()])]
    groups = compared[wanted_rows(compared)].head(_MOST_PANELS)
    figure, panels = canvas.grid(len(groups), min(len(groups), 2), 1.7, Margins(0.75, 0.35, 0.2, 0.6), (0.7, 0.6))
    for axes, group in zip(panels, groups.itertuples(), strict=True):
        own = domains[(domains.group == group.group) & domains.ratio.notna()].sort_values("ratio")
        places, first = np.arange(len(own)), axes is panels[0]
        measured = own.ratio_high.notna().any()
        low, high = (own[f"ratio_{'' if measured else 'sampling_'}{end}"] for end in ("low", "high"))
        name, size = "95% interval" if measured else "sampling error only", np.clip(150 / len(own), 0.6, 4)
        axes.vlines(places, low, high, PALE, lw=size, label=name if first else "")
        axes.axhline(1, color=GREY, lw=1)
        axes.plot(places, own.ratio, "o", color=BLUE, ms=max(size, 1.5), label="estimate" if first else "")
        canvas.logarithmic(axes, "y", [low, high, own.ratio])
        axes.set(xlim=(-1, len(own)), xticks=[], ylabel="Over the nation")
        axes.set_xlabel(f"Each {label(fit.config.estimates.by)}, from lowest to highest")
        canvas.set_title(axes, label(group.label))
    canvas.legend_above(figure)
    return figure
