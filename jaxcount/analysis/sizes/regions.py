"""Each domain's prevalences, measured against the nation's and, if the domains divide it, adding up to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.design.filling import Filled
from jaxcount.analysis.design.sample_design import SampleDesign
from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.design.ties import Tally, Ties
from jaxcount.analysis.sizes.nation import Nation
from jaxcount.problem.domains import Domain, Domains
from jaxcount.survey.survey import Survey

FEWEST_OWN_SIZES = 3  # for a domain to move the national size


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
    noise: np.ndarray  # the prevalences' squared relative errors: under the design, and without its clusters
    expected: np.ndarray  # the ties that its scaling groups would have at the nation's degree; NaN for the others


def poststratified(design: SampleDesign, domains: Domains) -> SampleDesign:
    """If the domains make up about the whole nation, each counts by its population and not by its weights."""
    if not domains.cover_nation:
        return design
    weight = np.bincount(domains.codes, design.weights, len(domains.each)) / design.weights.sum()
    # One or two respondents must not stand for a whole domain, so they keep the weights that they have.
    enough = domains.surveyed(design.weights)
    usual = domains.share[enough].sum() / weight[enough].sum() if enough.any() else 1
    factors = np.where(enough, domains.share / np.where(enough, weight, 1), usual)
    return design.poststratified(factors, domains.codes)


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
    def stand_alone(self) -> np.ndarray:
        """The domains with enough known sizes of their own to add to the nation's."""
        enough = min(FEWEST_OWN_SIZES, self.nation.scale.members.sum())
        own = [domain.own_sizes and domain.scale.members.sum() >= enough for domain in self.domains.each]
        return np.array(own) & self.domains.divide_nation

    @cached_property
    def _expected_in_rest(self) -> np.ndarray:
        """For the other domains, which share what those leave of each known group. NaN where that is not known."""
        scale, alone, share = self.nation.scale, self.stand_alone, self.domains.share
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

    def _region(self, domain: Domain) -> Region:
        design = self.design.within(domain.rows)
        ties = Ties.of(self.survey, self.filled, design, domain.rows)
        asked = ties.tally.enough
        expected = self._expected(domain.scale.known) if domain.own_sizes else self._expected_in_rest
        members = domain.scale.members & asked & ~np.isnan(expected)
        sets, degrees = self._degrees(ties.mean, expected, members)
        doubt = domain.scale.pooled_variance(sets)
        sampled, variance = ties.against(sets, doubt), members @ ties.covariance @ members
        noise = np.tile(sampled.standard_error**2 * ties.tally.freedom.inflation, (2, 1))
        if (plain := design.unclustered()) is not design and asked.any():
            # A few clusters can agree by chance, which must not make a domain surer than single respondents would.
            singly = Ties.of(self.survey, self.filled, plain, domain.rows)
            one_by_one = singly.against(sets, doubt)
            sampled = sampled.no_surer_than(one_by_one)
            noise[1] = one_by_one.standard_error**2 * singly.tally.freedom.inflation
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
            variance / scaling**2 + domain.scale.pooled_variance(members),
            noise / ties.mean**2,
            np.where(members, expected, np.nan),
        )

    @cached_property
    def _unmatched(self) -> list[Region]:
        return [self._region(domain) for domain in self.domains.each]

    @cached_property
    def _matching(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors on the national prevalences, and on those of the domains that do not stand alone."""
        national, alone = self.nation.prevalence.estimate, self.stand_alone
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

    def national_degree(self) -> float:
        """The factor on the nation's mean degree: domains that stand alone know their own better."""
        if not self.stand_alone.any():
            return 1
        degrees = np.nan_to_num([region.degree for region in self._unmatched], nan=1)
        return float(np.average(degrees, weights=self.domains.share))

    def matched(self) -> tuple[Sampled, list[Region]]:
        """The nation's prevalences, and the domains."""
        if not self.domains.divide_nation:
            return self.nation.prevalence, self._unmatched
        whole, rest = self._matching
        exact = 1 / self.domains.share.sum()  # so that the sizes add up though the populations do only nearly
        regions = [
            region._replace(prevalence=(region.prevalence if alone else region.prevalence.moved(rest)).times(exact))
            for region, alone in zip(self._unmatched, self.stand_alone, strict=True)
        ]
        return self.nation.prevalence.times(whole), regions
