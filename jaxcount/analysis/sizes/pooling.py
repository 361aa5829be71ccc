"""Small areas that borrow strength from each other: Fay and Herriot's area-level model, in a form for counts.

An area's direct estimate, as a multiple of the nation's, counts as a Poisson number of effective reports, as many as
give its variance under the design. The true multiples follow a gamma law, whose spread is learned for each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.sizes.ratios import SPREADS, drift_posterior, drift_reach, posterior
from jaxcount.analysis.sizes.regions import Region

_SHAPES = 1 / SPREADS[:, None] ** 2
# On the areas' coefficient of variation. It is 0 at 0, or weak data would say that all areas are alike.
_LOG_PRIOR = np.log(SPREADS) - SPREADS / 0.5
_BORROWED_FREEDOM = 30  # an area's own variance counts as much as the others' when it rests on this many reports
_AMPLE_FREEDOM = 1e6


class _Law(NamedTuple):
    """Of one group's true multiples, for each of the `SPREADS`."""

    mean: np.ndarray  # spreads × 1
    variance: np.ndarray  # of that mean's logarithm
    log_likelihood: np.ndarray

    @classmethod
    def of(cls, multiples: np.ndarray, exposure: np.ndarray) -> "_Law":
        """`exposure` holds the effective reports that each area would have at a multiple of 1."""
        multiples, exposure = multiples[exposure > 0], exposure[exposure > 0]
        reports, mean = multiples * exposure, np.ones((len(SPREADS), 1))
        if not reports.any():
            return cls(mean, np.full_like(mean, np.nan), np.zeros(len(SPREADS)))
        for _ in range(3):
            precision = 1 / (1 / _SHAPES + 1 / (exposure * mean))
            total = precision.sum(1, keepdims=True)
            mean = (precision @ multiples)[:, None] / total
        rate, shape = _SHAPES / mean, _SHAPES + reports
        terms = gammaln(shape) - gammaln(_SHAPES) + _SHAPES * np.log(rate) - shape * np.log(rate + exposure)
        return cls(mean, 1 / total, terms.sum(1) - np.log(total[:, 0]) / 2)  # the mean is integrated out


@dataclass(frozen=True, eq=False)
class Areas:
    """The domains' direct estimates, side by side. Arrays are areas × groups."""

    regions: Sequence[Region]
    national: Sampled

    @cached_property
    def multiples(self) -> np.ndarray:
        return np.array([region.prevalence.estimate for region in self.regions]) / self.national.estimate

    @cached_property
    def exposure(self) -> np.ndarray:
        """A small area's own variance is least where it is lowest by chance, so it is smoothed over the areas."""
        tallies, seen = [region.tally for region in self.regions], self.multiples >= 0
        squares, totals = (
            np.array([np.einsum("i,ik->k", own.design.weights**power, own.asked) for own in tallies])
            for power in (2, 1)
        )
        smallness = squares / totals**2 / np.array([region.degree for region in self.regions])[:, None]
        mates = np.array([own.design.cluster_mates() for own in tallies])[:, None]
        noise = np.array([region.noise for region in self.regions]).swapaxes(0, 1)
        clustered, single = np.where(self.multiples == 0, 0, noise * self.multiples**2)
        freedom = np.array([own.freedom.degrees for own in tallies])[:, None]

        def total(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
            return np.where(counted, values / smallness, 0).sum(0)

        several = seen & (freedom * clustered >= 0)
        weight = 1 / smallness
        alike = total((clustered - single) * freedom, several) / total(single * mates * freedom, several)
        dispersion = total(single * weight, seen & (single >= 0)) / total(self.multiples, seen & (single >= 0))
        smooth = dispersion * smallness * (1 + np.clip(np.nan_to_num(alike), 0, 1) * mates)
        own_freedom = np.nan_to_num(np.minimum([own.positive for own in tallies], freedom)) * several
        own = np.nan_to_num(np.maximum(clustered, single) / self.multiples)
        blended = (own_freedom * own + _BORROWED_FREEDOM * smooth) / (own_freedom + _BORROWED_FREEDOM)
        return np.where(seen & (blended > 0), 1 / blended, 0)

    def drift_reaches(self, expected: np.ndarray) -> np.ndarray:
        """For each group, from how far the other scaling groups stray from the multiples that are `expected`."""
        usable = np.where(expected > 0, self.exposure * expected, 0)
        known = np.flatnonzero((usable > 0).sum(0) > 1)
        rows = [_Law.of((self.multiples / expected)[:, k], usable[:, k]).log_likelihood for k in known]
        likelihood = np.reshape(rows, (len(known), len(SPREADS)))
        return np.array([drift_reach(drift_posterior(likelihood[known != k])) for k in range(expected.shape[1])])

    def _posterior(self, group: int, national_variance: float) -> tuple[np.ndarray, np.ndarray]:
        """Each area's mean and variance."""
        multiples, exposure = np.nan_to_num(self.multiples[:, group]), self.exposure[:, group]
        law = _Law.of(multiples, exposure)
        weights = posterior(law.log_likelihood, _LOG_PRIOR)
        rate = _SHAPES / law.mean + exposure
        means = (_SHAPES + multiples * exposure) / rate
        borrowed = means * (1 - exposure / rate)
        variances = means / rate + borrowed**2 * np.nan_to_num(law.variance, nan=national_variance)
        mean = weights @ means
        return mean, weights @ (variances + (means - mean) ** 2)

    def pooled(self, parts: np.ndarray, total: float | None) -> list[Sampled]:
        """With a `total`, each group's multiples are scaled so that, weighted by these `parts`, they add up to it."""
        national, count = self.national, len(self.national.estimate)
        variances = np.nan_to_num((national.standard_error / national.estimate) ** 2)
        means, spreads = np.array([self._posterior(group, variances[group]) for group in range(count)]).T.swapaxes(0, 1)
        factor = np.ones(count) if total is None else total / (parts @ means)
        reported, found = national.estimate > 0, []
        for mean, variance in zip(means, spreads, strict=True):
            own = Sampled.from_variance(mean, variance, np.full(count, _AMPLE_FREEDOM), np.ones(count), np.zeros(count))
            unreported = national._replace(quantiles=national.quantiles * own.quantiles)
            own = own.moved(factor).times(national.estimate).where(reported, unreported)
            found.append(own._replace(freedom=np.full(count, np.nan)))
        return found
