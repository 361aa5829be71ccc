"""Each kind of finding: what it is, how far it could move a quoted number, and what to try."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxcount.analysis.checks.advice import MATTERS, Advice, convergence_advice
from jaxcount.analysis.facts import Facts
from jaxcount.analysis.sizes.scaleup import classical_shares
from jaxcount.analysis.sizes.trust import hidden_rows, leans_on_few, strongest_pulls, top_respondents_pull
from jaxcount.common.privacy import inner_range
from jaxcount.config.loading import as_tree
from jaxcount.config.schema import MOST_FACTORS
from jaxcount.errors import counted, in_words
from jaxcount.problem.problem import Problem
from jaxcount.survey.groups import group_position
from jaxcount.survey.roles import ROLES
from jaxcount.survey.text import folded, name_key

_ROUNDING = 0.2  # of a heaped answer, at most
_FEW_RANGES = 0.05  # of the answers; with more, the plain scale-up is itself off
_MOST_TRAITS = 3


@dataclass(frozen=True, eq=False)
class Evidence:
    problem: Problem
    groups: pd.DataFrame
    facts: Facts
    flagged: pd.DataFrame  # the rows of the checks' statistics
    verdicts: pd.DataFrame
    odd_ids: pd.Series

    @cached_property
    def quoted(self) -> pd.DataFrame:
        """The hidden groups that have an estimate."""
        return self.groups[hidden_rows(self.groups) & self.groups.prevalence.notna()]

    def groups_with(self, kind: str) -> np.ndarray:
        return np.array([kind in kinds for kinds in self.verdicts.kinds])


def findings(evidence: Evidence) -> Iterator[Advice]:
    if not evidence.facts["converged"]:
        yield convergence_advice(evidence.problem, evidence.facts)
    for find in (
        _older,
        _scale,
        _weights,
        _family,
        _top_respondents,
        _odd_answers,
        _heaping,
        _covariates,
        _correlation,
    ):
        if (advice := find(evidence)) is not None:
            yield advice


def _at_most(change: float) -> str:
    moved = "under 1%" if change < 0.01 else f"up to about {change:.0%}"
    return f"a hidden group's size or network size would change by {moved}"


def _older(evidence: Evidence) -> Advice | None:
    if "degrees_of_freedom" in evidence.groups:
        return None
    finding = "This run's sizes are from before version 0.3.0, which changed those of rare groups and of domains."
    return Advice("afresh", finding, "Work them out afresh, with no sampling.", {}, "rescale", serious=True)


def _scale(evidence: Evidence) -> Advice | None:
    groups = evidence.groups
    row = next(strongest_pulls(groups, 1).itertuples(), None)
    if row is None or (change := abs(row.scale_pull - 1)) < MATTERS:
        return None
    finding = (
        f"The scale leans on one known group: without {row.label}, the other sizes are {row.scale_pull:.2f} times as "
        f"large, and network size {1 / row.scale_pull:.2f} times.{evidence.problem.pull_caveat}"
    )
    settings = {"scaling.groups": groups.group[groups.sets_scale].drop(row.Index).tolist()}
    discordant = f" {row.group} disagrees" in (evidence.facts.get("discord") or "")
    remedy = "Check its known size, and see the results without it."
    return Advice("scale", finding, remedy, settings, "rescale", change, serious=discordant)


def _weights(evidence: Evidence) -> Advice | None:
    survey = evidence.problem.survey
    if survey.is_weighted or "height" in map(folded, survey.column_names()):
        return None
    for name, trait in survey.traits.items():
        if re.fullmatch(ROLES["weight"], folded(name)) and trait.notna().all():
            finding = (
                f'The survey has a column "{name}", but nothing is weighted. In an uneven sample any size may move.'
            )
            remedy = "If that is its sampling weight, use it."
            return Advice("weighted", finding, remedy, {"survey.weight": name}, serious=True)
    return None


def _family(evidence: Evidence) -> Advice | None:
    family, flagged = evidence.problem.family, evidence.flagged
    wide = flagged.group[(flagged.statistic == "spread") & (flagged.z > 0)].nunique()
    if wide and not any(own.name == "dispersion" for own in family.parameters):
        finding = (
            f"The {family.name} family is rejected: answers are overdispersed in {counted(wide, 'group')}, so the "
            "model's intervals are too narrow."
        )
        return Advice("family", finding, "Allow for that.", {"model.family": "negative_binomial"}, serious=True)
    if not (misfit := evidence.groups_with("family").sum()):
        return None
    gaps, change = _gaps_from_plain_scale_up(evidence), math.nan
    consequence = "That bears most on overdispersion and intervals."
    if len(gaps):
        row = (gaps - 1).abs().idxmax()
        change = abs(gaps[row] - 1)
        consequence = (
            f"The plain scale-up, which assumes no distribution, differs most for {evidence.groups.label[row]}, where "
            f"it gives {gaps[row]:.2f} times the size."
        )
    elif evidence.facts["weighted"] and not evidence.facts["relative_degrees"]:
        consequence += " Sizes come from the answers themselves."
    finding = f"The answers' distribution is not the model's in {counted(misfit, 'group')}. {consequence}"
    zeros = flagged.group[flagged.statistic.isin(["share_0", "zeros_among_small"]) & (flagged.z > 0)].nunique()
    if 2 * zeros > misfit and not evidence.problem.config.model.zero_inflation:
        remedy = "See whether the results hold when the model allows for extra zeros."
        return Advice("family", finding, remedy, {"model.zero_inflation": True}, change=change)
    other = "lognormal" if evidence.problem.config.model.family == "negative_binomial" else "negative_binomial"
    remedy = f"See whether the results hold under the {other} family."
    return Advice("family", finding, remedy, {"model.family": other}, change=change)


def _gaps_from_plain_scale_up(evidence: Evidence) -> pd.Series:
    """Only where the two should agree if the model is right."""
    problem, quoted = evidence.problem, evidence.quoted
    survey, config = problem.survey, problem.config
    ranged = (survey.answers.answered & ~survey.answers.exact).mean() > _FEW_RANGES
    if ranged or survey.has_design or survey.waves or problem.scale.rule != "pooled" or config.estimates.domains:
        return pd.Series()
    shares = quoted.prevalence if survey.population is None else quoted["size"] / survey.population
    return (classical_shares(survey, config)["mle"][quoted.index] / shares).dropna()


def _top_respondents(evidence: Evidence) -> Advice | None:
    survey, fragile = evidence.problem.survey, evidence.quoted[leans_on_few(evidence.quoted)]
    if fragile.empty:
        return None
    pull = top_respondents_pull(fragile).sort_values()
    falls = in_words(f"{fragile.label[row]} by {1 - factor:.0%}" for row, factor in pull.items())
    added = {name: as_tree(own) for name, own in survey.config.add_groups.items()}
    spelling = {name_key(name): name for name in added}
    for row, group in fragile.group.items():
        fifth_largest = int(inner_range(survey.answers.low[:, row], survey.fewest_rows)[1])
        added.setdefault(spelling.get(name_key(group), group), {})["top_code"] = max(fifth_largest, 2)
    finding = f"Without the three respondents who report most, a size falls: {falls}."
    remedy = 'Check the largest answers, and see the results with them read only as "so many or more".'
    return Advice("capped", finding, remedy, {"survey.add_groups": added}, change=1 - pull.min())


def _odd_answers(evidence: Evidence) -> Advice | None:
    parts, consequence, change = [], "", math.nan
    if outliers := int(evidence.verdicts.n_outliers.sum()):
        parts.append(f"{counted(outliers, 'answer')} that the model explains poorly")
    if odd := len(evidence.odd_ids):
        parts.append(f"{counted(odd, 'respondent')} whose answers are implausible as a whole")
        change = _change_without(evidence, evidence.odd_ids)
        consequence = f" Without {'that respondent' if odd == 1 else 'those respondents'}, {_at_most(change)}."
    if not parts:
        return None
    remedy = "See outliers.csv and odd_respondents.csv, and correct any slip in the survey file."
    return Advice("outliers", f"The checks find {in_words(parts)}.{consequence}", remedy, {}, "check", change)


def _change_without(evidence: Evidence, ids: pd.Series) -> float:
    survey = evidence.problem.survey
    weights = np.array([survey.weights, survey.weights * ~pd.Index(survey.ids).isin(ids)])
    ties = weights @ survey.answers.rough_counts() / weights.sum(1, keepdims=True)
    degree = ties[:, evidence.problem.scale.members].sum(1, keepdims=True)
    before, after = np.hstack([degree, ties[:, evidence.quoted.index] / degree])
    return float(np.nan_to_num(np.abs(after / before - 1)).max())


def _heaping(evidence: Evidence) -> Advice | None:
    if not (heaped := evidence.groups_with("heaping")).any():
        return None
    answers, members = evidence.problem.survey.answers, evidence.problem.scale.members
    in_heaps = answers.exact & (answers.low % 5 == 0) & heaped
    rounded, total = (answers.low * in_heaps).sum(0), np.maximum(answers.low.sum(0), 1)
    shares = [rounded[members].sum() / total[members].sum(), *(rounded / total)[evidence.quoted.index]]
    change = _ROUNDING * float(max(shares))
    finding = (
        f"Answers show heaping on multiples of five in {counted(heaped.sum(), 'group')}. Were those answers all a "
        f"fifth too high, {_at_most(change)}."
    )
    survey = evidence.problem.survey
    left_out = survey.groups.index[heaped].difference(survey.heaped)
    if len(left_out) and survey.config.heaping and not survey.widened:
        remedy = f"The config switches `heaping` off for {in_words(left_out)}. Take that out."
        return Advice("heaping", finding, remedy, command="", change=change)
    if left_out.empty:
        remedy = "The model lets people round, but they do so more in these groups than in the others."
        return Advice("heaping", finding, remedy, command="", change=change)
    return Advice("heaping", finding, "Let the model allow for rounding.", {"survey.heaping": True}, change=change)


def _with_terms(problem: Problem, given: list[str], rows: pd.DataFrame, group: int | None) -> list[str]:
    """With a term for each trait in these rows. A number that is already in the model needs a curve."""
    design, terms = problem.design, list(given)
    for name in rows.against:
        values = design.sources[name] if name in design.sources_for(group) else None
        curve = values is not None and values.dtype != "category" and values.nunique() > 3
        terms.append(f"spline({name}, 3)" if curve else problem.survey.trait_terms.get(name, name))
    return list(dict.fromkeys(terms))


def _group_terms(problem: Problem, rows: pd.DataFrame) -> list[str] | dict[str, list[str]]:
    """`group_covariates` with these traits added, in the form that it has."""
    given, groups = problem.config.model.group_covariates, problem.survey.groups.index
    if isinstance(given, list):
        return _with_terms(problem, given, rows, groups.get_loc(rows.group.iloc[0]))
    terms = {groups[group_position(groups, name, "")]: own for name, own in given.items()}
    for group, own in rows.groupby("group"):
        terms[group] = _with_terms(problem, terms.get(group, []), own, groups.get_loc(group))
    return terms


def _covariates(evidence: Evidence) -> Advice | None:
    problem, links = evidence.problem, {"degree_covariate": "network size", "covariate": "who knows whom"}
    rows = evidence.flagged[evidence.flagged.statistic.isin(list(links))]
    if rows.empty:
        return None
    traits = (rows.z**2).groupby(rows.against).sum().sort_values(ascending=False).index.tolist()
    chosen, settings = rows[rows.against.isin(traits[:_MOST_TRAITS])], dict[str, object]()
    if len(own := chosen[chosen.statistic == "degree_covariate"]):
        settings["model.degree_covariates"] = _with_terms(problem, problem.config.model.degree_covariates, own, None)
    if len(own := chosen[chosen.statistic == "covariate"]):
        settings["model.group_covariates"] = _group_terms(problem, own)
    linked = in_words(words for statistic, words in links.items() if (rows.statistic == statistic).any())
    has_effects = bool(problem.design.used.any())
    consequence = "That explains some of the answers' spread, and moves a size only if the sample is uneven."
    if has_effects:
        consequence = "The quoted effects may be partly due to that."
    finding = f"The model misses what {in_words(traits)} can say about {linked}. {consequence}"
    remedy = "Put that in the model." if len(traits) <= _MOST_TRAITS else f"Add the {_MOST_TRAITS} strongest first."
    return Advice("covariates", finding, remedy, settings, serious=has_effects)


def _correlation(evidence: Evidence) -> Advice | None:
    if not (correlated := evidence.groups_with("correlation").sum()):
        return None
    finding = (
        f"{counted(correlated, 'group')} are correlated with another in who knows them, beyond what the model explains."
    )
    spec = evidence.problem.spec
    finding += " That bears on single respondents' degrees more than on sizes." * spec.degrees.vary
    if spec.has_cell_effects:
        return Advice("correlation", finding, "No other family does better here.", command="")
    if spec.factors is None:
        return Advice("correlation", finding, "Model that with latent factors.", {"model.factors": "auto"})
    more = min(spec.factors.rank + 2, len(evidence.groups) // 2, MOST_FACTORS)
    if more <= spec.factors.rank:
        settings = {"model.family": "correlated", "model.factors": None}
        return Advice("correlation", finding, "Give every pair a correlation of its own, which is slow.", {**settings})
    return Advice("correlation", finding, "Allow more factors, which take longer to converge.", {"model.factors": more})
