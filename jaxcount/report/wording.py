"""Numbers and findings in words, for the terminal and the page alike."""

import math
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxcount.errors import counted
from jaxcount.numerals import number, people, percent

if TYPE_CHECKING:
    from jaxcount.result import Fit


def span(low: float, high: float, show: Any = number) -> str:
    return f"{show(low)} to {show(high)}" if math.isfinite(low) and math.isfinite(high) else ""


def _estimate_columns(groups: pd.DataFrame) -> dict[str, Any]:
    """As sizes if there is a population, and otherwise as prevalences."""
    sized = groups[["size", "sampling_high"]].notna().any(axis=None)
    name, sampling, show = ("size", "sampling", people) if sized else ("prevalence", "prevalence_sampling", percent)
    estimated, limited = groups[name].notna(), groups[f"{sampling}_high"].notna()

    def interval(low: str, high: str, lacking: str = "") -> list[str]:
        texts = [
            f"under {show(upper)}" if lower == 0 and upper > 0 else span(lower, upper, show)
            for lower, upper in zip(groups[low], groups[high], strict=True)
        ]
        return [text or lacking * shown for text, shown in zip(texts, estimated | limited, strict=True)]

    lacking = np.where(limited & (groups.n_positive == 0), "none reported", "no estimate")
    columns = {name.capitalize(): groups[name].map(show).where(estimated, lacking)}
    if f"{name}_low_80" in groups:  # a folder of format 1 has none
        columns["80% interval"] = interval(f"{name}_low_80", f"{name}_high_80")
    known = groups.known_size.map(lambda size: f"{size:,.0f}" if size > 0 else "")
    return columns | {
        "95% interval": interval(f"{name}_low", f"{name}_high", "not measurable"),
        "Sampling error only": interval(f"{sampling}_low", f"{sampling}_high"),
        "Known": known if sized else groups.known_share.map(percent),
    }


def _marks(groups: pd.DataFrame) -> dict[str, pd.Series]:
    """Each mark with its meaning, and the rows that bear it."""
    reported = groups.n_positive > 0
    return {
        "* Rests on fewer than five positive answers.": groups.few_answers & reported,
        "† Smaller, larger or far more bunched than every known group.": groups.get("outside_known", False) & reported,
    }


def marks_key(*tables: pd.DataFrame | None) -> str:
    used = (key for table in tables if table is not None for key, rows in _marks(table).items() if rows.any())
    return " ".join(sorted(set(used)))


def size_table(groups: pd.DataFrame) -> pd.DataFrame:
    """Text columns, with the groups of unknown size first."""
    groups = groups.sort_values("known_share", key=pd.Series.notna, kind="stable")
    table = pd.DataFrame({"Group": groups.label})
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
    if "overdispersion" in groups and (groups.overdispersion != 1).any():
        table["Overdispersion"] = groups.overdispersion.map(number).where(groups.n_positive > 0, "")
    return table


def degrees_table(degrees: pd.DataFrame) -> pd.DataFrame:
    """The domains' network sizes."""
    own = degrees[1:]
    return pd.DataFrame(
        {
            own.by.iloc[0]: own.level,
            "Respondents": own.respondents.map("{:,}".format),
            "Mean": own["mean"].map(number),
            "Sampling interval": list(map(span, own.mean_low, own.mean_high)),
            "Median": own["median"].map(number),
            "Middle half": list(map(span, own.q25, own.q75)),
        }
    )


def degree_sentence(fit: "Fit") -> str:
    if fit.degrees is None:
        weighted, (low, middle, high) = False, fit.respondents.degree.quantile([0.25, 0.5, 0.75])
    else:
        weighted, (low, middle, high) = fit.facts["weighted"], fit.degrees.loc[0, ["q25", "median", "q75"]]
    if fit.facts["relative_degrees"]:
        return (
            f"Degrees are relative{fit.problem.scale.measured_on}: the middle half of "
            f"{'the population' if weighted else 'respondents'} lie between {number(low)} and {number(high)}."
        )
    mean = fit.facts["mean_degree"]
    whose = "People in the population" if fit.facts["weighted"] else "Respondents"
    return (
        f"{whose} know {number(mean['median'])} people "
        f"on average (sampling interval {span(mean['low'], mean['high'])}). The median "
        f"{'person' if weighted else 'respondent'} knows {number(middle)}, and the middle half {span(low, high)}."
    )


def hold_out_sentence(fit: "Fit") -> str:
    if (found := fit.facts["hold_out"]) is None:
        return ""
    start = f"Each of the {counted(found['groups'], 'known size')} was estimated without its own value:"
    sampling = found["sampling_intervals"]["held"]
    if "intervals" not in found:
        return f"{start} sampling error alone held {sampling}."
    narrower = f", the 80% intervals {found['intervals_80']['held']}" if "intervals_80" in found else ""
    return (
        f"{start} the 95% intervals held {found['intervals']['held']}{narrower}, and sampling error alone {sampling}."
    )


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
