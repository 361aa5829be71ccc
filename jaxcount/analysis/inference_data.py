"""A fit with all that ArviZ's functions need. It holds respondents' answers, which a saved posterior never does."""

import warnings

import numpy as np
import xarray as xr

from jaxcount.analysis.cells import cell_log_prob, stacked
from jaxcount.analysis.checks.replication import coarsening_of, observed_table, replicated
from jaxcount.analysis.posterior.tree import as_dataset, pooled, whole_draws
from jaxcount.common.batches import batches
from jaxcount.errors import InputError
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.survey import limits

_USUAL_VALUES, _FEWEST_DRAWS = 50_000_000, 100  # draws × cells


def inference_data(
    problem: Problem, tree: xr.DataTree, predictive: bool, log_likelihood: bool, draws: int | None, seed: int
) -> xr.DataTree:
    survey, renormaliser = problem.survey, problem.renormaliser
    if draws is not None and draws < 1:
        raise InputError(f"draws: {draws} is not a positive number.")
    cells, large = survey.answers.low.size, predictive or log_likelihood
    usual = max(_USUAL_VALUES // (cells if large else len(survey.ids)), _FEWEST_DRAWS)
    # Every group has the same draws, since ArviZ reads their efficiency from one and applies it to another.
    chains = whole_draws(tree, renormaliser, draws or usual)
    shape, flat = chains.level.shape[:2], pooled(chains)
    if large and cells * len(flat.level) > limits.DRAWN_CELLS:
        raise InputError(
            f"{len(flat['level']):,} draws of {cells:,} answers is over the limit of {limits.DRAWN_CELLS:,} values. "
            "Lower `draws`, or set predictive=False and log_likelihood=False."
        )
    quantities = Draws(
        degree=renormaliser.degree(chains, np.arange(len(survey.ids))), **renormaliser.group_quantities(chains)
    )
    groups = {"posterior": as_dataset(quantities, survey, renormaliser, survey.row_names)}

    # One axis over the answers that were given, so that a gap is in no group.
    asked = np.nonzero(survey.answers.answered)
    names = {
        "answer": np.arange(len(asked[0])),
        "answer_respondent": ("answer", survey.row_names[asked[0]]),
        "answer_group": ("answer", survey.groups.index.to_numpy(object)[asked[1]]),
    }

    def by_draw(values: np.ndarray) -> xr.Dataset:
        coordinates = {name: groups["posterior"][name] for name in ("chain", "draw")} | names
        return xr.Dataset({"count": (("chain", "draw", "answer"), values.reshape(*shape, -1))}, coordinates)

    seen = observed_table(problem, coarsening_of(survey.answers), flat)[asked]
    groups["observed_data"] = xr.Dataset({"count": ("answer", seen.astype(np.int32))}, names)
    if predictive:
        again = replicated(problem, flat, len(flat.level), lambda table: table[asked], False, False, seed)
        groups["posterior_predictive"] = by_draw(np.minimum(again, 2**30).astype(np.int32))
    if log_likelihood and problem.spec.independent_cells:
        groups["log_likelihood"] = by_draw(_log_likelihood(problem, flat, asked))
    elif log_likelihood:
        model = "latent factors" if problem.spec.factors else f"the {problem.family.name} family"
        reason = f"Under {model} an answer has no likelihood of its own, so there is none here."
        warnings.warn(f"{reason} `compare` scores it by folds.", stacklevel=3)
    return xr.DataTree.from_dict(groups)


def _log_likelihood(problem: Problem, draws: Draws, asked: tuple[np.ndarray, ...]) -> np.ndarray:
    low, high = (bound[asked] for bound in problem.survey.answers)
    indices = range(len(draws.level))
    values = np.empty((len(indices), len(low)))
    for part in batches(len(indices), len(low)):
        inputs = [problem.cells(draws.at(index)).at(asked) for index in indices[part]]
        cells = stacked(inputs)
        values[part] = cell_log_prob(problem.family, low, high, cells)
        # An open range that is all but certain rounds to one value in every draw, on which ArviZ's `loo` fails.
        sure = np.nonzero((values[part] > -0.01) & (high == np.inf))
        below = cell_log_prob(problem.family, 0, low[sure[1]] - 1, cells.at(sure))
        values[part][sure] = np.log1p(-np.exp(below, dtype=float))
    return values
