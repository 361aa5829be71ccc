"""Short refits, for K-fold scores and for holding out known sizes. Those of one survey share a compiled program."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxcount.analysis.cells import CellInputs, cell_log_prob, table_inputs
from jaxcount.model.families import Correlated
from jaxcount.problem import Problem
from jaxcount.progress import Show
from jaxcount.sampling.devices import Placement
from jaxcount.sampling.loop import make_sampler
from jaxcount.sampling.recording import Draws, unpack
from jaxcount.stopwatch import Stopwatch

_FOLD_DRAWS, _HOLD_OUT_DRAWS = 400, 400


def _short_run(
    problem: Problem, chains: int, draws: int, stride: int, **choices: object
) -> Iterator[tuple[Any, Draws]]:
    """The state and the draws of each chain after every `stride` sweeps of the Gibbs kernel."""
    config = problem.config.sampler.model_copy(
        update={"method": "gibbs", "proposal": "langevin", "chains": chains, "warmup": None}
    )
    placement = Placement(config)
    model = problem.model(dense=placement.dense, round_shapes=True, dtype=placement.dtype, **choices)
    with placement.active():
        sampler = make_sampler(model, problem.survey.answers, config, placement, Stopwatch())
        carry, done, stride = sampler.warmed_up(), sampler.warmup, min(stride, sampler.plan.length)
    for first in range(done, done + stride * -(-draws // chains), stride):
        with placement.active():
            step = sampler.advance(carry, first, stride)
        carry = step.carry
        yield carry[0], unpack(model, step.chunk.packed[:, :stride])


def assign_folds(answered: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """A fold for each answer, −1 elsewhere. Each respondent's answers are dealt evenly over the folds."""
    generator = np.random.default_rng([seed, 3])
    turn = np.argsort(np.argsort(generator.random(answered.shape, np.float32) + ~answered, axis=1), axis=1)
    return np.where(answered, (turn + generator.integers(folds, size=(len(answered), 1))) % folds, -1)


def held_out_scores(training: Problem, whole: Problem, cells: np.ndarray) -> np.ndarray:
    """The log predictive probability of the answers in these cells, from a fit that has not seen them."""
    family, n = training.family, len(cells)
    answers, total, count = whole.survey.answers.rows(cells), np.array(-np.inf), 0
    for states, draws in _short_run(training, 4, _FOLD_DRAWS, 2 if family.independent_cells else 5):
        inputs = []
        for chain in range(4):
            draw = {name: values[chain, -1] for name, values in draws.items()} | {
                "log_degree": states.log_degree[chain, :n]
            }
            own = table_inputs(draw, training.design.x)
            if isinstance(family, Correlated):
                own = CellInputs(*family.given_others(jax.tree.map(lambda leaf, c=chain: leaf[c], states.latent), *own))
            inputs.append(own.at(cells))
        with jax.enable_x64(False):
            log_prob = cell_log_prob(family, *answers, CellInputs(*map(np.array, zip(*inputs, strict=True))))
        total, count = (
            np.logaddexp(total, np.logaddexp.reduce(np.nan_to_num(log_prob, nan=-np.inf, neginf=-50))),
            count + 4,
        )
    return total - np.log(count)


def cross_validate(
    problem: Problem,
    folds: int,
    show: Show,
    models_for: Callable[[Problem], list[Problem]] = lambda training: [training],
) -> np.ndarray:
    """Models × respondents × groups of K-fold scores. `models_for` may pick its models anew on each training set."""
    fold_of = assign_folds(problem.survey.answers.answered, folds, 0)
    pointwise: list[np.ndarray] = []
    for fold in range(folds):
        show("Cross-validating", fold, folds)
        if (cells := fold_of == fold).any():
            models = models_for(replace(problem, survey=problem.survey.without(cells)))
            pointwise = pointwise or [np.zeros(cells.shape, np.float32) for _ in models]
            for scores, training in zip(pointwise, models, strict=True):
                scores[cells] = held_out_scores(training, problem, cells)
    return np.array(pointwise)


def held_out_prevalences(problem: Problem, prevalence: np.ndarray, show: Show) -> np.ndarray:
    """The draws of prevalence, with each scaling group's taken from a refit in which its size is unknown."""
    result, members = prevalence.copy(), np.flatnonzero(problem.scale.members)
    for done, group in enumerate(members):
        show("Holding out each known size", done, len(members))
        scale = problem.scale.withholding(int(group))
        if scale.relative or not scale.members.any():
            result[:, group] = np.nan
            continue
        renormaliser = replace(problem.renormaliser, scaling=scale.scaling())
        runs = _short_run(
            problem, 2, _HOLD_OUT_DRAWS // 10, 10, known_shares=np.where(scale.members, scale.known, np.nan)
        )
        found = [renormaliser.group_quantities(draws)["prevalence"][..., group] for _, draws in runs]
        result[:, group] = np.resize(found, len(result))
    return result
