"""Driving a sampler from Python, a compiled chunk at a time: progress, checkpoints, and stopping at convergence."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxcount.common.progress import Show
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.schema import SamplerConfig
from jaxcount.model.answers import Answers
from jaxcount.model.density import Model
from jaxcount.model.layout import evenly_spaced
from jaxcount.model.parts import GROUP, RESPONDENT
from jaxcount.model.values import Draws, Parameters
from jaxcount.runtime.devices import Placement
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.gibbs_sampler import GibbsSampler
from jaxcount.sampling.history import History
from jaxcount.sampling.nuts import NutsSampler
from jaxcount.sampling.recording import ChunkSettings, named_snapshots, snapshot, unpack
from jaxcount.sampling.samplers import Sampler

_TRACKED, _ALWAYS_WHOLE, _FEWEST_SNAPSHOTS = 2000, 5000, 10
_GROWTH, _SLOW_GROWTH = (1.5, 4.0), (1.2, 1.25)  # how much longer a run gets between looks at convergence
_TINY_CELLS = 2**15  # of all chains; a call from Python then costs as much as 50 sweeps
_SCORE_SNAPSHOTS = 400  # in all; the checks use no more
# R-hat under 1.01 on thousands of degrees takes about this many draws in all. Further chains shorten none.
USUAL_DRAWS, _MOST_CHAINS_SHARING = 4000, 8


class Samples(NamedTuple):
    draws: Draws  # `log_degree` holds only the tracked respondents, and includes the part of any scores
    tracked: np.ndarray
    snapshots: Draws | None  # fewer draws, of every respondent and any scores, if `draws` lacks some
    moments: tuple[np.ndarray, np.ndarray] | None  # and each chain's mean and variance of every α
    warmup: int
    sweeps: int  # after warm-up, per chain
    counts: dict[str, np.ndarray]


class Looks(NamedTuple):
    """When convergence is judged."""

    first: int = USUAL_DRAWS  # draws in all
    often: bool = False  # if a look costs little beside the sweeps, as it always does under factors


USUAL_LOOKS = Looks()


class Visit(NamedTuple):
    """A look at the Gibbs chains as they run, for state that the draws do not keep."""

    sweeps: int  # between looks, at most
    look: Callable[[Draws, Parameters], None]  # given each chain's present draw and state


def make_sampler(
    model: Model,
    answers: Answers,
    config: SamplerConfig,
    placement: Placement,
    watch: Stopwatch,
    start: Draws | None = None,
) -> Sampler:
    n, chains = len(answers.low), placement.chains
    draws = config.draws or _first_goal(chains, USUAL_DRAWS)
    streaming = n > _ALWAYS_WHOLE and draws > _draws_in_budget(n, config, placement)
    tracked = evenly_spaced(n, _TRACKED if streaming else n)
    kind: type[Sampler]
    if config.method == "nuts":
        kind, length = NutsSampler, 10
    elif model.spec.factors is not None:
        kind, length = GibbsSampler, 10
    elif streaming:  # each chunk leaves a snapshot, and on a GPU taking that in costs more than many sweeps
        between_snapshots = draws / max(_draws_in_budget(n, config, placement), _FEWEST_SNAPSHOTS)
        shortest = 10 if n < 200_000 else 25
        kind, length = GibbsSampler, max(math.ceil(between_snapshots), shortest) if placement.on_gpu else shortest
    else:  # a chunk takes about a second at most, so that the bar moves and Ctrl-C is heard
        slow = n * chains > 100_000 or (model.family.work > 1 and n > 500)
        cells = math.prod(model.shape((RESPONDENT, GROUP))) * model.family.work * chains
        tiny = cells <= _TINY_CELLS and not model.spec.has_cell_effects
        kind, length = GibbsSampler, 25 if slow else 500 if tiny else 125
    settings = ChunkSettings(length, streaming, placement.split is not None)
    return kind(model, answers, config, placement, settings, tracked, watch, start)


def _draws_in_budget(respondents: int, config: SamplerConfig, placement: Placement) -> float:
    """Of every respondent, in each chain."""
    return config.memory_mb * 1e6 / (respondents * placement.chains * placement.dtype().itemsize)


def _snapshot_plan(sampler: Sampler) -> tuple[float, int]:
    """The most snapshots that a chain keeps, and the sweeps between them."""
    config, chains, length = sampler.config, sampler.placement.chains, sampler.settings.length
    most = _draws_in_budget(sampler.respondents, config, sampler.placement)
    if (factors := sampler.model.spec.factors) is None:
        return max(most, _FEWEST_SNAPSHOTS) * sampler.settings.streaming, length
    most = max(min(most / (1 + factors.rank), _SCORE_SNAPSHOTS / chains), _FEWEST_SNAPSHOTS)
    return most, min(math.ceil(config.draws / most), length) if config.draws else length


def _first_goal(chains: int, draws: int) -> int:
    return math.ceil(draws / min(chains, _MOST_CHAINS_SHARING))


def sample(
    sampler: Sampler,
    draws_needed: Callable[[Samples, bool], float],
    show: Show,
    checkpoint: Checkpoint | None = None,
    looks: Looks = USUAL_LOOKS,
    visit: Visit | None = None,
) -> Samples:
    """Run to the configured length, or until `draws_needed`, a ratio to those so far, is at most 1.

    `draws_needed` is also told whether the run ends here in any case.
    """
    config, watch, chains = sampler.config, sampler.watch, sampler.placement.chains
    cap = config.draws or config.max_sweeps or sampler.most_sweeps()
    most_snapshots, between_looks = _snapshot_plan(sampler)
    if visit is not None:
        between_looks = min(between_looks, visit.sweeps)
    show("Compiling", 0, 0)
    with watch.stage("warmup"):
        history = History(sampler.begin(), goal=min(config.draws or _first_goal(chains, looks.first), cap))
    if checkpoint is not None:
        history = checkpoint.load(history)

    try:
        while True:
            done = history.sweeps - sampler.warmup
            if done < 0:
                show("Warming up", history.sweeps, sampler.warmup)
                with watch.stage("warmup"):
                    step, count = sampler.warm_up(history.carry, history.sweeps)
                history = history._replace(
                    carry=step.carry, sweeps=history.sweeps + count, latest=step.parameters.log_degree
                )
            elif done < history.goal:
                show("Sampling", done, history.goal)
                with watch.stage("sampling"):
                    if history.latest is None:
                        history = history._replace(latest=sampler.advance(history.carry, 0, 0).parameters.log_degree)
                    count = min(between_looks, history.goal - done)
                    step = sampler.advance(history.carry, history.sweeps, count)
                    whole = snapshot(sampler.model, step.parameters) if most_snapshots else None
                    fixed_length = config.draws is not None
                    history = history.after(step, count, len(sampler.tracked), fixed_length, whole, most_snapshots)
                    if visit is not None:
                        packed, states = jax.device_get((step.chunk.packed, step.parameters))
                        latest = snapshot(sampler.model, states)[:, None], packed[:, count - 1 : count]
                        visit.look(named_snapshots(sampler.model, *latest).at(np.s_[:, 0]), states)
                    if done + count >= history.goal:
                        history = history._replace(kept=history.kept.arrived())
            else:
                show("Checking convergence", done, history.goal)
                with watch.stage("diagnostics"):
                    history = history._replace(kept=history.kept.joined())
                    samples = _samples(sampler, history)
                    short = draws_needed(samples, done >= cap)
                if short <= 1 or done >= cap:
                    if checkpoint is not None:
                        with watch.stage("checkpoints"):
                            checkpoint.finish(history)
                    return samples
                least, most = _SLOW_GROWTH if looks.often or sampler.model.spec.factors else _GROWTH
                goal = 125 * math.ceil(done * min(max(1.2 * short, least), most) / 125)
                history = history._replace(goal=min(goal, cap))
            if checkpoint is not None:
                with watch.stage("checkpoints"):
                    checkpoint.save_if_due(history)
    except KeyboardInterrupt:
        if checkpoint is not None:
            checkpoint.save(history)
        raise


def _samples(sampler: Sampler, history: History) -> Samples:
    n, sweeps = sampler.respondents, history.kept.seen
    log_degree, packed = history.kept.whole()
    draws = Draws(log_degree=log_degree[..., :n], **unpack(sampler.model, packed))
    snapshots = named_snapshots(sampler.model, *history.snapshots.whole()) if history.snapshots.seen else None
    moments = None
    if history.moments is not None:
        mean, square = (np.asarray(total)[:, :n] / sweeps for total in history.moments)
        moments = mean, square - mean**2
    return Samples(draws, sampler.tracked, snapshots, moments, sampler.warmup, sweeps, history.counts or {})
