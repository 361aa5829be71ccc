"""What a reader must be told about the sizes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxcount.analysis.scaling import Scale
from jaxcount.analysis.sizes.domains import Domains
from jaxcount.analysis.sizes.filling import FEWEST_RESPONDENTS
from jaxcount.analysis.sizes.plausibility import discordant_group
from jaxcount.analysis.sizes.regions import Region
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.analysis.sizes.shares import Shares
from jaxcount.analysis.sizes.tables import FEW_POSITIVE
from jaxcount.errors import counted, listing
from jaxcount.numerals import people, percent
from jaxcount.survey.survey import Survey

_FEW_FREEDOM, _FEW_ACQUAINTANCES = 15, 10


def discord(shares: Shares, table: pd.DataFrame, overdispersion: np.ndarray) -> str | None:
    """The sentence that a run says first, if one known size disagrees with all the others."""
    if (found := discordant_group(shares, table.n_answered.to_numpy(), overdispersion)) is None:
        return None
    group, ratio = found
    column, show = ("size", people) if table["size"].notna().any() else ("prevalence", percent)
    known, pull = table["known_size" if column == "size" else "known_share"][group], shares.pull()[group]
    hidden = table[table.known_share.isna() & table[column].notna()]
    changes = [f"{name} {show(size * pull)} (now {show(size)})" for name, size in hidden[["group", column]].to_numpy()]
    return (
        f"The known size of {table.group[group]} disagrees with all the others: it is given as {show(known)}, and the "
        f"answers put it at about {show(known * ratio)}. Without it every estimate is {pull:.2f} times as large"
        f"{': ' + listing(changes, 12) if changes else ''}. Check that size, or leave the group out of scaling.groups."
    )


def size_notes(survey: Survey, scale: Scale, table: pd.DataFrame, mean_degree: float) -> list[str]:
    notes, freedom = [], table.degrees_of_freedom
    if survey.has_design and (least := freedom.max()) < _FEW_FREEDOM:
        notes.append(
            f"The design has few clusters, or very unequal ones, which leaves {least:.2g} degrees of freedom. Sampling "
            "intervals are widened to allow for that."
        )
    if scale.relative:
        cause = "No group has a known size" if np.isnan(scale.known).all() else "The rule is sum_to_zero"
        return [*notes, f"{cause}, so degrees are relative (1 is typical) and no sizes are given."]
    if (members := int(scale.members.sum())) < FEWEST_GROUPS:
        notes.append(
            f"Reporting error cannot be measured on {counted(members, 'known group')} ({FEWEST_GROUPS} are needed), so "
            "sizes have no 95% interval. Their sampling intervals leave that error out, and are usually far too narrow."
        )
    if mean_degree < _FEW_ACQUAINTANCES:
        notes.append(
            f"By the known sizes people know only {mean_degree:.2g} others on average. Unless the questions were about "
            "close ties, check that shares are fractions and not percentages, and check the population."
        )
    if len(unreported := table.group[table.n_positive == 0]):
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


def _lacking(domains: Domains, regions: Sequence[Region], groups: pd.Index) -> list[str]:
    """The domains that have no estimate or no interval, and why."""
    causes: dict[tuple[str, str], list[int]] = {}
    for index, region in enumerate(regions):
        unasked = groups[~region.asked]
        lone = groups[region.asked & np.isnan(region.tie_shares.freedom)]
        if (region.tally.design.weights > 0).sum() < FEWEST_RESPONDENTS:
            causes.setdefault((f"fewer than {FEWEST_RESPONDENTS} respondents have a weight above 0", ""), []).append(
                index
            )
            continue
        if len(unasked):
            cause = f"fewer than {FEWEST_RESPONDENTS} were asked" if region.tally.answered[~region.asked].any() else ""
            causes.setdefault((cause or "it was not asked about", f" of {listing(unasked)}"), []).append(index)
        if np.isnan(region.degree):
            causes.setdefault(("nobody knows anyone in the groups that set the scale", ""), []).append(index)
        if len(lone):
            causes.setdefault(("", "" if len(lone) == region.asked.sum() else f" of {listing(lone)}"), []).append(index)
    notes = []
    for (cause, what), indices in causes.items():
        where = listing(regions[index].domain.name for index in indices)
        if not cause:
            notes.append(f"No interval{what} for {where}: the answers are from one cluster, which shows no variance.")
            continue
        covered = 1 - domains.share[indices].sum() / domains.share.sum()
        part = f" ({covered:.0%} of the population)" if domains.divide_nation else ""
        notes.append(
            f"No estimate{what} for {where}, where {cause}. The national figure rests on the other domains{part}, and "
            "takes the rest to be like them."
        )
    return notes


def domain_notes(domains: Domains, regions: Sequence[Region], scale: Scale) -> list[str]:
    notes = _lacking(domains, regions, scale.groups.index)
    if scale.relative:
        return notes
    if borrowed := [domain.name for domain in domains.each if not domain.own_sizes]:
        notes.append(
            f"With no known sizes of their own, known groups are taken to be equally common in: {listing(borrowed)}."
        )
    if unsized := [domain.name for domain in domains.each if domain.population is None]:
        notes.append(
            f"Prevalences but no sizes are given for {listing(unsized)}. Add populations under estimates.domains."
        )
    elif domains.divide_nation:
        notes.append(
            "The domains divide the population, so each counts by its own, and their sizes add up to the whole."
        )
    elif domains.are_parts and not np.isnan(total := domains.share.sum()):
        notes.append(
            f"The domains' populations are {percent(total)} of survey.population, so their sizes do not add up to the "
            "whole. If they should, correct the populations."
        )
    return notes
