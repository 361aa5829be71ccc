"""Another rule, other scaling groups or other bias factors, applied to a fit without sampling again."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import TypeVar

import numpy as np
import pandas as pd

from jaxcount.analysis.facts import Facts
from jaxcount.analysis.posterior.tree import held_out_of, pooled, raw_draws, renormalised, tracks_everyone
from jaxcount.analysis.results import FitResults
from jaxcount.analysis.sizes.estimates import estimate
from jaxcount.analysis.sizes.plausibility import require_sound
from jaxcount.analysis.sizes.trust import strongest_pulls
from jaxcount.analysis.summaries import summarised
from jaxcount.config.loading import changed
from jaxcount.errors import InputError
from jaxcount.problem.problem import Problem
from jaxcount.problem.rereading import to_read_afresh

AnyFit = TypeVar("AnyFit", bound=FitResults)


def _rescaled_problem(fit: FitResults, settings: Mapping[str, object]) -> Problem:
    config = changed(fit.config, settings)
    fixed = ["survey", "model", "sampler"]
    if fit.problem.spec.levels.anchored and config.scaling != fit.config.scaling:
        raise InputError(f"The {fit.problem.family.name} family is fitted to its scale, so `scaling` needs a new fit.")
    if refit := [name for name in fixed if getattr(config, name) != getattr(fit.config, name)]:
        raise InputError(
            f"Changing `{refit[0]}` needs a new fit. Rescaling takes settings under scaling and estimates."
        )
    return Problem.of(to_read_afresh(fit.survey, settings), config, fit.problem.picked, fit.problem.rank)


def rescale(fit: AnyFit, settings: Mapping[str, object]) -> AnyFit:
    problem = _rescaled_problem(fit, settings)
    require_sound(problem)
    posterior = renormalised(fit.posterior, fit.survey, fit.problem.renormaliser, problem.renormaliser)
    respondents = fit.respondents.copy()
    columns = ["degree", "degree_low", "degree_high"]
    if not tracks_everyone(posterior):  # too few draws for quantiles, so each interval moves as a whole
        new, old = (tree["thinned"]["degree"].to_numpy() for tree in (posterior, fit.posterior))
        shift = np.log(new / old).mean((0, 1))
        respondents[columns] = respondents[columns].mul(np.exp(shift), axis=0)
    else:
        degree = posterior["posterior"]["degree"].to_numpy()
        respondents[columns] = np.quantile(degree, (0.5, 0.025, 0.975), axis=(0, 1)).T
    facts: Facts = {**fit.facts, "rescaled_with": version("jaxcount")}
    return replace(fit, **summarised(problem, posterior, facts), respondents=respondents, folder=None)


def usual_variants(fit: FitResults) -> dict[str, dict[str, object]]:
    """The choices that a reader would ask about."""
    groups = fit.groups
    variants: dict[str, dict[str, object]] = {}
    if not fit.problem.spec.levels.anchored:
        rules = ["pooled", "mean_ratio", "median"]
        if fit.problem.scale.names.any(1).all():
            rules.append("zheng")
        if "correlation" in fit.problem.spec.reported:
            rules += ["correlation", "correlation_squared"]
        variants |= {f"rule {rule}": {"scaling.rule": rule} for rule in rules if rule != fit.config.scaling.rule}
        scaling = groups[groups.sets_scale]
        subsets = {
            f"only kind {kind}": subset for kind, subset in scaling.groupby("kind") if 1 < len(subset) < len(scaling)
        }
        for row in strongest_pulls(scaling, 3).index:
            subsets[f"without {scaling.group[row]}"] = scaling.drop(row)
        for name, subset in subsets.items():
            settings: dict[str, object] = {"scaling.groups": subset.group.tolist()}
            names = fit.problem.scale.names[:, subset.index]
            if fit.config.scaling.rule == "zheng" and not names.any(1).all():  # that rule needs all three sets of names
                name += ", and rule pooled"
                settings["scaling.rule"] = "pooled"
            variants[name] = settings
    if fit.config.estimates.bias:
        variants["no bias factors"] = {"estimates.bias": {}}
    return variants


def sensitivity(fit: FitResults, variants: Mapping[str, Mapping[str, object]] | None = None) -> pd.DataFrame:
    """The sizes of the groups with no known size, under each variant of the settings."""
    if fit.facts["relative_degrees"]:
        raise InputError("This fit gives no sizes, so there is nothing to vary. Give some groups a known size.")
    tables = {"as fitted": fit.groups}
    for name, settings in (usual_variants(fit) if variants is None else variants).items():
        problem = _rescaled_problem(fit, settings)
        raw = raw_draws(fit.posterior["parameters"])
        draws = pooled(raw), pooled(problem.renormaliser.group_quantities(raw)), held_out_of(fit.posterior)
        tables[name] = estimate(problem, *draws, by_domain=False).groups
    columns = ["group", "size", "size_low", "size_high", "prevalence", "prevalence_low", "prevalence_high"]
    hidden = fit.groups.known_share.isna()
    rows = [
        table.loc[hidden, columns].assign(ratio=table.prevalence / fit.groups.prevalence) for table in tables.values()
    ]
    return pd.concat(rows, keys=list(tables), names=["variant"]).reset_index(0).reset_index(drop=True)
