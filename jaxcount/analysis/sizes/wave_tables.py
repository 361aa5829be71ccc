"""The tables of groups and of domains for one wave, or for a survey that has none."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.facts import HoldOut, IntervalKind
from jaxcount.analysis.sizes import notes
from jaxcount.analysis.sizes.domain_table import domain_table
from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.analysis.sizes.members import as_assumed
from jaxcount.analysis.sizes.plausibility import require_prevalences
from jaxcount.analysis.sizes.reporting_error import interval_score
from jaxcount.analysis.sizes.tables import Uncertainty, describe_groups, share_columns, withheld_where_few
from jaxcount.problem.scale import Scale
from jaxcount.survey.groups import by_group
from jaxcount.survey.survey import Survey

_INFLUENTIAL = 3


class WaveTables(NamedTuple):
    groups: pd.DataFrame
    domains: pd.DataFrame | None
    discord: str | None
    notes: list[str]


def wave_tables(
    measured: Measured, parameters: Mapping[str, np.ndarray], bias: pd.DataFrame | None, by_domain: bool, is_last: bool
) -> WaveTables:
    """`parameters` holds the draws of the family's own, and `bias` the factors that members measured."""
    _, _, survey, config, scale, domains = measured.wave
    nation, prevalence, tally = measured.nation, measured.prevalence, measured.nation.ties.tally
    model, settings = nation.model, as_assumed(survey.groups, config.estimates, bias)
    uncertainty = Uncertainty.of(prevalence, nation.shares, model.overdispersion, settings)
    denominators = by_group(survey.groups.index, config.estimates.denominators, "estimates.denominators")
    rows = uncertainty.rows(prevalence, tally.positive)
    require_prevalences(rows[:, 0], scale, survey.population, denominators, config)
    sizes = uncertainty.table(rows, prevalence, survey.population, denominators)
    table = pd.DataFrame(describe_groups(scale, tally.answered, tally.positive) | sizes)
    for name, draws in parameters.items():
        table[[name, f"{name}_low", f"{name}_high"]] = np.quantile(draws.astype(float), (0.5, 0.025, 0.975), axis=0).T
        if name != "overdispersion":  # with no positive answer, it would be only the prior's
            table.loc[table.n_positive == 0, [name, f"{name}_low", f"{name}_high"]] = np.nan
    without_top = _without_influential(survey, scale)
    if config.scaling.recall:
        without_top = scale.true_factor(prevalence.estimate, without_top)
    table = table.assign(
        **share_columns(nation.tie_shares()),
        scale_pull=np.nan if model.anchored or model.correlation is not None else nation.shares.pull(),
        size_without_top_respondents=table["size"] * without_top,
        top_respondents_pull=without_top,
    )
    table = withheld_where_few(table)

    discord = notes.discord(nation.shares, table, table.overdispersion.to_numpy(), config.estimates, is_last)
    if discord and measured.wave.name:
        discord += " It bears on the changes too."
    said = notes.size_notes(survey, scale, table, measured.networks[0].mean)
    if domains is None or not by_domain:
        return WaveTables(table, None, discord, said)
    discord = discord or notes.local_discord(measured.regions, table.overdispersion.to_numpy())
    said += notes.domain_notes(domains, measured, config.estimates.pool)
    return WaveTables(table, domain_table(measured, uncertainty, rows, denominators, config), discord, said)


def _without_influential(survey: Survey, scale: Scale) -> np.ndarray:
    """The factor by which each group's plain scale-up estimate changes without its few largest weighted answers."""
    counts, answered, weights = survey.answers.rough_counts(), survey.answers.answered, survey.weights
    ties = (counts @ scale.members.astype(np.float32)) * weights
    factors = np.full(counts.shape[1], np.nan)
    for group in range(len(factors)):
        weighted, network = counts[:, group] * weights, ties * answered[:, group]
        # Of equal answers the smallest networks go, which moves the size most, whatever the order of the rows.
        least = np.partition(weighted, place := max(len(weighted) - _INFLUENTIAL, 0))[place]
        large = np.flatnonzero(weighted >= least)
        top = large[np.lexsort((network[large], -weighted[large]))[:_INFLUENTIAL]]
        if weighted.any() and network.sum() > network[top].sum():
            factors[group] = (1 - weighted[top].sum() / weighted.sum()) / (1 - network[top].sum() / network.sum())
    return np.maximum(factors, 0)


def hold_out(table: pd.DataFrame, population: float | None) -> HoldOut | None:
    """How the intervals did on the known groups."""
    known = table[table.known_share.notna() & table.prevalence.notna() & table.prevalence_sampling_low.notna()]
    truth = (known.known_share if population is None else known.known_size / known.denominator).to_numpy()
    if known.empty:
        return None
    found: HoldOut = {"groups": len(known)}
    kinds: list[tuple[IntervalKind, str, float]] = [
        ("intervals", "prevalence_{}", 0.95),
        ("intervals_80", "prevalence_{}_80", 0.8),
        ("intervals_50", "prevalence_{}_50", 0.5),
        ("sampling_intervals", "prevalence_sampling_{}", 0.95),
    ]
    for name, columns, level in kinds:
        low, high = (known[columns.format(end)].to_numpy() for end in ("low", "high"))
        if not np.isnan(low).any():
            held = int(((low <= truth) & (truth <= high)).sum())
            found[name] = {"held": held, "score": interval_score(low, high, truth, level)}
    return found
