"""Predictive checks of a fit, ending in a verdict on each group."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxcount.analysis import misfit
from jaxcount.analysis.answer_checks import AnswerChecker, Cells
from jaxcount.analysis.prior_check import check_prior
from jaxcount.analysis.table_checks import MOST_RESPONDENTS, TableChecks, check_table
from jaxcount.analysis.verdicts import overall_findings, verdicts_table
from jaxcount.problem import Problem
from jaxcount.sampling.recording import Draws

_CELL_REPLICATES = 8_000_000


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
        parts = (
            misfit.shape_tests(tables, groups),
            misfit.correlation_tests(tables, groups),
            misfit.omitted_trait_tests(problem, tables, draws, groups),
        )
    statistics = pd.concat([part for part in parts if len(part)], ignore_index=True)
    outliers = np.bincount(odd.group, minlength=k)
    verdicts = verdicts_table(problem, statistics, outliers)
    findings = overall_findings(problem, statistics, verdicts, len(odd_rows), len(tables.rows))
    return Checks(statistics, verdicts, findings, odd_rows, tables, checker, (odd, mid_p), draws)
