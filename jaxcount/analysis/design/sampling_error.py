"""Estimates with the law of their sampling error, held as quantiles."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

SCORES = np.linspace(-3.92, 3.92, 81)  # normal scores, among them ±1.96
_ENDS = [20, 60]
_LEAST = 1e-3  # of the estimate: the lowest that a limit goes


class Sampled(NamedTuple):
    """One estimate for each group."""

    estimate: np.ndarray
    quantiles: np.ndarray  # groups × SCORES; NaN where the design cannot measure the error
    standard_error: np.ndarray
    freedom: np.ndarray  # degrees of freedom; NaN for a posterior

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> "Sampled":
        quantiles = np.quantile(draws, ndtr(SCORES), axis=0).T
        return cls(np.median(draws, 0), quantiles, draws.std(0), np.full(draws.shape[1], np.nan))

    @classmethod
    def from_variance(
        cls, mean: np.ndarray, variance: np.ndarray, freedom: np.ndarray, inflation: np.ndarray, report: np.ndarray
    ) -> "Sampled":
        """Fay and Feuer's gamma interval for a weighted count, in Wilson and Hilferty's form and with Student's t.

        A rare group's variance is least when it is most underestimated. So the upper half allows for one more
        `report` than was seen, which also gives a group that nobody reports its upper limit.
        """
        variance = np.maximum(variance, 0)
        t, upper = np.array([_t_scores(own) for own in np.round(freedom, 2)]), SCORES > 0
        centre = mean[:, None] + upper * report[:, None]
        spread = np.sqrt((variance * inflation)[:, None] + upper * report[:, None] ** 2) / np.maximum(centre, 1e-300)
        spread = np.minimum(spread, 2)  # the approximation turns back beyond this
        quantiles = centre * np.maximum((1 - spread**2 / 9 + t * spread / 3) ** 3, _LEAST)
        return cls(mean, quantiles, np.where(np.isnan(freedom), np.nan, np.sqrt(variance)), freedom)

    @property
    def interval(self) -> np.ndarray:
        """Groups × the two 95% limits."""
        return self.quantiles[:, _ENDS]

    @property
    def limits(self) -> np.ndarray:
        """Groups × the estimate and its two 95% limits."""
        return np.column_stack([self.estimate, self.interval])

    def times(self, factor: np.ndarray | float) -> "Sampled":
        quantiles = self.quantiles * np.reshape(factor, (-1, 1))
        return Sampled(self.estimate * factor, quantiles, self.standard_error * factor, self.freedom)

    def moved(self, factor: np.ndarray) -> "Sampled":
        """The estimates times a factor, with intervals that still hold what they held before."""
        moved = self.times(factor)
        lower, upper = np.minimum(self.quantiles, moved.quantiles), np.maximum(self.quantiles, moved.quantiles)
        return moved._replace(quantiles=np.where(SCORES > 0, upper, lower))

    def stretched(self, power: np.ndarray) -> "Sampled":
        """With each error multiplied on the log scale."""
        centre = self.estimate[:, None]
        quantiles = centre * (self.quantiles / centre) ** power[:, None]
        return self._replace(quantiles=quantiles, standard_error=self.standard_error * power)

    def where(self, chosen: np.ndarray, other: "Sampled") -> "Sampled":
        """These for the chosen groups, and the other's for the rest."""
        return Sampled(*(np.where(chosen, own.T, others.T).T for own, others in zip(self, other, strict=True)))

    def no_surer_than(self, other: "Sampled") -> "Sampled":
        narrower = np.diff(self.interval)[:, 0] < np.diff(other.interval)[:, 0]
        return other.where(narrower, self)


@lru_cache(256)
def _t_scores(freedom: float) -> np.ndarray:
    return stdtrit(freedom, ndtr(SCORES))
