"""The change between two waves, in each group's size and in the mean degree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxcount.analysis.design.sample_design import SampleDesign
from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.sizes import ratios
from jaxcount.analysis.sizes.measuring import Measured

DEGREE = "degree"


@dataclass(frozen=True, eq=False)
class Change:
    """Arrays have an entry for each group, and a last one for the degree."""

    earlier: Measured
    later: Measured
    joint: SampleDesign | None  # of the whole survey, if the waves share people, clusters or replicates

    @cached_property
    def members(self) -> np.ndarray:
        return self.earlier.wave.scaling & self.later.wave.scaling

    @cached_property
    def _growth(self) -> np.ndarray:
        """Of each known share. With none known, the groups that set the scale are taken to be steady."""
        return np.nan_to_num(self.later.wave.scale.known / self.earlier.wave.scale.known, nan=1)

    @cached_property
    def _sets(self) -> tuple[np.ndarray, np.ndarray]:
        """For each wave, the weights on the scaling groups' ties: each group's without itself, and then all of them.

        They put both waves' ties at the same known shares, so that each group's reporting error cancels.
        """
        sets = self.members & ~np.eye(len(self.members) + 1, len(self.members), dtype=bool)
        return sets * np.sqrt(self._growth), sets / np.sqrt(self._growth)

    @cached_property
    def _totals(self) -> list[np.ndarray]:
        waves = zip((self.earlier, self.later), self._sets, strict=True)
        return [sets @ own.nation.ties.mean for own, sets in waves]

    @property
    def degree_ratios(self) -> np.ndarray:
        ratio = self._totals[1] / self._totals[0]
        return np.where((ratio > 0) & np.isfinite(ratio), ratio, np.nan)

    def _limits(self, side: int) -> np.ndarray:
        """In one wave: each group's ties over the scaling groups', and then those themselves."""
        ties, sets, totals = (self.earlier, self.later)[side].nation.ties, self._sets[side], self._totals[side]
        asked = np.where(ties.tally.enough, 1, np.nan)
        freedom, inflation = np.reshape(ties.tally.freedom, (2, 1))
        degree = Sampled.from_variance(
            totals[-1:], sets[-1:] @ ties.covariance @ sets[-1], freedom, inflation, np.zeros(1)
        )
        return np.vstack([ties.against(sets[:-1]).times(asked / totals[:-1]).limits, degree.limits])

    def _correlation(self) -> np.ndarray | float:
        """Between the two waves' errors."""
        if self.joint is None:
            return 0
        count = len(self.members) + 1
        errors = np.zeros((len(self.joint.weights), 2, count), np.float32)
        for side, own in enumerate((self.earlier, self.later)):
            ties, rows = own.nation.ties, own.wave.rows
            departures = own.filled.departures(ties.mean)
            scaling = departures @ self._sets[side].T / self._totals[side]
            errors[rows, side] = np.column_stack([departures - scaling[:, :-1] * ties.mean, scaling[:, -1]])
            # The wave's own weights may be post-stratified.
            errors[rows, side] *= np.nan_to_num(ties.tally.design.weights / self.joint.weights[rows])[:, None]
        covariance = self.joint.covariance(np.nan_to_num(errors, posinf=0, neginf=0).reshape(-1, 2 * count))
        first, second = np.diag(covariance).reshape(2, count)
        return np.clip(np.nan_to_num(np.diag(covariance, count) / np.sqrt(first * second)), -1, 1)

    @cached_property
    def _sampling(self) -> np.ndarray:
        return ratios.sampling_limits(self._limits(1), self._limits(0), self._correlation())

    def _drift(self, group: int) -> tuple[np.ndarray, float]:
        """Its posterior, from the scaling groups but this one; and how much of its variance their total has."""
        means = [own.nation.ties.mean for own in (self.earlier, self.later)]
        first, second = (mean * sets[group] for mean, sets in zip(means, self._sets, strict=True))
        errors = np.log(second / (second.sum() - second)) - np.log(first / (first.sum() - first))
        variances = (np.log(self._sampling[:-1, 2] / self._sampling[:-1, 1]) / (2 * 1.96)) ** 2
        weights, usable = first + second, np.isfinite(errors + variances)
        exposure = 1 + (weights @ weights - weights**2) / (weights.sum() - weights) ** 2
        drift = ratios.drift_posterior(ratios.error_likelihood(errors[usable], variances[usable], exposure[usable]))
        return drift, weights @ weights / weights.sum() ** 2

    def table(self) -> pd.DataFrame:
        earlier, later = self.earlier.wave, self.later.wave
        count, common = len(self.members), self._drift(len(self.members))
        drifts = [self._drift(group) if self.members[group] else common for group in range(count)] + [common]
        is_group = np.arange(count + 1) < count
        reaches = [
            ratios.drift_reach(drift) * np.sqrt(own + scale)
            for (drift, scale), own in zip(drifts, is_group, strict=True)
        ]
        full, sampling = ratios.with_drift(self._sampling, np.array(reaches)), self._sampling.copy()
        if later.scale.config.recall and not later.scale.relative:
            # The curve stretches the ratio of two reported shares, here at the size that the group now has.
            reported = np.where(self.later.prevalence.estimate > 0, self.later.prevalence.estimate, np.nan)[:, None]
            for limits in (full[:-1], sampling[:-1]):
                stretched = 1 / later.scale.true_factor(reported, 1 / limits)
                limits[:] = np.where(np.isfinite(stretched) & (stretched > 0), stretched, limits)
        growth = (later.survey.population or 1) / (earlier.survey.population or 1)
        factor = np.where(is_group, growth, 1)[:, None]
        columns = ratios.ratio_columns(full * factor, sampling * factor, "sampling")
        known = later.survey.groups.known_share / earlier.survey.groups.known_share
        return pd.DataFrame(
            {
                "group": [*later.survey.groups.index, DEGREE],
                "from": earlier.name,
                "to": later.name,
                **columns,
                "prevalence_ratio": np.where(is_group, columns["ratio"] / growth, np.nan),
                "known_ratio": np.append(known * growth, np.nan),
                "drift": [np.sqrt(drift @ ratios.SPREADS**2) for drift, _ in drifts],
            }
        )
