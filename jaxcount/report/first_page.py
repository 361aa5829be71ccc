"""The report's first page, for someone who must decide. It has no setting's name and no statistician's term."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.bias import draw_factor
from jaxcount.analysis.sizes.members import as_assumed
from jaxcount.analysis.sizes.trust import hidden_rows, strongest_pulls
from jaxcount.common.numerals import digits_for, number, percent
from jaxcount.config.schema import Bias, Factor
from jaxcount.errors import counted, in_words
from jaxcount.problem.estimate_settings import bias_by_group
from jaxcount.report import areas, changes, wording
from jaxcount.report.cards import card

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_MOST_SEGREGATED, _ENOUGH_POSITIVE = 8, 10
_STRONG_PULL = 0.2
_FACTOR_DRAWS = 100_000
_rough = partial(number, digits=2)


def first_page(fit: "FitResults") -> dict[str, object]:
    groups, relative = fit.groups, fit.facts["relative_degrees"]
    hidden = groups.index[hidden_rows(groups) & (not relative)]
    biases = bias_by_group(fit.survey.groups, fit.config.estimates)
    assumptions = [_weighting(fit), _respondents(fit), _scale(fit), _recall(fit)]
    if not relative:
        assumptions += [*wording.member_sentences(fit), *_bias_sentences(groups.label, biases, hidden)]
    biases = bias_by_group(fit.survey.groups, as_assumed(fit.survey.groups, fit.config.estimates, fit.bias))
    last = fit.problem.waves[-1].name
    return {
        "who": wording.who_was_asked(fit.survey),
        "when": last and f" ({'wave ' * (len(last) < 3)}{last})",
        "changes": changes.first_page_changes(fit, groups.index[hidden_rows(groups)]),
        "warnings": list(_warnings(fit)),
        "cards": [card(fit, index, biases.get(index)) for index in hidden],
        "about_intervals": _about_intervals(fit),
        "shares_by": fit.config.estimates.by if fit.domains is not None else None,
        "others": 0 if relative else int(groups.known_share.isna().sum()) - len(hidden),
        "areas": areas.comparisons(fit, hidden),
        "network_size": _network_size(fit),
        "segregation": None if len(hidden) else _segregation(fit),
        "assumptions": list(filter(None, assumptions)),
    }


def _warnings(fit: "FitResults") -> Iterator[str]:
    if not fit.converged:
        yield "The calculation stopped before its results had settled. Do not use these numbers yet."
    if fit.is_format_1 and not fit.facts["relative_degrees"]:
        yield "An earlier version worked these sizes out, and today's would differ. Have them worked out afresh."
    if discord := fit.facts.get("discord"):
        finding = discord.partition(" Check that size")[0]  # what follows is for the analyst
        yield f"{finding} Have that size checked before these numbers are used."


def _about_intervals(fit: "FitResults") -> str:
    found = fit.facts["hold_out"]
    if found is None or "intervals" not in found:
        return ""
    promise = "A 95% interval should hold the true number 19 times in 20"
    trial = (
        f"Tried on this survey's {counted(found['groups'], 'group')} of known size, the 95% intervals held "
        f"{found['intervals']['held']}"
    )
    if "intervals_80" not in found:
        return f"{promise}. {trial}."
    return f"{promise}, and an 80% one 4 times in 5. {trial} and the 80% ones {found['intervals_80']['held']}."


def _network_size(fit: "FitResults") -> str:
    low, middle, high = map(_rough, wording.degree_quartiles(fit)[1])
    if fit.facts["relative_degrees"]:
        cause = "No group has a known size" if fit.groups.known_share.isna().all() else "The known sizes were not used"
        return (
            f"{cause}, so the survey shows who knows more people than others, but not how many, and no group's size. "
            f"The middle half know {low} to {high} times as many as a typical respondent"
            f"{fit.problem.scale.measured_on}."
        )
    mean, who = fit.facts["mean_degree"], "People" if fit.survey.is_weighted else "Respondents"
    show = partial(number, digits=digits_for(mean["low"], mean["high"]))
    chance = wording.span(mean["low"], mean["high"], show)
    margin = f" ({chance}, allowing for chance but not for misreporting)" if chance else ""
    return (
        f"{who} know about {show(mean['median'])} people on average{margin}. Half know fewer than {middle}, and the "
        f"middle half know {low} to {high}."
    )


def _segregation(fit: "FitResults") -> dict[str, object]:
    groups = fit.groups[(fit.groups.n_positive >= _ENOUGH_POSITIVE) & fit.groups.overdispersion.notna()]
    if not fit.problem.spec.is_overdispersed:
        return {"sentences": "This analysis assumes that people meet at random, so it does not measure segregation."}
    if groups.empty:
        return {"sentences": "Too few respondents know anyone in these groups to say how segregated they are."}
    groups = groups.sort_values("overdispersion", ascending=False)
    top, least = groups.head(_MOST_SEGREGATED), groups.iloc[-1]
    explained = fit.problem.design.sources_for(*range(len(fit.groups)))
    explained = list(dict.fromkeys([*explained, *(["age", "sex"] if fit.problem.mixing else [])]))
    beyond = f", beyond what {in_words(explained)} can explain" if explained else ""
    which = " that enough respondents know" if len(groups) < len(fit.groups) else ""
    sentences = (
        "A group is segregated when some people know many members and others none. Its score is how many times as "
        f"much the answers vary as they would if people met at random{beyond}. The score is 2 or more in "
        f"{(groups.overdispersion >= 2).sum()} of the {counted(len(groups), 'group')}{which}, and lowest for "
        f"{least.label} ({_rough(least.overdispersion)}). Large groups tend to score higher, so compare groups of "
        "like size."
    )
    limits = zip(top.overdispersion_low, top.overdispersion_high, strict=True)
    columns = {
        "Highest scores": top.label,
        "Score": top.overdispersion.map(_rough),
        "95% interval": [wording.span(low, high, _rough) for low, high in limits],
    }
    return {"sentences": sentences, "table": pd.DataFrame(columns)}


def _weighting(fit: "FitResults") -> str:
    survey, ways = fit.survey, []
    what = (
        "Network sizes and each group's share of those reported"
        if fit.facts["relative_degrees"]
        else "Group sizes, shares and network size"
    )
    if survey.is_weighted and fit.facts["weighted"]:
        ways.append("with the survey's weights")
    if wording.is_poststratified(fit):
        ways.append(f"so that each {fit.config.estimates.by} counts by its population")
    text = "Nothing is weighted: the respondents are taken to be a fair sample of the population."
    if ways:
        text = f"{what} are weighted {', and '.join(ways)}. Overdispersion and effects are not."
    sampled_in_stages = survey.replicate_weights is not None or not {"cluster", "stratum"}.isdisjoint(survey.design)
    if fit.facts["weighted"] and sampled_in_stages:
        whose = "Their intervals" if ways else f"The intervals of {what.lower()}"
        text += f" {whose} allow for how the sample was drawn."
    return text


def _respondents(fit: "FitResults") -> str:
    if not (where := fit.survey.config.where):
        return ""
    chosen = in_words(f"{name} is {' or '.join(values)}" for name, values in where.items())
    caveat = "" if fit.facts["relative_degrees"] else ", but sizes are for the whole population"
    return f"Only respondents whose {chosen} are used{caveat}."


def _scale(fit: "FitResults") -> str:
    row = next(strongest_pulls(fit.groups, 1).itertuples(), None)
    if row is None or abs(np.log(row.scale_pull)) < _STRONG_PULL or fit.facts.get("discord"):
        return ""
    members, without = (
        counted(fit.groups.sets_scale.sum(), "group"),
        fit.facts["mean_degree"]["median"] / row.scale_pull,
    )
    return (
        f"Network size is measured on {members} of known size, and they do not agree well. Without {row.label} it "
        f"would be about {_rough(without)}, and other groups' sizes would be {_rough(row.scale_pull)} times as large."
        f"{fit.problem.pull_caveat}"
    )


def _recall(fit: "FitResults") -> str:
    if fit.facts["relative_degrees"] or not fit.config.scaling.recall:
        return ""
    return (
        "People are taken to forget more of those they know in a common group, by a curve from one US survey. That "
        "raises network size and common groups' sizes, and lowers rare groups'."
    )


def _factor(factor: Factor, is_share: bool) -> str:
    draws = draw_factor(factor, is_share, _FACTOR_DRAWS, np.random.default_rng(0))
    middle, low, high = np.quantile(draws, (0.5, 0.025, 0.975))
    show = partial(percent, digits=2) if is_share else _rough
    value = show(factor.mean or middle)
    return f"{value} ({wording.span(factor.low or low, factor.high or high, show)})" if low < high else value


def _bias_sentences(labels: pd.Series, biases: dict[int, Bias], shown: pd.Index) -> Iterator[str]:
    corrected = {group for group, bias in biases.items() if bias.members is not None}
    if corrected:
        yield (
            "That assumes that the members who were asked are like the rest, that they know who is aware, and that the "
            "groups they were asked about are like the whole population in whom they know."
        )
    for group, bias in biases.items():
        parts = []
        if bias.transmission_rate is not None:
            parts.append(f"{_factor(bias.transmission_rate, True)} of a member's contacts know of the membership")
        if bias.degree_ratio is not None:
            parts.append(f"members know {_factor(bias.degree_ratio, False)} times as many people as others do")
        if parts:
            corrected.add(group)
            yield (
                f"The size of {labels[group]} is corrected with bias factors, which assume that "
                f"{' and that '.join(parts)}. The survey cannot test this."
            )
    if uncorrected := [index for index in shown if index not in corrected]:
        which = f" for {in_words(labels[uncorrected])}" if corrected else ""
        yield (
            f"No bias factor is assumed{which}. If members hide their membership, or know fewer people than others do, "
            "the true number is higher, and the intervals do not allow for that."
        )
