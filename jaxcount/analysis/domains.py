"""The regions or years that sizes are wanted for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.scaling import Scale
from jaxcount.analysis.sizes import by_group
from jaxcount.config.schema import Domain as DomainConfig
from jaxcount.config.schema import EstimatesConfig
from jaxcount.errors import InputError, nearest
from jaxcount.survey import limits
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import as_text, value_key

_MOST_DOMAINS = 1000
_FEWEST_RESPONDENTS = 5  # the table of domains is for sharing, so no row may be about one or two people


class Domain(NamedTuple):
    name: str
    rows: np.ndarray
    population: float | None
    scale: Scale
    own_sizes: bool  # if not, each known group is taken to be as common here as overall
    denominators: np.ndarray


def find_domains(survey: Survey, config: EstimatesConfig, scale: Scale) -> list[Domain]:
    if config.by is None:
        if config.domains:
            raise InputError("estimates.domains needs estimates.by, the column that says who is in which domain.")
        return []
    values = survey.covariate(config.by, "estimates.by").astype("category")
    names = [as_text(level) for level in values.cat.categories]
    limits.require_within(len(names), _MOST_DOMAINS, "domains", "estimates.by")
    if values.isna().any():
        advice = f"Fill it in, or give blanks a name with `survey.covariates.{config.by}.recode`."
        raise InputError(f"estimates.by: {int(values.isna().sum()):,} respondents have no {config.by}. {advice}")
    given = {value_key(name): domain for name, domain in config.domains.items()}
    if unknown := [name for name in config.domains if value_key(name) not in map(value_key, names)]:
        raise InputError(
            f'estimates.domains: no respondent has {config.by} "{unknown[0]}". {nearest(unknown[0], names)}'
        )

    domains = []
    for code, name in enumerate(names):
        own, place = given.get(value_key(name), DomainConfig()), f"estimates.domains.{name}"
        if (own.known_sizes or own.denominators) and own.population is None:
            raise InputError(f"{place}: its known sizes and denominators need its population. Add it.")
        local = scale
        if own.known_sizes:
            sizes = by_group(survey.groups.index, own.known_sizes, place)
            if np.nanmax(sizes) >= own.population:
                raise InputError(f"{place}: a known size is not under the population. Correct one of them.")
            shares = sizes / own.population
            local = replace(
                scale, known=shares, groups=scale.groups.assign(known_size=sizes, known_share=shares, size_sd=np.nan)
            )
        denominators = by_group(survey.groups.index, own.denominators, place)
        rows = np.flatnonzero(values.cat.codes == code)
        if len(rows) < _FEWEST_RESPONDENTS:
            advice = f"Merge it with another by `survey.covariates.{config.by}.recode`."
            raise InputError(f'estimates.by: "{name}" has fewer than {_FEWEST_RESPONDENTS} respondents. {advice}')
        if not local.members.any():
            raise InputError(f"{place}: none of its known sizes is among scaling.groups. Add one that is.")
        domains.append(Domain(name, rows, own.population, local, bool(own.known_sizes), denominators))
    return domains


def make_up_the_whole(domains: list[Domain], population: float | None, scale: Scale) -> bool:
    """True for regions, and false for years; also false if a region's scale is much shakier than the nation's."""
    total = sum(domain.population or np.nan for domain in domains)
    sound = all(domain.scale.members.sum() >= min(FEWEST_GROUPS, scale.members.sum()) for domain in domains)
    return population is not None and abs(total / population - 1) < 0.02 and sound
