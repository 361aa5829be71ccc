"""Refits, for K-fold scores and for holding out known sizes. Those of one survey run together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxcount.analysis.cells import cell_log_prob, stacked
from jaxcount.analysis.comparison.criteria import FoldScores
from jaxcount.analysis.posterior import convergence
from jaxcount.analysis.posterior.convergence import Assessment
from jaxcount.analysis.posterior.tree import pooled
from jaxcount.common.batches import batches
from jaxcount.common.progress import Show
from jaxcount.model.families.cells import Cell
from jaxcount.model.values import Draws, Parameters
from jaxcount.problem.problem import Problem
from jaxcount.problem.scale import Scale
from jaxcount.sampling.loop import Looks, Samples, Visit
from jaxcount.workflows.chains import Origin, Run, run_chains
from jaxcount.workflows.jobs import Job, run_jobs

# Draws before convergence is first checked. A fit needs more, since it is also judged on thousands of degrees.
_FOLD_DRAWS, _HOLD_OUT_DRAWS = 2000, 1000
_SCORED_DRAWS, _SWEEPS_BETWEEN_STATES = 400, 5


def _refit(
    problem: Problem,
    origin: Origin,
    show: Show,
    first_draws: int,
    assess: Callable[[Samples], Assessment],
    visit: Visit | None = None,
    scale: Scale | None = None,
) -> Run:
    """With the Gibbs kernel, from the main fit's state. If that fit did not converge, for no longer than it ran."""
    config = problem.config.sampler
    settings = {
        "method": "gibbs",
        "proposal": "langevin",
        "warmup": config.warmup if (config.method, config.proposal) == ("gibbs", "langevin") else None,
        "chains": len(origin.state.level),
        "draws": None,
        "max_sweeps": config.max_sweeps if origin.converged else origin.sweeps,
    }
    return run_chains(
        problem.with_sampler(**settings),
        show,
        start=_start_for(problem, origin),
        looks=Looks(first_draws, often=True),
        assess=assess,
        visit=visit,
        scale=scale,
    )


def _start_for(problem: Problem, origin: Origin) -> Draws:
    """The origin's state, with its effects in this problem's columns. One that it lacks starts at 0."""
    state = origin.state
    places = pd.Index(origin.columns).get_indexer(pd.Index(problem.design.names))
    for name in ("degree_effect", "group_effect"):
        effects = state[name]
        with_zero = np.concatenate([effects, np.zeros((*effects.shape[:-1], 1), effects.dtype)], axis=-1)
        state |= {name: with_zero[..., places if effects.size else np.full_like(places, -1)]}
    if problem.design.group_terms is None:
        state = state.without("group_effect")
    return state


class _Predictive:
    """The mean over draws of the probability of some answers that a fit has not seen."""

    def __init__(self, training: Problem, whole: Problem, cells: np.ndarray) -> None:
        self.training = training
        self.cells, self.answers = np.nonzero(cells), whole.survey.answers.rows(cells)
        self.log_total, self.count = np.array(-np.inf), 0

    def add(self, tables: Iterable[Cell]) -> None:
        """One for each draw."""
        inputs = [table.at(self.cells) for table in tables]
        log_prob = cell_log_prob(self.training.family, *self.answers, stacked(inputs))
        log_prob = np.nan_to_num(log_prob, nan=-np.inf, neginf=-50)
        self.log_total = np.logaddexp(self.log_total, np.logaddexp.reduce(log_prob))
        self.count += len(inputs)

    def visit(self, draws: Draws, states: Parameters) -> None:
        """Take in each chain's present state."""
        family, tables = self.training.family, []
        for chain in range(len(draws.level)):
            tables.append(family.given_others(self.training.cells(draws.at(chain)), states.map(itemgetter(chain))))
        self.add(tables)


@dataclass(frozen=True, eq=False)
class FoldRun(Run):
    """A refit that has not seen some answers."""

    predictive: _Predictive

    @cached_property
    def log_scores(self) -> np.ndarray:
        """The log predictive probability of each of those answers."""
        if not self.predictive.count:
            draws = self.draws(_SCORED_DRAWS)
            indices = range(len(draws.level))
            for part in batches(len(indices), len(self.predictive.answers.low)):
                self.predictive.add(self.predictive.training.cells(draws.at(index)) for index in indices[part])
        return self.predictive.log_total - np.log(self.predictive.count)


def refit_fold(training: Problem, whole: Problem, cells: np.ndarray, origin: Origin, show: Show) -> FoldRun:
    """`training` lacks the answers that `whole` has in these cells."""
    predictive = _Predictive(training, whole, cells)
    # Latent effects are too many to keep, so they are scored as the chains pass.
    between = _SWEEPS_BETWEEN_STATES if training.spec.has_cell_effects else 1
    visit = None if training.spec.independent_cells else Visit(between, predictive.visit)

    def assess(samples: Samples) -> Assessment:
        """A score rests on all the correlations together, and need not wait for the slowest."""
        quantities = training.renormaliser.group_quantities(samples.draws)
        return convergence.assess_quantities(quantities.without("correlation"))

    run = _refit(training, origin, show, first_draws=_FOLD_DRAWS, assess=assess, visit=visit)
    return FoldRun(**vars(run), predictive=predictive)


def assign_folds(answered: np.ndarray, folds: int, seed: int, one_order: bool = False) -> np.ndarray:
    """A fold for each answer, −1 elsewhere. Each respondent's answers are dealt evenly over the folds.

    Dealt in `one_order`, each from a fold of their own, they leave few patterns of gaps, and a sweep takes a third of
    the time. Some groups are then always left out together, which would be unfair to a model that links groups.
    """
    generator = np.random.default_rng([seed, 3])
    shuffle = generator.random(answered.shape[1] if one_order else answered.shape, np.float32)
    turn = np.argsort(np.argsort(shuffle + ~answered, axis=1), axis=1)
    return np.where(answered, (turn + generator.integers(folds, size=(len(answered), 1))) % folds, -1)


Refit = Callable[[Problem, Origin], FoldRun]


def cross_validate(
    problem: Problem,
    folds: int,
    show: Show,
    models: Callable[[Problem, Refit], Sequence[Sequence[FoldRun]]],
    one_order: bool = False,
) -> list[FoldScores]:
    """K-fold scores of each model.

    `models(training, refit)` gives for each model the refits that led to it. The last is scored, and all are checked.
    """
    fold_of = assign_folds(problem.survey.answers.answered, folds, 0, one_order)
    used = np.unique(fold_of[fold_of >= 0])

    def score_fold(fold: int, show: Show) -> list[tuple[np.ndarray, bool]]:
        cells = fold_of == fold
        training = replace(problem, survey=problem.survey.without(cells))
        found = models(training, lambda own, origin: refit_fold(own, problem, cells, origin, show))
        return [(runs[-1].log_scores, all(run.converged for run in runs)) for runs in found]

    show("Cross-validating", 0, len(used))
    for done, results in enumerate(run_jobs(Job(problem, partial(score_fold, fold)) for fold in used)):
        scores, converged = zip(*results, strict=True)
        if not done:
            pointwise, unconverged = np.zeros((len(scores), *fold_of.shape), np.float32), np.zeros(len(scores), int)
        pointwise[:, fold_of == used[done]] = scores
        unconverged += ~np.array(converged)
        show("Cross-validating", done + 1, len(used))
    return [FoldScores(own, folds, int(count)) for own, count in zip(pointwise, unconverged, strict=True)]


class HeldOut(NamedTuple):
    draws: xr.Dataset
    diagnostics: pd.DataFrame
    converged: bool


def held_out_sizes(main: Run, show: Show) -> HeldOut:
    """For each scaling group, its prevalence and all overdispersions from a refit in which its size is unknown."""
    problem, reported, origin = main.problem, pooled(main.assessment.quantities), main.origin()
    prevalence, members = reported["prevalence"].copy(), np.flatnonzero(problem.scale.members).tolist()
    overdispersion = np.tile(np.median(reported["overdispersion"], 0), (prevalence.shape[1], 1))

    def refit(group: int, scale: Scale, show: Show) -> tuple[Assessment, np.ndarray] | None:
        if scale.relative or not scale.members.any():
            return None
        renormaliser = replace(problem.renormaliser, scaling=scale.scaling())

        def assess(samples: Samples) -> Assessment:
            """Only this group has to move from where the main fit left it."""
            found = renormaliser.group_quantities(samples.draws)
            own = Draws({f"held_out_{name}": found[name][..., group] for name in ("prevalence", "overdispersion")})
            return convergence.assess_quantities(own)

        run = _refit(problem, origin, show, first_draws=_HOLD_OUT_DRAWS, assess=assess, scale=scale)
        return run.assessment, np.median(renormaliser.group_quantities(run.samples.draws)["overdispersion"], (0, 1))

    jobs = (Job(problem, partial(refit, group, problem.scale.withholding(group))) for group in members)
    names, tables, converged = problem.survey.groups.index, [], True
    show("Holding out each known size", 0, len(members))
    for done, (group, result) in enumerate(zip(members, run_jobs(jobs), strict=True), 1):
        prevalence[:, group] = np.nan
        if result is not None:
            found, overdispersion[group] = result
            prevalence[:, group] = np.resize(found.quantities["held_out_prevalence"], len(prevalence))
            tables.append(convergence.diagnostics_table(found, lambda _: [""]).assign(of=names[group]))
            converged &= found.draws_needed() <= 1
        show("Holding out each known size", done, len(members))
    draws = {
        "prevalence": (("sample", "group"), prevalence),
        "overdispersion_without": (("held_out_group", "group"), overdispersion),
    }
    return HeldOut(xr.Dataset(draws), pd.concat(tables) if tables else pd.DataFrame(), converged)
