"""Short refits, for K-fold scores and for holding out known sizes. Those of one survey run together."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxcount.analysis.cells import CellInputs, cell_log_prob, table_inputs
from jaxcount.analysis.scaling import Scale
from jaxcount.many import Job, run_jobs
from jaxcount.problem import Problem
from jaxcount.progress import Show, silent
from jaxcount.sampling.devices import Placement
from jaxcount.sampling.loop import make_sampler
from jaxcount.sampling.recording import Draws, unpack
from jaxcount.stopwatch import Stopwatch

_FOLD_CHAINS, _FOLD_STOPS = 4, 100
_HOLD_OUT_CHAINS, _HOLD_OUT_STOPS, _HOLD_OUT_STRIDE = 2, 20, 10


def _short_run(
    problem: Problem, chains: int, stops: int, stride: int, show: Show, **choices: object
) -> Iterator[tuple[Any, Draws]]:
    """The state and the draws of each chain at each stop, `stride` sweeps of the Gibbs kernel apart."""
    config = problem.config.sampler.model_copy(
        update={"method": "gibbs", "proposal": "langevin", "chains": chains, "warmup": None}
    )
    placement = Placement(config)
    model = problem.model(dense=placement.dense, round_shapes=True, dtype=placement.dtype, **choices)
    with placement.active():
        sampler = make_sampler(model, problem.survey.answers, config, placement, Stopwatch())
        carry, stride = sampler.warmed_up(show), min(stride, sampler.plan.length)
    for stop in range(stops):
        show("Sampling", stop, stops)
        with placement.active():
            step = sampler.advance(carry, sampler.warmup + stop * stride, stride)
        carry = step.carry
        yield carry[0], unpack(model, step.chunk.packed[:, :stride])


def assign_folds(answered: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each answer, −1 elsewhere. Each respondent's answers are dealt evenly over the folds."""
    generator = np.random.default_rng([seed, 3])
    turn = np.argsort(np.argsort(generator.random(answered.shape, np.float32) + ~answered, axis=1), axis=1)
    return np.where(answered, (turn + generator.integers(folds, size=(len(answered), 1))) % folds, -1)


def held_out_scores(training: Problem, whole: Problem, cells: np.ndarray, show: Show = silent) -> np.ndarray:
    """The log predictive probability of the answers in these cells, from a fit that has not seen them."""
    family, n = training.family, len(cells)
    answers, total = whole.survey.answers.rows(cells), np.array(-np.inf)
    for states, draws in _short_run(training, _FOLD_CHAINS, _FOLD_STOPS, 2 if family.independent_cells else 5, show):
        inputs = []
        for chain in range(_FOLD_CHAINS):
            state = jax.tree.map(lambda leaf, chain=chain: leaf[chain], states)
            draw = {name: values[chain, -1] for name, values in draws.items()} | {"log_degree": state.log_degree[:n]}
            own = family.given_others(state.latent, *table_inputs(draw, training.design.x))
            inputs.append(CellInputs(*own).at(cells))
        with jax.enable_x64(False):
            log_prob = cell_log_prob(family, *answers, CellInputs(*map(np.array, zip(*inputs, strict=True))))
        total = np.logaddexp(total, np.logaddexp.reduce(np.nan_to_num(log_prob, nan=-np.inf, neginf=-50)))
    return total - np.log(_FOLD_CHAINS * _FOLD_STOPS)


def cross_validate(
    problem: Problem,
    folds: int,
    show: Show,
    models_for: Callable[[Problem, Show], list[Problem]] = lambda training, show: [training],
) -> np.ndarray:
    """Models × respondents × groups of K-fold scores. `models_for` may pick its models anew on each training set."""
    fold_of = assign_folds(problem.survey.answers.answered, folds, 0)
    used = np.unique(fold_of[fold_of >= 0])

    def score_fold(fold: int, show: Show) -> list[np.ndarray]:
        cells = fold_of == fold
        models = models_for(replace(problem, survey=problem.survey.without(cells)), show)
        return [held_out_scores(training, problem, cells, show) for training in models]

    show("Cross-validating", 0, len(used))
    for done, scores in enumerate(run_jobs(Job(problem, partial(score_fold, fold)) for fold in used)):
        if not done:
            pointwise = np.zeros((len(scores), *fold_of.shape), np.float32)
        pointwise[:, fold_of == used[done]] = scores
        show("Cross-validating", done + 1, len(used))
    return pointwise


def held_out_sizes(problem: Problem, reported: Draws, show: Show) -> xr.Dataset:
    """For each scaling group, its prevalence and all overdispersions from a refit in which its size is unknown."""
    prevalence, members = reported["prevalence"].copy(), np.flatnonzero(problem.scale.members).tolist()
    overdispersion = np.tile(np.median(reported["overdispersion"], 0), (prevalence.shape[1], 1))

    def refit(group: int, scale: Scale, show: Show) -> tuple[Any, np.ndarray]:
        if scale.relative or not scale.members.any():
            return np.nan, overdispersion[group]
        renormaliser = replace(problem.renormaliser, scaling=scale.scaling())
        lengths = _HOLD_OUT_CHAINS, _HOLD_OUT_STOPS, _HOLD_OUT_STRIDE
        runs = _short_run(problem, *lengths, show, known_shares=scale.member_shares)
        found = [renormaliser.group_quantities(draws) for _, draws in runs]
        spreads = np.median([own["overdispersion"] for own in found], axis=(0, 1, 2))
        return [own["prevalence"][..., group] for own in found], spreads

    jobs = (Job(problem, partial(refit, group, problem.scale.withholding(group))) for group in members)
    show("Holding out each known size", 0, len(members))
    for done, (draws, spreads) in enumerate(run_jobs(jobs)):
        prevalence[:, members[done]], overdispersion[members[done]] = np.resize(draws, len(prevalence)), spreads
        show("Holding out each known size", done + 1, len(members))
    return xr.Dataset(
        {
            "prevalence": (("sample", "group"), prevalence),
            "overdispersion_without": (("held_out_group", "group"), overdispersion),
        }
    )
