"""A table with no gaps or ranges, whose weighted totals estimate the population's.

Each gap or range is filled in from respondents of the same class: domain, stratum and like weight. Those who were
asked carry the influence that their answer had on what was filled in. So the design's variance of counts plus
influences is the linearised variance of the total.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.clusters import crossed
from jaxcount.analysis.design.ranges import expected_counts
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.model.answers import Answers
from jaxcount.survey.survey import Survey

_FEWEST_DONORS, _MOST_DISTINCT_WEIGHTS = 10, 12
_SPREADS = 0.01, 3  # the bounds on network size's squared coefficient of variation


class Filled(NamedTuple):
    counts: np.ndarray  # respondents × groups
    influence: dict[int, np.ndarray]  # by group: each answer's effect on the total of what was filled in
    doubt: dict[int, np.ndarray]  # by group with ranges: an error of each count, common to all, that no design shows

    def departures(self, mean: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What each of these respondents adds to the error of this mean."""
        departures = self.counts[rows] - mean.astype(self.counts.dtype)
        for group, influence in self.influence.items():
            departures[:, group] += influence[rows]
        return departures


class _Turn(NamedTuple):
    """Cells of one group to fill in, each from the answers in its class."""

    group: int
    cells: np.ndarray
    classes: np.ndarray
    network: np.ndarray
    noise: float


def _weight_bands(weights: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(weights)
    if len(distinct) <= _MOST_DISTINCT_WEIGHTS:
        return codes
    typical = np.median(weights[weights > 0])
    return pd.factorize(np.round(np.log2(np.where(weights > 0, weights, typical) / typical)))[0]


def _classes(survey: Survey, domain: np.ndarray | None, across_domains: bool) -> list[tuple[np.ndarray, int]]:
    """Ever coarser classes, each with the number of answers that it needs. A thin class falls back on the next."""
    everyone = np.zeros(len(survey.ids), np.int64)
    coarse = everyone if domain is None else domain
    middle = crossed(coarse, _weight_bands(survey.weights))
    fine = crossed(middle, survey.design["stratum"].to_numpy()) if "stratum" in survey.design else middle
    levels = [(fine, _FEWEST_DONORS), (middle, _FEWEST_DONORS), (coarse, FEWEST_RESPONDENTS)]
    return [*levels, (everyone, 1)] if domain is None or across_domains else levels


class _Networks:
    """Each respondent's network size against their class's, from their answers about the other groups."""

    def __init__(self, counts: np.ndarray, answered: np.ndarray, weights: np.ndarray, classes: np.ndarray) -> None:
        self.counts, self.answered, self.classes = counts, answered, classes
        self.means, self.ties, self.expected = [], np.zeros(len(weights)), np.zeros(len(weights))
        residual_squares = mean_squares = 0
        for own, asked in zip(counts.T, answered.T, strict=True):
            people = np.bincount(classes, weights * asked)
            self.means.append(np.bincount(classes, weights * asked * own) / np.maximum(people, 1e-300))
            given, mean = own * asked, self.means[-1][classes] * asked
            self.ties += given
            self.expected += mean
            residual_squares += weights @ (given - mean) ** 2
            mean_squares += weights @ mean**2
        # What a respondent's answers have in common is the spread of network sizes; the rest is overdispersion.
        common = weights @ (self.ties - self.expected) ** 2 - residual_squares
        spread = np.clip(common / max(weights @ self.expected**2 - mean_squares, 1e-9), *_SPREADS)
        self.overdispersion = max((residual_squares - spread * mean_squares) / (weights @ self.expected), 1)
        self.prior_ties = self.overdispersion / spread

    def without(self, group: int) -> tuple[np.ndarray, float]:
        """The sizes, shrunk towards 1 as a gamma prior would, and their squared relative error."""
        asked = self.answered[:, group]
        ties = self.ties - self.counts[:, group] * asked + self.prior_ties
        expected = self.expected - self.means[group][self.classes] * asked + self.prior_ties
        return ties / expected, self.overdispersion / expected.mean()


@dataclass(frozen=True, eq=False)
class Filling:
    survey: Survey
    rate_ratios: Callable[[int], np.ndarray] | None = None  # how covariates bear on a group, at one network size

    @cached_property
    def _used(self) -> np.ndarray:
        return (self.survey.weights > 0)[:, None]

    @cached_property
    def _answered(self) -> np.ndarray:
        return self.survey.answers.answered & self._used

    def _turns(
        self, counts: np.ndarray, pending: np.ndarray, domain: np.ndarray | None, across_domains: bool
    ) -> Iterator[_Turn]:
        """Each pending cell once, with the finest class that has answers enough."""
        for classes, fewest in _classes(self.survey, domain, across_domains) if pending.any() else ():
            groups = np.flatnonzero(pending.any(0)).tolist()
            if not groups:
                return
            networks = _Networks(counts, self._answered, self.survey.weights, classes)
            for group in groups:
                cells = pending[:, group] & (np.bincount(classes, self._answered[:, group]) >= fewest)[classes]
                if cells.any():
                    pending[:, group] &= ~cells
                    network, noise = networks.without(group)
                    if self.rate_ratios is not None:
                        network *= self.rate_ratios(group)
                    yield _Turn(group, cells, classes, network, noise)

    def ranges(self, domain: np.ndarray | None = None) -> Filled:
        """The answers, with each range replaced by a count."""
        answers, weights = self.survey.answers, self.survey.weights
        pending = self._answered & ~answers.exact
        if not pending.any():
            return Filled(answers.low, {}, {})
        rough = answers.rough_counts()
        counts, influence, doubt = rough.copy("K"), dict[int, np.ndarray](), dict[int, np.ndarray]()
        for group, cells, classes, network, noise in self._turns(rough, pending, domain, False):
            rows = np.flatnonzero(self._answered[:, group] & (np.bincount(classes, cells) > 0)[classes])
            own = Answers(answers.low[rows, group], answers.high[rows, group])
            found = expected_counts(own, cells[rows], weights[rows], network[rows], noise, classes[rows])
            counts[cells, group] = found.counts[cells[rows]]
            influence.setdefault(group, np.zeros(len(weights), np.float32))[rows] += found.influence
            doubt.setdefault(group, np.zeros(len(weights), np.float32))[rows] += found.doubt
        return Filled(counts, influence, doubt)

    def gaps(self, given: Filled, domain: np.ndarray | None = None, across_domains: bool = False) -> Filled:
        """With the gaps filled in too. Without `across_domains`, those of a domain that was not asked stay at 0."""
        weights, pending = self.survey.weights, self._used & ~self._answered
        if not pending.any():
            return given
        counts, influence, doubt = given.counts.copy("K"), dict(given.influence), dict(given.doubt)
        for group, cells, classes, network, _ in self._turns(given.counts, pending, domain, across_domains):
            asked, values = self._answered[:, group], given.counts[:, group] + given.influence.get(group, 0)
            donors = np.maximum(np.bincount(classes, weights * asked * network), 1e-300)
            predicted = (np.bincount(classes, weights * asked * values) / donors)[classes] * network
            stands_for = (np.bincount(classes, weights * cells * network) / donors)[classes] * asked
            counts[cells, group] = predicted[cells]
            influence[group] = (influence.get(group, 0) + stands_for * (values - predicted)).astype(np.float32)
            if group in doubt:
                doubt[group] = doubt[group] + (stands_for * given.doubt[group]).astype(np.float32)
        return Filled(counts, influence, doubt)
