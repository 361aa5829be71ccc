"""The prior predictive check."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxcount.analysis.checks.misfit import compared
from jaxcount.analysis.checks.replication import Counts, replicate_tables, replication_inputs
from jaxcount.model.arrays import Array
from jaxcount.model.layout import evenly_spaced
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.runtime.programs import call

_RESPONDENTS, _REPLICATES = 200, 200


def _broad_statistics(table: Counts) -> Array:
    xp = table.__array_namespace__()
    logs, zeros = xp.log1p(xp.minimum(table, 1e9)), (table == 0).sum() / (~xp.isnan(table)).sum()
    return xp.stack([zeros, xp.nanmean(logs), xp.nanstd(xp.nanmean(logs, 1)), xp.nanstd(xp.nanmean(logs, 0))])


def check_prior(problem: Problem, draws: Draws) -> pd.DataFrame:
    """Whether tables drawn from the priors alone can look like the survey."""
    survey = problem.survey
    rows = evenly_spaced(len(survey.ids), _RESPONDENTS)
    few = replace(survey, ids=survey.ids[rows], answers=survey.answers.rows(rows))
    design = replace(problem.design, x=problem.design.x[rows])
    small = replace(problem, survey=few, design=design, traits=problem.traits[rows])
    draws = problem.spec.among(draws, rows)
    points, x, coarsening, model = replication_inputs(small, draws, _REPLICATES, prior=True)
    again = call(
        replicate_tables, (problem.family, _broad_statistics, False), np.uint32(0), points, x, coarsening, model
    )
    with warnings.catch_warnings(action="ignore"):  # about a group that none of these few answered
        observed = _broad_statistics(coarsening.record(few.answers.low))
    names = ["prior_share_0", "prior_mean_log", "prior_spread_of_respondents", "prior_spread_of_groups"]
    return compared("", names, observed, again)
