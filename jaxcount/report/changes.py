"""Change between waves, in words and as rows with a picture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypedDict

import numpy as np
import pandas as pd

from jaxcount.analysis.sizes.changes import DEGREE
from jaxcount.common.numerals import number, people, percent
from jaxcount.errors import counted
from jaxcount.report import wording

if TYPE_CHECKING:
    from jaxcount.analysis.results import FitResults

NETWORK_SIZE = "Network size"
_MOST_STEPS, _WIDEST = 4, 10  # on the first page: the latest steps, and the ratio at the picture's edge


class Row(TypedDict):
    """One group's step from a wave to the next. The picture's positions are in per cent of its width."""

    label: str
    step: str
    sizes: str
    ratio: str
    interval: str
    verdict: str
    dot: float | None
    bar: tuple[float, float] | None


class Changes(TypedDict):
    rows: list[Row]
    scale: str
    interval: str
    notes: str


def steps(fit: "FitResults", groups: pd.Index) -> pd.DataFrame:
    """The changes of the groups in these rows of `fit.groups`, and then the degree's, with their limits to quote."""
    assert fit.changes is not None
    table = fit.changes.assign(place=np.arange(len(fit.changes)) % (len(fit.groups) + 1))
    table["label"] = np.append(fit.groups.label, NETWORK_SIZE)[table.place]
    table["is_degree"] = table.group == DEGREE
    table["chance_alone"] = table.drift.isna()
    for end in ("low", "high"):
        table[end] = table[f"ratio_{end}"].mask(table.chance_alone, table[f"sampling_{end}"])
    return table[table.place.isin(groups) | table.is_degree].sort_values("place", kind="stable")


def times(ratio: float) -> str:
    return number(ratio, 3 if 1 <= ratio < 10 else 2)


def _interval(low: float, high: float) -> str:
    if low > 0 and np.isnan(high):
        return f"over {times(low)}"
    return wording.interval(low, high, times)


def _verdict(row: pd.Series) -> str:
    if not (row.low > 0 or row.high > 0):
        return "cannot be compared"
    if not (row.low > 1 or row.high < 1):
        return "no clear change"
    if row.chance_alone:
        return f"reported {'more' if row.low > 1 else 'less'} often"
    return "rose" if row.low > 1 else "fell"


def change_table(fit: "FitResults", groups: pd.Index) -> pd.DataFrame:
    rows = steps(fit, groups)
    table = {
        "Change in": rows.label,
        "From": rows["from"],
        "To": rows.to,
        "Ratio": rows.ratio.map(times),
        "95% interval": list(map(_interval, rows.ratio_low, rows.ratio_high)),
        "Sampling error only": list(map(_interval, rows.sampling_low, rows.sampling_high)),
        "Known": rows.known_ratio.map(times),
        "Finding": [_verdict(row) for _, row in rows.iterrows()],
    }
    return pd.DataFrame({name: texts for name, texts in table.items() if any(texts)})


def hold_out_sentence(fit: "FitResults") -> str:
    if fit.changes is None or (known := fit.changes.dropna(subset=["known_ratio", "ratio_low", "ratio_high"])).empty:
        return ""
    held = known.known_ratio.between(known.ratio_low, known.ratio_high).sum()
    return f"Tried on {counted(len(known), 'change')} of groups of known size, the 95% intervals held {held}."


def _in_turn(earlier: str, later: str) -> str:
    return f"{earlier}, then {later}" if earlier and later else ""


def _sizes(fit: "FitResults", row: pd.Series) -> str:
    assert fit.waves is not None and fit.degrees is not None
    if row.is_degree:
        means = fit.degrees[1 : 1 + fit.waves.wave.nunique()].set_index("wave")["mean"]
        return "" if fit.facts["relative_degrees"] else _in_turn(number(means[row["from"]]), number(means[row.to]))
    own = fit.waves[fit.waves.group == row.group].set_index("wave")
    column, show = ("size", people) if fit.survey.population else ("prevalence", percent)
    return _in_turn(show(own[column][row["from"]], 2), show(own[column][row.to], 2))


def _notes(fit: "FitResults", rows: pd.DataFrame, shown: int) -> Iterator[str]:
    yield "A ratio of 1 is no change, and 1.5 is half as many again."
    if rows.chance_alone.any():
        yield "Too few groups of known size were asked about in both waves to show how far reporting drifts, so"
        yield f"{'these' if rows.chance_alone.all() else 'some'} intervals allow for chance alone, and are too narrow."
    elif not fit.facts["relative_degrees"]:
        yield "A change is surer than a size, since misreporting that is the same in both waves cancels."
        yield "The intervals allow for as much drift in reporting as the groups of known size show."
    yield from (note for note in fit.notes if note.startswith("The changes from "))
    yield "A group whose members became more open would seem to have grown."
    if shown < len(rows):
        yield f"The last {_MOST_STEPS} steps are shown."
    yield hold_out_sentence(fit)


def first_page_changes(fit: "FitResults", hidden: pd.Index) -> Changes | None:
    if fit.changes is None:
        return None
    every = steps(fit, hidden)
    shown = every.groupby("place").tail(_MOST_STEPS)
    ends = shown[["ratio", "low", "high"]].to_numpy()
    edge = min(np.exp(np.abs(np.log(ends[ends > 0])).max(initial=np.log(1.2))), _WIDEST)

    def place(ratio: float) -> float:
        return round(50 + 50 * float(np.log(np.clip(ratio, 1 / edge, edge)) / np.log(edge)), 1)

    rows: list[Row] = [
        {
            "label": row.label,
            "step": f"{row['from']} to {row.to}",
            "sizes": _sizes(fit, row),
            "ratio": times(row.ratio),
            "interval": _interval(row.low, row.high),
            "verdict": _verdict(row),
            "dot": place(row.ratio) if row.ratio > 0 else None,
            "bar": (place(row.low), place(np.nan_to_num(row.high, nan=edge))) if row.low > 0 or row.high > 0 else None,
        }
        for _, row in shown.iterrows()
    ]
    return {
        "rows": rows,
        "scale": f"{times(1 / edge)} to {times(edge)}",
        "interval": "range from chance alone" if shown.chance_alone.all() else "95% interval",
        "notes": " ".join(filter(None, _notes(fit, every, len(shown)))),
    }
