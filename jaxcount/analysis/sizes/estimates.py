"""The tables of sizes and of their changes, from a survey and its posterior."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.design.filling import Filled, Filling
from jaxcount.analysis.design.ties import Tally
from jaxcount.analysis.design.wave_designs import designs_of
from jaxcount.analysis.facts import SizeFacts
from jaxcount.analysis.sizes import over_waves
from jaxcount.analysis.sizes.measuring import Measured, measure
from jaxcount.analysis.sizes.members import bias_table, member_notes
from jaxcount.analysis.sizes.nation import Modelled
from jaxcount.analysis.sizes.wave_tables import hold_out, wave_tables
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.problem.renormaliser import Renormaliser
from jaxcount.problem.scale import Scale
from jaxcount.survey.survey import Survey


class Estimates(NamedTuple):
    groups: pd.DataFrame
    domains: pd.DataFrame | None
    waves: pd.DataFrame | None
    changes: pd.DataFrame | None
    bias: pd.DataFrame | None
    measured: list[Measured]  # for each wave
    tally: Tally  # of the whole survey, with no weight on any wave but the last
    counts: Filled  # the whole survey's answers, with their ranges filled in
    facts: SizeFacts
    notes: list[str]


def _modelled(survey: Survey, scale: Scale, reported: Draws, held_out: Draws | None) -> Modelled:
    draws = reported | (held_out or {})
    return Modelled(
        ties=np.exp(reported["log_total"].astype(float)) / len(survey.ids),
        prevalence=draws["prevalence"].astype(float),
        overdispersion=draws.get("overdispersion_without", np.median(reported["overdispersion"].astype(float), 0)),
        correlation=reported["correlation"] if scale.rule.startswith("correlation") else None,
        anchored=held_out is not None,
    )


def _rate_ratios(renormaliser: Renormaliser, raw: Draws) -> Callable[[int], np.ndarray] | None:
    """For a group, each respondent's rate against the average's, beyond what covariates do to the typical group."""
    if not raw.group_effect.size:
        return None
    predictor = renormaliser.spec.unmixed
    typical = Draws({name: raw[name] for name in predictor.names if name in raw}).map(lambda draws: np.median(draws, 0))
    effects = typical.group_effect - np.median(typical.group_effect, 0)
    typical = typical.replace(level=np.zeros(len(effects)), group_effect=effects)
    return lambda group: np.exp(
        predictor.log_mean(predictor.among(typical, np.array([group])), renormaliser.design.x)[:, 0]
    )


@np.errstate(invalid="ignore", divide="ignore")  # what cannot be estimated comes out as NaN, and the notes say why
def estimate(
    problem: Problem, raw: Draws, reported: Draws, held_out: Draws | None, by_domain: bool = True
) -> Estimates:
    """From the raw and the reported draws with chains pooled, and those of the refits if the family needs them.

    Without `by_domain` the domains still bear on the nation's sizes, but get no table.
    """
    survey, scale, renormaliser = problem.survey, problem.scale, problem.renormaliser
    model, rate_ratios = _modelled(survey, scale, raw | reported, held_out), _rate_ratios(renormaliser, raw)
    designs = designs_of(survey, [wave.survey for wave in problem.waves])
    series = over_waves.Series(problem.waves, designs, partial(measure, model=model, rate_ratios=rate_ratios))
    measured = series.on_one_scale()

    last = measured[-1]
    bias = bias_table(survey, problem.config.estimates, last.wave.scale, last.degrees, last.degree_reach)
    parameters = {name: reported[name] for name in renormaliser.spec.family.reported_by_group}
    each = [wave_tables(own, parameters, bias, by_domain, own is last) for own in measured]
    groups, domains, discord, said = each[-1]
    waves, change_table, tally, counts = None, None, last.networks[0].tally, last.counts
    if survey.waves is not None:
        (groups, domains, discord, said), waves = over_waves.merged(survey.waves.names, each)
        change_table = series.change_table()
        said += [*series.coverage_notes(), *over_waves.change_notes(problem, change_table)]
        tally, counts = (
            Tally(survey.answers, designs.last_alone),
            Filling(survey, rate_ratios).ranges(survey.waves.codes),
        )
    facts: SizeFacts = {
        "relative_degrees": scale.relative,
        "weighted": survey.has_design,
        "hold_out": hold_out(each[-1].groups, survey.population),
        "discord": discord,
    }
    said = [*designs.notes, *said, *member_notes(survey, bias)]
    return Estimates(groups, domains, waves, change_table, bias, measured, tally, counts, facts, said)
