"""Killworth's closed-form scale-up estimators."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.ties import Tally, design_of
from jaxcount.analysis.sizes import notes
from jaxcount.analysis.sizes.bias import median_biases
from jaxcount.analysis.sizes.members import as_assumed, bias_table, member_notes
from jaxcount.analysis.sizes.plausibility import require_possible, require_prevalences
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.analysis.sizes.tables import Uncertainty, describe_groups
from jaxcount.config.schema import Config
from jaxcount.errors import InputError
from jaxcount.problem.scale import Scale
from jaxcount.problem.waves import Wave, each_wave
from jaxcount.survey.groups import by_group
from jaxcount.survey.survey import Survey

ESTIMATORS = ("mle", "pimle")


class Classical(NamedTuple):
    groups: pd.DataFrame  # a row per group and estimator, with each known group held out
    respondents: pd.DataFrame
    notes: list[str]
    discord: str | None


class _Ratios:
    """The estimators, as ratios of sums over the respondents."""

    def __init__(self, survey: Survey, members: np.ndarray) -> None:
        low, high = survey.answers
        self.counts = np.where(high < np.inf, (low + high) / 2, low)
        self.answered, self.weights, self.members = survey.answers.answered, survey.weights, members
        self.ties = self.counts[:, members].sum(1, dtype=float)

    def covered(self, shares: np.ndarray) -> np.ndarray:
        """The total share of the scaling groups that each respondent answered about."""
        return np.einsum("ik,k->i", self.answered, np.where(self.members, shares, 0))

    def terms(self, shares: np.ndarray) -> Iterator[np.ndarray]:
        """For each group: estimators × (numerator, denominator) × respondents."""
        covered = self.covered(shares)
        for own, asked, member, share in zip(self.counts.T, self.answered.T, self.members, shares, strict=True):
            rest = covered - share * asked if member else covered
            usable = asked & (rest > 1e-12)
            degree = np.where(usable, (self.ties - own * member) / rest, 0)
            yield np.array([[own * usable, degree], [np.where(degree > 0, own / degree, 0), degree > 0]])

    def mean_degrees(self, shares: np.ndarray) -> np.ndarray:
        """Of those who answered about each group of unknown size."""
        covered = self.covered(shares)
        degrees = np.where(covered > 0, self.ties / covered, 0)
        totals, people = (np.einsum("i,ik->k", self.weights * own, self.answered) for own in (degrees, covered > 0))
        return np.where(people > 0, totals / people, self.weights @ degrees / (self.weights @ (covered > 0)))

    def estimates(self, shares: np.ndarray) -> np.ndarray:
        """Estimators × groups."""
        totals = np.array([terms @ self.weights for terms in self.terms(shares)])
        return (totals[..., 0] / totals[..., 1]).T


def _measured_biases(survey: Survey, config: Config, scale: Scale, ratios: _Ratios) -> pd.DataFrame | None:
    """The degrees take a pass over the table, which a survey without members is spared."""
    return bias_table(survey, config.estimates, scale, ratios.mean_degrees(scale.known)) if survey.members else None


def _last_wave(survey: Survey, config: Config) -> Wave:
    """Under the pooled rule, and without domains."""
    scale = Scale.checked(survey.groups, config.scaling.model_copy(update={"rule": "pooled"}))
    if scale.relative:
        raise InputError("survey.groups: the scale-up estimators need at least one known size. Add one.")
    return each_wave(survey, config, scale, by_domain=False)[-1]


@np.errstate(invalid="ignore", divide="ignore")
def classical_shares(survey: Survey, config: Config) -> dict[str, np.ndarray]:
    """Of the whole population, by estimator, with no intervals."""
    _, _, survey, config, scale, _ = _last_wave(survey, config)
    ratios = _Ratios(survey, scale.members)
    estimates = ratios.estimates(scale.known)
    measured = _measured_biases(survey, config, scale, ratios)
    shares = scale.true(estimates) / median_biases(survey.groups, as_assumed(survey.groups, config.estimates, measured))
    return dict(zip(ESTIMATORS, np.where(shares > 0, shares, np.nan), strict=True))


@np.errstate(invalid="ignore", divide="ignore")
def scale_up(survey: Survey, config: Config) -> Classical:
    wave = _last_wave(survey, config)
    require_possible(wave, survey)
    survey, config, scale, (design, said) = wave.survey, wave.config, wave.scale, design_of(wave.survey)
    ratios, tally, weights = _Ratios(survey, scale.members), Tally(survey.answers, design), design.weights
    totals, variances, sums = [], [], []
    for terms in ratios.terms(scale.known):
        totals.append(terms @ weights)
        variances.append([design.ratio_variance(*pair) for pair in terms])
        sums.append(terms[0] @ (weights > 0))
    numerators, denominators = np.array(totals).T
    total_ties, total_degree = np.array(sums).T
    # Both estimators are a mean answer over about the mean degree.
    mean_degree = denominators[0] / np.einsum("i,ik->k", weights, tally.asked)

    # The errors rest on the mean answers, so that a group's own size can be kept out of them. With those in place of
    # the known shares, what an estimator still gets wrong is its own bias.
    mean = np.einsum("i,ik->k", weights, ratios.counts) / np.einsum("i,ik->k", weights, tally.asked)
    typical = np.where(mean > 0, mean, 0.5 / np.maximum(tally.answered, 1))
    shares, own_bias = Shares(typical, typical[None], scale), ratios.estimates(typical) / typical
    measured = _measured_biases(survey, config, scale, ratios)
    plain = as_assumed(survey.groups, config.estimates, measured).model_copy(update={"reporting_error": "t"})
    limits = by_group(survey.groups.index, config.estimates.denominators, "estimates.denominators")

    tables = []
    for index, name in enumerate(ESTIMATORS):
        point, variance = numerators[index] / denominators[index], np.array(variances)[:, index]
        variance = variance + point**2 * scale.pooled_variance(scale.members & ~np.eye(len(point), dtype=bool))
        prevalence = tally.sampled(point * mean_degree, variance * mean_degree**2).times(1 / mean_degree)
        offsets = np.log(np.where(own_bias[index] > 0, own_bias[index], 1))
        uncertainty = Uncertainty.of(prevalence, shares, np.ones(len(point)), plain, offsets)
        rows = uncertainty.rows(prevalence, tally.positive * (point > 0))
        if name == "mle":
            require_prevalences(rows[:, 0], scale, survey.population, limits, config)
        sizes = uncertainty.table(rows, prevalence, survey.population, limits)
        table = pd.DataFrame(describe_groups(scale, tally.answered, tally.positive) | sizes)
        table.insert(1, "estimator", name)
        error = (survey.population or np.nan) * np.sqrt(point * (1 - point) / total_degree)
        killworth = error if name == "mle" else np.nan
        tables.append(table.assign(total_ties=total_ties, total_degree=total_degree, killworth_se=killworth))

    if (ratios.answered & ~survey.answers.exact).any():
        said.append(
            "These estimators need counts: a range counts as its midpoint, and 11+ as 11. `jaxcount fit` needs neither."
        )
    if config.scaling.rule != "pooled":
        said.append("These estimators always pool the scaling groups, whatever scaling.rule says.")
    if config.estimates.by:
        said.append("estimates.by applies to `jaxcount fit`. These estimates are for the whole population.")
    if wave.name:
        said.append(f"These estimates are for wave {wave.name}. `jaxcount fit` gives every wave's, and the changes.")
    said += member_notes(survey, measured)
    spread = np.maximum(np.var(ratios.counts, 0, where=tally.asked | (tally.answered < 2)) / typical, 1)
    return Classical(
        pd.concat(tables, ignore_index=True),
        pd.DataFrame({"id": survey.ids, "degree": ratios.ties / ratios.covered(scale.known)}),
        said + notes.size_notes(survey, scale, tables[0], shares.degree()[0]),
        notes.discord(shares, tables[0], spread, config.estimates),
    )
