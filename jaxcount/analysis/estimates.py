"""The table of groups: sizes from the model's draws, or from the weighted answers if the survey has a design."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from jaxcount.analysis.cells import completed, one_draw, table_inputs
from jaxcount.analysis.domains import Domain, find_domains, make_up_the_whole
from jaxcount.analysis.replicates import Replicates
from jaxcount.analysis.reported import Renormaliser
from jaxcount.analysis.reporting_error import FEWEST_GROUPS, interval_score
from jaxcount.analysis.scaling import Scale
from jaxcount.analysis.sizes import Shares, bias_by_group, by_group, prevalence_table, with_sizes
from jaxcount.config.schema import Config
from jaxcount.errors import InputError, counted, listing
from jaxcount.sampling.recording import Draws
from jaxcount.survey.survey import Survey

FEW_POSITIVE = 5
_IMPUTATIONS, _INFLUENTIAL = 20, 3


class Estimates(NamedTuple):
    groups: pd.DataFrame
    domains: pd.DataFrame | None
    facts: dict[str, Any]
    notes: list[str]


def check_settings(survey: Survey, config: Config, scale: Scale) -> list[Domain]:
    """Everything that could be wrong with the estimates' settings, before any sampling."""
    bias_by_group(survey.groups, config.estimates)
    by_group(survey.groups.index, config.estimates.denominators, "estimates.denominators")
    if config.estimates.denominators and survey.population is None:
        raise InputError("estimates.denominators needs survey.population. Add it.")
    if scale.rule.startswith("correlation") and config.model.family != "correlated":
        raise InputError(f"scaling.rule {scale.rule} needs model.family: correlated. Change one of them.")
    if survey.has_design:
        Replicates(survey, 2, np.random.default_rng(0))
    return find_domains(survey, config.estimates, scale)


def estimate(
    survey: Survey,
    config: Config,
    renormaliser: Renormaliser,
    reported: Draws,
    whole_draws: Callable[[int], Draws],
    held_out: np.ndarray | None = None,
) -> Estimates:
    """`reported` holds the posterior with chains pooled; `held_out`, prevalences from refits, if the family needs
    them."""
    scale = Scale.checked(survey.groups, config.scaling)
    domains = check_settings(survey, config, scale)
    low, overdispersion, high = np.quantile(reported["overdispersion"].astype(float), (0.025, 0.5, 0.975), axis=0)
    correlation = reported["correlation"] if scale.rule.startswith("correlation") else None
    modelled = reported["prevalence"].astype(float) if held_out is None else held_out
    shares = Shares(modelled, scale, correlation, anchored=held_out is not None)
    notes, instead, domain_table = [], {}, None
    mean_degree = _mean_degree(renormaliser, reported)

    if (survey.has_design or domains) and not scale.relative:
        replicates = Replicates(survey, len(modelled), np.random.default_rng([config.sampler.seed, 2]))
        whole, *parts = _weighted_ties(survey, renormaliser, whole_draws, replicates, domains, overdispersion)
        notes += replicates.notes
        if survey.has_design:
            shares = Shares(whole, scale, correlation)
            mean_degree = whole[:, scale.members].sum(1) / scale.known[scale.members].sum()
        if domains:
            local = [Shares(ties, domain.scale, correlation) for ties, domain in zip(parts, domains, strict=True)]
            domain_table = _domain_table(survey, config, domains, local, overdispersion)
            notes += _domain_notes(domains)
            if make_up_the_whole(domains, survey.population, scale):
                notes.append("The domains make up the population, so each hidden size is the sum of theirs.")
                hidden = np.flatnonzero(np.isnan(scale.known)).tolist()
                instead = {group: _sum_over(domains, local, group) / survey.population for group in hidden}

    denominators = by_group(survey.groups.index, config.estimates.denominators, "estimates.denominators")
    rows = np.array(prevalence_table(shares, overdispersion, config.estimates, instead))
    if not survey.has_design:
        rows[:, [1, 3]] *= _lowering(survey, reported)[:, None]
    sizes = with_sizes(rows, survey.population, denominators)
    table = pd.concat([describe_groups(survey, scale, slice(None)), sizes], axis=1)
    table = table.assign(overdispersion=overdispersion, overdispersion_low=low, overdispersion_high=high)
    if name := renormaliser.family.parameter_name:
        table[[name, f"{name}_low", f"{name}_high"]] = np.quantile(reported[name], (0.5, 0.025, 0.975), axis=0).T
    table["tie_share"] = shares.typical() / shares.typical().sum()
    table["scale_pull"] = shares.pull()
    table["size_without_top_respondents"] = table["size"] * _without_influential(survey, scale)
    facts = {
        "mean_degree": dict(
            zip(("median", "low", "high"), np.quantile(mean_degree, (0.5, 0.025, 0.975)).tolist(), strict=True)
        ),
        "relative_degrees": scale.relative,
        "weighted": survey.has_design and not scale.relative,
        "hold_out": _hold_out(table, survey.population),
    }
    return Estimates(table, domain_table, facts, [*notes, *size_notes(survey, scale, table)])


def describe_groups(survey: Survey, scale: Scale, rows: np.ndarray | slice) -> pd.DataFrame:
    answers = survey.answers.rows(rows)
    positive = (answers.low > 0).sum(0)
    table = scale.groups[["label", "kind", "known_size", "known_share"]].reset_index()
    counts = {"n_answered": answers.answered.sum(0), "n_positive": positive, "few_answers": positive < FEW_POSITIVE}
    return table.assign(sets_scale=scale.members & (not scale.relative), **counts)


def _lowering(survey: Survey, reported: Draws) -> np.ndarray:
    """For a group with very few positive answers, the factor that takes its lower limits down to what they alone say.

    There the prior pulls the size towards the other groups', and a hidden group may be far smaller than any of them.
    """
    answers = survey.answers
    least = gammaincinv(answers.low.sum(0, dtype=float) + 0.5, 0.025) / answers.answered.mean(0)
    modelled = np.exp(np.quantile(reported["log_total"].astype(float), 0.025, axis=0))
    return np.where((answers.low > 0).sum(0) < FEW_POSITIVE, np.minimum(least / modelled, 1), 1)


def _mean_degree(renormaliser: Renormaliser, reported: Draws) -> np.ndarray:
    # Every tie to group k is a tie of somebody's degree: Σ_i λ_ik = prevalence_k Σ_i degree_i.
    total = np.exp(reported["log_total"][:, 0].astype(float)) / reported["prevalence"][:, 0]
    return total / len(renormaliser.design.x)


def _weighted_ties(
    survey: Survey,
    renormaliser: Renormaliser,
    whole_draws: Callable[[int], Draws],
    replicates: Replicates,
    domains: list[Domain],
    overdispersion: np.ndarray,
) -> list[np.ndarray]:
    """Draws × groups of the mean answer in the population, overall and in each domain.

    Each draw weights the answers afresh. Missing and ranged ones are filled in from the model several times over.
    """
    generator = np.random.default_rng(0)
    everyone: list[Any] = [slice(None), *(domain.rows for domain in domains)]
    draws = whole_draws(_IMPUTATIONS)
    versions = 1 if survey.answers.exact.all() else min(len(draws["level"]), replicates.count)
    ties = [np.empty((replicates.count, len(survey.groups))) for _ in everyone]
    for version in range(versions):
        inputs = table_inputs(one_draw(draws, version), renormaliser.design.x)
        counts, which = (
            completed(renormaliser.family, survey.answers, inputs, generator),
            slice(version, None, versions),
        )
        for result, rows in zip(ties, everyone, strict=True):
            own, weights = counts[rows], replicates.weights[rows]
            people = replicates.totals(np.ones((len(own), 1)), rows, which)
            # A small domain can drop out of a replicate altogether.
            mean = np.where(people > 0, replicates.totals(own, rows, which) / np.maximum(people, 1e-300), np.nan)
            mean = np.where(np.isnan(mean), weights @ own / weights.sum(), mean)
            # Resampling cannot see beyond a handful of answers, so there a count's own uncertainty is added.
            few = ((own > 0).sum(0) < FEW_POSITIVE) | (mean == 0)
            unseen = (
                generator.gamma(0.5, np.minimum(overdispersion, 10), mean.shape)
                * (weights**2).sum()
                / weights.sum() ** 2
            )
            result[which] = mean + few * unseen
    return ties


def _sum_over(domains: list[Domain], local: list[Shares], group: int) -> np.ndarray:
    return np.sum(
        [domain.population * shares.prevalence(group) for domain, shares in zip(domains, local, strict=True)], 0
    )


def _domain_table(
    survey: Survey, config: Config, domains: list[Domain], local: list[Shares], overdispersion: np.ndarray
) -> pd.DataFrame:
    tables = []
    for domain, shares in zip(domains, local, strict=True):
        sizes = with_sizes(
            prevalence_table(shares, overdispersion, config.estimates), domain.population, domain.denominators
        )
        table = pd.concat([describe_groups(survey, domain.scale, domain.rows), sizes], axis=1)
        if not domain.own_sizes:
            table[["known_size", "known_share"]] = np.nan
        table.insert(0, "domain", domain.name)
        tables.append(table.assign(own_known_sizes=domain.own_sizes))
    return pd.concat(tables, ignore_index=True)


def _domain_notes(domains: list[Domain]) -> list[str]:
    notes = []
    if borrowed := [domain.name for domain in domains if not domain.own_sizes]:
        notes.append(
            "With no known sizes of their own, known groups are taken to be as common as overall in: "
            f"{listing(borrowed)}."
        )
    if shaky := [domain.name for domain in domains if domain.scale.members.sum() < FEWEST_GROUPS]:
        notes.append(f"Too few known sizes to measure reporting error, and so no 95% interval, in: {listing(shaky)}.")
    if unsized := [domain.name for domain in domains if domain.population is None]:
        notes.append(
            f"Prevalences but no sizes are given for {listing(unsized)}. Add populations under estimates.domains."
        )
    return notes


def _without_influential(survey: Survey, scale: Scale) -> np.ndarray:
    """The factor by which each group's plain scale-up estimate changes without its few largest weighted answers."""
    counts, answered = survey.answers.rough_counts(), survey.answers.answered
    ties = (counts @ scale.members.astype(np.float32)) * survey.weights
    factors = np.full(counts.shape[1], np.nan)
    for group in range(len(factors)):
        weighted, network = counts[:, group] * survey.weights, ties * answered[:, group]
        top = np.argpartition(-weighted, min(_INFLUENTIAL, len(weighted) - 1))[:_INFLUENTIAL]
        if weighted.any() and network.sum() > network[top].sum():
            factors[group] = (1 - weighted[top].sum() / weighted.sum()) / (1 - network[top].sum() / network.sum())
    return np.maximum(factors, 0)


def _hold_out(table: pd.DataFrame, population: float | None) -> dict[str, Any] | None:
    """How the intervals did on the known groups."""
    known = table[table.known_share.notna() & table.prevalence.notna()]
    truth = (known.known_share if population is None else known.known_size / known.denominator).to_numpy()
    if known.empty:
        return None
    found: dict[str, Any] = {"groups": len(known)}
    for name, prefix in (("intervals", "prevalence"), ("sampling_intervals", "prevalence_sampling")):
        low, high = known[f"{prefix}_low"].to_numpy(), known[f"{prefix}_high"].to_numpy()
        if not np.isnan(low).any():
            found[name] = {
                "held": int(((low <= truth) & (truth <= high)).sum()),
                "score": interval_score(low, high, truth),
            }
    return found


def size_notes(survey: Survey, scale: Scale, table: pd.DataFrame) -> list[str]:
    if scale.relative:
        cause = "No group has a known size" if np.isnan(scale.known).all() else "The rule is sum_to_zero"
        return [f"{cause}, so degrees are relative (1 is typical) and no sizes are given."]
    notes = []
    if (members := int(scale.members.sum())) < FEWEST_GROUPS:
        notes.append(
            f"Reporting error cannot be measured on {counted(members, 'known group')} ({FEWEST_GROUPS} "
            "are needed), so sizes have no "
            "95% interval. Their sampling intervals leave that error out, and are usually far too narrow."
        )
    if few := table.group[table.few_answers].unique().tolist():
        notes.append(
            f"Fewer than {FEW_POSITIVE} people know anyone in {listing(few)}, so the data say little about that size."
        )
    if survey.population is None:
        notes.append("With no survey.population, prevalences are given but no sizes.")
    if where := survey.config.where:
        chosen = "; ".join(f"{name} is {' or '.join(values)}" for name, values in where.items())
        notes.append(
            f"Only respondents whose {chosen} are used, but sizes are for the whole population that the known sizes "
            "describe. They are not sizes for that part of it: for those, use estimates.by."
        )
    return notes
