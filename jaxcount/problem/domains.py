"""The regions or other parts of the population that sizes are wanted for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import Domain as DomainConfig
from jaxcount.config.schema import EstimatesConfig
from jaxcount.errors import InputError, nearest
from jaxcount.problem.scale import Scale
from jaxcount.survey import limits
from jaxcount.survey.groups import by_group
from jaxcount.survey.survey import Survey
from jaxcount.survey.text import as_text, value_key
from jaxcount.survey.waves import population_in

_WHOLE = 0.02  # how near to the population the domains' must add up, to divide it
_NEARLY_WHOLE = 0.2  # and to stand in for the weights
_OVERLAPPING = 1.5  # domains whose populations add up to this many nations are years, and not parts of it


class Domain(NamedTuple):
    name: str
    rows: np.ndarray
    population: float | None
    scale: Scale
    own_sizes: bool  # if not, each known group is taken to be as common here as in the rest of the nation
    denominators: np.ndarray


class Domains(NamedTuple):
    each: list[Domain]
    codes: np.ndarray  # each respondent's
    share: np.ndarray  # of the nation's population; NaN if that is not given

    @property
    def divide_nation(self) -> bool:
        return bool(abs(self.share.sum() - 1) < _WHOLE)

    @property
    def cover_nation(self) -> bool:
        return bool(abs(self.share.sum() - 1) < _NEARLY_WHOLE)

    @property
    def are_parts(self) -> bool:
        return bool(np.nansum(self.share) < _OVERLAPPING)

    def surveyed(self, weights: np.ndarray) -> np.ndarray:
        """Those that have enough respondents with a weight."""
        return np.bincount(self.codes, weights > 0, len(self.each)) >= FEWEST_RESPONDENTS

    def parts(self, weights: np.ndarray) -> np.ndarray:
        """Each one's part of them all. Those with no population share what the others leave, by their weights."""
        weight, unsized = np.bincount(self.codes, weights, len(self.each)), np.isnan(self.share)
        if not self.are_parts:
            return weight / weight.sum()
        left = max(1 - np.nansum(self.share), 0) * weight / ((weight * unsized).sum() or 1)
        parts = np.where(unsized, left, self.share)
        return parts / parts.sum()


def listed_domains(config: EstimatesConfig) -> dict[str, DomainConfig]:
    assert not isinstance(config.domains, str), "a `Problem` has read the table"
    return config.domains


def _domain_names(values: pd.Series, config: EstimatesConfig) -> list[str]:
    """Those of the respondents, and after them any that is listed and has none."""
    names, listed = [as_text(level) for level in values.cat.categories], listed_domains(config)
    if values.isna().any():
        advice = f"Fill it in, or give blanks a name with `survey.covariates.{config.by}.recode`."
        raise InputError(f"estimates.by: {int(values.isna().sum()):,} respondents have no {config.by}. {advice}")
    keys, given = set(map(value_key, names)), set(map(value_key, listed))
    empty = [name for name in listed if value_key(name) not in keys]
    limits.require_within(len(names) + len(empty), limits.DOMAINS, "domains", "estimates.by")
    if empty and not config.pool:
        raise InputError(
            f'estimates.domains: no respondent who answered has {config.by} "{empty[0]}". Take it off the list if it '
            f"was not surveyed, or predict it with `estimates.pool: true`. {nearest(empty[0], names)}"
        )
    # One area under two spellings would be counted twice.
    if empty and (unlisted := [name for name in names if value_key(name) not in given]):
        raise InputError(
            f'estimates.domains: "{unlisted[0]}" has respondents but is not listed, while others are listed that have '
            f"none. If it is one of those, spell it alike; if not, list it too. {nearest(unlisted[0], empty)}"
        )
    return [*names, *empty]


def require_respondents(survey: Survey, config: EstimatesConfig) -> None:
    """Enough in each domain; or for pooling, in two of them."""
    if config.by is None:
        if config.domains or config.pool:
            key = "domains" if config.domains else "pool"
            raise InputError(f"estimates.{key} needs estimates.by, the column that says who is in which domain.")
        return
    counts = survey.covariate(config.by, "estimates.by").astype("category").value_counts(sort=False)
    limits.require_within(len(counts), limits.DOMAINS, "domains", "estimates.by")
    few, advice = counts.index[counts < FEWEST_RESPONDENTS], f"by `survey.covariates.{config.by}.recode`"
    if config.pool and len(counts) - len(few) < 2:
        raise InputError(
            f"estimates.pool: it takes two domains of {FEWEST_RESPONDENTS} respondents to see how far they differ. "
            f"Merge some {advice}."
        )
    if len(few) and not config.pool:
        raise InputError(
            f'estimates.by: "{as_text(few[0])}" has fewer than {FEWEST_RESPONDENTS} respondents. Merge it with another '
            f"{advice}, or let small areas borrow from each other with `estimates.pool: true`."
        )


def find_domains(survey: Survey, config: EstimatesConfig, scale: Scale, wave: str = "") -> Domains:
    """`survey` is of this one wave."""
    assert config.by is not None
    values = survey.covariate(config.by, "estimates.by").astype("category")
    given = {value_key(name): domain for name, domain in listed_domains(config).items()}
    domains, codes = [], values.cat.codes.to_numpy(np.int64)
    members = pd.Series(codes).groupby(codes).indices
    for code, name in enumerate(_domain_names(values, config)):
        own, place = given.get(value_key(name), DomainConfig()), f"estimates.domains.{name}"
        if isinstance(own.population, dict) and not wave:
            raise InputError(f"{place}.population: numbers by wave need survey.wave, the column of each row's wave.")
        population = population_in(wave, own.population, f"{place}.population")
        if (own.known_sizes or own.denominators) and population is None:
            raise InputError(f"{place}: its known sizes and denominators need its population. Add it.")
        local = scale
        if own.known_sizes:
            sizes = by_group(survey.groups.index, own.known_sizes, place)
            if np.nanmax(sizes) >= population:
                raise InputError(f"{place}: a known size is not under the population. Correct one of them.")
            shares = sizes / population
            local = replace(
                scale,
                known=scale.reported(shares),
                groups=scale.groups.assign(known_size=sizes, known_share=shares, size_sd=np.nan),
            )
        denominators = by_group(survey.groups.index, own.denominators, place)
        if not local.members.any():
            raise InputError(f"{place}: none of its known sizes is among scaling.groups. Add one that is.")
        rows = members.get(code, codes[:0])
        domains.append(Domain(name, rows, population, local, bool(own.known_sizes), denominators))
    populations = np.array([domain.population for domain in domains], float)
    return Domains(domains, codes, populations / (survey.population or np.nan))
