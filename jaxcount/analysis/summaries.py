"""The tables and notes that follow from a posterior."""

from typing import TypedDict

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
from jaxcount.config.schema import Config
from jaxcount.errors import counted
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
    facts: Facts
    notes: list[str]


def summarised(problem: Problem, posterior: xr.DataTree, facts: SamplingFacts) -> Summaries:
    survey, renormaliser = problem.survey, problem.renormaliser
    named = {
        str(name): values.to_numpy() for name, values in posterior["posterior"].data_vars.items() if name != "degree"
    }
    raw, reported = pooled(raw_draws(posterior["parameters"])), pooled(named)
    estimates = estimate(survey, problem.config, renormaliser, raw, reported, held_out_of(posterior))
    networks, everyone, coverage = estimates.networks, degree_draws(posterior, DEGREE_DRAWS), []
    if problem.mixing is not None and survey.demography is not None:
        networks = corrected(problem, networks, raw, everyone)
        coverage = mixing_notes(raw, networks[0].mean / estimates.networks[0].mean)
        coverage.append(coverage_note(survey.demography, problem.scale.members))
    degrees = degrees_table(networks, everyone)
    makeup = makeup_table(problem, networks[0].tally, estimates.counts.counts, raw)
    segregation = segregation_table(survey, networks[0].tally, estimates.counts, everyone)
    mean, low, high = degrees.loc[0, ["mean", "mean_low", "mean_high"]]
    mixing = None
    if problem.design.group_terms is not None:
        mixing = mixing_table(survey, renormaliser, pooled(whole_draws(posterior, renormaliser, 400)))
    notes = [
        estimates.facts["discord"],
        *survey.notes,
        *problem.design.notes,
        *withholding_notes(survey, problem.design),
        *problem.prior_notes(),
        f"model.factors: auto took {counted(problem.rank, 'factor')}."
        if problem.config.model.factors == "auto"
        else None,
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
        "facts": {**facts, **estimates.facts, "mean_degree": MeanDegree(median=mean, low=low, high=high)},
        "notes": list(filter(None, notes)),
    }
