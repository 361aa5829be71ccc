"""Predictive checks of a fit, ending in a verdict on each group."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from jaxcount.analysis.answer_checks import AnswerChecker, Cells
from jaxcount.analysis.replication import form_of, replicate_tables, replication_inputs
from jaxcount.analysis.table_checks import MOST_RESPONDENTS, Statistics, TableChecks, check_table
from jaxcount.analysis.verdicts import overall_findings, verdicts_table
from jaxcount.model.predictive import p_value
from jaxcount.problem import Problem
from jaxcount.sampling.programs import call
from jaxcount.sampling.recording import Draws

# Each of three sets of tests (shapes, correlations, traits) may raise a false alarm in this share of surveys.
_FALSE_ALARMS = 0.015
_CELL_REPLICATES, _PRIOR_RESPONDENTS = 8_000_000, 200
_SHARES = {"share_0": [0], "share_1": [1], "share_2": [2], "share_3_to_5": [3, 4, 5], "share_6_to_10": [6, 7, 8, 9, 10]}


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """`statistics` has a row for each test: the observed value, the replicates' 95% range, and whether it is
    flagged."""

    statistics: pd.DataFrame
    verdicts: pd.DataFrame
    findings: list[str]
    odd_respondents: pd.DataFrame
    tables: TableChecks
    _checker: AnswerChecker
    _odd: tuple[Cells, np.ndarray]
    _draws: Draws

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The poorly explained answers."""
        return self._checker.table(*self._odd)

    def answers(self) -> pd.DataFrame:
        """Every answer, with its interval and p-value."""
        return self._checker.every_answer()

    @cached_property
    def prior(self) -> pd.DataFrame:
        return check_prior(self._checker.problem, self._draws)

    def __repr__(self) -> str:
        from jaxcount.report.terminal import checks_summary

        return checks_summary(self)


def run_checks(problem: Problem, some_draws: Callable[[int], Draws]) -> Checks:
    n, k = problem.survey.answers.low.shape
    draws = some_draws(int(np.clip(_CELL_REPLICATES / (min(n, MOST_RESPONDENTS) * k), 50, 200)))
    with ThreadPoolExecutor(1) as background:
        checker = AnswerChecker(problem, draws)
        answers = background.submit(checker.find_odd)  # the two compile side by side
        tables, (odd, mid_p, odd_rows) = check_table(problem, draws), answers.result()
    groups = problem.survey.groups.index.to_numpy(object)
    with np.errstate(all="ignore"):
        parts = _shapes(tables, groups), _correlations(tables, groups), _omitted(problem, tables, draws, groups)
    statistics = pd.concat([part for part in parts if len(part)], ignore_index=True)
    outliers = np.bincount(odd.group, minlength=k)
    verdicts = verdicts_table(problem, statistics, outliers)
    findings = overall_findings(problem, statistics, verdicts, len(odd_rows), len(tables.rows))
    return Checks(statistics, verdicts, findings, odd_rows, tables, checker, (odd, mid_p), draws)


def _rows(
    group: Any, statistic: Any, observed: np.ndarray, again: np.ndarray, even: Callable[[Any], Any] = np.asarray
) -> pd.DataFrame:
    """`even` maps to a scale on which the replicates are nearly normal, so that tails beyond them can be judged."""
    observed, again = np.asarray(observed, float), np.asarray(again, float)
    low, high = np.quantile(again, (0.025, 0.975), axis=0)
    mean, sd = even(again).mean(0), even(again).std(0, ddof=1)
    beyond = (observed > again.max(0)) | (observed < again.min(0))
    z = (even(observed) - mean) / np.maximum(sd, 1e-6)
    columns = {
        "observed": observed,
        "low": low,
        "high": high,
        "p_value": p_value(again, observed),
        "z": z,
        "flagged": beyond,
    }
    return pd.DataFrame({"group": group, "statistic": statistic, **columns})


def _judged(rows: pd.DataFrame, replicates: int) -> pd.DataFrame:
    """Flag what lies beyond every replicate and also passes a Bonferroni bound."""
    bound = -stdtrit(max(replicates - 1, 1), _FALSE_ALARMS / (2 * max(len(rows), 1)))
    return rows.assign(flagged=rows.flagged & (rows.z.abs() > bound))


def _shapes(tables: TableChecks, groups: np.ndarray) -> pd.DataFrame:
    seen, again, total = tables.observed, tables.replicates, np.maximum(tables.answered, 1)
    generator = np.random.default_rng(0)

    def shares(found: Statistics) -> dict[str, np.ndarray]:
        each = {name: found.histogram[..., counts, :].sum(-2) / total for name, counts in _SHARES.items()}
        return each | {"share_over_10": (total - found.histogram[..., :11, :].sum(-2)) / total}

    def arcsine(share: np.ndarray, out_of: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(out_of) * np.arcsin(np.sqrt((share * out_of + 3 / 8) / (out_of + 3 / 4)))

    parts = []
    for (name, own), replicates in zip(shares(seen).items(), shares(again).values(), strict=True):
        rows = _rows(groups, name, own, replicates, lambda share: arcsine(share, total))
        # Rare events can be absent from every replicate, which would make one of them look infinitely surprising.
        gap = arcsine(own, total) - arcsine(replicates, total).mean(0)
        parts.append(rows.assign(z=np.sign(gap) * np.minimum(rows.z.abs(), np.abs(gap) / 0.7)))
    # A fit absorbs extra zeros by raising the overdispersion, and then expects too many 1s and 2s beside them.
    small, small_again = (np.maximum(found.histogram[..., :3, :].sum(-2), 1) for found in (seen, again))
    among_small = seen.histogram[0] / small, again.histogram[:, 0] / small_again
    rows = _rows(groups, "zeros_among_small", *among_small, lambda share: arcsine(share, small))
    parts.append(rows.assign(flagged=rows.flagged & (rows.z > 0))[small >= 20])
    enough = tables.positive >= 10
    for name in ("spread", "largest"):
        rows = _rows(groups, name, getattr(seen, name), getattr(again, name), lambda value: np.log(value + 0.1))
        # Both have longer upper tails than a normal. The largest answer is often a small whole number, or a cap.
        clear = enough & ((rows.observed > rows.high + 3) | (name == "spread"))
        parts.append(rows.assign(z=rows.z / 1.25, flagged=rows.flagged & clear))
    # Of as many sizeable answers as were seen, the share that would be multiples of five.
    out_of = np.maximum(np.round(seen.sizeable), 1).astype(int)
    chance = (again.heaped.sum(0) + 1) / (again.sizeable.sum(0) + 4)
    heaped = generator.binomial(out_of, chance, (len(again.heaped), len(groups))) / out_of
    rows = _rows(groups, "heaping", seen.heaped / out_of, heaped, lambda share: arcsine(share, out_of))
    parts.append(rows.assign(flagged=rows.flagged & (rows.z > 0))[seen.sizeable >= 5])
    return _judged(pd.concat(parts), len(again.spread))


def _correlations(tables: TableChecks, groups: np.ndarray) -> pd.DataFrame:
    first, second = np.triu_indices(len(groups), 1)
    # With few respondents who know someone in both, one of them would decide the matter.
    overlap = tables.positive[first] * tables.positive[second] / len(tables.rows)
    first, second = first[overlap >= 2], second[overlap >= 2]
    seen, again = tables.observed.correlation[first, second], tables.replicates.correlation[:, first, second]
    rows = _judged(_rows(groups[first], "correlation", seen, again).assign(against=groups[second]), len(again))
    mirrored = rows.assign(group=rows.against, against=rows.group)
    return _worst_and_flagged(pd.concat([rows, mirrored], ignore_index=True))


def _omitted(problem: Problem, tables: TableChecks, draws: Draws, groups: np.ndarray) -> pd.DataFrame:
    columns, names = tables.traits
    if not names:
        return pd.DataFrame()
    usable = (np.minimum((columns > 0).mean(0), (columns < 0).mean(0))[:, None] * tables.positive >= 3).ravel()
    again = tables.replicates.by_trait.reshape(len(tables.replicates.spread), -1)
    rows = _rows(np.tile(groups, len(names)), "covariate", tables.observed.by_trait.ravel(), again)
    rows = _judged(rows.assign(against=np.repeat(names, len(groups)))[usable], len(again))
    if problem.family.degrees_vary:
        expected = draws["mu_degree"][:, None] + draws["degree_effect"] @ problem.design.x[tables.rows].T
        residual = ((draws["log_degree"][:, tables.rows] - expected) / draws["sigma_degree"][:, None]).mean(0)
        spread = 1 / np.sqrt(len(residual))
        correlation = (residual - residual.mean()) @ columns / (len(residual) * residual.std())
        null = spread * np.random.default_rng(0).standard_normal((1000, len(names)))
        degree = _rows("", "degree_covariate", correlation, null).assign(against=names)
        rows = pd.concat([rows, degree.assign(flagged=degree.z.abs() > -ndtri(_FALSE_ALARMS / (4 * len(names))))])
    strongest = rows.sort_values(["flagged", "z"], key=abs, ascending=False).drop_duplicates(["group", "against"])
    return _worst_and_flagged(strongest.reset_index(drop=True))


def _worst_and_flagged(rows: pd.DataFrame) -> pd.DataFrame:
    """Of many tests per group, those flagged and each group's worst."""
    rows = rows.sort_values("z", key=abs, ascending=False, kind="stable")
    return rows[rows.flagged | ~rows.duplicated("group")]


def _broad_statistics(table: Any) -> Any:
    xp = table.__array_namespace__()
    logs, zeros = xp.log1p(xp.minimum(table, 1e9)), (table == 0).sum() / (~xp.isnan(table)).sum()
    return xp.stack([zeros, xp.nanmean(logs), xp.nanstd(xp.nanmean(logs, 1)), xp.nanstd(xp.nanmean(logs, 0))])


def check_prior(problem: Problem, draws: Draws) -> pd.DataFrame:
    """Whether tables drawn from the priors alone can look like the survey."""
    survey = problem.survey
    rows = np.unique(np.linspace(0, len(survey.ids) - 1, _PRIOR_RESPONDENTS).astype(int))
    few = replace(survey, ids=survey.ids[rows], answers=survey.answers.rows(rows))
    small = Problem(few, problem.config, replace(problem.design, x=problem.design.x[rows]))
    inputs = replication_inputs(small, draws | {"log_degree": draws["log_degree"][:, rows]}, 200, prior=True)
    with jax.enable_x64(False):
        again = call(replicate_tables, (problem.family, _broad_statistics, False), np.uint32(0), *inputs)
    with warnings.catch_warnings(action="ignore"):  # about a group that none of these few answered
        observed = _broad_statistics(form_of(few.answers).record(few.answers.low))
    names = ["prior_share_0", "prior_mean_log", "prior_spread_of_respondents", "prior_spread_of_groups"]
    return _rows("", names, observed, again)
