"""A methods paragraph, ready for a paper."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxcount.errors import counted, listing
from jaxcount.model.priors import Priors

if TYPE_CHECKING:
    from jaxcount.result import Fit

_RULES = {
    "pooled": "so that their total share of ties matched their total share of the population",
    "mean_ratio": "so that their shares of ties matched their shares of the population on average",
    "median": "so that the median ratio of their share of ties to their share of the population was one",
    "zheng": "by the rule of Zheng, Salganik and Gelman (2006), from rare female and common male and female names",
    "correlation": "each weighted by its correlation with the target group",
    "correlation_squared": "each weighted by its squared correlation with the target group",
}


def methods_paragraph(fit: "Fit") -> str:
    config, facts, survey, design = fit.config, fit.facts, fit.survey, fit.problem.design
    answers = survey.answers
    sentences = [
        f"We analysed the answers of {counted(len(survey.ids), 'respondent')} about {len(fit.groups)} groups with "
        f"jaxcount {version('jaxcount')}, using {fit.problem.family.description}."
    ]
    missing, ranged = int((~answers.answered).sum()), int((answers.answered & ~answers.exact).sum())
    if missing:
        sentences.append(f"Missing answers ({missing:,}) were left out of the likelihood.")
    if ranged:
        sentences.append(
            f"Ranged and top-coded answers ({ranged:,}) entered through the exact probability of their range."
        )
    used: Any
    for what, used in (
        ("Degree", design.degree_terms),
        ("Ties to groups", None if design.group_terms is None else design.group_terms.any(0)),
    ):
        if used is not None and used.any():
            terms = dict.fromkeys(term for term, on in zip(design.terms, used, strict=True) if on)
            sentences.append(f"{what} depended on {listing(terms, 20)}.")
    if config.model.shrinkage:
        sentences.append("Group effects had a regularised horseshoe prior.")
    changed = {
        name: value for name, value in config.model.priors if value is not None and value != getattr(Priors(), name)
    }
    exceptions = (
        f", except for {', '.join(f'{name} = {value:g}' for name, value in changed.items())}" if changed else ""
    )
    sentences.append(f"Priors were the package's weakly informative defaults{exceptions}.")
    proposal = "Langevin" if config.sampler.proposal == "langevin" else "random-walk"
    proposal = proposal if fit.problem.family.independent_cells else "Hamiltonian"
    gibbs = f"a blocked Metropolis-within-Gibbs sampler with {proposal} proposals"
    sampler = "the No-U-Turn sampler" if config.sampler.method == "nuts" else gibbs
    sentences.append(
        f"We ran {counted(config.sampler.chains, 'chain')} of {sampler} for {facts['warmup']:,} warm-up and "
        f"{facts['sweeps']:,} further iterations each (seed {config.sampler.seed}); the largest R-hat was "
        f"{facts['max_rhat'] or float('inf'):.3f} and the smallest bulk effective sample size "
        f"{facts['min_ess_bulk'] or 0:,.0f}."
    )
    if facts["relative_degrees"]:
        sentences.append(f"Degrees{fit.problem.scale.measured_on}, were scaled to a geometric mean of one.")
        return " ".join([*sentences, *_design_sentences(fit, "Shares of ties")])
    members = counted(int(fit.groups.sets_scale.sum()), "group")
    if fit.problem.family.needs_rescaling:
        sentences.append(f"Estimates were scaled on {members} of known size, {_RULES[config.scaling.rule]}.")
    else:
        sentences.append(f"The shares of {members} were fixed at their known values.")
    sentences += _design_sentences(fit, "Sizes and the mean degree")
    if not facts["weighted"]:
        sentences.append(_unweighted_sentence(fit))
    if fit.groups.prevalence_high.notna().any():
        law = (
            "a t distribution"
            if config.estimates.reporting_error == "t"
            else "a mixture of two-piece t distributions whose spread may grow with overdispersion"
        )
        sentences.append(
            "The intervals add to sampling error the error seen when each known group was estimated from the others, "
            f"modelled on the log scale as {law}."
        )
        if fit.degrees is not None:
            sentences.append("They also allow for small groups being over-reported and large ones under-reported.")
    if config.estimates.bias:
        sentences.append(
            f"Sizes of {listing(config.estimates.bias, 20)} were divided by assumed transmission rates "
            "and degree ratios."
        )
    return " ".join(sentences)


def _design_sentences(fit: "Fit", what: str) -> list[str]:
    survey = fit.survey
    if not fit.facts["weighted"]:
        return []
    how = "Taylor linearisation under" if fit.degrees is not None else "a Rao-Wu bootstrap of"  # as format 1 had it
    how = f"{how} the survey design" if survey.replicate_weights is None else "the survey's replicate weights"
    sentences = [f"{what} were computed from weighted answers, with sampling variance from {how}."]
    if fit.degrees is not None and not survey.answers.exact.all():
        sentences.append(
            "For these, missing and ranged answers were imputed from respondents of like weight in the same stratum "
            "and domain."
        )
    return sentences


def _unweighted_sentence(fit: "Fit") -> str:
    from_answers = fit.groups.get("degrees_of_freedom", pd.Series()).notna()
    if not from_answers.any():
        return "Estimates are posterior medians."
    if from_answers.all():
        return "With so few positive answers the prior would matter, so estimates are ratios of mean answers."
    return (
        f"Estimates are posterior medians, except for {listing(fit.groups.label[from_answers], 20)}: with so few "
        "positive answers the prior would matter, so those are ratios of mean answers."
    )
