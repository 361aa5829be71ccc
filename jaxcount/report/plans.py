"""A plan in words: what it needs, what it assumes, and what no sample can fix."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxcount.analysis.planning import Plan
from jaxcount.analysis.sizes.reporting_error import FEWEST_GROUPS
from jaxcount.common.numerals import number
from jaxcount.errors import listing
from jaxcount.report.terminal import paragraphs, sections, text_table

_FEW_REPORTS = 20


def _count(value: float) -> str:
    return f"{value:,.0f}" if value > 0 else ""


def _aim(plan: Plan) -> str:
    settings = plan.settings
    if settings.margin is not None:
        return f"Respondents needed for a sampling error of ±{100 * settings.margin:g}%, at 95% confidence:"
    return (
        f"Respondents needed in each of two waves, for a chance of {100 * settings.power:g}% to detect that a size has "
        f"become {settings.change:g} times as large:"
    )


def _basis(plan: Plan, rows: pd.DataFrame) -> Iterator[str]:
    guess = plan.settings
    if "run_respondents" not in rows:
        yield (
            f"This assumes a prevalence of {100 * (guess.prevalence or 0):g}%, a mean degree of {guess.degree:g}, "
            f"an overdispersion of {guess.overdispersion:g} and a design effect of {guess.design_effect:g}; and known "
            f"groups that make up {100 * guess.scaling_share:g}% of the population, with an overdispersion of "
            f"{guess.scaling_overdispersion:g}. The prevalence is as it would be reported: lower it by the share of "
            "contacts who would not know of a membership."
        )
        if guess.design_effect == 1:
            yield "A design effect of 1 is for a simple random sample. Weights and clusters raise it."
        return
    yield (
        f"This is for a survey like the run's, of {rows.run_respondents.iloc[0]:,}: with the same questions "
        "and weighting, and any clusters of the same size."
    )
    if len(lacking := rows.label[rows.run_margin.isna()]):
        yield f"The run has no estimate with an interval for {listing(lacking)}. Plan for that from guesses."
    if len(few := rows.label[rows.run_margin.notna() & (rows.n_positive < _FEW_REPORTS)]):
        yield f"Fewer than {_FEW_REPORTS} respondents know anyone in {listing(few)}, so that number is rough."


def _beyond_any_sample(plan: Plan, rows: pd.DataFrame) -> Iterator[str]:
    prospects = plan.prospects
    if plan.settings.margin is not None:
        seen = "On real surveys the top of a 95% interval is often 20 to 100 times its bottom"
        if len(spans := rows.get("run_span", pd.Series()).dropna()):
            reach = " to ".join(dict.fromkeys(number(span, 2) for span in (spans.min(), spans.max())))
            seen = f"In the run the top of the 95% interval is {reach} times its bottom"
        yield (
            "A larger sample cannot fix reporting error: people over- and under-report whole groups, and members may "
            f"hide their membership. {seen}, and only the sampling error in that shrinks with more respondents."
        )
        return
    if prospects.drift:
        yield (
            f"Each group's reporting error is taken to drift between the waves, with a standard deviation of "
            f"{prospects.drift:.2g} on the log scale. A larger sample cannot fix that: none could detect a ratio under "
            f"{number(prospects.smallest_change(plan.settings.power))}, or a fall by as much, with this power."
        )
    else:
        yield "Each group is taken to be misreported exactly alike in both waves, which is hopeful."
    yield "No sample can tell a group that grew from one that became more open."
    yield "The waves are taken to be drawn apart. Asking the same people or clusters again usually needs fewer."
    if len(prospects.scaling_weights) < FEWEST_GROUPS:
        yield f"Ask about {FEWEST_GROUPS} known groups or more, since fewer cannot measure the drift."


def plan_notes(plan: Plan) -> list[str]:
    rows = plan.table[plan.wanted]
    return [*_basis(plan, rows), *_beyond_any_sample(plan, rows)]


def plan_summary(plan: Plan) -> str:
    rows = plan.table[plan.wanted]
    lacking = np.where(np.isnan(plan.prospects.variance[plan.wanted]), "not known", "no number suffices")
    table = {
        "Group": rows.get("label", rows.group),
        "Respondents": rows.respondents.map(_count).where(rows.respondents > 0, lacking),
        "Design effect": rows.design_effect.map(lambda effect: number(effect, 2)),
    }
    if "respondents_at_random" in rows:
        table["If people met at random"] = rows.respondents_at_random.map(_count)
    if "run_margin" in rows:
        table["The run's margin"] = rows.run_margin.map(lambda margin: f"±{margin:.0%}" if margin > 0 else "")
    return sections(paragraphs([_aim(plan)]), text_table(pd.DataFrame(table)), paragraphs(plan_notes(plan), "- "))
