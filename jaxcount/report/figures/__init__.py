"""Each function returns a Matplotlib figure. None shows a single respondent."""

from jaxcount.report.figures.checks import check_intervals, residual_correlation, rootograms, traces
from jaxcount.report.figures.correlations import correlation, group_map
from jaxcount.report.figures.covariates import curves, effects
from jaxcount.report.figures.dispersion import overdispersion, overdispersion_change
from jaxcount.report.figures.group_sizes import estimated_against_known, sizes
from jaxcount.report.figures.network_sizes import degrees
from jaxcount.report.figures.predictive import predictive_bars
from jaxcount.report.figures.ratios import areas, changes
from jaxcount.report.figures.scores import comparison

__all__ = [
    "areas",
    "changes",
    "check_intervals",
    "comparison",
    "correlation",
    "curves",
    "degrees",
    "effects",
    "estimated_against_known",
    "group_map",
    "overdispersion",
    "overdispersion_change",
    "predictive_bars",
    "residual_correlation",
    "rootograms",
    "sizes",
    "traces",
]
