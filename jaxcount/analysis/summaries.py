"""The tables and notes that follow from a posterior."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.analysis.contacts.correlation import correlation_table
from jaxcount.analysis.contacts.coverage import corrected, coverage_note, mixing_notes
from jaxcount.analysis.contacts.makeup import makeup_note, makeup_table
from jaxcount.analysis.contacts.segregation import segregation_table
from jaxcount.analysis.effects.mixing import mixing_table
from jaxcount.analysis.effects.table import effects_table
from jaxcount.analysis.effects.withholding import withholding_notes
from jaxcount.analysis.facts import Facts, MeanDegree, SamplingFacts
from jaxcount.analysis.heaping import heaping_table
from jaxcount.analysis.posterior.tree import degree_draws, held_out_of, pooled, raw_draws, whole_draws
from jaxcount.analysis.sizes.degrees import DEGREE_DRAWS, degrees_table
from jaxcount.analysis.sizes.estimates import estimate
from jaxcount.analysis.sizes.measuring import Measured
from jaxcount.config.schema import Config
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey.survey import Survey


class Summaries(TypedDict):
    """The fields of a `Fit` that follow from the posterior, and that rescaling changes."""

    survey: Survey
    config: Config
    posterior: xr.DataTree
    groups: pd.DataFrame
    domains: pd.DataFrame | None
    degrees: pd.DataFrame | None
    effects: pd.DataFrame
    mixing: pd.DataFrame | None
    heaping: pd.DataFrame | None
    segregation: pd.DataFrame | None
    makeup: pd.DataFrame | None
    correlation: pd.DataFrame | None
    waves: pd.DataFrame | None
    changes: pd.DataFrame | None
    bias: pd.DataFrame | None
    facts: Facts
    notes: list[str]


def _degrees(problem: Problem, measured: Sequence[Measured], raw: Draws, draws: np.ndarray) -> pd.DataFrame:
    """Everyone's, which with waves means the last one's; then each wave's; and then the domains'."""
    tables = []
    for own in measured:
        rows, networks = own.wave.rows, own.networks
        if problem.mixing is not None:
            networks = corrected(problem, networks, raw, draws[:, rows], rows)
        tables.append(degrees_table(networks, draws[:, rows]))
    if problem.survey.waves is None:
        return tables[0]
    table = pd.concat([own.assign(wave=name) for own, name in zip(tables, problem.survey.waves.names, strict=True)])
    whole = table.index == 0
    waves = table[whole].assign(by=problem.survey.config.wave, level=table.wave[whole].to_numpy())
    return pd.concat([table[whole].tail(1), waves, table[~whole]], ignore_index=True)


def summarised(problem: Problem, posterior: xr.DataTree, facts: SamplingFacts) -> Summaries:
    survey, renormaliser = problem.survey, problem.renormaliser
    named = {
        str(name): values.to_numpy() for name, values in posterior["posterior"].data_vars.items() if name != "degree"
    }
    raw, reported = pooled(raw_draws(posterior["parameters"])), pooled(named)
    estimates = estimate(problem, raw, reported, held_out_of(posterior))
    everyone, coverage = degree_draws(posterior, DEGREE_DRAWS), []
    degrees = _degrees(problem, estimates.measured, raw, everyone)
    mean, low, high = degrees.loc[0, ["mean", "mean_low", "mean_high"]]
    if problem.mixing is not None and survey.demography is not None:
        coverage = mixing_notes(raw, mean / estimates.measured[-1].networks[0].mean)
        coverage.append(coverage_note(survey.demography, problem.scale.members))
    makeup = makeup_table(problem, estimates.tally, estimates.counts.counts, raw)
    segregation = segregation_table(survey, estimates.tally, estimates.counts, everyone)
    mixing = None
    if problem.design.group_terms is not None:
        mixing = mixing_table(survey, renormaliser, pooled(whole_draws(posterior, renormaliser, 400)))
    notes = [
        estimates.facts["discord"],
        *survey.notes,
        *problem.design.notes,
        *withholding_notes(survey, problem.design),
        *problem.model_notes(),
        *estimates.notes,
        *coverage,
        None if makeup is None else makeup_note(raw),
        *facts["sampler_notes"],
    ]
    return {
        "survey": survey,
        "config": problem.config,
        "posterior": posterior,
        "groups": estimates.groups,
        "domains": estimates.domains,
        "degrees": degrees,
        "effects": effects_table(problem, raw, reported),
        "mixing": None if mixing is None or mixing.empty else mixing,
        "heaping": heaping_table(reported),
        "segregation": segregation if len(segregation) else None,
        "makeup": makeup,
        "correlation": correlation_table(survey, reported),
        "waves": estimates.waves,
        "changes": estimates.changes,
        "bias": estimates.bias,
        "facts": {**facts, **estimates.facts, "mean_degree": MeanDegree(median=mean, low=low, high=high)},
        "notes": list(filter(None, notes)),
    }
