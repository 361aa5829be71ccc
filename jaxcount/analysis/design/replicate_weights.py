"""A survey file's own replicate weights: jackknife, balanced, successive-difference or bootstrap."""

from dataclasses import dataclass, replace

import numpy as np

from jaxcount.analysis.design.clusters import Clusters
from jaxcount.analysis.design.sample_design import Freedom, Rows, SampleDesign
from jaxcount.errors import InputError
from jaxcount.survey.survey import Survey


@dataclass(frozen=True, eq=False)
class ReplicateWeights(SampleDesign):
    replicates: np.ndarray  # respondents × replicates, on the scale of the weights
    scales: np.ndarray  # each replicate's multiplier in the sum of squares
    paired: bool  # a jackknife that drops only one cluster of each pair, so that its mean is not the estimate

    def within(self, rows: Rows) -> "ReplicateWeights":
        return replace(self, weights=self.weights[rows], replicates=self.replicates[rows])

    def poststratified(self, factors: np.ndarray, domain: np.ndarray) -> "ReplicateWeights":
        return replace(self, weights=self.weights * factors[domain], replicates=self.replicates * factors[domain, None])

    def unclustered(self) -> Clusters:
        return Clusters.of_individuals(self.weights)

    def cluster_mates(self) -> float:
        return 1  # the replicates do not show the clusters, so every part of the survey is taken to be alike

    def _deviations(self, estimates: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """From their mean, as in R's survey package, or from the `whole` sample's. Their squares make the variance."""
        return (estimates - (whole if self.paired else estimates.mean(0))) * np.sqrt(self.scales)[:, None]

    def covariance(self, values: np.ndarray) -> np.ndarray:
        deviations = self._deviations(self.replicates.T @ values, self.weights @ values)
        return deviations.T @ deviations

    def ratio_variance(self, numerator: np.ndarray, denominator: np.ndarray) -> float:
        totals = denominator @ self.replicates
        if (totals <= 0).any():  # a replicate has dropped everyone who answered
            return super().ratio_variance(numerator, denominator)
        whole = self.weights @ numerator / (self.weights @ denominator)
        return float((self._deviations((numerator @ self.replicates / totals)[:, None], whole) ** 2).sum())

    def freedom(self, counted: np.ndarray) -> Freedom:
        own = self.within(counted)
        if not own.weights.any():
            return Freedom(np.nan, np.nan)
        plain = own._deviations(own.replicates.T, own.weights)
        centred = plain - np.outer(plain.sum(1), own.weights / own.weights.sum())
        products = centred @ centred.T
        return Freedom.of(np.trace(products), (products**2).sum(), (plain**2).sum())


def replicates_of(survey: Survey) -> tuple[ReplicateWeights, list[str]]:
    """The design, and notes on how it was read."""
    given, weights = survey.replicate_weights, survey.weights
    assert given is not None
    used = weights > 0
    factors, notes = _as_factors(given[used], weights[used])
    if not factors.std(1).max() > 1e-6:
        raise InputError("survey.replicate_weights: these columns all equal the weight. Name the replicates.")
    scales = np.full(given.shape[1], survey.config.replicate_scale or _scales(factors))
    lowest, highest = f"{scales.min():.4g}", f"{scales.max():.4g}"
    shown = lowest if lowest == highest else f"{lowest} to {highest}"
    notes.append(f"Variances are {shown} times the sum of squares over {given.shape[1]} replicate weights.")
    replicates = np.zeros(given.shape)
    replicates[used] = factors * weights[used, None]
    paired = _is_jackknife(factors) and (factors == 0).any(1).mean() < 0.75
    return ReplicateWeights(weights, replicates, scales, paired), notes


def _is_jackknife(factors: np.ndarray) -> bool:
    return bool((factors == 0).any(0).all() and (factors == 0).sum(1).max() == 1)


def _as_factors(given: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The replicates as multiples of the weight. However they are written, a respondent's average about 1."""
    readings = [given / weights[:, None], given]
    levels = [np.average(reading.mean(1), weights=weights) for reading in readings]
    if not min(levels) > 0:
        raise InputError("survey.replicate_weights: these columns are mostly 0 or negative. Name the replicates.")
    misfits = [np.mean((reading.mean(1) / level - 1) ** 2) for reading, level in zip(readings, levels, strict=True)]
    best = int(np.argmin(misfits))
    factors, count = readings[best] / levels[best], given.shape[1]
    # A respondent's mean over a bootstrap's few replicates is 1 only by chance, which this allows for.
    if misfits[best] > (0.05 + 4 / count) * factors.var(1).mean():
        means = given.mean(1, keepdims=True)
        note = "The replicate weights belong to another weight than survey.weight. Their factors were applied to it."
        return np.divide(given, means, out=np.ones(given.shape), where=means > 0), [note]
    if best:
        return factors, ["The replicate weights are factors, and were multiplied by survey.weight."]
    if abs(levels[0] - 1) > 0.1:
        return factors, [f"The replicate weights are {levels[0]:.4g} times the scale of survey.weight: rescaled."]
    return factors, []


def _scales(factors: np.ndarray) -> np.ndarray | float:
    """Every scheme scales its replicates so that a respondent's squared departures add up to 1."""
    if _is_jackknife(factors):  # its scale differs by stratum
        dropped = factors == 0
        return dropped.sum(0) / (((factors - 1) ** 2).sum(1) @ dropped)
    spread = factors.var(1) * factors.shape[1]
    return 1 / spread[spread > 0.01 * spread.mean()].mean()  # those sampled with certainty never depart
