"""How many respondents a margin of error or a change needs, from an earlier run or from guesses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jaxcount.analysis.design.filling import Filling
from jaxcount.analysis.design.ties import Ties, design_of
from jaxcount.analysis.results import FitResults
from jaxcount.analysis.sizes import ratios
from jaxcount.analysis.sizes.regions import poststratified
from jaxcount.config.schema import PlanConfig

_Z = ndtri(0.975)
_USUAL_DRIFT = 0.05
_FEWEST, _MOST_RESPONDENTS = 30, 1e9  # with fewer, no estimate is near enough normal


@dataclass(frozen=True, eq=False)
class Prospects:
    """What one respondent would tell about each group. With n of them, a relative variance is `variance` / n."""

    groups: pd.DataFrame  # the columns that describe them
    variance: np.ndarray
    skew: np.ndarray  # the part of the margin that falls as 1 / n: a rare group's interval allows for one more report
    own_part: np.ndarray  # of the variance, that which falls as the group grows
    design_effect: np.ndarray
    at_random: np.ndarray  # the variance by the published formula
    scaling_variances: np.ndarray
    scaling_weights: np.ndarray  # which add up to 1
    drift: float

    @classmethod
    def guessed(cls, guess: PlanConfig) -> "Prospects":
        assert guess.prevalence and guess.degree
        own = guess.overdispersion / (guess.prevalence * guess.degree)
        scale, count = guess.scaling_overdispersion / (guess.scaling_share * guess.degree), guess.scaling_groups
        return cls(
            pd.DataFrame({"group": ["hidden"], "prevalence": guess.prevalence}),
            np.array([guess.design_effect * (own + scale)]),
            np.zeros(1),
            np.array([own / (own + scale)]),
            np.array([guess.design_effect]),
            np.array([1 / (guess.prevalence * guess.degree)]),
            np.full(count, guess.design_effect * scale * count),
            np.full(count, 1 / count),
            _USUAL_DRIFT if guess.drift is None else guess.drift,
        )

    @classmethod
    @np.errstate(invalid="ignore", divide="ignore")
    def of_run(cls, fit: FitResults, drift: float | None) -> "Prospects":
        """Of a survey with the same questions and design, and only more or fewer clusters or respondents."""
        wave, groups = fit.problem.waves[-1], fit.groups
        survey, members, design = wave.survey, wave.scaling, design_of(wave.survey)[0]
        design = design if wave.domains is None else poststratified(design, wave.domains)
        filling, respondents = Filling(survey), np.count_nonzero(design.weights)
        ties = Ties.of(survey, filled := filling.gaps(filling.ranges()), design)
        sets = members & ~np.eye(len(members), dtype=bool)
        # What a simple random sample of as many would give, from the population that the weights describe.
        share, departures = design.weights / design.weights.sum(), filled.departures(ties.mean)
        simple = (departures.T * share) @ departures / (respondents - 1)
        under_design, at_simple = ties.variance_against(sets), replace(ties, covariance=simple).variance_against(sets)
        design_effect = under_design / at_simple if survey.has_design or np.ptp(design.weights) else np.ones(len(sets))

        usable = np.where(ties.tally.enough, 1, np.nan) * (groups.prevalence / groups.prevalence)
        margin = (groups.prevalence_sampling_high - groups.prevalence_sampling_low) / (2 * groups.prevalence)
        error = (groups.standard_error / groups["size"]).fillna(pd.Series(np.sqrt(under_design) / ties.mean))
        error = np.minimum(error, margin / _Z)
        described = groups[["group", "label", "prevalence", "n_positive"]].assign(
            run_respondents=respondents,
            run_margin=margin * usable,
            run_span=groups.prevalence_high / groups.prevalence_low * usable,
        )
        if drift is None and fit.changes is not None:
            drift = fit.changes.drift.iloc[-1]
        return cls(
            described,
            (error**2 * respondents * usable).to_numpy(),
            ((margin - _Z * error) * respondents).to_numpy(),
            np.clip(np.diag(simple) / at_simple, 0, 1),
            (design_effect * usable).to_numpy(),
            (usable / ties.mean).to_numpy(),
            (under_design / ties.mean**2 * respondents)[members & (ties.mean > 0)],
            ties.mean[members & (ties.mean > 0)] / ties.mean[members].sum(),
            _USUAL_DRIFT if drift is None or np.isnan(drift) else float(drift),
        )

    def for_margin(self, margin: float) -> np.ndarray:
        reach = _Z * np.sqrt(self.variance)
        return ((reach + np.sqrt(reach**2 + 4 * margin * self.skew)) / (2 * margin)) ** 2

    def _drift_reach(self, noise: np.ndarray, exposure: float) -> float:
        """What an interval must allow for: as much drift as known groups with these sampling variances leave open."""
        errors = np.sqrt(noise + exposure * self.drift**2)
        likelihood = ratios.error_likelihood(errors, noise, np.full(len(noise), exposure))
        return np.nan_to_num(ratios.drift_reach(ratios.drift_posterior(likelihood)), nan=_Z * self.drift)

    def power(self, group: int, change: float, respondents: float) -> float:
        """The chance that the interval of changes.csv excludes 1, with this many in each of two waves drawn apart."""
        # Variance between clusters does not fall as a group grows.
        falling = self.own_part[group] / (max(self.design_effect[group], 1) if change > 1 else 1)
        variance = self.variance[group] * (2 - falling * (1 - 1 / change)) / respondents
        weights, noise = self.scaling_weights, 2 * self.scaling_variances / respondents
        exposure = 1 + weights @ weights
        drift = self._drift_reach(noise, exposure)
        # The limit that faces 1 has the skew of the wave in which the group is rarer.
        sampling = _Z * np.sqrt(variance) + self.skew[group] / respondents
        reach = np.hypot(sampling, drift * np.sqrt(exposure))
        return float(ndtr((abs(np.log(change)) - reach) / np.sqrt(variance + exposure * self.drift**2)))

    def for_change(self, change: float, power: float) -> np.ndarray:
        """NaN where drift alone makes that power impossible."""
        return np.array([_least(partial(self.power, group, change), power) for group in range(len(self.variance))])

    def smallest_change(self, power: float) -> float:
        """The least growth that any sample could detect."""
        reach = self._drift_reach(np.zeros(len(self.scaling_weights)), 1)
        exposure = 1 + self.scaling_weights @ self.scaling_weights
        return float(np.exp((reach + ndtri(power) * self.drift) * np.sqrt(exposure)))


def _least(power_at: Callable[[float], float], power: float) -> float:
    low, high = 1.0, _MOST_RESPONDENTS
    if not power_at(high) >= power:
        return np.nan
    while high > low * 1.0001:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if power_at(middle) >= power else (middle, high)
    return high


class Plan(NamedTuple):
    table: pd.DataFrame
    settings: PlanConfig
    prospects: Prospects
    wanted: np.ndarray  # the rows that a reader came for


def plan_table(prospects: Prospects, settings: PlanConfig) -> pd.DataFrame:
    def whole(numbers: np.ndarray) -> np.ndarray:
        return np.ceil(np.maximum(np.round(numbers, 6), _FEWEST))

    if settings.margin is not None:
        needed = prospects.for_margin(settings.margin)
        more = {
            "margin": settings.margin,
            "respondents_at_random": whole(prospects.at_random * (_Z / settings.margin) ** 2),
        }
    else:
        assert settings.change is not None
        needed = prospects.for_change(settings.change, settings.power)
        more = {"change": settings.change, "power": settings.power, "drift": prospects.drift}
    table = pd.DataFrame({"respondents": whole(needed), "design_effect": prospects.design_effect, **more})
    return pd.concat([prospects.groups[["group"]], table, prospects.groups.drop(columns="group")], axis=1)
