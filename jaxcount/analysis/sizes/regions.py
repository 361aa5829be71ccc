"""Each domain's prevalences, measured against the nation's and, if the domains divide it, adding up to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.sizes.design import SampleDesign
from jaxcount.analysis.sizes.domains import Domain, Domains
from jaxcount.analysis.sizes.filling import FEWEST_RESPONDENTS, Filled
from jaxcount.analysis.sizes.nation import Nation
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.sizes.sampling_error import Sampled
from jaxcount.analysis.sizes.ties import Tally, Ties
from jaxcount.survey.survey import Survey


class Region(NamedTuple):
    """A domain, as its own answers describe it."""

    domain: Domain
    tally: Tally
    asked: np.ndarray  # the groups about which enough people with a weight answered
    mean: np.ndarray  # ties; NaN for the other groups
    prevalence: Sampled
    tie_shares: Sampled
    degree: float  # the mean degree over the nation's
    degree_variance: float  # of its logarithm


def poststratified(design: SampleDesign, domains: Domains) -> SampleDesign:
    """If the domains divide the nation, each counts by its population and not by its weights."""
    if not domains.divide_nation:
        return design
    weight = np.bincount(domains.codes, design.weights) / design.weights.sum()
    return design.poststratified(domains.share / np.where(weight > 0, weight, 1), domains.codes)


@dataclass(frozen=True, eq=False)
class Regions:
    survey: Survey
    domains: Domains
    nation: Nation
    filled: Filled
    design: SampleDesign

    def _expected(self, known: np.ndarray) -> np.ndarray:
        """The ties into groups of these shares, at the nation's mean degree.

        A group is taken to be over-reported as much as nationally, so it does not matter which ones a domain knows.
        """
        national = self.nation.scale.known
        everyone = self.nation.shares.degree()[0]
        return known * np.where(np.isnan(national), everyone, self.nation.ties.mean / national)

    @cached_property
    def _stand_alone(self) -> np.ndarray:
        """The domains with enough known sizes of their own to add to the nation's."""
        enough = min(FEWEST_GROUPS, self.nation.scale.members.sum())
        own = [domain.own_sizes and domain.scale.members.sum() >= enough for domain in self.domains.each]
        return np.array(own) & self.domains.divide_nation

    @cached_property
    def _expected_in_rest(self) -> np.ndarray:
        """For the other domains, which share what those leave of each known group. NaN where that is not known."""
        scale, alone, share = self.nation.scale, self._stand_alone, self.domains.share
        if not alone.any() or alone.all():
            return self.nation.ties.mean
        commonness = np.array([domain.scale.known / scale.known for domain in self.domains.each])
        left = (share.sum() - share[alone] @ commonness[alone]) / share[~alone].sum()
        if (left[scale.members] > 0).sum() < 2:
            return self.nation.ties.mean
        return self.nation.ties.mean * np.where(left > 0, left, np.nan)

    def _degrees(self, mean: np.ndarray, expected: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each group, the scaling groups but itself, and the degree over the nation's that they show."""
        sets = members & ~np.eye(len(members), dtype=bool)
        degrees = sets @ np.where(members, mean, 0) / (sets @ np.where(members, expected, 0))
        return sets, np.where(degrees > 0, degrees, np.nan)

    @cached_property
    def _known_size_variance(self) -> np.ndarray:
        """The squared relative error that the known sizes' own uncertainty gives the scale of each group."""
        scale = self.nation.scale
        sets = scale.members & ~np.eye(len(scale.members), dtype=bool)
        spread = np.nan_to_num((scale.groups.size_sd / scale.groups.known_size).to_numpy(float) * scale.known)
        return np.nan_to_num(sets @ spread**2 / (sets @ np.nan_to_num(scale.known)) ** 2)

    def _region(self, domain: Domain) -> Region:
        design = self.design.within(domain.rows)
        ties = Ties.of(self.survey, self.filled, design, domain.rows)
        asked = ties.tally.answered >= FEWEST_RESPONDENTS
        expected = self._expected(domain.scale.known) if domain.own_sizes else self._expected_in_rest
        members = domain.scale.members & asked & ~np.isnan(expected)
        sets, degrees = self._degrees(ties.mean, expected, members)
        doubt = 0 if domain.own_sizes else self._known_size_variance
        sampled, variance = ties.against(sets, doubt), members @ ties.covariance @ members
        if (plain := design.unclustered()) is not design and asked.any():
            # A few clusters can agree by chance, which must not make a domain surer than single respondents would.
            singly = Ties.of(self.survey, self.filled, plain, domain.rows)
            sampled = sampled.no_surer_than(singly.against(sets, doubt))
            widening = ties.tally.freedom.reach / singly.tally.freedom.reach
            variance = max(variance, members @ singly.covariance @ members / widening**2)
        shown, scaling = np.where(asked, 1, np.nan), ties.mean[members].sum() or np.nan
        # Ties to the groups that were not asked about are taken to be the share of all that they are nationally.
        covered = self.nation.ties.mean[asked].sum() / self.nation.ties.mean.sum()
        return Region(
            domain,
            ties.tally,
            asked,
            ties.mean * shown,
            sampled.times(shown / degrees / self.nation.ties_per_prevalence),
            ties.shares().times(shown * covered),
            scaling / expected[members].sum(),
            variance / scaling**2,
        )

    @cached_property
    def _unmatched(self) -> list[Region]:
        return [self._region(domain) for domain in self.domains.each]

    @cached_property
    def _matching(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors on the national prevalences, and on those of the domains that do not stand alone."""
        national, alone = self.nation.prevalence.estimate, self._stand_alone
        share = self.domains.share / self.domains.share.sum()
        own = np.array([region.prevalence.estimate for region in self._unmatched])

        def in_rest(values: np.ndarray) -> np.ndarray:
            weights = (share * ~alone)[:, None] * ~np.isnan(values)
            return (weights * np.nan_to_num(values)).sum(0) / weights.sum(0)

        rest = national
        if alone.any():
            mean = in_rest(np.array([region.mean for region in self._unmatched]))
            members = self.nation.scale.members & ~np.isnan(mean + self._expected_in_rest)
            degrees = self._degrees(mean, self._expected_in_rest, members)[1]
            rest = mean / degrees / self.nation.ties_per_prevalence
        parts = np.where(alone[:, None], own, rest)
        total = share @ np.where(np.isnan(parts), national, parts)
        return np.nan_to_num(total / national, nan=1), np.nan_to_num(rest / in_rest(own), nan=1, posinf=1)

    def matched(self) -> tuple[Sampled, list[Region]]:
        """The nation's prevalences, and the domains."""
        if not self.domains.divide_nation:
            return self.nation.prevalence, self._unmatched
        whole, rest = self._matching
        exact = 1 / self.domains.share.sum()  # so that the sizes add up though the populations do only nearly
        regions = [
            region._replace(prevalence=(region.prevalence if alone else region.prevalence.moved(rest)).times(exact))
            for region, alone in zip(self._unmatched, self._stand_alone, strict=True)
        ]
        return self.nation.prevalence.times(whole), regions
