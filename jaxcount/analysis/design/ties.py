"""The mean number of ties into each group in a population, from the weighted answers alone."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from jaxcount.analysis.design.clusters import clusters_of
from jaxcount.analysis.design.filling import Filled
from jaxcount.analysis.design.replicate_weights import replicates_of
from jaxcount.analysis.design.sample_design import Freedom, Rows, SampleDesign
from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.errors import counted
from jaxcount.model.answers import Answers
from jaxcount.survey.survey import Survey

_USUAL_REPORT = 3  # people known by one who knows any, until the answers say otherwise
_AMPLE_FREEDOM = 200


def design_of(survey: Survey) -> tuple[SampleDesign, list[str]]:
    """The survey's design, and notes on how it was read."""
    design, notes = clusters_of(survey) if survey.replicate_weights is None else replicates_of(survey)
    if weightless := int((design.weights == 0).sum()):
        verb = "has" if weightless == 1 else "have"
        notes.append(f"{counted(weightless, 'respondent')} {verb} a weight of 0, and no part in any size.")
    return design, notes


@dataclass(frozen=True, eq=False)
class Tally:
    """Who answered about each group, among the respondents who have a weight."""

    answers: Answers
    design: SampleDesign

    @cached_property
    def asked(self) -> np.ndarray:
        return self.answers.answered & (self.design.weights > 0)[:, None]

    @cached_property
    def answered(self) -> np.ndarray:
        return self.asked.sum(0)

    @property
    def enough(self) -> np.ndarray:
        """The groups about which enough people answered for an estimate."""
        return self.answered >= FEWEST_RESPONDENTS

    @cached_property
    def positive(self) -> np.ndarray:
        return (self.asked & (self.answers.low > 0)).sum(0)

    @cached_property
    def freedom(self) -> Freedom:
        return self.design.freedom(self.design.weights > 0)

    def sampled(self, mean: np.ndarray, variance: np.ndarray) -> Sampled:
        """Mean answers with these variances, with their sampling error."""
        weights, respondents = self.design.weights, (self.design.weights > 0).sum()
        freedom, report = np.tile(self.freedom, (len(mean), 1)), np.full(len(mean), np.nan)
        everyone = weights @ weights / weights.sum() ** 2
        for group, (asked, low) in enumerate(zip(self.asked.T, self.answers.low.T, strict=True)):
            share = self.answered[group] / respondents
            if share < 1 and self.freedom.degrees * share**2 < _AMPLE_FREEDOM:
                freedom[group] = self.design.freedom(asked)
            if share:
                part = everyone if share == 1 else (weights**2 @ asked) / (weights @ asked) ** 2
                report[group] = part * (low[asked].sum() + _USUAL_REPORT) / (self.positive[group] + 1)
        degrees, inflation = freedom.T
        return Sampled.from_variance(mean, variance, degrees, inflation, report)


@dataclass(frozen=True, eq=False)
class Ties:
    mean: np.ndarray
    covariance: np.ndarray
    tally: Tally

    @classmethod
    def of(cls, survey: Survey, filled: Filled, design: SampleDesign, rows: Rows = slice(None)) -> "Ties":
        """`design` is that of these rows."""
        share, counts = design.weights / design.weights.sum(), filled.counts[rows]
        mean = np.maximum(np.einsum("i,ik->k", share, counts), 0)
        covariance = design.covariance(filled.departures(mean, rows)) / design.weights.sum() ** 2
        for group, doubt in filled.doubt.items():
            covariance[group, group] += (share @ doubt[rows]) ** 2
        return cls(mean, covariance, Tally(survey.answers.rows(rows), design))

    def variance_against(self, sets: np.ndarray) -> np.ndarray:
        """That of each group's ties, from their ratio to the ties into a set of groups: a row of `sets` each."""
        with np.errstate(invalid="ignore", divide="ignore"):
            contrasts = np.eye(len(sets)) - (self.mean / (sets @ self.mean))[:, None] * sets
        return (contrasts @ self.covariance * contrasts).sum(1)

    def against(self, sets: np.ndarray, relative_variance: np.ndarray | float = 0) -> Sampled:
        """Each group's ties, with the error of that ratio."""
        return self.tally.sampled(self.mean, self.variance_against(sets) + relative_variance * self.mean**2)

    def shares(self) -> Sampled:
        """Each group's share of all the ties."""
        return self.against(np.ones(self.covariance.shape)).times(1 / (self.mean.sum() or np.nan))

    def draws(self, count: int) -> np.ndarray:
        """Normal draws of the means. If they outnumber the groups, they have just this mean and covariance."""
        variances, axes = np.linalg.eigh(self.covariance)
        normal = _standard_normal(count, len(self.mean))
        draws = self.mean + normal @ (axes * np.sqrt(np.maximum(variances, 0)) @ axes.T)
        return np.maximum(draws, self.mean / 10)


@lru_cache(2)
def _standard_normal(count: int, groups: int) -> np.ndarray:
    normal = np.random.default_rng(0).standard_normal((count, groups))
    return np.linalg.qr(normal - normal.mean(0))[0] * np.sqrt(count) if count > groups else normal
