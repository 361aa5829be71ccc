"""Numbers and findings in words, for the terminal and the page alike."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, TypedDict

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.trust import leans_on_few
from jaxcount.common.numerals import number, people, percent
from jaxcount.errors import counted, in_words
from jaxcount.problem.scale import LARGEST_SHARE

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults
    from jaxcount.survey.survey import Survey

_PICKED = (
    "This model's terms were picked on these answers, so its intervals are too narrow. Quote effects from the study's "
    "own report, which takes them from shrinkage or full."
)


def span(low: float, high: float, show: Callable[[float], str] = number) -> str:
    if low is None or high is None or not (math.isfinite(low) and math.isfinite(high)):
        return ""
    return f"{show(low)} to {show(high)}"


def interval(low: float, high: float, show: Callable[[float], str]) -> str:
    return f"under {show(high)}" if low == 0 and high > 0 else span(low, high, show)


def _estimate_columns(groups: pd.DataFrame) -> dict[str, pd.Series | list[str]]:
    """As sizes if there is a population, and otherwise as prevalences."""
    sized = groups[["size", "sampling_high"]].notna().any(axis=None)
    name, sampling, show = ("size", "sampling", people) if sized else ("prevalence", "prevalence_sampling", percent)
    estimated = groups[name].notna()
    limited = groups[f"{sampling}_high"].notna()

    def intervals(low: str, high: str) -> list[str]:
        return list(map(interval, groups[low], groups[high], repeat(show)))

    lacking = np.where(limited & (groups.n_positive == 0), "none reported", "no estimate")
    columns = {name.capitalize(): groups[name].map(show).where(estimated, lacking)}
    if f"{name}_low_80" in groups:  # a folder of format 1 has none
        columns["80% interval"] = intervals(f"{name}_low_80", f"{name}_high_80")
    known = groups.known_size.map(lambda size: f"{size:,.0f}" if size > 0 else "")
    columns |= {
        "95% interval": intervals(f"{name}_low", f"{name}_high"),
        "Sampling error only": intervals(f"{sampling}_low", f"{sampling}_high"),
        "Known": known if sized else groups.known_share.map(percent),
    }
    if not (groups[f"{name}_low"] > 0).any() and not any(columns.get("80% interval", ())):
        del columns["95% interval"]  # at most it repeats the sampling limits of groups that nobody reports
    return {title: texts for title, texts in columns.items() if any(texts)}


def _marks(groups: pd.DataFrame) -> dict[str, pd.Series]:
    """Each mark with its meaning, and the rows that bear it."""
    reported = groups.n_positive > 0
    return {
        "* Rests on fewer than five positive answers.": groups.few_answers & reported,
        "† Smaller, larger or far more bunched than every group that sets the scale.": groups.get(
            "outside_known", False
        )
        & reported,
        "‡ Falls by over a quarter without the three respondents who report most.": leans_on_few(groups),
        "§ Predicted from the other domains, since too few were asked.": groups.get("predicted", reported & False),
    }


def marks_key(*tables: pd.DataFrame | None) -> str:
    used = (key for table in tables if table is not None for key, rows in _marks(table).items() if rows.any())
    return " ".join(sorted(set(used)))


def size_table(groups: pd.DataFrame, family_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Text columns, with the groups of unknown size first."""
    groups = groups.sort_values("known_share", key=pd.Series.notna, kind="stable")
    table = pd.DataFrame({"Group": groups.label})
    if "wave" in groups and "domain" not in groups:  # a group that the last wave left out is as it was before
        table["Group"] += np.where(
            groups.wave.isin(groups.wave[groups.sets_scale]) | (not groups.sets_scale.any()),
            "",
            " (" + groups.wave + ")",
        )
    for key, marked in _marks(groups).items():
        table["Group"] += np.where(marked, f" {key[0]}", "")
    if "estimator" in groups:
        table["Estimator"] = groups.estimator
    if groups[["prevalence", "prevalence_sampling_high"]].notna().any(axis=None):
        table = table.assign(**_estimate_columns(groups))
    elif "tie_share" in groups:
        table["Share of ties"] = groups.tie_share.map(percent)
        if "tie_share_low" in groups:
            table["95% interval"] = list(map(span, groups.tie_share_low, groups.tie_share_high, repeat(percent)))
    if "ratio" in groups and groups.ratio.notna().any():
        table["Over the nation"] = groups.ratio.map(lambda ratio: number(ratio, 2))
        limits = list(map(interval, groups.ratio_low, groups.ratio_high, repeat(lambda ratio: number(ratio, 2))))
        table = table.assign(**{"Its 95% interval": limits} if any(limits) else {})
    if "overdispersion" in groups and (groups.overdispersion > 1).any():
        table["Overdispersion"] = groups.overdispersion.map(number).where(groups.n_positive > 0, "")
    for name in family_columns:
        if name != "overdispersion":
            table[name.replace("_", " ").capitalize()] = groups[name].map(lambda value: number(value, 2))
    return table


def degrees_table(degrees: pd.DataFrame) -> pd.DataFrame:
    """The domains' network sizes."""
    domains = degrees[1:]
    names, wave = domains.level, domains.by.iloc[0]
    if "wave" in domains:
        names = names.where(domains.by == wave, names + ", " + domains.wave)
    return pd.DataFrame(
        {
            in_words(dict.fromkeys(domains.by)): names,
            "Respondents": domains.respondents.map("{:,}".format),
            "Mean": domains["mean"].map(number),
            "Sampling interval": list(map(span, domains.mean_low, domains.mean_high)),
            "Median": domains["median"].map(number),
            "Middle half": list(map(span, domains.q25, domains.q75)),
        }
    )


def is_poststratified(fit: "FitResults") -> bool:
    """Format 1 made no use of the domains' populations."""
    return not fit.is_format_1 and fit.problem.domains is not None and fit.problem.domains.cover_nation


def who_was_asked(survey: "Survey") -> str:
    if survey.waves is None:
        return counted(len(survey.ids), "respondent")
    waves, people_asked = counted(len(survey.waves.names), "wave"), len(set(survey.ids))
    if people_asked == len(survey.ids):
        return f"{counted(people_asked, 'respondent')} in {waves}"
    return f"{counted(people_asked, 'respondent')} ({len(survey.ids):,} interviews in {waves})"


def dated_label(fit: "FitResults", row: pd.Series) -> str:
    """For a row of `fit.groups`."""
    earlier = fit.waves is not None and row.wave != fit.waves.wave.iloc[-1]
    return f"{row.label} (last asked in {row.wave})" if earlier else row.label


def member_sentences(fit: "FitResults") -> list[str]:
    """What each sample of a hidden group measured."""
    rough, share = partial(number, digits=2), partial(percent, digits=2)
    labels = fit.survey.groups.label
    return [
        f"The size of {labels[row.group]} is corrected by the answers of {row.members:,} of its members. By those, "
        f"{share(row.transmission_rate)} ({span(row.transmission_rate_low, row.transmission_rate_high, share)}) of a "
        f"member's contacts know of the membership, and members know {rough(row.degree_ratio)} "
        f"({span(row.degree_ratio_low, row.degree_ratio_high, rough)}) times as many people as others do."
        for row in ([] if fit.bias is None else fit.bias.itertuples())
    ]


def degree_quartiles(fit: "FitResults") -> tuple[bool, pd.Series]:
    """Whether they are weighted, and the three."""
    if fit.is_format_1:
        return False, fit.respondents.degree.quantile([0.25, 0.5, 0.75])
    assert fit.degrees is not None
    return fit.survey.is_weighted, fit.degrees.loc[0, ["q25", "median", "q75"]]


def degree_sentence(fit: "FitResults") -> str:
    weighted, (low, middle, high) = degree_quartiles(fit)
    if fit.facts["relative_degrees"]:
        return (
            f"Degrees are relative{fit.problem.scale.measured_on}: the middle half of "
            f"{'the population' if weighted else 'respondents'} lie between {number(low)} and {number(high)}."
        )
    mean = fit.facts["mean_degree"]
    whose = "People in the population" if fit.survey.is_weighted else "Respondents"
    return (
        f"{whose} know {number(mean['median'])} people "
        f"on average (sampling interval {span(mean['low'], mean['high'])}). The median "
        f"{'person' if weighted else 'respondent'} knows {number(middle)}, and the middle half {span(low, high)}."
    )


def hold_out_sentence(fit: "FitResults") -> str:
    if (hold_out := fit.facts["hold_out"]) is None:
        return ""
    start = f"Each of the {counted(hold_out['groups'], 'known size')} was estimated without its own value:"
    sampling = hold_out["sampling_intervals"]["held"]
    if "intervals" not in hold_out:
        return f"{start} sampling error alone held {sampling}."
    narrower = f", the 80% intervals {hold_out['intervals_80']['held']}" if "intervals_80" in hold_out else ""
    held = hold_out["intervals"]["held"]
    return f"{start} the 95% intervals held {held}{narrower}, and sampling error alone {sampling}."


def scale_sentence(fit: "FitResults") -> str:
    """Why some known sizes do not set the scale."""
    groups = fit.groups
    idle = groups.known_share.notna() & ~groups.sets_scale
    if fit.facts["relative_degrees"] or not idle.any():
        return ""
    members = groups.label[groups.sets_scale]
    named = f" ({in_words(members)})" if len(members) <= 6 else ""
    why = "The config leaves the others out."
    if fit.config.scaling.groups is None:
        why = "The others are each 5% of the population or more, too many for people to count those they know."
        common = groups.label[groups.sets_scale & (groups.known_share >= LARGEST_SHARE)]
        if fit.config.scaling.rule == "zheng" and len(common):
            why += f" The zheng rule needs common names, so it keeps {in_words(common)} despite that limit."
    return f"Of the {groups.known_share.notna().sum()} known sizes, {len(members)} set the scale{named}. {why}"


def _largest_first(effects: pd.DataFrame) -> pd.DataFrame:
    """Main effects before interactions, and those on the degree before those on groups."""
    size = np.log(effects.contrast).abs()
    return effects.assign(order=-size).sort_values(["interaction", "kind", "order"], kind="stable")


def leading_effects(fit: "FitResults", most: int) -> list[str]:
    if fit.problem.picked and len(fit.contrasts):
        return [_PICKED]
    clear = _largest_first(fit.contrasts[fit.contrasts.clear]).in_words.tolist()
    if len(clear) <= most:
        return clear
    return [*clear[:most], f"These are {most} of {len(clear)} clear effects. The report and effects.csv have them all."]


class EffectsInWords(TypedDict):
    overview: str
    lists: dict[str, list[str]]  # by heading


def effects_in_words(fit: "FitResults") -> EffectsInWords | None:
    """Every effect on the degree, and every clear one on a group."""
    effects = _largest_first(fit.contrasts[fit.contrasts.in_model & fit.contrasts.contrast.notna()])
    if effects.empty or fit.problem.picked:
        return None if effects.empty else {"overview": _PICKED, "lists": {}}
    clear = effects.clear
    on_degree = effects.kind == "degree"
    overview = (
        f"The model estimates {counted(len(effects), 'effect')}. For {clear.sum() or 'none'} the 95% interval "
        "excludes 1, which is called clear here. They are unweighted, and show who knows whom but not why. The largest "
        "come first."
    )
    if len(effects) >= 20 and not fit.config.model.shrinkage:
        overview += f" Were there no real effect, about {len(effects) / 20:.0f} would be clear by chance."
    lists = {
        "Clear effects on network size": clear & on_degree & ~effects.interaction,
        "Clear effects on groups": clear & ~on_degree & ~effects.interaction,
        "Clear interactions": clear & effects.interaction,
        "Effects on network size that are not clear": ~clear & on_degree,
    }
    return {
        "overview": overview,
        "lists": {name: effects.in_words[rows].tolist() for name, rows in lists.items() if rows.any()},
    }
