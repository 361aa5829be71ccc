"""Each answer against what the respondent's other answers predict, so that none vouches for itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc, gammaincc, ndtr

from jaxcount.analysis.cells import cell_log_prob
from jaxcount.analysis.leave_one_out import Integrator, LeftOut
from jaxcount.common.batches import batches
from jaxcount.model.predictive import highest_density_interval
from jaxcount.model.predictor import expected_log_degree
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey import limits
from jaxcount.survey.survey import written

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_SURPRISING = 0.02  # a two-sided p-value under which an answer counts against its row
_MOST_SURPRISE = 5.0  # one wild answer must not condemn a row
_FALSE_DISCOVERIES, _FALSE_ALARMS = 0.05, 0.05
_LONGEST_SEARCH = 2**13
_FEW_PROBABILITIES = 100_000  # these take less time to work out than to compile well


class Cells(NamedTuple):
    """A list of answers, each with the normal distribution of α that the rest of its row gives."""

    row: np.ndarray
    group: np.ndarray
    probability: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    def at(self, which: np.ndarray | slice) -> "Cells":
        return Cells(*(part[which] for part in self))


class AnswerChecker:
    def __init__(self, problem: Problem, draws: Draws) -> None:
        self.problem, self.answers, self.integrator = problem, problem.survey.answers, Integrator(problem, draws)
        # Group parameters rest on all respondents, so their uncertainty matters little beside α's.
        typical = draws.without("log_degree").map(lambda values: np.median(values, axis=0))
        if problem.spec.factors is not None:  # a median of scores means nothing, and one draw keeps p-values uniform
            typical = draws.at(-1)
        self.typical = typical.replace(log_degree=np.zeros(len(self.answers.low), np.float32))
        self.rates = problem.cells(self.typical)

    def cells(self, under: float = np.inf) -> Cells:
        """The answers whose predictive probability is under this."""

        def work(rows: slice, integrate: Callable[[Draws], LeftOut]) -> Cells:
            log_prob, _, mean, sd = (np.asarray(part)[0].T for part in integrate(self.typical.at(np.newaxis)))
            at = np.nonzero((log_prob < np.log(under)) & self.answers.rows(rows).answered)
            return Cells(at[0] + rows.start, at[1], np.exp(log_prob[at]), mean[at], sd[at])

        quick = self.answers.low.size * self.problem.family.work < _FEW_PROBABILITIES
        return Cells(*map(np.concatenate, zip(*self.integrator.map(work, moments=True, quick=quick), strict=True)))

    def _mass(self, cells: Cells, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The predictive probabilities of ranges: cells × ranges."""
        quick = low.size * len(_NODES) * self.problem.family.work < _FEW_PROBABILITIES
        parts = [np.zeros((0, low.shape[1]))]
        for part in batches(len(low), low.shape[1] * len(_NODES)):
            own = cells.at(part)
            degree = np.exp(own.mean[:, None] + own.sd[:, None] * _NODES)[:, None, :]
            inputs = self.rates.at((own.row[:, None, None], own.group[:, None, None])).replace(degree=degree)
            log_prob = cell_log_prob(self.problem.family, low[part, :, None], high[part, :, None], inputs, quick)
            parts.append(np.nan_to_num(np.exp(log_prob, dtype=float)) @ (_WEIGHTS / _WEIGHTS.sum()))
        return np.concatenate(parts)

    def tails(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The upper-tail mid-p, and the two-sided p-value."""
        low, high = (bound[cells.row, cells.group][:, None] for bound in self.answers)
        own = self._mass(cells, low, high)[:, 0]
        upper = np.maximum(self._mass(cells, np.minimum(low, limits.RANGE_END), np.full_like(low, np.inf))[:, 0], own)
        lower = np.maximum(1 - upper, 0) + own
        if (faint := (lower < 1e-4) & (low[:, 0] > 0)).any():  # too near 1 for a difference to hold its digits
            lower[faint] = self._mass(cells.at(faint), 0 * low[faint], np.minimum(high[faint], limits.RANGE_END))[:, 0]
        return np.where(upper < lower, upper - own / 2, 1 - lower + own / 2), np.minimum(
            2 * np.minimum(upper, lower), 1
        )

    def intervals(self, cells: Cells) -> np.ndarray:
        """The 95% highest-density interval of each."""
        ends, pending, size = np.zeros((2, len(cells.row)), int), np.arange(len(cells.row)), 8
        while len(pending):
            counts = np.broadcast_to(np.arange(size, dtype=np.float32), (len(pending), size))
            mass = self._mass(cells.at(pending), counts, counts)
            ends[:, pending] = highest_density_interval(mass)
            whole = (mass.sum(1) > 0.95) & (ends[1, pending] < size - 1)
            pending, size = pending[~whole & (size < _LONGEST_SEARCH)], 4 * size
        return ends

    def table(self, cells: Cells, mid_p: np.ndarray) -> pd.DataFrame:
        survey = self.problem.survey
        answers = zip(*(bound[cells.row, cells.group].tolist() for bound in self.answers), strict=True)
        low, high = self.intervals(cells)
        names = {**survey.identifiers(cells.row), "group": survey.groups.index[cells.group]}
        return pd.DataFrame(
            {**names, "answer": [written(*answer) for answer in answers], "low": low, "high": high, "p_value": mid_p}
        )

    def every_answer(self) -> pd.DataFrame:
        cells = self.cells()
        return self.table(cells, self.tails(cells)[0])

    def find_odd(self) -> tuple[Cells, np.ndarray, pd.DataFrame]:
        """Poorly explained answers with their mid-p's, allowing for how many there are; and implausible rows."""
        cells = self.cells(_SURPRISING / 2)  # a tail is at least as likely as its first value
        mid_p, two_sided = self.tails(cells)
        order = np.argsort(two_sided, kind="stable")
        asked = self.answers.answered.sum(1)
        passing = (
            two_sided[order] <= _FALSE_DISCOVERIES * np.arange(1, len(order) + 1) / asked.sum()
        )  # Benjamini-Hochberg
        listed = order[: np.flatnonzero(passing).max(initial=-1) + 1]
        return cells.at(listed), mid_p[listed], self._odd_rows(cells, two_sided, asked)

    def _odd_rows(self, cells: Cells, two_sided: np.ndarray, asked: np.ndarray) -> pd.DataFrame:
        """By the truncated product of each row's p-values, or by a degree far out in its distribution."""
        n, surprise = len(asked), np.clip(np.log(_SURPRISING / np.maximum(two_sided, 1e-300)), 0, _MOST_SURPRISE)
        total, number = np.bincount(cells.row, surprise, n), np.bincount(cells.row, surprise > 0, n)
        p_value, rows, terms = np.ones(n), np.flatnonzero(number > 1), np.arange(1, min(asked.max(), 100) + 1)[:, None]
        at_least = np.nan_to_num(bdtrc(np.vstack([terms - 1, terms[-1:]]), asked[rows], _SURPRISING))
        p_value[rows] = (-np.diff(at_least, axis=0) * gammaincc(terms, total[rows])).sum(0)
        expected = expected_log_degree(self.typical, self.problem.design.x)
        huge = (
            ndtr((expected - self.integrator.centre) / max(self.typical.sigma_degree, 1e-9))
            if self.problem.spec.degrees.vary
            else np.ones(n)
        )
        odd = np.flatnonzero(2 * np.minimum(p_value, huge) < _FALSE_ALARMS / n)
        reason = np.where(p_value < huge, "many unlikely answers", "far more people than anyone else")[odd]
        who = self.problem.survey.identifiers(odd)
        columns = {**who, "unlikely_answers": number[odd].astype(int), "reason": reason}
        return pd.DataFrame({**columns, "p_value": np.minimum(p_value, huge)[odd]}).sort_values(
            "p_value", ignore_index=True
        )
