"""How weighted totals would vary over repeats of the survey's design."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

Rows = np.ndarray | slice


class Freedom(NamedTuple):
    """How well a design can measure the variance of a mean (after Bell and McCaffrey).

    With equal clusters the degrees of freedom are clusters minus strata, and with unequal ones fewer.
    """

    degrees: float
    inflation: float  # a mean lies close to its own few clusters, so their spread about it is too small by this factor

    @property
    def reach(self) -> float:
        """The standard errors from an estimate to each of its 95% limits."""
        return stdtrit(self.degrees, 0.975) * np.sqrt(self.inflation)

    @classmethod
    def of(cls, trace: float, trace_of_square: float, unbiased_trace: float) -> "Freedom":
        """From the variance estimator as a quadratic form in independent respondents."""
        if not trace > 1e-6 * unbiased_trace > 0:  # all in one cluster
            return cls(np.nan, np.nan)
        return cls(max(trace**2 / trace_of_square, 1), max(unbiased_trace / trace, 1))


@dataclass(frozen=True, eq=False)
class SampleDesign(ABC):
    """The design of a whole survey, or as it bears on some of its respondents."""

    weights: np.ndarray

    @abstractmethod
    def within(self, rows: Rows) -> Self:
        """The design for these respondents. The others still count as sampled, with values of zero."""

    @abstractmethod
    def poststratified(self, factors: np.ndarray, domain: np.ndarray) -> Self:
        """With each domain's weights multiplied by its factor."""

    @abstractmethod
    def covariance(self, values: np.ndarray) -> np.ndarray:
        """Of the weighted totals of these columns."""

    @abstractmethod
    def freedom(self, counted: np.ndarray) -> Freedom:
        """For a mean over the respondents that are marked."""

    @abstractmethod
    def unclustered(self) -> "SampleDesign":
        """The same weights, had respondents been drawn one by one."""

    @abstractmethod
    def cluster_mates(self) -> float:
        """How many others share a respondent's cluster, by weight. The design effect grows in step with it."""

    def ratio_variance(self, numerator: np.ndarray, denominator: np.ndarray) -> float:
        """Of one weighted total over another, by linearisation."""
        total = self.weights @ denominator
        residual = numerator - denominator * (self.weights @ numerator) / total
        return self.covariance(residual[:, None]).item() / total**2
