"""Numbers and findings in words, for the terminal and the page alike."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxcount.errors import counted

if TYPE_CHECKING:
    from jaxcount.result import Fit


def number(value: float, digits: int = 3) -> str:
    """Rounded to a few digits, so that it claims no more precision than a survey has."""
    if value is None or not math.isfinite(value):
        return ""
    if value == 0:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


def percent(value: float) -> str:
    return f"{number(100 * value)}%" if math.isfinite(value) else ""


def span(low: float, high: float, show: Any = number) -> str:
    return f"{show(low)} to {show(high)}" if math.isfinite(low) and math.isfinite(high) else ""


def size_table(groups: pd.DataFrame) -> pd.DataFrame:
    """Text columns, with the groups of unknown size first."""
    groups = groups.sort_values("known_share", key=pd.Series.notna, kind="stable")
    table = pd.DataFrame({"Group": groups.label + np.where(groups.few_answers, " *", "")})
    if "estimator" in groups:
        table["Estimator"] = groups.estimator
    if groups["size"].notna().any():
        name, show, known = "Size", number, groups.known_size.map(lambda size: f"{size:,.0f}" if size > 0 else "")
        values = groups[["size", "size_low", "size_high", "sampling_low", "sampling_high"]]
    else:
        name, show, known = "Prevalence", percent, groups.known_share.map(percent)  # type: ignore[assignment]
        values = groups.filter(regex="^prevalence")
    if values.iloc[:, 0].notna().any():
        table[name] = values.iloc[:, 0].map(show)
        table["95% interval"] = [span(row[1], row[2], show) or "not measurable" for row in values.to_numpy()]
        table["Sampling error only"] = [span(row[3], row[4], show) for row in values.to_numpy()]
        table["Known"] = known
    elif "tie_share" in groups:
        table["Share of ties"] = groups.tie_share.map(percent)
    if "overdispersion" in groups and (groups.overdispersion != 1).any():
        table["Overdispersion"] = groups.overdispersion.map(number)
    return table


def degree_sentence(fit: "Fit") -> str:
    low, middle, high = fit.respondents.degree.quantile([0.25, 0.5, 0.75])
    if fit.facts["relative_degrees"]:
        return (
            "Degrees are relative: the middle half of respondents lie between "
            f"{span(low, high).replace(' to ', ' and ')}."
        )
    mean = fit.facts["mean_degree"]
    whose = "People in the population" if fit.facts["weighted"] else "Respondents"
    return (
        f"{whose} know {number(mean['median'])} people on average (sampling interval "
        f"{span(mean['low'], mean['high'])}). "
        f"The median respondent knows {number(middle)}, and the middle half {span(low, high)}."
    )


def hold_out_sentence(fit: "Fit") -> str:
    if (found := fit.facts["hold_out"]) is None:
        return ""
    start = f"Each of the {counted(found['groups'], 'known size')} was estimated without its own value:"
    sampling = found["sampling_intervals"]["held"]
    if "intervals" not in found:
        return f"{start} sampling error alone held {sampling}."
    return f"{start} the 95% intervals held {found['intervals']['held']}, and sampling error alone {sampling}."


def leading_effects(effects: pd.DataFrame, most: int) -> list[str]:
    """The clearest effects, those on the degree first."""
    clear = effects[effects.excludes_zero & effects.in_model]
    clarity = (clear.effect / (clear.effect_high - clear.effect_low)).abs()
    return clear.assign(order=-clarity).sort_values(["kind", "order"]).in_words.head(most).tolist()


def comparison_table(table: pd.DataFrame) -> pd.DataFrame:
    def with_error(value: pd.Series, error: pd.Series) -> list[str]:
        return [f"{x:,.0f} ± {e:,.0f}" if math.isfinite(x) else "" for x, e in zip(value, error, strict=True)]

    columns = {
        "Model": table.model + np.where(table.optimistic, " †", ""),
        "Rank": table["rank"],
        "Score behind the best": with_error(table.elpd_diff.abs(), table.elpd_diff_se),
        "Relative DIC": with_error(table.dic_relative, table.dic_mcse),
        "DIC rank": table.dic_rank.map(lambda rank: f"{rank:.0f}" if rank > 0 else ""),
        "With 2 pD": with_error(table.dic_2pd_relative, table.dic_2pd_mcse),
    }
    return pd.DataFrame(columns | ({"Terms": table.terms} if "terms" in table else {}))


def comparison_notes(table: pd.DataFrame) -> list[str]:
    ranked = table.sort_values("rank")
    best, rest = ranked.iloc[0], ranked.iloc[1:]
    how = "refitting on folds of the answers" if best.elpd_method == "k_fold" else "leaving out one answer at a time"
    notes = [f"{best.model} predicts best, by the log score from {how}."]
    if len(close := rest.model[rest.elpd_diff.abs() < 2 * rest.elpd_diff_se]):
        notes.append(f"Within two standard errors of it: {', '.join(close)}.")
    if table.optimistic.any():
        notes.append(
            "† Optimistic: its terms were picked on the answers that score it. `select` with "
            "selection.folds repeats the picking in each fold."
        )
    if not table.reliable.all():
        notes.append(
            f"Leave-one-out is unreliable for {', '.join(table.model[~table.reliable])}. Score by folds instead."
        )
    if not table.converged.all():
        notes.append(f"Not converged: {', '.join(table.model[~table.converged])}.")
    return notes
