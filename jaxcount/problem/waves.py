"""Each wave as a survey of its own, with the settings as they apply to it. A survey without waves is a single one."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import Config, Domain, EstimatesConfig
from jaxcount.errors import InputError
from jaxcount.problem.domains import Domains, find_domains, listed_domains
from jaxcount.problem.scale import Scale
from jaxcount.survey.groups import group_position
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import name_key
from jaxcount.survey.waves import population_in


class Wave(NamedTuple):
    name: str  # empty if the survey has no waves
    rows: np.ndarray | slice  # in the whole survey
    survey: Survey
    config: Config
    scale: Scale
    domains: Domains | None

    @property
    def scaling(self) -> np.ndarray:
        """The groups that set the scale, and about which enough people with a weight were asked."""
        asked = np.count_nonzero(self.survey.answers.answered[self.survey.weights > 0], axis=0)
        return self.scale.members & (asked >= FEWEST_RESPONDENTS)

    @property
    def surveyed(self) -> np.ndarray:
        assert self.domains is not None
        return self.domains.surveyed(self.survey.weights)

    def obstacle_to(self, later: "Wave") -> str | None:
        """Why no change can be measured between the two."""
        both, estimates = f'waves "{self.name}" and "{later.name}"', self.config.estimates
        if not (self.scaling & later.scaling).any():
            return (
                f"survey.wave: {both} have no group that sets the scale in common, so a change cannot be told from "
                "reporting error. Fit each by itself, with survey.where."
            )
        if self.domains is not None and not estimates.pool and not (self.surveyed & later.surveyed).any():
            return (
                f"estimates.by: {both} have no {estimates.by} in common, so a change cannot be told from a difference "
                "between them. Check that both waves spell them alike."
            )
        return None


def each_wave(survey: Survey, config: Config, scale: Scale, by_domain: bool = True) -> list[Wave]:
    """In order of time."""
    by = config.estimates.by if by_domain else None
    if (layout := survey.waves) is None:
        domains = find_domains(survey, config.estimates, scale) if by else None
        return [Wave("", slice(None), survey, config, scale, domains)]
    if "degree" in survey.groups.index:
        raise InputError('survey.groups: with waves, "degree" stands for network size. Give that group another name.')
    if by:
        if name_key(by) == name_key(survey.config.wave):
            raise InputError("estimates.by names the column of the waves, which get their own sizes anyway. Remove it.")
        survey = survey.keeping({by: survey.covariate(by, "estimates.by").astype("category")})
    waves, last = [], survey.in_wave(len(layout.names) - 1)
    for index, name in enumerate(layout.names):
        own = survey.in_wave(index)
        if np.count_nonzero(own.weights) < FEWEST_RESPONDENTS:
            raise InputError(
                f'survey.weight: in wave "{name}" fewer than {FEWEST_RESPONDENTS} respondents have a weight above 0. '
                "Give a column that has each wave's weights."
            )
        estimates = _grown(config.estimates, own, last, (name, layout.names[-1]), bool(by))
        known = scale.reported(own.groups.known_share.to_numpy(float))
        if np.isnan(known).all() and not scale.relative:
            raise InputError(_without_scale(name))
        own_scale = replace(scale, known=known, groups=own.groups)
        domains = find_domains(own, estimates, own_scale, name) if by else None
        settings = config.model_copy(update={"estimates": estimates})
        waves.append(Wave(name, layout.rows(index), own, settings, own_scale, domains))
        if not waves[-1].scaling.any():
            raise InputError(_without_scale(name))
    for earlier, later in pairwise(waves):
        if obstacle := earlier.obstacle_to(later):
            raise InputError(obstacle)
    return waves


def _without_scale(wave: str) -> str:
    return (
        f'survey.wave: wave "{wave}" has no scaling group: none has both a known size for that wave and answers in it. '
        "Give its known sizes, with the wave spelt as in the survey, or choose the other waves with survey.where."
    )


def _grown(
    config: EstimatesConfig, survey: Survey, last: Survey, names: tuple[str, str], by_domain: bool
) -> EstimatesConfig:
    """A number given once is the last wave's. In an earlier one it is in proportion to what it is a part of."""
    growth = survey.population / last.population if survey.population and last.population else 1
    commoner = (survey.groups.known_share / last.groups.known_share).fillna(1)

    def domain(own: Domain, place: str) -> Domain:
        factor = growth
        if isinstance(own.population, dict):
            then, now = (population_in(wave, own.population, f"{place}.population") or 1 for wave in names)
            factor = then / now
        changes = {
            "population": own.population * factor if isinstance(own.population, float) else own.population,
            "denominators": {group: people * factor for group, people in own.denominators.items()},
            "known_sizes": {
                group: size * factor * commoner.iloc[group_position(commoner.index, group, place)]
                for group, size in own.known_sizes.items()
            },
        }
        return own.model_copy(update=changes)

    listed = listed_domains(config) if by_domain else {}
    changes = {
        "denominators": {group: people * growth for group, people in config.denominators.items()},
        "domains": {name: domain(own, f"estimates.domains.{name}") for name, own in listed.items()},
    }
    return config.model_copy(update=changes)
