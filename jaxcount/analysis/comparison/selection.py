"""Yau and Song's two ways of choosing covariates, each with its reasons; and the choice among the models."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jaxcount.analysis.cells import completed
from jaxcount.analysis.comparison.criteria import within_error
from jaxcount.model.layout import evenly_spaced
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey.design_matrix import DesignMatrix

DEGREE = -1  # in place of a group's position
PICKED = ("preselected", "post_from_full", "post_from_preselected")
MODELS = ("original", "full", *PICKED, "shrinkage")
_SIMPLEST_FIRST = ("original", "shrinkage", "full", *PICKED)  # among models with as many terms


class Decision(NamedTuple):
    group: int
    term: str
    kept: bool
    reason: str


def _columns_by_term(design: DesignMatrix, group: int) -> dict[str, list[int]]:
    if group != DEGREE and design.group_terms is None:
        return {}
    used = design.degree_terms if group == DEGREE else design.group_terms[group]  # type: ignore[index]
    found: dict[str, list[int]] = {}
    for column in np.flatnonzero(used & ~design.cell_columns):
        found.setdefault(design.terms[column], []).append(int(column))
    return found


def all_terms(design: DesignMatrix, groups: int) -> list[Decision]:
    return [
        Decision(k, term, True, "a candidate") for k in range(DEGREE, groups) for term in _columns_by_term(design, k)
    ]


def stepwise(x: np.ndarray, response: np.ndarray, terms: dict[str, list[int]]) -> dict[str, float]:
    """Stepwise AIC in both directions, from the full regression. Returns how far each term lowers the final AIC."""
    centred = np.column_stack([x, response]) - np.append(x.mean(0), response.mean())
    gram, n = centred.T @ centred, len(response)

    def aic(chosen: set[str]) -> float:
        columns = [column for term in terms if term in chosen for column in terms[term]]
        slopes, _, rank, _ = np.linalg.lstsq(gram[np.ix_(columns, columns)], gram[columns, -1], rcond=1e-10)
        return n * np.log(max(gram[-1, -1] - slopes @ gram[columns, -1], 1e-12)) + 2 * rank

    chosen = set(terms)
    while True:
        now = aic(chosen)
        change = {term: aic(chosen ^ {term}) - now for term in terms}
        best = min(change, key=change.__getitem__, default=None)
        if best is None or change[best] > -1e-9:
            return {term: change[term] if term in chosen else -change[term] for term in terms}
        chosen ^= {best}


def preselect(original: Problem, draws: Draws, candidates: DesignMatrix, log_total: bool) -> list[Decision]:
    """Regress each respondent's total, and each group's residuals, on the candidates.

    Missing and ranged answers are filled in from the model with no covariates, and the results averaged.
    """
    answers, generator = original.survey.answers, np.random.default_rng(0)
    count = len(draws.level)
    total, root = np.zeros(len(answers.low)), np.zeros(answers.low.shape)
    versions = evenly_spaced(count, 1 if answers.exact.all() else 10)
    for index in versions:
        filled = completed(original.family, answers, original.cells(draws.at(index)), generator)
        total += (np.log1p(filled.sum(1)) if log_total else filled.sum(1)) / len(versions)
        root += np.sqrt(filled) / len(versions)
    each = map(draws.at, range(count))
    means = np.exp(original.spec.unmixed.log_mean(draws, original.design.x)[:, 0])  # the same for everyone
    expected = np.exp([draw.log_degree + original.spec.beyond_alpha(draw) for draw in each]).T @ means / count
    residual, decisions = root - np.sqrt(expected), []
    for group in range(DEGREE, answers.low.shape[1]):
        rows = slice(None) if group == DEGREE else answers.answered[:, group]
        response = total if group == DEGREE else residual[rows, group]
        for term, gain in stepwise(candidates.x[rows], response, _columns_by_term(candidates, group)).items():
            decisions.append(
                Decision(group, term, gain > 1e-9, f"{'lowers' if gain > 0 else 'raises'} AIC by {abs(gain):.1f}")
            )
    return decisions


def backward_step(design: DesignMatrix, draws: Draws) -> list[Decision]:
    """Keep each term whose posterior excludes zero at 95%."""
    degree, by_group = draws.degree_effect, draws.group_effect
    if design.group_terms is not None:
        # A ψ that is in most groups is hardly told from φ, so it is measured from its median over groups.
        common = np.median(by_group, axis=1) * (design.group_terms.mean(0) > 0.5) * design.degree_terms
        degree, by_group = degree + common, by_group - common[:, None, :]
    decisions = []
    for group in range(DEGREE, draws.level.shape[1]):
        for term, columns in _columns_by_term(design, group).items():
            values = (degree if group == DEGREE else by_group[:, group])[:, columns].astype(float)
            if len(columns) == 1:
                tail = 2 * min((values >= 0).mean(), (values <= 0).mean())
            else:
                mean = values.mean(0)
                tail = chdtrc(len(columns), mean @ np.linalg.pinv(np.cov(values.T)) @ mean)
            decisions.append(Decision(group, term, tail < 0.05, f"posterior tail beyond zero {tail:.3f}"))
    return decisions


def simplest_of_the_best(comparison: pd.DataFrame) -> str:
    """Of the study's models that are within error of the highest honest score, the one with the fewest terms."""
    close = comparison[within_error(comparison)]
    return str(close.assign(order=close.model.map(_SIMPLEST_FIRST.index)).sort_values(["terms", "order"]).model.iloc[0])


def quoted_model(comparison: pd.DataFrame) -> str:
    """`shrinkage`, unless it falls short of the best where `full` does not."""
    close = set(comparison.model[within_error(comparison)])
    return "full" if "full" in close and "shrinkage" not in close else "shrinkage"
