"""Each hidden group by domain, for the first page: whether the domains really differ, and a picture."""

from functools import partial
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.differences import p_value_of_equality
from jaxcount.common.numerals import number, people, percent
from jaxcount.common.privacy import FEWEST_RESPONDENTS
from jaxcount.errors import in_words
from jaxcount.problem.domains import Domains
from jaxcount.report import wording

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

_MOST_ROWS = 12
_MOST_NAMED = 3
_BY_CHANCE = 0.05
_ENDS = {"prevalence": "middle", "prevalence_sampling_low": "low", "prevalence_sampling_high": "high"}
_people, _percent = partial(people, digits=2), partial(percent, digits=2)


class Row(TypedDict):
    """One domain. The picture's positions are in per cent of its width."""

    name: str
    few: bool
    predicted: bool
    size: str
    interval: str
    share: str
    alt: str
    dot: float | None
    bar: tuple[float, float] | None


class Comparison(TypedDict):
    """One group. With no rows it has only its sentence."""

    label: str
    sentence: str
    rows: list[Row]
    base: NotRequired[str]
    scale: NotRequired[str]
    sized: NotRequired[bool]


class Comparisons(TypedDict):
    by: str
    groups: list[Comparison]
    notes: str


def latest_domains(fit: "FitResults") -> pd.DataFrame | None:
    """With waves, each group's rows are of the wave that `fit.groups` has."""
    if fit.domains is None or fit.config.estimates.by is None:
        return None
    return fit.domains if fit.waves is None else fit.domains.merge(fit.groups[["group", "wave"]])


def comparisons(fit: "FitResults", hidden: pd.Index) -> Comparisons | None:
    domains, table = fit.problem.domains, latest_domains(fit)
    if table is None or domains is None or hidden.empty:
        return None
    by_wave, groups = {wave.name: wave.domains or domains for wave in fit.problem.waves}, []
    for _, row in fit.groups.loc[hidden].iterrows():
        populations = pd.Series({own.name: own.population for own in by_wave[row.get("wave", "")].each}, dtype=float)
        groups.append(_comparison(wording.dated_label(fit, row), table[table.group == row.group], populations))
    by = str(fit.config.estimates.by)
    notes = [
        "A dot is the estimated share, and its bar the range from chance alone, which is what counts in a comparison.",
        f"Comparing assumes that people report a group as openly in one {by} as in another{_borrowing(domains)}.",
    ]
    if fit.config.estimates.pool:
        notes[0] = (
            "A dot is the estimated share, and its bar the range from chance alone. Each estimate is drawn towards the "
            f"others as far as its own {by} has few respondents, so the real extremes are likely to lie further apart."
        )
    if any(row["few"] for group in groups for row in group["rows"]):
        notes.append("* Fewer than five respondents there know a member.")
    if any(row["predicted"] for group in groups for row in group["rows"]):
        notes.append("† Predicted from the others, since too few were asked there.")
    return {"by": by, "groups": groups, "notes": " ".join(notes)}


def _borrowing(domains: Domains) -> str:
    names = [domain.name for domain in domains.each if not domain.own_sizes]
    if len(names) == len(domains.each):
        return ", and that the groups of known size are equally common in all"
    where = in_words(names) if len(names) <= _MOST_NAMED else "each one with no figures of its own"
    return f", and that the groups of known size are as common in {where} as elsewhere" if names else ""


def _comparison(label: str, rows: pd.DataFrame, populations: pd.Series) -> Comparison:
    """Shares are of one kind of denominator: the group's own if every domain has one, and otherwise everyone."""
    if not rows.n_positive.any() and rows.prevalence_sampling_high.notna().any():
        return {"label": label, "sentence": _nobody_sentence(rows), "rows": []}
    population = rows.domain.map(populations)
    own_base = population.notna() & ~np.isclose(rows.denominator, population)
    shares = rows[list(_ENDS)].rename(columns=_ENDS)
    if not own_base.all():
        shares = shares.mul((rows.denominator / population).where(own_base, 1), axis=0)
    pooled = "predicted" in rows
    shares["middle"] = shares.middle.mask((rows.n_positive == 0) & shares.high.notna() & (not pooled), 0)
    shares["predicted"] = rows.get("predicted", False)
    table = rows[["domain", "size", "size_low", "size_high", "few_answers", "n_answered"]].join(shares)
    table = table.sort_values("middle", ascending=False, kind="stable")
    sentence = pooled_sentence(rows) if pooled else _sentence(table)
    shown = table
    if len(table) > _MOST_ROWS:
        ranked = table.dropna(subset="middle")
        half = _MOST_ROWS // 2
        shown = pd.concat([ranked.head(half), ranked[half:].tail(half)])
        sentence += f" Shown are the {len(shown)} highest and lowest of {len(table)}."
    widest = np.nan_to_num(shown[["middle", "high"]].to_numpy()).max(initial=1e-12)
    return {
        "label": label,
        "sentence": sentence,
        "base": "its base population" if own_base.all() else "residents",
        "rows": [_row(row, widest) for _, row in shown.iterrows()],
        "scale": f"0 to {_percent(widest)}" if shown.middle.notna().any() else "",
        "sized": shown[["size", "size_high"]].notna().any(axis=None),
    }


def _nobody_sentence(rows: pd.DataFrame) -> str:
    """A withheld domain shows no positive answer, whatever its few respondents said."""
    shown = rows.domain[rows.n_answered >= FEWEST_RESPONDENTS]
    if len(shown) == len(rows):
        return "Nobody in any of them reported a member, so they cannot be compared."
    where = in_words(shown) if len(shown) <= _MOST_NAMED else f"{len(shown)} of them"
    return f"Nobody in {where} reported a member, and too few were asked elsewhere, so they cannot be compared."


def _sentence(table: pd.DataFrame) -> str:
    tested = table.dropna(subset=list(_ENDS.values()))
    if len(tested) < 2:
        return "Too few of them have an estimate with a range to say whether they differ."
    which = "They" if len(tested) == len(table) else f"The {len(tested)} that can be compared"
    if p_value_of_equality(*tested[[*_ENDS.values(), "n_answered"]].to_numpy().T) >= _BY_CHANCE:
        return f"{which} differ by no more than chance could explain, so do not rank them on this survey."
    top, bottom = tested.iloc[0], tested.iloc[-1]
    gap = f"and nobody in {bottom.domain} reported a member"
    if bottom.middle:
        gap = f"{number(top.middle / bottom.middle, 2)} times that in {bottom.domain}"
    return f"{which} differ by more than chance: the estimated share is highest in {top.domain}, {gap}."


def pooled_sentence(rows: pd.DataFrame) -> str:
    """Of one group's domains, by the intervals of their ratios to the nation."""
    if rows.ratio.isna().all():
        return "There is no estimate to compare."
    prefix, caveat = ("ratio", "") if rows.ratio_low.notna().any() else ("ratio_sampling", " by more than chance")
    above, below = rows[rows[f"{prefix}_low"] > 1], rows[rows[f"{prefix}_high"] < 1]
    if above.empty and below.empty:
        return f"None of the {len(rows):,} is clearly above or below the nation, so do not rank them on this survey."
    verb = ("are" if len(above) > 1 else "is") + " clearly" * (not caveat)
    high, low = len(above) or "none", len(below) or "none"
    found = f"Of the {len(rows):,}, {high} {verb} above the nation{caveat}, and {low} below."
    if above.empty:
        return found
    top = above.loc[above.ratio.idxmax()]
    limits = wording.span(top[f"{prefix}_low"], top[f"{prefix}_high"], partial(number, digits=2))
    which = f"The highest of the {len(above)}" if len(above) > 1 else "The one above"
    return f"{found} {which} is {top.domain}, at {number(top.ratio, 2)} times the national share ({limits})."


def _row(row: pd.Series, widest: float) -> Row:
    place = {end: round(100 * row[end] / widest, 1) for end in _ENDS.values()}
    lacking = "no estimate" if np.isnan(row.middle) else "no report"
    return {
        "name": row.domain,
        "few": bool(row.few_answers and row.middle > 0 and not row.predicted),
        "predicted": bool(row.predicted),
        "size": _people(row["size"]) if row.middle > 0 else "",
        "interval": wording.interval(row.size_low, row.size_high, _people),
        "share": _percent(row.middle) if row.middle > 0 else lacking,
        "alt": f"{row.domain}: {wording.interval(row.low, row.high, _percent) or 'no range'}",
        "dot": place["middle"] if row.middle > 0 else None,
        "bar": (place["low"], place["high"]) if row.high > 0 else None,
    }
