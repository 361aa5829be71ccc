"""Network size in the population and in each domain: its mean and quartiles, with their sampling intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sample_design import Rows
from jaxcount.analysis.design.ties import Tally

EVERYONE = "all"
DEGREE_DRAWS = 20
_QUANTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}
_LEVELS = np.array(list(_QUANTILES.values()))
_MOST_RANKED = 4_000_000  # degrees; a large survey needs fewer draws of them


class Networks(NamedTuple):
    """Of the population or of one domain."""

    by: str
    level: str
    rows: Rows
    tally: Tally
    mean: float
    variance: float  # of the mean's logarithm
    own_scale: bool = False  # a domain whose own known sizes set its degrees, in the nation too


def _quartiles(networks: Networks, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the variances of their logarithms: Woodruff's within each draw of the degrees, and that between draws."""
    design = networks.tally.design
    share = design.weights / design.weights.sum()
    found, slopes, under = [], [], []
    for draw in degrees[: max(_MOST_RANKED // len(share), 4)]:
        order = np.argsort(draw)
        below = np.cumsum(share[order]) - share[order] / 2
        # The model knows neither weights nor domains, so its degrees are brought to the weighted mean.
        ranked = np.log(draw[order] * networks.mean / (share @ draw))
        found.append(np.interp(_LEVELS, below, ranked))
        under.append(draw[:, None] <= np.interp(_LEVELS, below, draw[order]))
        slopes.append((np.interp(_LEVELS + 0.1, below, ranked) - np.interp(_LEVELS - 0.1, below, ranked)) / 0.2)
    marks = np.hstack(under)
    variances = np.abs(np.diag(design.covariance(marks - share @ marks))) / design.weights.sum() ** 2
    within = np.square(slopes) * variances.reshape(-1, len(_LEVELS))
    return np.exp(np.mean(found, 0)), np.maximum(np.mean(within, 0) + np.var(found, 0), networks.variance)


def degrees_table(populations: Sequence[Networks], degrees: np.ndarray) -> pd.DataFrame:
    """For everyone, and then each domain. `degrees` holds draws × respondents."""
    rows, degrees = [], degrees.copy()
    if any(networks.own_scale for networks in populations):
        for networks in populations[1:]:
            own, weights = degrees[:, networks.rows], networks.tally.design.weights
            if not np.isnan(networks.mean):
                degrees[:, networks.rows] = own * networks.mean / np.average(own, 1, weights)[:, None]
    for networks in populations:
        middle, variance = np.full((2, 1 + len(_QUANTILES)), np.nan)
        if not np.isnan(networks.mean):
            middle[0], variance[0] = networks.mean, networks.variance
            middle[1:], variance[1:] = _quartiles(networks, degrees[:, networks.rows])
        reach = np.exp(networks.tally.freedom.reach * np.sqrt(variance))
        values = np.column_stack([middle, middle / reach, middle * reach]).ravel()
        rows.append([networks.by, networks.level, int((networks.tally.design.weights > 0).sum()), *values])
    names = [f"{name}{end}" for name in ("mean", *_QUANTILES) for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["by", "level", "respondents", *names])
