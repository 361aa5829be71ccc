"""Each function returns a Matplotlib figure. None shows a single respondent."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from jaxcount.analysis.posterior import labels_of
from jaxcount.analysis.sizes.tables import PREVALENCES
from jaxcount.errors import InputError
from jaxcount.report import canvas
from jaxcount.report.canvas import BLUE, FONT, GREY, INK, ORANGE, PALE, label

if TYPE_CHECKING:
    from jaxcount.analysis.textbook import CountCheck
    from jaxcount.result import Fit
    from jaxcount.study import Study

_COLOURS = (BLUE, ORANGE, "#2e8b57", "#8e44ad", "#b8860b", GREY)
_MOST_PANELS = 30


def _size_columns(fit: "Fit") -> tuple[pd.DataFrame, str, Any]:
    """Estimate, interval, sampling interval and known value; as sizes if there is a population."""
    groups = fit.groups
    if groups.prevalence.isna().all():
        raise InputError("This fit gives no sizes to draw. Give some groups a known size.")
    show: Any
    if groups["size"].notna().any():
        names, unit, show = (
            ["size", "size_low", "size_high", "sampling_low", "sampling_high", "known_size"],
            "people",
            "{:,.10g}".format,
        )
    else:
        names, unit, show = (
            [*PREVALENCES[:5], "known_share"],
            "share of the population",
            lambda x: f"{100 * x:g}%",
        )
    table = groups[names].set_axis(["middle", "low", "high", "inner_low", "inner_high", "known"], axis=1)
    # A logarithmic axis has no 0, so a group that nobody reports is drawn as its upper limit.
    return table.where(table > 0).assign(label=groups.label), unit, show


def sizes(fit: "Fit") -> Figure:
    """Each group's size, with both intervals."""
    table, unit, show = _size_columns(fit)
    table = table.assign(is_known=table.known.notna()).sort_values(["is_known", "middle"], ascending=[True, False])
    figure, axes = canvas.rows_figure(table.label, f"Size ({unit})")
    rows = np.arange(len(table))
    axes.hlines(rows, table.low, table.high, PALE, lw=3, label="95% interval")
    axes.hlines(rows, table.inner_low, table.inner_high, BLUE, lw=5, label="sampling error only")
    axes.plot(table.middle, rows, "|", color=INK, ms=9, label="estimate")
    if (limit := table.high.fillna(table.inner_high).where(table.middle.isna())).notna().any():
        axes.plot(limit, rows, "<", color=INK, ms=5, label="upper limit")
    axes.plot(table.known, rows, "D", color=ORANGE, ms=4, label="known size")
    canvas.logarithmic(axes, "x", table.iloc[:, :6], show)
    canvas.legend_above(axes)
    return figure


def estimated_against_known(fit: "Fit") -> Figure:
    """Each known group's size, estimated without it."""
    table, unit, show = _size_columns(fit)
    table = table.dropna(subset=["known", "middle"])
    figure = canvas.blank(4.6)
    axes = canvas.panel(figure, 1.1, 0.55, 0.4, 0.35)
    axes.vlines(table.known, table.low, table.high, PALE, lw=1.5, label="95% interval")
    axes.plot(table.known, table.middle, "o", color=BLUE, ms=4, label="estimate")
    ends = np.array([table.known.min() / 1.15, table.known.max() * 1.15])
    axes.plot(ends, ends, "--", color=GREY, lw=1, label="exactly right")
    for row in table.loc[np.log(table.middle / table.known).abs().nlargest(3).index].itertuples():
        side = "left" if row.known < np.sqrt(ends.prod()) else "right"
        axes.text(row.known, row.middle, f"  {label(row.label, 24)}  ", size=FONT, ha=side, va="center")
    canvas.logarithmic(axes, "x", table.known, show)
    canvas.logarithmic(axes, "y", table.iloc[:, :6], show)
    axes.set(xlabel=f"Known size ({unit})", ylabel="Estimated from the other groups")
    canvas.legend_above(axes)
    return figure


def overdispersion(fits: "Fit | dict[str, Fit]") -> Figure:
    """Overdispersion by group, with 95% intervals, for one fit or several by name."""
    named = fits if isinstance(fits, dict) else {"": fits}
    first = next(iter(named.values())).groups
    order = first.overdispersion.sort_values(ascending=False).index
    figure, axes = canvas.rows_figure(first.label[order], "Overdispersion (variance over mean; 1 is random mixing)")
    for index, (name, fit) in enumerate(named.items()):
        groups, rows = fit.groups.loc[order], np.arange(len(order)) + 0.6 * ((index + 0.5) / len(named) - 0.5)
        colour = _COLOURS[index % len(_COLOURS)]
        axes.hlines(rows, groups.overdispersion_low, groups.overdispersion_high, colour, lw=1.3)
        axes.plot(groups.overdispersion, rows, "o", color=colour, ms=3.5, label=label(name))
    canvas.logarithmic(axes, "x", [fit.groups.filter(regex="^overdispersion") for fit in named.values()])
    if len(named) > 1:
        canvas.legend_above(axes)
    return figure


def overdispersion_change(without: "Fit", with_covariates: "Fit") -> Figure:
    """Each group's overdispersion with covariates, against that without."""
    before, after = without.groups.overdispersion, with_covariates.groups.overdispersion
    figure = canvas.blank(4.6)
    axes = canvas.panel(figure, 0.8, 0.55, 0.4, 0.2)
    axes.plot(ends := [0.8, 1.2 * max(before.max(), after.max())], ends, "--", color=GREY, lw=1)
    axes.plot(before, after, "o", color=BLUE, ms=4)
    for row in np.log(before / after).abs().nlargest(3).index:
        axes.text(before[row], after[row], f"  {label(without.groups.label[row], 24)}", size=FONT, va="center")
    for which in "xy":
        canvas.logarithmic(axes, which, [before, after * 1.3])
    axes.set(xlabel="Overdispersion without covariates", ylabel="With covariates")
    return figure


def degrees(fit: "Fit") -> Figure:
    """The distribution of respondents' network sizes, averaged over draws."""
    source = fit.posterior["posterior"]["degree"].to_numpy()
    values = np.log(source[:, :: max(source.shape[1] // 10, 1)].ravel())
    low, high = np.quantile(values, (0.002, 0.998))
    counts, edges = np.histogram(values, 40, (low - 0.1, high + 0.1))
    figure = canvas.blank(3)
    axes = canvas.panel(figure, 0.8, 0.55, 0.3, 0.15)
    axes.stairs(100 * counts / len(values), np.exp(edges), fill=True, color=BLUE)
    canvas.logarithmic(axes, "x", np.exp(edges))
    axes.set(xlabel="Relative degree" if fit.facts["relative_degrees"] else "People known", ylabel="% of respondents")
    return figure


def _heat_map(
    values: np.ndarray, rows: list[Any], columns: list[Any], limit: float, marks: np.ndarray, ends: list[str]
) -> Figure:
    step = float(np.clip(5.4 / len(columns), 0.03, 0.5))
    height = step if rows is columns else canvas.ROW
    size = min(FONT, 62 * height)
    shown = size >= 4  # smaller names could not be read
    names = [[label(name, 28) if shown else "" for name in side] for side in (rows, columns)]
    left, top = (max(canvas.room_for(side) * size / FONT, 0.3) for side in names)
    figure = canvas.blank(height * len(rows) + top + 0.7, max(canvas.WIDTH, left + step * len(columns) + 0.2))
    axes = canvas.panel(figure, left, 0.7, figure.get_figwidth() - left - step * len(columns), top)
    axes.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    axes.plot(*np.nonzero(marks)[::-1], ".", color=INK, ms=min(3, 25 * step))
    axes.xaxis.set_major_locator(NullLocator())
    canvas.name_rows(axes, names[0], size)
    for column, text in enumerate(names[1]):
        axes.text(column, -0.8, text, rotation=90, ha="center", va="bottom", size=min(size, 62 * step))
    key = canvas.panel(figure, left, 0.35, figure.get_figwidth() - left - 3, figure.get_figheight() - 0.47)
    key.imshow(np.linspace(-1, 1, 64)[None], "RdBu_r", aspect="auto", extent=(-1, 1, 0, 1), interpolation="none")
    key.set_xticks([-1, 0, 1], ends)
    key.yaxis.set_major_locator(NullLocator())
    return figure


def effects(fit: "Fit") -> Figure:
    """Rate ratios by group and covariate. A dot marks a 95% interval that excludes 1."""
    table = fit.effects[fit.effects.in_model]
    if table.empty:
        raise InputError("This fit has no effects to draw. Add covariates to its model.")
    design = fit.problem.design
    groups = pd.Index(["", *fit.groups.group])
    values, marks = np.full((len(groups), len(design.names)), np.nan), np.zeros((len(groups), len(design.names)), bool)
    place = groups.get_indexer(table.group), pd.Index(design.names).get_indexer(table.covariate)
    values[place], marks[place] = table.effect * design.scale[place[1]], table.excludes_zero
    used = ~np.isnan(values).all(1)
    names = np.array(["(network size)", *fit.groups.label], object)[used].tolist()
    return _heat_map(values[used], names, design.names, np.log(4), marks[used], ["¼ as many", "the same", "4 times"])


def residual_correlation(fit: "Fit") -> Figure:
    """Correlations between groups that the model does not explain. A dot marks those that are flagged."""
    checks, names = fit.check(), fit.groups.label.tolist()
    excess = checks.tables.observed.correlation - checks.tables.replicates.correlation.mean(0)
    np.fill_diagonal(excess, np.nan)
    marks = np.zeros(excess.shape, bool)
    flagged = checks.statistics[checks.statistics.flagged & (checks.statistics.statistic == "correlation")]
    if len(flagged):
        marks[tuple(fit.survey.groups.index.get_indexer(flagged[side]) for side in ("group", "against"))] = True
    return _heat_map(excess, names, names, 0.3, marks, ["−0.3", "0", "0.3"])


def correlation(fit: "Fit") -> Figure:
    """The correlated family's matrix. A dot marks a 95% interval that excludes 0."""
    if "correlation" not in fit.posterior["posterior"]:
        raise InputError("Only model.family: correlated has a correlation matrix.")
    low, middle, high = np.quantile(fit.posterior["posterior"]["correlation"], (0.025, 0.5, 0.975), axis=(0, 1))
    names, apart = fit.groups.label.tolist(), ~np.eye(len(middle), dtype=bool)
    return _heat_map(np.where(apart, middle, np.nan), names, names, 1, (low * high > 0) & apart, ["−1", "0", "1"])


def _bare(height: float) -> tuple[Figure, Axes]:
    """One frameless axes measured in inches, on which many small panels can be drawn at once."""
    figure = canvas.blank(height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, canvas.WIDTH), ylim=(0, height))
    axes.set_axis_off()
    return figure, axes


def rootograms(fit: "Fit") -> Figure:
    """Hanging rootograms of up to 30 groups, those that fit worst first.

    Bars of √(answers seen) hang from the curve of √(answers expected), and end on the line if the two agree.
    """
    tables = fit.check().tables
    seen, expected = np.sqrt(tables.observed.histogram), np.sqrt(tables.replicates.histogram.mean(0))
    order = np.argsort(-((seen - expected) ** 2).sum(0), kind="stable")[:_MOST_PANELS]
    lines = -(-len(order) // 5)
    figure, axes = _bare(1.25 * lines + 0.25)
    bars, curves, floors, counts = [], [], [], np.arange(len(seen))
    for index, group in enumerate(order):
        left, base = 0.15 + 1.58 * (index % 5), 1.25 * (lines - 1 - index // 5) + 0.35
        ends = expected[:, group] - seen[:, group]
        lowest = min(ends.min(), 0)
        scale = 0.85 / max(expected[:, group].max() - lowest, 1e-9)
        x, floor = left + 0.066 * counts, base - scale * lowest
        tops, ends = floor + scale * expected[:, group], floor + scale * ends
        bars += [
            [(a - 0.026, b), (a + 0.026, b), (a + 0.026, c), (a - 0.026, c)]
            for a, b, c in zip(x, tops, ends, strict=True)
        ]
        curves.append(np.column_stack([x, tops]))
        floors.append([(left - 0.04, floor), (x[-1] + 0.04, floor)])
        axes.text(left + 0.12, base + 0.88, label(fit.groups.label[group], 20), size=FONT - 1)
        if index >= len(order) - 5:
            for count in (0, 10, 20):
                axes.text(x[count], base - 0.17, str(count), size=FONT - 1, ha="center")
    axes.add_collection(PolyCollection(bars, facecolors=PALE), autolim=False)
    axes.add_collection(LineCollection(floors, colors=INK, linewidths=0.6), autolim=False)
    axes.add_collection(LineCollection(curves, colors=ORANGE, linewidths=1), autolim=False)
    return figure


def check_intervals(fit: "Fit") -> Figure:
    """Each group's observed statistics against the 95% range of replicates. Orange ones are flagged."""
    statistics, labels = fit.check().statistics, [label(name) for name in fit.groups.label]
    titles = {
        "share_0": "Share of 0s",
        "share_1": "Share of 1s",
        "spread": "Spread",
        "largest": "Largest",
        "heaping": "Heaping",
    }
    figure, left = canvas.blank(canvas.ROW * max(len(labels), 4) + 0.8), canvas.room_for(labels)
    axes = canvas.panel(figure, left, 0.45, 0.1, 0.35)
    canvas.name_rows(axes, labels)
    for column, (name, title) in enumerate(titles.items()):
        own = statistics[statistics.statistic == name]
        rows = fit.survey.groups.index.get_indexer(own.group)
        # Each is drawn in units of its own range, so that all share one scale.
        offset = (
            ((2 * own.observed - own.low - own.high) / (own.high - own.low).clip(lower=1e-9)).clip(-3.5, 3.5).to_numpy()
        )
        axes.axvspan(8 * column - 1, 8 * column + 1, color=PALE, lw=0)
        axes.text(8 * column, -0.9, title, ha="center", size=FONT)
        for flagged, colour in ((False, BLUE), (True, ORANGE)):
            chosen = own.flagged.to_numpy() == flagged
            axes.plot(8 * column + offset[chosen], rows[chosen], "o", color=colour, ms=3.5)
    axes.set(xlim=(-4, 36), xlabel="Observed, against the replicates' 95% range (shaded)")
    axes.xaxis.set_major_locator(NullLocator())
    return figure


def traces(fit: "Fit", count: int = 3) -> Figure:
    """Traces and rank histograms of the slowest quantities other than degrees, for up to four chains."""
    slowest = fit.diagnostics[fit.diagnostics.quantity != "degree"].head(count)
    figure, axes = _bare(1.35 * max(len(slowest), 1) + 0.1)
    for index, row in enumerate(slowest.itertuples()):
        variable = fit.posterior["posterior"][row.quantity]
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)[
            :4, :, labels_of(fit.posterior, row.quantity).index(row.of)
        ]
        ranks = draws.ravel().argsort().argsort().reshape(draws.shape) / draws.size
        values = np.log(draws) if draws.min() > 0 else draws
        base, every = 1.35 * (len(slowest) - 1 - index) + 0.15, max(draws.shape[1] // 250, 1)
        heights = base + (values - values.min()) / max(np.ptp(values), 1e-12)
        title = f"{row.quantity} {label(row.of, 40)}: R-hat {row.rhat:.3f}, {row.ess_bulk:,.0f} effective draws"
        axes.text(0.15, base + 1.06, title, size=FONT)
        for chain, colour in zip(range(len(draws)), _COLOURS, strict=False):
            axes.plot(
                np.linspace(0.15, 5.4, draws.shape[1])[::every],
                heights[chain, ::every],
                color=colour,
                lw=0.5,
                alpha=0.8,
            )
            shares = np.histogram(ranks[chain], 15, (0, 1))[0] * 15 / draws.shape[1]
            floor = base + 0.26 * chain
            axes.fill_between(
                np.linspace(5.7, 7.85, 16),
                floor,
                floor + 0.12 * np.append(shares, 0).clip(max=2),
                step="post",
                color=colour,
                lw=0,
            )
    axes.text(5.7, figure.get_figheight() - 0.24, "Ranks by chain (level is good)", size=FONT)
    return figure


def comparison(study: "Study | pd.DataFrame") -> Figure:
    """How far each model's predictive score is behind the best, with two standard errors."""
    table = (study if isinstance(study, pd.DataFrame) else study.comparison).sort_values("rank")
    figure, axes = canvas.rows_figure(
        table.model + np.where(table.optimistic, " †", ""), "Log score, less the best model's", 0.15
    )
    rows = np.arange(len(table))
    axes.hlines(rows, table.elpd_diff - 2 * table.elpd_diff_se, table.elpd_diff + 2 * table.elpd_diff_se, PALE, lw=3)
    axes.plot(table.elpd_diff, rows, "o", color=BLUE, ms=5)
    return figure


def predictive_bars(check: "CountCheck") -> Figure:
    """The posterior predictive of a count, with its highest-density interval coloured."""
    (low, high), counts = check.interval, np.arange(len(check.posterior_predictive))
    figure = canvas.blank(3.2)
    axes = canvas.panel(figure, 0.8, 0.55, 0.3, 0.35)
    inside, visible = (
        (low <= counts) & (counts <= high),
        check.posterior_predictive > 1e-3 * check.posterior_predictive.max(),
    )
    for chosen, colour, name in ((inside, BLUE, f"interval [{low}, {high}]"), (~inside, GREY, "outside it")):
        axes.bar(counts[chosen & visible], check.posterior_predictive[chosen & visible], color=colour, label=name)
    axes.plot(check.counts, np.zeros(len(check.counts)), "D", color=ORANGE, clip_on=False, zorder=5, label="observed")
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=14)  # type: ignore[call-arg]
    axes.set(xlabel="Count", ylabel="Predictive probability")
    canvas.legend_above(axes)
    return figure
