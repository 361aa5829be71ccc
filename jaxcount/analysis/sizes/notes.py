"""What a reader must be told about the sizes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.analysis.sizes.plausibility import discordant_group
from jaxcount.analysis.sizes.regions import FEWEST_OWN_SIZES, Region
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.analysis.sizes.tables import FEW_POSITIVE
from jaxcount.common.numerals import people, percent
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.config.schema import EstimatesConfig
from jaxcount.errors import counted, listing
from jaxcount.problem.domains import Domains
from jaxcount.problem.estimate_settings import pull_caveat, scaled_by_members
from jaxcount.problem.scale import Scale
from jaxcount.survey.survey import Survey

_FEW_FREEDOM, _FEW_ACQUAINTANCES = 15, 10


def discord(
    shares: Shares, table: pd.DataFrame, overdispersion: np.ndarray, config: EstimatesConfig, own_scale: bool = True
) -> str | None:
    """The sentence that a run says first, if one known size disagrees with all the others.

    An earlier wave has no `own_scale`, so its own answers do not show how far its sizes would move.
    """
    scale, answered = shares.scale, table.n_answered.to_numpy()
    if scale.relative:
        return None
    group = discordant_group(shares.typical, scale.member_shares, answered, overdispersion)
    if group is None and scale.config.groups is None:  # a size may be so far out that it no longer sets the scale
        group = discordant_group(shares.typical, scale.known, answered, overdispersion)
    if group is None:
        return None
    column, show = ("size", people) if table["size"].notna().any() else ("prevalence", percent)
    known, pull = table["known_size" if column == "size" else "known_share"][group], shares.pull()[group]
    found = known * float(scale.true(shares.typical[group] / shares.degrees[0][group]) / scale.true(scale.known[group]))
    start = (
        f"The known size of {table.group[group]} disagrees with all the others: it is given as {show(known)}, and the "
        f"answers put it at about {show(found)}."
    )
    if not scale.members[group]:
        return f"{start} So large a group does not set the scale, so the sizes here are without it. Check that size."
    if not own_scale:
        return f"{start} Check that size, or leave the group out of scaling.groups."
    hidden = table[table.known_share.isna() & table[column].notna()]
    hidden = hidden[~hidden.group.isin(scaled_by_members(scale.groups, config))]
    reported = (shares.typical / shares.degrees[0])[hidden.index]
    moved = hidden[column] * np.where(reported > 0, scale.true_factor(reported, pull), pull)
    changes = [
        f"{name} {show(new)} (now {show(old)})"
        for name, new, old in zip(hidden.group, moved, hidden[column], strict=True)
    ]
    return (
        f"{start} Without it every estimate is {pull:.2f} times as large"
        f"{': ' + listing(changes, 12) if changes else ''}. Check that size, or leave the group out of scaling.groups."
        f"{pull_caveat(scale, config)}"
    )


def local_discord(regions: Sequence[Region], overdispersion: np.ndarray) -> str | None:
    """The same for the domains' own known sizes."""
    for region in (region for region in regions if region.domain.own_sizes):
        group = discordant_group(region.mean, region.expected, region.tally.answered, overdispersion)
        if group is not None:
            groups, others = region.domain.scale.groups, (region.expected > 0) & (np.arange(len(region.mean)) != group)
            pull = region.degree * region.expected[others].sum() / region.mean[others].sum()
            given = people(groups.known_size.iloc[group])
            return (
                f"The known size of {groups.index[group]} in {region.domain.name}, {given}, disagrees with all the "
                f"others there. Without it every estimate there is {pull:.2f} times as large. Check that size, or "
                "leave it out."
            )
    return None


def size_notes(survey: Survey, scale: Scale, table: pd.DataFrame, mean_degree: float) -> list[str]:
    notes, freedom = [], table.degrees_of_freedom
    if survey.has_design and (least := freedom.max()) < _FEW_FREEDOM:
        notes.append(
            f"The design gives few degrees of freedom ({least:.2g}), as happens with few clusters or very unequal "
            "weights. Sampling intervals are widened to allow for that."
        )
    if scale.relative:
        cause = "No group has a known size" if np.isnan(scale.known).all() else "The rule is sum_to_zero"
        return [*notes, f"{cause}, so degrees are relative (1 is typical) and no sizes are given."]
    if (members := int(scale.members.sum())) < FEWEST_GROUPS:
        notes.append(
            f"Reporting error cannot be measured on {counted(members, 'known group')} setting the scale "
            f"({FEWEST_GROUPS} are needed), so sizes have no 95% interval. Their sampling intervals leave that error "
            "out, and are usually far too narrow."
        )
    if members == 1:
        notes.append(f"{table.group[table.sets_scale].item()} alone sets the scale, so it has no estimate of its own.")
    if mean_degree < _FEW_ACQUAINTANCES:
        notes.append(
            f"By the known sizes people know only {mean_degree:.2g} others on average. Unless the questions were about "
            "close ties, check that shares are fractions and not percentages, and check the population."
        )
    unasked = (table.n_answered < FEWEST_RESPONDENTS) & table.prevalence_sampling_high.isna()
    if unasked.any():
        notes.append(f"No estimate for {listing(table.group[unasked])}: fewer than {FEWEST_RESPONDENTS} were asked.")
    if len(unreported := table.group[(table.n_positive == 0) & ~unasked]):
        notes.append(f"None reported in {listing(unreported)}, so there is no estimate, only an upper limit.")
    if len(few := table.group[table.few_answers & (table.n_positive > 0)]):
        notes.append(
            f"Fewer than {FEW_POSITIVE} people know anyone in {listing(few)}, so the data say little about that size."
        )
    if len(lone := table.group[table.prevalence.notna() & table.prevalence_sampling_high.isna()]):
        notes.append(f"All who answered about {listing(lone)} are in one cluster, so there is no interval.")
    if len(outside := table.group[table.outside_known & table.known_share.isna() & (table.n_positive > 0)]):
        notes.append(
            f"Outside the known groups: {listing(outside)}. Those test the method only on groups like themselves, and "
            "people over-report small groups and under-report large ones."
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


def _lacking(region: Region, groups: pd.Index, asked: np.ndarray) -> Iterator[tuple[str, str]]:
    """What a domain lacks, and why."""
    if (region.tally.design.weights > 0).sum() < FEWEST_RESPONDENTS:
        yield "estimate", f"fewer than {FEWEST_RESPONDENTS} respondents have a weight above 0"
        return
    if len(unasked := groups[asked & ~region.asked]):
        some = region.tally.answered[asked & ~region.asked].any()
        yield (
            f"estimate of {listing(unasked)}",
            f"{f'fewer than {FEWEST_RESPONDENTS} were' if some else 'nobody was'} asked",
        )
    if np.isnan(region.degree):
        yield "estimate", "no tie to the groups that set the scale was recorded"
    if len(lone := groups[region.asked & np.isnan(region.tie_shares.freedom)]):
        what = "interval" if len(lone) == region.asked.sum() else f"interval of {listing(lone)}"
        yield what, "the answers are from one cluster, which shows no variance"


def _lacking_notes(domains: Domains, regions: Sequence[Region], groups: pd.Index, asked: np.ndarray) -> list[str]:
    """`asked` marks the groups that have a national estimate."""
    places: dict[tuple[str, str], list[str]] = {}
    for region in regions:
        for lack in _lacking(region, groups, asked):
            places.setdefault(lack, []).append(region.domain.name)
    notes = [f"No {what} for {listing(where)}, where {cause}." for (what, cause), where in places.items()]
    unasked = np.array([asked & ~region.asked for region in regions])
    if unasked.any():
        notes.append("A national figure rests on the domains that were asked, and takes the rest to be like them.")
    if unasked.any() and domains.cover_nation:
        covered = pd.Series(1 - domains.share @ unasked / domains.share.sum(), groups)[unasked.any(0)]
        parts = [
            f"{share:.0%} of the population{f' for {listing(own.index)}' * (len(own) < len(groups))}"
            for share, own in covered.groupby(covered)
        ]
        notes[-1] += f" It covers {'; '.join(parts)}."
    return notes


def _pooling_notes(regions: Sequence[Region], asked: np.ndarray) -> list[str]:
    notes = ["The domains' estimates are pooled: each is drawn towards the others, as far as its own answers are few."]
    lacking = np.array([np.isnan(region.prevalence.estimate[asked]) for region in regions])
    names = np.array([region.domain.name for region in regions])
    for what, where in (("Estimates", lacking.all(1)), ("Some estimates", lacking.any(1) & ~lacking.all(1))):
        if where.any():
            notes.append(
                f"{what} for {listing(names[where])} are predictions from the other domains, since fewer than "
                f"{FEWEST_RESPONDENTS} were asked there, or none of them knows anyone in the groups that set the scale."
            )
    if not any(region.tally.freedom.degrees > 0 for region in regions):
        notes.append(
            "No domain has two clusters, so its one cluster stands for all of it. If clusters differ within a domain, "
            "the intervals are too narrow."
        )
    return notes


def domain_notes(domains: Domains, measured: Measured, pooled: bool) -> list[str]:
    regions, scale, stand_alone = measured.regions, measured.wave.scale, measured.stand_alone
    national, asked = measured.prevalence.estimate, measured.nation.ties.tally.enough
    notes = _pooling_notes(regions, asked) if pooled else _lacking_notes(domains, regions, scale.groups.index, asked)
    if scale.relative:
        return notes
    if borrowed := [domain.name for domain in domains.each if not domain.own_sizes]:
        notes.append(
            f"With no known sizes of their own, known groups are taken to be equally common in: {listing(borrowed)}."
        )
    weak = [
        domain.name for domain, alone in zip(domains.each, stand_alone, strict=True) if domain.own_sizes and not alone
    ]
    if weak and domains.divide_nation:
        notes.append(
            f"With fewer than {FEWEST_OWN_SIZES} known sizes each, those of {listing(weak)} share out the national "
            "sizes, but do not change them."
        )
    larger = [
        region.domain.name
        for region, share in zip(regions, domains.share, strict=True)
        if (share * region.prevalence.estimate > 1.001 * national).any()
    ]
    if larger and not pooled and domains.are_parts and not domains.divide_nation:
        notes.append(
            f"Some sizes in {listing(larger)} exceed the nation's. If the sample under-represents it, give weights, or "
            "populations for all domains that add up to the whole."
        )
    if unsized := [domain.name for domain in domains.each if domain.population is None]:
        notes.append(
            f"Prevalences but no sizes are given for {listing(unsized)}. Add populations under estimates.domains."
        )
    elif domains.divide_nation:
        notes.append(
            "The domains divide the population, so each counts by its own, and their sizes add up to the whole."
        )
    elif (domains.are_parts or domains.share.min() < 0.5) and not np.isnan(total := domains.share.sum()):
        notes.append(
            f"The domains' populations are {percent(total)} of survey.population, so their sizes do not add up to the "
            "whole. If they should, correct the populations."
        )
    return notes
