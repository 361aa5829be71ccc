"""How well a model predicts: DIC and leave-one-out over cells. Neither holds draws of the whole table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxcount.analysis.leave_one_out import Integrator, LeftOut
from jaxcount.analysis.points import batch_of, points_of
from jaxcount.model.density import Model
from jaxcount.model.likelihood import log_likelihood
from jaxcount.model.parts import GROUP, RESPONDENT
from jaxcount.model.predictor import Point
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.runtime.capacity import with_capacity
from jaxcount.runtime.devices import in_threads, on_device
from jaxcount.runtime.programs import program

_CELL_DRAWS = 15_000_000  # leave-one-out takes about this many cells × draws
_BATCH, _BATCH_MEANS = 40, 20
_DEGREES_IN_A_BATCH = 250_000
_FEWEST_EFFECTIVE, _UNRELIABLE_SHARE = 0.1, 0.01


class Scores(NamedTuple):
    mean_deviance: float
    p_d: float
    dic_mcse: float
    dic_2pd_mcse: float
    pointwise: np.ndarray  # the log predictive probability of each answer; 0 where there is none
    method: str
    unreliable: int = 0  # cells
    optimistic: bool = False  # the model's terms were picked on the answers that score it
    folds: int = 0
    unconverged_folds: int = 0


class FoldScores(NamedTuple):
    pointwise: np.ndarray
    folds: int
    unconverged: int  # folds


def _log_likelihoods(model: Model, points: Point) -> Array:
    return jax.lax.map(lambda point: log_likelihood(model.family, model.table, point), points)


def deviances(problem: Problem, draws: Draws) -> np.ndarray:
    """−2 × the log-likelihood of each draw, constants included."""
    model = with_capacity(problem.model(round_shapes=True))
    shape, count = model.shape((RESPONDENT, GROUP)), len(draws.level)
    batch = int(np.clip(_DEGREES_IN_A_BATCH // shape[0], 2, 250))
    model = on_device(model)

    def points(start: int) -> Point:
        return points_of(problem.spec, batch_of(draws, start, batch), (shape[0], shape[1]))

    compiled = program(_log_likelihoods, (), model, points(0))
    parts = in_threads(lambda start: np.asarray(compiled(model, points(start)), float), range(0, count, batch))
    return -2 * np.concatenate(parts)[:count]


def deviance_summary(deviance: np.ndarray) -> tuple[float, float, float, float]:
    """The mean, p_D, and the Monte Carlo errors of the two DICs, from the means of stretches of the chains."""
    squares = (deviance - deviance.mean()) ** 2 / 2
    pieces = min(_BATCH_MEANS, len(deviance))

    def error(series: np.ndarray) -> float:
        return float(np.std([part.mean() for part in np.array_split(series, pieces)], ddof=1) / np.sqrt(pieces))

    return (
        float(deviance.mean()),
        float(deviance.var(ddof=1) / 2),
        error(deviance + squares),
        error(deviance + 2 * squares),
    )


def leave_one_out(problem: Problem, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Each answer's log predictive probability, and whether it is unreliable.

    With α integrated out, the importance weights concern only group parameters, which rest on many answers.
    """
    count = len(draws.level)
    each = [batch_of(draws.without("log_degree"), start, _BATCH) for start in range(0, count, _BATCH)]

    def work(rows: slice, integrate: Callable[[Draws], LeftOut]) -> tuple[np.ndarray, np.ndarray]:
        found = list(map(integrate, each))
        log_weight = -np.concatenate([own.log_prob for own in found])[:count]
        top = log_weight.max(0)
        weight = np.exp(log_weight - top)
        total, coarse = weight.sum(0), np.concatenate([own.coarse for own in found])[:count].sum(0)
        uneven = total**2 / (weight**2).sum(0) < _FEWEST_EFFECTIVE * count
        return (np.log(count / total) - top).T, (uneven | (coarse > count / 2)).T

    pointwise, unreliable = (np.concatenate(part) for part in zip(*Integrator(problem, draws).map(work), strict=True))
    answered = problem.survey.answers.answered
    return np.where(answered, pointwise, 0).astype(np.float32), unreliable & answered


def score(problem: Problem, draws: Callable[[int], Draws], by_folds: FoldScores | None = None) -> Scores:
    """`by_folds` holds pointwise scores from refitting, which then stand in for leave-one-out."""
    cells, work = problem.survey.answers.low.size, problem.family.work
    summary = (np.nan,) * 4
    if problem.spec.independent_cells:
        summary = deviance_summary(deviances(problem, draws(4000 if work < 5 else 1000)))
    if by_folds is not None:
        return Scores(*summary, by_folds.pointwise, "k_fold", 0, False, by_folds.folds, by_folds.unconverged)
    pointwise, unreliable = leave_one_out(problem, draws(int(np.clip(_CELL_DRAWS / (cells * work), 40, 1000))))
    return Scores(*summary, pointwise, "leave_one_out", int(unreliable.sum()))


def comparison_table(scores: Mapping[str, Scores], answered: np.ndarray, converged: Sequence[bool]) -> pd.DataFrame:
    """A row per model, in the order given. Standard errors are over respondents, whose answers go together.

    `converged` is of the main fits. An optimistic score gets no rank, and is never the one that others trail.
    """
    by_respondent = np.array([own.pointwise.sum(1, dtype=float) for own in scores.values()])
    elpd, n = by_respondent.sum(1), by_respondent.shape[1]
    table = pd.DataFrame([own._asdict() for own in scores.values()]).drop(columns="pointwise")
    if len(table[["method", "folds"]].drop_duplicates()) > 1:
        raise ValueError("Scores that were found in different ways do not compare.")
    honest, settled = pd.Series(elpd).mask(table.optimistic), (table.unconverged_folds == 0) & np.array(converged)
    top = int(honest.idxmax() if honest.notna().any() else elpd.argmax())
    rank = honest.rank(method="min", ascending=False)
    dic, dic_2pd = table.mean_deviance + table.p_d, table.mean_deviance + 2 * table.p_d
    columns = {
        "model": list(scores),
        "rank": rank if rank.hasnans else rank.astype(int),
        "elpd": elpd,
        "elpd_se": np.sqrt(n) * by_respondent.std(1, ddof=1),
        "elpd_diff": elpd - elpd[top],
        "elpd_diff_se": np.sqrt(n) * (by_respondent - by_respondent[top]).std(1, ddof=1),
        "elpd_method": table.method,
        "folds": table.folds,
        "unconverged_folds": table.unconverged_folds,
        "unreliable_cells": table.unreliable,
        "reliable": (table.unreliable <= _UNRELIABLE_SHARE * answered.sum()) & settled,
        "optimistic": table.optimistic,
        "dic": dic,
        "dic_relative": dic - dic.min(),
        "dic_mcse": table.dic_mcse,
        "dic_rank": dic.rank(method="min"),
        "dic_2pd": dic_2pd,
        "dic_2pd_relative": dic_2pd - dic_2pd.min(),
        "dic_2pd_mcse": table.dic_2pd_mcse,
        "p_d": table.p_d,
        "converged": settled,
    }
    return pd.DataFrame(columns)


def within_error(table: pd.DataFrame) -> pd.Series:
    """The models of a comparison whose honest scores are within two standard errors of the highest."""
    return ~table.optimistic & (-table.elpd_diff <= 2 * table.elpd_diff_se)
