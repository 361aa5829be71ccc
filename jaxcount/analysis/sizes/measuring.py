"""One wave's prevalences as they were reported, in the nation and in its domains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.design.filling import Filled, Filling
from jaxcount.analysis.design.sample_design import SampleDesign
from jaxcount.analysis.design.sampling_error import Sampled
from jaxcount.analysis.design.ties import Ties
from jaxcount.analysis.sizes.degrees import EVERYONE, Networks
from jaxcount.analysis.sizes.nation import Modelled, Nation
from jaxcount.analysis.sizes.regions import Region, Regions, poststratified
from jaxcount.problem.waves import Wave


class Measured(NamedTuple):
    wave: Wave
    nation: Nation
    prevalence: Sampled
    regions: list[Region]
    stand_alone: np.ndarray
    networks: list[Networks]  # everyone's, and then each domain's
    counts: Filled  # the answers, with their ranges filled in
    filled: Filled  # and their gaps

    @property
    def degrees(self) -> np.ndarray:
        """What each group's mean answer is divided by."""
        ties = self.nation.ties.mean
        return np.where(ties > 0, ties / self.prevalence.estimate, self.networks[0].mean)

    @property
    def degree_reach(self) -> float:
        """From the mean degree to each of its 95% limits, on the log scale."""
        return float(self.networks[0].tally.freedom.reach * np.sqrt(self.networks[0].variance))

    def with_degrees(self, degrees: np.ndarray, mean_degree: float) -> "Measured":
        """On another scale. NaN leaves a group on the common one."""
        common = np.nan_to_num(mean_degree / self.networks[0].mean, nan=1)
        factor = np.nan_to_num(self.degrees / degrees, nan=1 / common)
        return self._replace(
            prevalence=self.prevalence.times(factor),
            regions=[region._replace(prevalence=region.prevalence.times(factor)) for region in self.regions],
            networks=[networks._replace(mean=networks.mean * common) for networks in self.networks],
        )


def measure(
    wave: Wave, design: SampleDesign, model: Modelled, rate_ratios: Callable[[int], np.ndarray] | None
) -> Measured:
    survey, domains = wave.survey, wave.domains
    filling = Filling(survey, rate_ratios and (lambda group: rate_ratios(group)[wave.rows]))
    counts = filling.ranges()
    filled = filling.gaps(counts)
    ties = uncut = Ties.of(survey, filled, design)
    if domains is not None:
        # The domains add their populations, and who was asked in each.
        filled = filling.gaps(counts, domains.codes, across_domains=True)
        ties = Ties.of(survey, filled, poststratified(design, domains))
    # The posterior is of all waves together.
    from_answers = survey.has_design or bool(wave.name)
    nation = Nation(wave.scale, model, ties, uncut, from_answers, wave.config.estimates.replicates)
    everyone = Networks(EVERYONE, EVERYONE, slice(None), ties.tally, *nation.mean_degree())
    if domains is None:
        return Measured(wave, nation, nation.prevalence, [], np.zeros(0, bool), [everyone], counts, filled)

    parts = Regions(survey, domains, nation, filling.gaps(filling.ranges(domains.codes), domains.codes), design)
    prevalence, regions = parts.matched()
    networks, by = [everyone._replace(mean=everyone.mean * parts.national_degree())], str(wave.config.estimates.by)
    for region, alone in zip(regions, parts.stand_alone, strict=True):
        domain, mean = region.domain, everyone.mean * region.degree
        networks.append(Networks(by, domain.name, domain.rows, region.tally, mean, region.degree_variance, alone))
    return Measured(wave, nation, prevalence, regions, parts.stand_alone, networks, counts, filled)
