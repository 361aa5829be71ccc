"""Running a problem's chains until they converge: the one way, for a fit and for its refits."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxcount.analysis.posterior import convergence
from jaxcount.analysis.posterior.convergence import Assessment
from jaxcount.analysis.posterior.tree import pooled, thinned_to
from jaxcount.common.progress import Show, silent
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.model.density import Model
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.problem.scale import Scale
from jaxcount.runtime.capacity import with_capacity
from jaxcount.runtime.devices import Placement
from jaxcount.sampling.batch import likeness, sample_together
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.gibbs_sampler import GibbsSampler
from jaxcount.sampling.loop import USUAL_LOOKS, Looks, Samples, Visit, make_sampler, sample

_HEAP_LAYERS = 10  # copies of the table, one for each true count that can give an answer


class Origin(NamedTuple):
    """What a refit takes from the main fit."""

    state: Draws  # a late draw of each chain
    columns: list[str]  # of its effects
    sweeps: int
    converged: bool

    @classmethod
    def of(cls, problem: Problem, draws: Draws, sweeps: int, converged: bool) -> "Origin":
        return cls(draws.at(np.s_[:, -1]).map(np.copy), problem.design.names, sweeps, converged)


@dataclass(frozen=True, eq=False)
class Run:
    """Finished chains, with their diagnostics."""

    problem: Problem
    samples: Samples
    assessment: Assessment
    device: str
    seconds: dict[str, float]

    @property
    def converged(self) -> bool:
        return self.assessment.draws_needed() <= 1

    @property
    def _whole(self) -> Draws:
        return self.samples.snapshots or self.samples.draws

    def parameters(self) -> Draws:
        """Every draw of all but the degrees, with the chains pooled."""
        return pooled(self.samples.draws.without("log_degree"))

    def draws(self, most: int) -> Draws:
        """About this many draws of every parameter, with the chains pooled."""
        return pooled(thinned_to(self._whole, most))

    def origin(self) -> Origin:
        return Origin.of(self.problem, self._whole, self.samples.sweeps, self.converged)


@dataclass
class _Judge:
    """Tells the loop how many more draws are needed, and keeps the diagnostics that it went by."""

    problem: Problem
    on_gpu: bool
    assess: Callable[[Samples], Assessment] | None = None
    latest: Assessment = field(init=False)

    def __call__(self, samples: Samples, last: bool) -> float:
        if self.assess is not None:
            self.latest = self.assess(samples)
        else:
            renormaliser = self.problem.renormaliser
            self.latest = convergence.assess(renormaliser, samples, self.on_gpu, lambda rest: last or rest <= 1)
        return self.latest.draws_needed()


def _model_for(problem: Problem, placement: Placement, scale: Scale | None = None) -> Model:
    answers, gibbs = problem.survey.answers, problem.config.sampler.method == "gibbs"
    placement.require_memory(answers.low.size, len(answers.kinds) + _HEAP_LAYERS * bool(problem.survey.heaped))
    model = problem.model(dense=placement.dense, round_shapes=gibbs, dtype=placement.dtype, scale=scale)
    return model if placement.dense else with_capacity(model)


def run_chains(
    problem: Problem,
    show: Show,
    watch: Stopwatch | None = None,
    checkpoint: Checkpoint | None = None,
    *,
    start: Draws | None = None,
    looks: Looks = USUAL_LOOKS,
    assess: Callable[[Samples], Assessment] | None = None,
    visit: Visit | None = None,
    scale: Scale | None = None,
) -> Run:
    """`assess` stands in for the diagnostics of every reported quantity. `scale` gives other known shares."""
    watch = watch or Stopwatch()
    with watch.stage("prepare"):
        placement = problem.placement()
        model = _model_for(problem, placement, scale)
    problem = problem.with_sampler(chains=placement.chains)
    judge = _Judge(problem, placement.on_gpu, assess)
    with placement.active():
        with watch.stage("prepare"):
            sampler = make_sampler(model, problem.survey.answers, problem.config.sampler, placement, watch, start)
        samples = sample(sampler, judge, show, checkpoint, looks, visit)
    return Run(problem, samples, judge.latest, placement.describe(), watch.read())


def run_together(problems: Sequence[Problem], fits: int) -> list[Run]:
    """Small problems, out of this many, with those of like shape as a batch. Each run has its batch's times."""
    alike: dict[Hashable, dict[int, GibbsSampler]] = defaultdict(dict)
    for place, problem in enumerate(problems):
        placement, config = problem.placement(fits), problem.config.sampler
        if placement.on_gpu and config.method == "gibbs":
            model = _model_for(problem, placement)
            with placement.active():
                sampler = make_sampler(model, problem.survey.answers, config, placement, Stopwatch())
            if isinstance(sampler, GibbsSampler) and not sampler.settings.streaming and not model.spec.factors:
                alike[likeness(sampler)][place] = sampler

    runs: dict[int, Run] = {}
    for batch in (batch for batch in alike.values() if len(batch) > 1):
        placement, watch = next(iter(batch.values())).placement, Stopwatch()
        judges = [_Judge(problems[place].with_sampler(chains=placement.chains), False) for place in batch]
        with placement.active():
            finished = sample_together(list(batch.values()), judges, silent, watch)
        for place, judge, samples in zip(batch, judges, finished, strict=True):
            runs[place] = Run(judge.problem, samples, judge.latest, placement.describe(), watch.read())
    return [runs.get(place) or run_chains(problem, silent) for place, problem in enumerate(problems)]
