"""One hidden group for the first page: its size, and how far to trust it."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.bias import draw_bias, median_bias
from jaxcount.analysis.sizes.reporting_error import ERROR_DRAWS, FEWEST_GROUPS
from jaxcount.analysis.sizes.trust import leans_on_few, top_respondents_pull
from jaxcount.common.numerals import digits_for, number, people, percent
from jaxcount.config.schema import Bias
from jaxcount.report import wording
from jaxcount.survey.groups import group_position

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_ROUGH = "A rough guide"
_SOUND = ("A fair guide", "Fairly precise")
_GRADES = {100: "Very uncertain", 10: _ROUGH, 3: _SOUND[0], 0: _SOUND[1]}  # by the ratio of the 95% interval's ends


class Card(NamedTuple):
    label: str
    headline: str
    share: str
    intervals: dict[str, list[str]]  # each in people, and as a share
    grade: str
    reason: str

    @property
    def doubtful(self) -> bool:
        return self.grade not in _SOUND


def card(fit: "FitResults", index: int, bias: Bias | None) -> Card:
    row = _row(fit, index)
    estimated = row.prevalence > 0
    digits = digits_for(row.prevalence_low, row.prevalence_high)
    value, qualifier = (row.prevalence, "About") if estimated else (row.prevalence_high, "Under")
    if not value > 0:
        headline, share = "No estimate", ""
    elif row.denominator > 0:
        headline = f"{qualifier} {people(value * row.denominator, digits)} people"
        share = f"{'' if estimated else 'under '}{percent(value, digits)} of {_base(fit, row)}"
    else:
        headline, share = f"{qualifier} {percent(value, digits)}", "of the whole population"
    endings = {"80% interval": "{}_80", "95% interval": "{}"}
    if not row.prevalence_low > 0 and not row.get("prevalence_high_80", math.nan) > 0:
        endings = {"Range from chance alone": "sampling_{}"}
    intervals = {name: texts for name, ending in endings.items() if (texts := _interval(row, ending, digits))}
    return Card(
        wording.dated_label(fit, row),
        headline,
        share,
        intervals,
        *_trust(fit, index, bias),
    )


def _row(fit: "FitResults", index: int) -> pd.Series:
    """Format 1 gave a group that nobody reports an estimate, which came from the prior."""
    row = fit.groups.loc[index].copy()
    if not row.n_positive and row.prevalence > 0:
        row[["prevalence", "prevalence_low", "prevalence_sampling_low"]] = math.nan, 0, 0
        row["prevalence_high"] = np.fmax(row.prevalence_high, row.prevalence_sampling_high)
    return row


def _base(fit: "FitResults", row: pd.Series) -> str:
    """The denominator of a prevalence, by name."""
    groups = fit.survey.groups.index
    for name, text in fit.config.estimates.denominator_names.items():
        if groups[group_position(groups, name, "")] == row.group:
            return f"the {row.denominator:,.0f} {text}"
    if math.isclose(row.denominator, fit.survey.population or 0):
        return f"the whole population of {row.denominator:,.0f}"
    return f"its base population of {row.denominator:,.0f}"


def _interval(row: pd.Series, ending: str, digits: int) -> list[str]:
    low, high = (row.get(f"prevalence_{ending.format(end)}", math.nan) for end in ("low", "high"))
    sizes = wording.interval(low * row.denominator, high * row.denominator, partial(people, digits=digits))
    return list(filter(None, [sizes, wording.interval(low, high, partial(percent, digits=digits))]))


def _trust(fit: "FitResults", index: int, bias: Bias | None) -> tuple[str, str]:
    """A grade, and the rest of the sentence."""
    row = _row(fit, index)
    members = int(fit.groups.sets_scale.sum())
    if not fit.converged:
        return "Do not use this yet", "the calculation stopped before its results had settled"
    if not row.prevalence > 0:
        if not row.prevalence_high > 0:
            return "No estimate", "too few respondents, or too few places, were asked about this group"
        caveat = "" if members >= FEWEST_GROUPS else ", and even that limit leaves out people's misreporting"
        return "Only an upper limit", f"nobody in the survey reported knowing a member{caveat}"
    if not row.prevalence_sampling_high > 0:
        grade, reason = "Of unknown accuracy", "all who were asked about it come from one place"
    elif not row.prevalence_low > 0:
        grade = "Of unknown accuracy"
        reason = (
            f"it takes {FEWEST_GROUPS} groups of known size to measure how much people misreport and only {members} "
            "could be used, so the true number may lie far outside that range"
        )
    else:
        span = row.prevalence_high / row.prevalence_low
        grade = next(words for least, words in _GRADES.items() if span >= least)
        reason = (
            f"the 95% interval's top is about {number(span, 2)} times its bottom, mainly because {_cause(row, bias)}"
        )
    if cautions := list(_cautions(fit, index, bias)):
        return _ROUGH if grade in _SOUND else grade, f"{reason}; also, {', and '.join(cautions)}"
    return grade, reason


def _cause(row: pd.Series, bias: Bias | None) -> str:
    """The sources of error that take most of the interval's squared width on the log scale."""

    def squared_width(low: float, high: float) -> float:
        return math.log(high / low) ** 2

    whole = squared_width(row.prevalence_low, row.prevalence_high)
    sampling = squared_width(row.prevalence_sampling_low, row.prevalence_sampling_high)
    assumed = 0.0 if bias is None else squared_width(*np.quantile(draw_bias(bias, ERROR_DRAWS), (0.025, 0.975)))
    causes = {
        "of the chance of who was asked": sampling,
        "its bias factors are uncertain": assumed,
        "people over- and under-report whole groups": whole - sampling - assumed,
    }
    first, second, _ = sorted(causes, key=causes.__getitem__, reverse=True)
    return first if causes[first] > 2 * causes[second] else f"{first}, and because {second}"


def _cautions(fit: "FitResults", index: int, bias: Bias | None) -> Iterator[str]:
    groups = fit.groups
    population = fit.survey.population
    row = groups.loc[index]
    known = groups.known_share[groups.sets_scale]
    if row.few_answers:
        yield "fewer than five respondents know anyone in it"
    elif leans_on_few(groups)[index]:
        pull = top_respondents_pull(groups)[index]
        without = percent(row.prevalence * pull, 2) if population is None else people(row["size"] * pull, 2)
        yield f"it leans on a few people (without the three who report most it would be {without})"
    if row.get("outside_known", False):
        reported = median_bias(bias) * (row.prevalence if population is None else row["size"] / population)
        if reported < known.min():
            yield "it is reported less often than any group on which the method was tested"
        elif reported > known.max():
            yield "it is reported more often than any group on which the method was tested"
        else:
            yield "it is known far more unevenly than any group on which the method was tested"
