"""Results that cannot be right, which stop a run, and the known size that disagrees with all the others."""

import numpy as np
from scipy.special import stdtrit

from jaxcount.analysis.design.wave_designs import designs_of
from jaxcount.analysis.sizes.bias import median_biases
from jaxcount.analysis.sizes.members import as_assumed, bias_table
from jaxcount.config.schema import Config
from jaxcount.errors import InputError, listing
from jaxcount.model.answers import Answers
from jaxcount.problem.domains import Domains
from jaxcount.problem.estimate_settings import bias_by_group
from jaxcount.problem.problem import Problem
from jaxcount.problem.scale import Scale
from jaxcount.problem.waves import Wave
from jaxcount.survey.groups import by_group
from jaxcount.survey.survey import Survey

_MOST_DEGREE = 5_000  # on average; surveys find 100 to 700 acquaintances
_MOST_DEGREE_BY_ONE, _MOST_OVER_OTHERS = 20_000, 200  # real groups are over-reported up to 15 times
_SMALL_DEGREE = 25  # shares in percent turn any real degree into less
_REPORTS_DUE = 30
_MOST_GROWTH = 1.5  # of a population or known size in domains, over the national one
_THOUSANDS = "A size such as 62.000, or one given in thousands, is read as 62: write it as 62000."


def _mean_answers(answers: Answers, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough weighted means, and how many people with a weight answered."""
    asked = answers.answered & (weights > 0)[:, None]
    total, people = (np.einsum("i,ik->k", weights, values) for values in (answers.rough_counts(), asked))
    return total / np.maximum(people, 1e-300), asked.sum(0)


def require_sound(problem: Problem) -> None:
    """Stop before work whose sizes could not be right. A saved run opens without this."""
    for wave in problem.waves:
        require_possible(wave, problem.survey)
    designs_of(problem.survey, [wave.survey for wave in problem.waves])


def require_possible(wave: Wave, whole: Survey) -> None:
    """Judged on plain scale-up estimates, so that no time is spent on sampling first."""
    # Where another wave has reports of a group, the reader has judged this one's zeros by those.
    excused = whole.answers.low.max(0) > 0 if wave.name else np.zeros(len(whole.groups), bool)
    try:
        _require_possible(wave, excused)
    except InputError as error:
        raise InputError(f'In wave "{wave.name}": {error}' if wave.name else str(error)) from None


def _require_possible(wave: Wave, excused: np.ndarray) -> None:
    _, _, survey, config, scale, domains = wave
    names, weights = survey.groups.index, survey.weights
    mean, answered = _mean_answers(survey.answers, weights)
    if (weightless := (answered == 0) & survey.answers.answered.any(0)).any():
        raise InputError(
            f"survey.weight: everyone who answered about {listing(names[weightless])} has a weight of 0. Check the "
            "weights, or take the group out of survey.groups."
        )
    if not mean[scale.members].any():
        raise InputError(
            f"Nobody with a weight knows anyone in the groups that set the scale ({listing(names[scale.members])}). "
            "Check their columns, or name others under scaling.groups."
        )
    if scale.relative:
        return
    degree = _believable_degree(mean, answered, scale, "survey.groups", config, excused)
    denominators = by_group(names, config.estimates.denominators, "estimates.denominators")
    measured = bias_table(survey, config.estimates, scale, np.full(len(names), degree))
    bias = median_biases(survey.groups, as_assumed(survey.groups, config.estimates, measured))
    require_prevalences(scale.true(mean / degree) / bias, scale, survey.population, denominators, config)
    if domains is not None:
        _require_parts_of_nation(domains, scale)
    for domain in domains.each if domains else ():
        mean, answered = _mean_answers(survey.answers.rows(domain.rows), weights[domain.rows])
        if domain.own_sizes and mean[domain.scale.members].any():
            _believable_degree(mean, answered, domain.scale, f"estimates.domains.{domain.name}", config, excused)


def _require_parts_of_nation(domains: Domains, scale: Scale) -> None:
    for domain, share in zip(domains.each, domains.share, strict=True):
        if share > _MOST_GROWTH:
            raise InputError(
                f"estimates.domains.{domain.name}: its population is {share:.3g} times survey.population. Correct one "
                "of them."
            )
    own = np.array([domain.own_sizes for domain in domains.each])
    if not (own.any() and domains.are_parts):
        return
    held = np.nansum(
        [
            scale.true(domain.scale.known) / scale.true(scale.known) * share
            for domain, share in zip(domains.each, domains.share * own, strict=True)
        ],
        0,
    )
    # Sizes from different sources never quite agree. But all of most groups in only part of the nation is a slip.
    pasted = domains.share[own].sum() < 0.8 and (held > 0.99).sum() > max((held > 0).sum() / 2, 1)
    if (over := held > (0.99 if pasted else _MOST_GROWTH)).any():
        where = listing(domain.name for domain in domains.each if domain.own_sizes)
        raise InputError(
            f"estimates.domains: the known sizes of {listing(scale.groups.index[over])} in {where} come to "
            f"{held[over].min():.0%} or more of the nation's. Give each domain's own part, and check for typing slips."
        )


def _believable_degree(
    mean: np.ndarray, answered: np.ndarray, scale: Scale, place: str, config: Config, excused: np.ndarray
) -> float:
    """An `excused` group may have no report."""
    names, members = scale.groups.index, scale.members & (answered > 0)
    reported = members & (mean > 0)
    degree, implied = mean[members].sum() / scale.known[members].sum(), mean / scale.known
    usual = np.quantile(implied[reported], 0.25)
    alone = (implied > max(_MOST_DEGREE_BY_ONE, _MOST_OVER_OTHERS * usual)) & (mean * answered >= 3)
    if alone.any():
        raise InputError(
            f"{place}: the known size of {listing(names[alone])} is too small for the answers. By it people would know "
            f"{implied[alone].min():,.0f} others on average, and by other groups about {usual:,.0f}. {_THOUSANDS}"
        )
    if degree > _MOST_DEGREE:
        raise InputError(
            f"{place}: by these known sizes people would know {degree:,.0f} others on average, which is beyond belief. "
            f"{_THOUSANDS} If the sizes are right, check the population."
        )
    overlap = np.nansum(scale.known) > 1.05
    # Large groups overlap, so among many acquaintances only one group can show that the degree is too small.
    outnumbered = (degree < _SMALL_DEGREE and mean.sum() > degree * (1 if overlap else 2)) or mean.max() > 2 * degree
    if outnumbered and not config.scaling.overlapping:
        raise InputError(
            f"{place}: by these known sizes people would know {degree:.3g} others on average, yet they report "
            f"{mean.sum():.3g}. A share is a fraction, so write 0.62% as 0.0062; if you gave sizes, check the "
            "population. If most people really belong to several of the groups, set scaling.overlapping: true."
        )
    due = scale.known * np.median(implied[reported]) * answered
    if (silent := (mean == 0) & (due >= _REPORTS_DUE) & ~excused).any():
        raise InputError(
            f"{place}: nobody knows anyone in {listing(names[silent])}, though by the known size about "
            f"{due[silent].min():,.0f} reports were due. The question was probably not asked, or the column is the "
            "wrong one. Take the group out, or correct its size."
        )
    return degree


def require_prevalences(
    prevalence: np.ndarray,
    scale: Scale,
    population: float | None,
    denominators: np.ndarray,
    config: Config,
    place: str = "estimates",
) -> None:
    """No group outnumbers its denominator. A known group may seem to, since its estimate is only a test."""
    sizes, names = prevalence * (population or np.nan), scale.groups.index
    known = scale.true(scale.known) * (population or np.nan) if place == "estimates" else np.full(len(names), np.nan)
    biased = bias_by_group(scale.groups, config.estimates)
    for group in np.flatnonzero(np.where(np.isnan(known), sizes, known) > denominators):
        raise InputError(
            f"{place}.denominators.{names[group]}: the denominator, {denominators[group]:,.0f}, is below the group's "
            f"size of about {np.nan_to_num(known[group], nan=sizes[group]):,.0f}, which makes a prevalence over 1. "
            f"Give it as a number of people, not in thousands{', and check the bias factors' * (group in biased)}."
        )
    for group in np.flatnonzero(np.isnan(scale.known) & (prevalence > 1)):
        cause = (
            f"estimates.bias.{names[group]}" if group in biased else "its answers, the known sizes and the population"
        )
        cause += ", or leave out scaling.recall, which was not made for so common a group" * config.scaling.recall
        raise InputError(
            f'{place}: "{names[group]}" would be {prevalence[group]:.3g} times the population, a prevalence over 1. '
            f"Check {cause}."
        )


def discordant_group(
    ties: np.ndarray, expected: np.ndarray, answered: np.ndarray, overdispersion: np.ndarray
) -> int | None:
    """The group whose ties are far beyond all the others', for what is `expected`: NaN for those left out."""
    groups = np.flatnonzero(expected > 0)
    if len(groups) < 4:
        return None
    ties = np.maximum(ties, 0.5 / np.maximum(answered, 1))
    ratios = np.log(ties[groups] / expected[groups])
    worst = int(np.abs(ratios - np.median(ratios)).argmax())
    group, others = groups[worst], np.delete(ratios, worst)
    distance, nearest = abs(ratios[worst] - others.mean()), np.abs(ratios[worst] - others).min()
    reports = answered[group] * max(ties[group], np.exp(others.mean()) * expected[group])
    beyond_chance = nearest > 3 * np.sqrt(overdispersion[group] / reports) + np.log(1.5)
    # Real groups are often misreported severalfold, so it takes more to name one that hardly moves the scale.
    pull = (1 - expected[group] / expected[groups].sum()) / (1 - ties[group] / ties[groups].sum())
    chance = (0.05 if abs(np.log(pull)) > np.log(1.25) else 0.001) / len(groups)
    stands_out = distance > stdtrit(len(others) - 1, 1 - chance / 2) * others.std(ddof=1) * np.sqrt(1 + 1 / len(others))
    return int(group) if beyond_chance and stands_out else None
