"""Whether a run has converged, in numbers and in words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxcount.analysis.posterior.diagnostics import LEAST_ESS, MOST_RHAT, Summary, summarise
from jaxcount.common.batches import batches
from jaxcount.errors import counted, listing
from jaxcount.model.values import Draws
from jaxcount.problem.renormaliser import Renormaliser
from jaxcount.sampling.loop import Samples
from jaxcount.survey.survey import Survey


class Assessment(NamedTuple):
    """The reported draws, with their diagnostics."""

    quantities: Draws
    summaries: dict[str, Summary]
    streaming_rhat: float | None = None

    def draws_needed(self) -> float:
        needs = [summary.draws_needed().max() for summary in self.summaries.values()]
        return float(max(*needs, ((self.streaming_rhat or 1) - 1) / (MOST_RHAT - 1)))


def assess_quantities(quantities: Draws, on_gpu: bool = False) -> Assessment:
    flat = [values.reshape(*values.shape[:2], -1) for values in quantities.values()]
    together = summarise(np.concatenate(flat, axis=2), on_gpu)
    ends = np.cumsum([values.shape[2] for values in flat])[:-1]
    parts = np.split(np.array(together), ends, axis=1)
    return Assessment(quantities, {name: Summary(*part) for name, part in zip(quantities, parts, strict=True)})


def assess(
    renormaliser: Renormaliser, samples: Samples, on_gpu: bool, with_degrees: Callable[[float], bool]
) -> Assessment:
    """The degrees are the costly part, so `with_degrees` is asked first, given the draws that the rest need."""
    quantities = renormaliser.group_quantities(samples.draws)
    found = assess_quantities(quantities, on_gpu)
    if not with_degrees(found.draws_needed()):
        return found
    degree = renormaliser.degree(samples.draws, samples.tracked)
    rhat = None
    if samples.moments is not None and len(degree) > 1 and renormaliser.spec.degrees.vary:
        mean, variance = samples.moments
        rhat = float(np.sqrt(1 + mean.var(0, ddof=1) / np.maximum(variance.mean(0), 1e-12)).max())
    return Assessment(
        Draws(degree=degree, **quantities), {"degree": summarise(degree, on_gpu), **found.summaries}, rhat
    )


def respondents_table(survey: Survey, renormaliser: Renormaliser, samples: Samples, found: Assessment) -> pd.DataFrame:
    summary = found.summaries["degree"]
    median, low, high = summary.median, summary.low, summary.high
    if samples.snapshots is not None and samples.moments is not None:
        # Only moments were kept, so take each log degree as normal.
        mean, variance = samples.moments
        centre, spread = mean.mean(0), variance.mean(0) + mean.var(0)
        everyone, rest = np.arange(len(centre)), samples.snapshots.without("score")
        for part in batches(len(centre), samples.snapshots.sigma_degree.size):
            centre[part] += renormaliser.respondent_offset(rest, everyone[part]).mean((0, 1))
        median, low, high = (np.exp(centre + z * np.sqrt(np.maximum(spread, 0))) for z in (0, -1.96, 1.96))
        median[samples.tracked], low[samples.tracked], high[samples.tracked] = summary.median, summary.low, summary.high
    return pd.DataFrame({**survey.identifiers(), "degree": median, "degree_low": low, "degree_high": high})


def diagnostics_table(found: Assessment, labels: Callable[[str], list[str]]) -> pd.DataFrame:
    """A row per quantity, slowest first. The degrees share one row, so that it names no respondent."""
    tables = []
    for name, summary in found.summaries.items():
        table = pd.DataFrame({"rhat": summary.rhat, "ess_bulk": summary.ess_bulk, "ess_tail": summary.ess_tail})
        if name == "degree":
            table = table.agg({"rhat": "max", "ess_bulk": "min", "ess_tail": "min"}).to_frame().T
        table.insert(0, "quantity", name)
        table.insert(1, "of", ["the slowest respondent"] if name == "degree" else labels(name))
        if name == "correlation":  # each pair once
            table = table[np.triu(np.ones(found.quantities[name].shape[2:], bool)).ravel()]
        tables.append(table)
    return slowest_first(tables)


def slowest_first(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).dropna().sort_values("ess_bulk", kind="stable", ignore_index=True)


def verdict(diagnostics: pd.DataFrame, converged: bool) -> str:
    if diagnostics.empty:
        return "Nothing in this model is left to estimate."
    rhat, ess = diagnostics.rhat.max(), diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
    if converged:
        return (
            f"The chains agree (largest R-hat {rhat:.3f}), and every estimate rests on at least "
            f"{ess.min():,.0f} effective draws."
        )
    failing = diagnostics[(diagnostics.rhat > MOST_RHAT) | (ess < LEAST_ESS)]
    names = [f"{row.quantity} of {row.of}" if row.of else row.quantity for row in failing.itertuples()] or [
        "some degrees"
    ]
    return (
        f"The chains have not converged, so do not rely on these numbers yet. The largest R-hat is {rhat:.3f} (at most "
        f"{MOST_RHAT} is wanted) and the fewest effective draws {ess.min():,.0f} (at least {LEAST_ESS}). "
        f"Slowest: {listing(names, 3)}."
    )


def sampler_notes(samples: Samples, groups: pd.Index) -> list[str]:
    notes = []
    if divergent := int(np.sum(samples.counts.get("divergences", 0))):
        notes.append(f"NUTS had {counted(divergent, 'divergent step')}, so it may have missed part of the posterior.")
    if "groups" in samples.counts:
        stuck = (samples.counts["groups"][:, : len(groups)] < 0.02 * samples.sweeps).any(0)
        if stuck.any():
            notes.append(f"A chain rejected nearly every move of {listing(groups[stuck])}. Raise sampler.warmup.")
    return notes
