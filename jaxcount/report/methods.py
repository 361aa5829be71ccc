"""A methods paragraph that is true of one run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxcount.analysis.design.clusters import clusters_of
from jaxcount.errors import counted, in_words
from jaxcount.problem.model_choice import changed_priors, unused_priors
from jaxcount.report.ranking import MODELS
from jaxcount.report.wording import is_poststratified, who_was_asked

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults, StudyResults

_RULES = {
    "pooled": "so that their total share of ties matched their total share of the population",
    "mean_ratio": "so that their shares of ties matched their shares of the population on average",
    "median": "so that the median ratio of their share of ties to their share of the population was one",
    "zheng": "by the rule of Zheng, Salganik and Gelman (2006), from rare female and common male and female names",
    "correlation": "each weighted by its correlation with the target group",
    "correlation_squared": "each weighted by its squared correlation with the target group",
}


def methods_paragraph(fit: "FitResults", study: "StudyResults | None" = None) -> str:
    sentences = [*_data(fit), *(_selection(study, fit) if study else ())]
    for part in (_model, _sampling, _scale, _estimator, _domains, _intervals, _waves):
        sentences += part(fit)
    return " ".join(sentences)


def _data(fit: "FitResults") -> Iterator[str]:
    survey, answers, reading = fit.survey, fit.survey.answers, fit.survey.config
    software = f"jaxcount {fit.facts['versions']['jaxcount']}"
    if (later := fit.facts.get("rescaled_with")) not in (None, fit.facts["versions"]["jaxcount"]):
        software += f" (estimates were recomputed from its draws with version {later})"
    yield (
        f"We analysed the answers of {who_was_asked(survey)} about {len(fit.groups)} groups with "
        f"{software}, using {fit.problem.family.description}."
    )
    if 0 < len(survey.heaped) < len(survey.groups):
        yield f"Rounding was allowed only for {in_words(survey.groups.label[list(survey.heaped)])}."
    if reading.where:
        chosen = in_words(f"{name} was {' or '.join(values)}" for name, values in reading.where.items())
        yield f"These were the respondents whose {chosen}."
    if reading.exclude:
        yield f"We had excluded {counted(len(reading.exclude), 'other respondent')}."
    if answers.missing:
        yield f"Missing answers ({answers.missing:,}) were left out of the likelihood."
    if ranged := int((answers.answered & ~answers.exact).sum()):
        kinds = "Ranged, top-coded or heaped" if survey.widened else "Ranged or top-coded"
        yield f"{kinds} answers ({ranged:,}) entered through the probability of their range."


def _selection(study: "StudyResults", fit: "FitResults") -> Iterator[str]:
    table, candidates = study.comparison, in_words(dict.fromkeys(study.terms.term))
    yield (
        f"With {candidates} as candidates we fitted the five models of Yau and Song (none, all, terms picked by "
        "stepwise regression, and backward elimination from either of the last two) and a sixth with a shrinkage prior."
    )
    if table.elpd_method.iloc[0] == "k_fold":
        yield (
            f"They were compared by the log score in {table.folds.iloc[0]}-fold cross-validation of the answers, with "
            "the picking repeated in each fold."
        )
    else:
        yield "The three that pick no terms were compared by the leave-one-out log score."
    yield f"The simplest within two standard errors of the highest score was the model with {MODELS[study.best]}."
    reported = next(name for name, own in study.fits.items() if own is fit)
    yield "That model is reported here." if reported == study.best else f"We report the one with {MODELS[reported]}."
    if not study.converged:
        yield "Not all of these fits converged."


def _model(fit: "FitResults") -> Iterator[str]:
    design, config = fit.problem.design, fit.config

    def terms(used: Any) -> str:
        return in_words(dict.fromkeys(np.array(design.terms)[used]))

    if (factors := fit.problem.spec.factors) is not None:
        yield (
            f"Correlation between groups was modelled by {counted(factors.rank, 'latent factor')} on the log scale, "
            "with standard normal scores for respondents and normal loadings for groups, whose scale was estimated."
        )
        if config.model.factors == "auto":
            yield "That number was chosen from the eigenvalues of the residuals' correlations."
    if design.degree_terms.any():
        yield f"Degree was modelled on {terms(design.degree_terms)}."
    if design.group_terms is not None and (used := design.group_terms.any(0)).any():
        which = "each group" if design.group_terms[:, used].all() else "some groups"
        yield f"Ties to {which} were modelled on {terms(used)}."
    if fit.problem.mixing is not None and fit.survey.demography is not None:
        yield (
            f"Ties to {counted(int(fit.survey.demography.profiled.sum()), 'group')} with demographic profiles followed "
            "non-random mixing by age and sex (McCormick, Salganik and Zheng 2010), with a normal kernel in age, and "
            "network sizes were corrected for it."
        )
    if fit.problem.picked:
        yield "These terms were picked on the same answers, which the intervals of effects do not allow for."
    if design.used.any():
        if any(values.isna().any() for values in design.sources.values()):
            yield "A missing covariate was replaced by its mean."
        yield "Effects are unweighted ratios of predicted means, with the other covariates at their averages."
    if config.model.shrinkage:
        yield "Group effects had a regularised horseshoe prior (Piironen and Vehtari 2017)."
    changed = [
        f"{key} = {value:g}" for key, value in changed_priors(config).items() if key not in unused_priors(config)
    ]
    yield f"Priors were the package's defaults{f', except for {in_words(changed)}' if changed else ''}."


def _sampling(fit: "FitResults") -> Iterator[str]:
    config, facts = fit.config.sampler, fit.facts
    proposal = "Langevin" if config.proposal == "langevin" else "random-walk"
    proposal = "Hamiltonian" if fit.problem.spec.has_cell_effects else proposal
    gibbs = f"a blocked Metropolis-within-Gibbs sampler with {proposal} proposals"
    sampler = "the No-U-Turn sampler (Hoffman and Gelman 2014)" if config.method == "nuts" else gibbs
    yield (
        f"We ran {counted(fit.chains, 'chain')} of {sampler} for {facts['warmup']:,} warm-up and "
        f"{facts['sweeps']:,} further iterations per chain (seed {config.seed}); the largest R-hat was "
        f"{facts['max_rhat'] or float('inf'):.3f} and the smallest bulk effective sample size "
        f"{facts['min_ess_bulk'] or 0:,.0f} (Vehtari and others 2021)."
    )
    if not fit.converged:
        yield "The chains did not converge."


def _scale(fit: "FitResults") -> Iterator[str]:
    members = counted(int(fit.groups.sets_scale.sum()), "group")
    method = "Following the network scale-up method (Killworth and others 1998)"
    if fit.facts["relative_degrees"]:
        yield f"Degrees{fit.problem.scale.measured_on}, were scaled to a geometric mean of one. No size was estimated."
    elif not fit.problem.spec.levels.anchored:
        yield f"{method}, estimates were scaled on {members} of known size, {_RULES[fit.config.scaling.rule]}."
    else:
        yield f"{method}, the shares of {members} were fixed at their known values."
    if fit.config.scaling.recall and not fit.facts["relative_degrees"]:
        yield (
            "Known shares were first lowered by the recall curve of McCormick, Salganik and Zheng (2010), and "
            "estimated shares put back through its inverse."
        )


def _variance(fit: "FitResults") -> str:
    survey = fit.survey
    if survey.replicate_weights is not None:
        return f"the survey's {survey.replicate_weights.shape[1]} replicate weights"
    units = "respondents drawn singly"
    if "cluster" in survey.design:
        units = f"{counted(len(pd.unique(clusters_of(survey)[0].cluster)), 'cluster')} drawn with replacement"
    strata = survey.design.stratum.nunique() if "stratum" in survey.design else 1
    how = "a Rao-Wu bootstrap" if fit.is_format_1 else "Taylor linearisation"  # format 1 has no `degrees`
    return f"{how}, for {units}" + (f" within {strata:,} strata" if strata > 1 else "")


def _estimator(fit: "FitResults") -> Iterator[str]:
    survey, relative = fit.survey, fit.facts["relative_degrees"]
    if not fit.facts["weighted"] and survey.waves is None:
        if not relative:
            yield f"No survey weights were used. {_unweighted_sizes(fit.groups[fit.groups.prevalence.notna()])}"
        return
    what = "Shares of ties" if relative else "Sizes and the mean degree"
    means = "survey-weighted mean answers" if survey.is_weighted else "mean answers"
    yield f"{what} are ratios of {means}, and not posterior summaries, with sampling variance from {_variance(fit)}."
    if fit.is_format_1:
        return
    yield f"The sampling intervals of {'shares' if relative else 'sizes'} are gamma intervals (Fay and Feuer 1997)."
    gaps = {"missing": survey.answers.missing, "ranged": (survey.answers.answered & ~survey.answers.exact).any()}
    if imputed := [kind for kind, present in gaps.items() if present]:
        yield f"For these, {in_words(imputed)} answers were imputed from similar respondents."


def _unweighted_sizes(groups: pd.DataFrame) -> str:
    from_answers = groups.get("degrees_of_freedom", pd.Series()).notna()
    if not from_answers.any():
        return "Sizes are posterior medians."
    if from_answers.all():
        return "The prior would have mattered, so sizes are ratios of mean answers."
    return (
        f"Sizes are posterior medians, except for {in_words(groups.label[from_answers])}, for which the prior "
        "would have mattered. Those are ratios of mean answers."
    )


def _domains(fit: "FitResults") -> Iterator[str]:
    domains, relative = fit.problem.domains, fit.facts["relative_degrees"]
    if domains is None or fit.domains is None:
        return
    own = sum(domain.own_sizes for domain in domains.each)
    scaled = "" if relative else f", of which {own or 'none'} had known sizes of their own"
    yield f"Estimates by {fit.config.estimates.by} come from the answers in {len(domains.each)} domains{scaled}."
    if fit.config.estimates.pool:
        yield (
            "They were pooled by an area-level model (after Fay and Herriot 1979), with effective counts that match "
            "their design variances, and a gamma law of true prevalences whose spread was estimated for each group, "
            "mixed with a wider law for hot spots."
        )
    if is_poststratified(fit):
        yield "National estimates were post-stratified to the domains' populations."
        if domains.divide_nation and not relative:
            yield "The domains' sizes were scaled to add up to the national ones."


def _intervals(fit: "FitResults") -> Iterator[str]:
    estimates = fit.config.estimates
    if fit.facts["relative_degrees"]:
        return
    if (fit.groups.prevalence_low > 0).any():
        mixture = "a mixture of two-piece t distributions whose spread may grow with overdispersion"
        law = "a t distribution" if estimates.reporting_error == "t" else mixture
        yield (
            "The quoted intervals of sizes add to sampling error the error seen when each known group was estimated "
            f"from the others, modelled on the log scale as {law}."
        )
        if not fit.is_format_1:
            yield "They also allow for small groups being over-reported and large ones under-reported."
    else:
        yield "Reporting error could not be measured, so intervals hold sampling error alone."
    for key, words in (("transmission_rate", "transmission rate"), ("degree_ratio", "degree ratio")):
        if names := [name for name, bias in estimates.bias.items() if getattr(bias, key) is not None]:
            yield f"For {in_words(names)} the size was divided by an assumed {words} (Feehan and Salganik 2016)."
    for group in () if fit.bias is None else fit.bias.group:
        sample = fit.survey.members[group]
        variance = "the tree bootstrap (Baraff, McCormick and Raftery 2016)" if sample.seeds else "the bootstrap"
        yield (
            f"For {group} we used the generalised scale-up estimator (Feehan and Salganik 2016), with "
            f"{'a weighted' if sample.is_weighted else 'an unweighted'} sample of {sample.members:,} members, whose "
            f"sampling variance came from {variance}."
        )


def _waves(fit: "FitResults") -> Iterator[str]:
    if fit.changes is None:
        return
    yield (
        "Estimates are those of the last wave. Changes are ratios between successive waves, with the change in degree "
        "measured on the scaling groups common to both. Their sampling intervals (Donner and Zou 2012) allow for any "
        "respondents or clusters that recur."
    )
    if fit.changes.drift.notna().any():
        yield "Their quoted intervals add a normal drift in reporting, whose spread was estimated from those groups."
