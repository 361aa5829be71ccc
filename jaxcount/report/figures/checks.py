"""Figures of the checks and of the sampler."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator

from jaxcount.analysis.checks.table_checks import TableChecks
from jaxcount.analysis.effects.withholding import WITHHELD, shareable_names
from jaxcount.analysis.posterior.tree import labels_of
from jaxcount.common.privacy import pooled_starts
from jaxcount.errors import InputError
from jaxcount.report.figures import canvas
from jaxcount.report.figures.canvas import Margins
from jaxcount.report.figures.heat_map import heat_map
from jaxcount.report.figures.style import BLUE, COLOURS, FONT, GREY, INK, ORANGE, PALE, ROW, TITLE_FONT, label, room_for

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_ACROSS, _MOST_CHAINS, _RANK_BINS = 4, 4, 15
_STATISTICS = {
    "share_0": "Share of 0s",
    "share_1": "Share of 1s",
    "spread": "Spread",
    "largest": "Five largest",
    "heaping": "Heaping",
}


def residual_correlation(fit: "FitResults") -> Figure:
    """Correlations between groups that the model does not explain. A dot marks those that are flagged."""
    checks, names = fit.check_results, fit.groups.label.tolist()
    tables = checks.tables
    # A pair's products are summed over those asked about both, and its scale over all who were asked about each.
    overlap = np.where(tables.comparable, tables.together, np.nan) / np.sqrt(
        np.maximum(np.outer(tables.answered, tables.answered), 1)
    )
    excess = (tables.observed.correlation - tables.replicates.correlation.mean(0)) / overlap
    np.fill_diagonal(excess, np.nan)
    marks = np.zeros(excess.shape, bool)
    flagged = checks.statistics[checks.statistics.flagged & (checks.statistics.statistic == "correlation")]
    if len(flagged):
        marks[tuple(fit.survey.groups.index.get_indexer(flagged[side]) for side in ("group", "against"))] = True
    lacking = "not measured: too few know people in both"
    return heat_map(excess, marks, names, None, 0.3, ["−0.3", "0", "0.3"], lacking)


def rootogram_bars(tables: TableChecks, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bar's lowest answer, and the answers seen and expected. None cuts a range, or holds under five people."""
    histograms = tables.observed.histogram[:, group], tables.replicates.histogram[:, :, group].mean(0)
    whole = np.array([[*own, max(tables.answered[group] - own.sum(), 0)] for own in histograms], float)
    starts = np.flatnonzero(tables.starts[:, group])
    starts = starts[pooled_starts(np.add.reduceat(whole[0], starts).round(), tables.fewest_rows)]
    return starts, *np.add.reduceat(whole, starts, axis=1)


def rootograms(fit: "FitResults", count: int = 8) -> Figure:
    """Hanging rootograms of the `count` groups that fit worst, the worst first.

    Bars of √(answers seen) hang from √(answers expected), and end on the line if the two agree. They stand at 0, 1, 2
    and so on, and a tick names its bar's lowest answer.
    """
    _check_count(count)
    tables = fit.check_results.tables
    found = {group: rootogram_bars(tables, group) for group in range(len(fit.groups))}
    misfits = {
        group: ((np.sqrt(seen) - np.sqrt(expected)) ** 2).sum()
        for group, (starts, seen, expected) in found.items()
        if len(starts) > 1
    }
    shown = sorted(misfits, key=lambda group: -misfits[group])[:count]
    titles = [label(fit.groups.label.iloc[group], wrap=24) for group in shown]
    above = 0.25 + 0.14 * max((title.count("\n") for title in titles), default=0)
    figure, panels = canvas.grid(len(shown), _ACROSS, 1.1, Margins(0.65, 0.55, 0.2, above), gaps=(0.42, above + 0.25))
    for axes, group, title in zip(panels, shown, titles, strict=True):
        _draw_rootogram(axes, *found[group])
        canvas.set_title(axes, title, FONT)
    left_out = f" (the {len(shown)} groups that fit worst, of {len(misfits)})" if len(misfits) > len(shown) else ""
    figure.supxlabel(f"Answer{left_out}", size=TITLE_FONT)
    figure.supylabel("√ respondents", size=TITLE_FONT)
    return figure


def _check_count(count: int) -> None:
    if count < 1:
        raise InputError(f"`count` must be 1 or more, not {count}.")


def _draw_rootogram(axes: Axes, starts: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> None:
    tops = np.sqrt(expected)
    ends = tops - np.sqrt(seen)
    edges = np.arange(len(starts))[:, None] + (-0.4, 0.4)
    height, gap = tops.max() - min(ends.min(), 0), np.full(len(starts), np.nan)
    axes.set_xlim(-0.6, len(starts) - 0.4)
    axes.set_ylim(tops.max() - 1.05 * height, tops.max() + 0.05 * height)
    # All bars are one patch and all tops one line, with NaN between them: an artist for each would be slow.
    axes.stairs(_between(tops, gap)[:-1], edges.ravel(), baseline=_between(ends, gap)[:-1], fill=True, color=PALE, lw=0)
    axes.plot(_between(*edges.T, gap), _between(tops, tops, gap), color=ORANGE, lw=1.3, solid_capstyle="butt")
    axes.axhline(0, color=INK, lw=0.6)
    names = [*map(str, starts[:-1]), f"{starts[-1]}+"]
    last = len(starts) - 1
    axes.tick_params(axis="x", bottom=False, pad=0)
    canvas.name_places(axes.xaxis, names, None if last < 5 else (0, last // 2, last))
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, steps=(1, 2, 5, 10)))


def _between(*series: np.ndarray) -> np.ndarray:
    """The first of each, then the second of each, and so on."""
    return np.column_stack(series).ravel()


def check_intervals(fit: "FitResults") -> Figure:
    """Each group's observed statistics against the 95% range of replicates. Orange ones are flagged.

    Each is in units that put its own range at −1 to 1, so that all share one scale.
    """
    statistics, labels = fit.check_results.statistics, [label(name) for name in fit.groups.label]
    tested = [name for name in _STATISTICS if (statistics.statistic == name).any()]
    figure = canvas.blank(ROW * max(len(labels), 4) + 0.95, Margins(room_for(labels), 0.6, 0.15, 0.35))
    figure.subplotpars.update(wspace=0.08)
    places = figure.add_gridspec(1, max(len(tested), 1))
    first = canvas.panel(figure, places[0])
    others = [canvas.panel(figure, places[column], sharey=first) for column in range(1, len(tested))]
    for axes in others:
        axes.yaxis.set_visible(False)  # or each would build a tick for every group
        axes.spines["left"].set_visible(False)
    canvas.name_rows(first, labels)
    lacking = False
    for axes, name in zip([first, *others], tested, strict=False):
        own = statistics[statistics.statistic == name]
        rows = fit.survey.groups.index.get_indexer(own.group)
        untested = np.setdiff1d(np.arange(len(labels)), rows)
        _draw_statistic(axes, own, rows, untested)
        canvas.set_title(axes, _STATISTICS[name], FONT)
        lacking |= bool(len(untested))
    key = "; × could not be tested" if lacking else ""
    below = 0.15 / figure.get_figheight()
    caption = f"Observed, where the expected 95% range (shaded) is −1 to 1{key}"
    figure.supxlabel(caption, size=TITLE_FONT).set_y(below)  # `y` as an argument would take it out of the layout
    return figure


def _draw_statistic(axes: Axes, tests: pd.DataFrame, rows: np.ndarray, untested: np.ndarray) -> None:
    observed, low, high, flagged = (tests[name].to_numpy() for name in ("observed", "low", "high", "flagged"))
    offsets = ((2 * observed - low - high) / np.maximum(high - low, 1e-9)).clip(-3.5, 3.5)
    axes.set_xlim(-4, 4)
    axes.xaxis.set_major_locator(FixedLocator([-1, 1]))
    axes.tick_params(axis="x", bottom=False, pad=0)
    axes.axvspan(-1, 1, color="#dbe7f6", lw=0)
    for chosen, colour in ((flagged == 0, BLUE), (flagged == 1, ORANGE)):
        if chosen.any():
            axes.plot(offsets[chosen], rows[chosen], "o", color=colour, ms=3.5)
    if len(untested):
        axes.plot(np.zeros(len(untested)), untested, "x", color=GREY, ms=4)


def traces(fit: "FitResults", count: int = 3) -> Figure:
    """Traces and rank histograms of the slowest quantities other than degrees, for up to four chains."""
    _check_count(count)
    columns, kept = shareable_names(fit.problem.design), fit.posterior["posterior"].data_vars
    labels = {
        name: labels_of(fit.posterior, name, columns)
        for name in fit.diagnostics.quantity.unique()
        if name in kept and name != "degree"
    }
    shown = {
        (name, own)
        for name, owns in labels.items()
        for own, is_rare in zip(owns, _of_rare_groups(fit, name), strict=True)
        if not (is_rare or own.endswith(WITHHELD))
    }
    pairs = zip(fit.diagnostics.quantity, fit.diagnostics.of, strict=True)
    slowest = fit.diagnostics[[pair in shown for pair in pairs]].head(count)
    margins = Margins(0.8, 0.5, 0.2, 0.45)
    figure, panels = canvas.grid(2 * len(slowest), 2, 1.0, margins, gaps=(0.5, 0.55), ratios=(5, 2))
    for row, trace, ranks in zip(slowest.itertuples(), panels[::2], panels[1::2], strict=True):
        variable = fit.posterior["posterior"][row.quantity]
        place = labels[row.quantity].index(row.of)
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)[:_MOST_CHAINS, :, place]
        _draw_trace(trace, draws)
        _draw_ranks(ranks, draws)
        name = row.quantity.replace("_", " ") + (f" of {label(row.of, 60)}" if row.of else "")
        canvas.set_title(trace, f"{name}\nR-hat {row.rhat:.3f}, {row.ess_bulk:,.0f} effective draws", FONT)
    for axes in panels[:-2]:
        axes.tick_params(axis="x", bottom=False, labelbottom=False)
    if panels:
        canvas.set_title(panels[1], "Ranks by chain (level is good)", FONT)
        panels[-2].set_xlabel("Draw")
        panels[-1].set_xlabel("Rank among all draws")
    return figure


def _of_rare_groups(fit: "FitResults", name: str) -> np.ndarray:
    """A quantity's elements, flattened, that belong to a group known by too few. A trace's ticks give values away."""
    variable = fit.posterior["posterior"][name]
    rare = np.zeros(variable.shape[2:], bool)
    for axis, dimension in enumerate(tuple(variable.dims)[2:]):
        if str(dimension).endswith("group"):
            np.moveaxis(rare, axis, 0)[~fit.survey.known_by_enough] = True
    return rare.ravel()


def _draw_trace(axes: Axes, draws: np.ndarray) -> None:
    length = draws.shape[1]
    steps = np.arange(0, length, max(length // 250, 1))
    for chain, colour in zip(draws, COLOURS, strict=False):
        axes.plot(steps, chain[steps], color=colour, lw=0.5, alpha=0.8)
    axes.set_xlim(0, length)
    axes.xaxis.set_major_locator(MaxNLocator(2, integer=True))
    if draws.min() > 0 and draws.max() > 4 * draws.min():
        canvas.logarithmic(axes, "y", draws, "{:g}".format)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_formatter("{x:zg}")  # an offset above the axis would run into the title


def _draw_ranks(axes: Axes, draws: np.ndarray) -> None:
    """Each chain's draws in each bin of ranks, as a multiple of an even share."""
    ranks = draws.ravel().argsort().argsort().reshape(draws.shape) / draws.size
    edges = np.linspace(0, 1, _RANK_BINS + 1)
    shares = np.array([np.histogram(chain, edges)[0] for chain in ranks]) * _RANK_BINS / draws.shape[1]
    axes.set(xlim=(0, 1), ylim=(0, max(2, 1.05 * shares.max())))
    for chain, colour in zip(shares, COLOURS, strict=False):
        axes.plot(edges, [*chain, chain[-1]], drawstyle="steps-post", color=colour, lw=0.9)
    axes.xaxis.set_major_locator(FixedLocator([0, 1]))
    axes.yaxis.set_major_locator(FixedLocator([0, 1]))
