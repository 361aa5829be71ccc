"""How one group's true prevalence varies over the areas, as a multiple of the nation's.

The multiples follow a gamma law, whose mean and spread are learned. A few areas may be hot spots, such as a capital,
which come from a far wider law and so are hardly drawn in. `exposure` holds the effective reports that each area
would have at a multiple of 1, and 0 for one with no estimate of its own.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, ndtr

from jaxcount.analysis.design.sampling_error import SCORES, Sampled
from jaxcount.analysis.sizes.ratios import SPREADS, posterior

_SHAPES = 1 / SPREADS[:, None] ** 2
# On the areas' coefficient of variation. It is 0 at 0, or weak data would say that all areas are alike.
_LOG_PRIOR = np.log(SPREADS) - SPREADS / 0.5
_HOT_MEAN = 5  # times the others'; its law is exponential
_HOT_SHARES, _HOT_PRIOR = (0.001, 0.04), np.array([[0.7], [0.3]])  # of the areas
_AMPLE_FREEDOM = 1e6
_LEVELS = ndtr(SCORES)


class _Law(NamedTuple):
    """For each of the `SPREADS`."""

    mean: np.ndarray  # spreads × 1
    variance: np.ndarray  # of that mean's logarithm; NaN if no area has a report
    hot: np.ndarray  # spreads × areas: the chance of being a hot spot
    log_likelihood: np.ndarray

    @classmethod
    def of(cls, multiples: np.ndarray, exposure: np.ndarray, hot_share: float) -> "_Law":
        multiples = np.where(exposure > 0, multiples, 0)
        reports, mean = multiples * exposure, np.ones((len(SPREADS), 1))
        hot = np.full((len(SPREADS), len(reports)), hot_share)
        if not reports.any():
            return cls(mean, np.full_like(mean, np.nan), hot, np.zeros(len(SPREADS)))
        constant, hot_constant = gammaln(_SHAPES + reports) - gammaln(_SHAPES), gammaln(1 + reports)
        for _ in range(5 if hot_share else 3):
            precision = (1 - hot + 1e-6) / (1 / _SHAPES + 1 / (exposure * mean))
            total = precision.sum(1, keepdims=True)
            mean = (precision @ multiples)[:, None] / total
            rate, hot_rate = _SHAPES / mean, 1 / (_HOT_MEAN * mean)
            usual = constant + _SHAPES * np.log(rate) - (_SHAPES + reports) * np.log(rate + exposure)
            usual += np.log1p(-hot_share)
            unusual = hot_constant + np.log(hot_share * hot_rate) - (1 + reports) * np.log(hot_rate + exposure)
            hot = expit(unusual - usual)
        terms = np.logaddexp(usual, unusual).sum(1)
        return cls(mean, 1 / total, hot, terms - np.log(total[:, 0]) / 2)  # the mean is integrated out


def spread_likelihood(multiples: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Of each of the `SPREADS`, with no hot spots."""
    return _Law.of(multiples, exposure, 0).log_likelihood


def posterior_multiples(multiples: np.ndarray, exposure: np.ndarray, national_variance: float) -> Sampled:
    """An entry for each area. The nation's own relative variance serves where no area has a report."""
    laws = [_Law.of(multiples, exposure, share) for share in _HOT_SHARES]
    mean, variance, hot, likelihood = map(np.array, zip(*laws, strict=True))
    weights = posterior(likelihood + np.log(_HOT_PRIOR), _LOG_PRIOR)[..., None]
    reports, variance = np.nan_to_num(multiples * exposure), np.nan_to_num(variance, nan=national_variance)

    def part(shape: np.ndarray | float, prior_mean: np.ndarray, mass: np.ndarray) -> Sampled:
        """One gamma law with the mean and variance of these."""
        rate, mass = shape / prior_mean + exposure, (mass + 1e-200) / (mass + 1e-200).sum((0, 1))
        means = (shape + reports) / rate
        variances = means / rate + (means * (1 - exposure / rate)) ** 2 * variance
        middle, ones = (mass * means).sum((0, 1)), np.ones(len(reports))
        spread = (mass * (variances + (means - middle) ** 2)).sum((0, 1))
        return Sampled.from_variance(middle, spread, _AMPLE_FREEDOM * ones, ones, 0 * ones)

    usual, unusual = part(_SHAPES, mean, weights * (1 - hot)), part(1, _HOT_MEAN * mean, weights * hot)
    return _mixed(usual, unusual, (weights * hot).sum((0, 1)))


def _mixed(first: Sampled, second: Sampled, share: np.ndarray) -> Sampled:
    """With this share of the second."""
    quantiles = []
    for one, other, part in zip(first.quantiles, second.quantiles, share, strict=True):
        values = np.sort(np.append(one, other))
        below = (1 - part) * np.interp(values, one, _LEVELS, 0, 1) + part * np.interp(values, other, _LEVELS, 0, 1)
        quantiles.append(np.interp(_LEVELS, below, values))
    gap = second.estimate - first.estimate
    variance = (1 - share) * (first.standard_error**2 + share * gap**2) + share * second.standard_error**2
    return Sampled(first.estimate + share * gap, np.array(quantiles), np.sqrt(variance), np.full(len(gap), np.nan))
