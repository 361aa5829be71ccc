"""Small areas that borrow strength from each other: Fay and Herriot's area-level model, in a form for counts.

An area's direct estimate, as a multiple of the nation's, counts as a Poisson number of effective reports, as many as
give its variance under the design.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.sizes.area_law import posterior_multiples, spread_likelihood
from jaxcount.analysis.sizes.ratios import SPREADS, drift_posterior, drift_reach
from jaxcount.analysis.sizes.regions import Region

_BORROWED_FREEDOM = 30  # an area's own variance counts as much as the others' when it rests on this many reports
_MOST_SMOOTHING = 2  # as a factor on its variance: one huge answer is not many reports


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
        return np.where(seen & (blended > 0), 1 / np.maximum(blended, own / _MOST_SMOOTHING), 0)

    def drift_reaches(self, expected: np.ndarray) -> np.ndarray:
        """For each group, from how far the other scaling groups stray from the multiples that are `expected`."""
        usable = np.where(expected > 0, self.exposure * expected, 0)
        known = np.flatnonzero((usable > 0).sum(0) > 1)
        rows = [spread_likelihood(self.multiples[:, k] / expected[:, k], usable[:, k]) for k in known]
        likelihood = np.reshape(rows, (len(known), len(SPREADS)))
        return np.array([drift_reach(drift_posterior(likelihood[known != k])) for k in range(expected.shape[1])])

    def pooled(self, parts: np.ndarray, total: float | None) -> list[Sampled]:
        """With a `total`, each group's multiples are scaled so that, weighted by these `parts`, they add up to it."""
        national, found = self.national, []
        variances = np.nan_to_num((national.standard_error / national.estimate) ** 2)
        by_group = list(map(posterior_multiples, self.multiples.T, self.exposure.T, variances))
        means, quantiles, errors, freedom = (np.stack(field, 1) for field in zip(*by_group, strict=True))
        factor = np.ones(len(variances)) if total is None else total / (parts @ means)
        for own in map(Sampled, means, quantiles, errors, freedom):
            unreported = national._replace(quantiles=national.quantiles * own.quantiles)
            found.append(own.moved(factor).times(national.estimate).where(national.estimate > 0, unreported))
        return found
