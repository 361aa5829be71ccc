"""What the loop needs from a sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.schema import SamplerConfig
from jaxcount.model.answers import Answers
from jaxcount.model.density import Model
from jaxcount.model.values import Draws, Parameters
from jaxcount.runtime.devices import Placement, in_threads
from jaxcount.runtime.programs import program
from jaxcount.sampling import start
from jaxcount.sampling.recording import Chunk, ChunkSettings

_SMALL_TABLE = 1_000_000  # cells; the search for a start then takes less time than compiling it well
Carry = TypeVar("Carry")  # all that a sampler needs to go on: a tree of arrays, fit for a checkpoint


class Step(NamedTuple, Generic[Carry]):
    """A chunk of every chain. All but the counts may still be on the device."""

    carry: Carry
    parameters: Parameters  # at its end
    chunk: Chunk
    counts: dict[str, np.ndarray]  # events to add up, such as accepted proposals


@dataclass(eq=False)
class Sampler(Generic[Carry]):
    model: Model
    answers: Answers
    config: SamplerConfig
    placement: Placement
    settings: ChunkSettings
    tracked: np.ndarray  # the respondents whose every draw is kept
    watch: Stopwatch
    origin: Draws | None = None  # a draw of an earlier fit for each chain to start from

    usual_max_sweeps: ClassVar[int]

    def __post_init__(self) -> None:
        self.rows = len(self.model.table.real_respondent)
        self.respondents = int(self.model.table.real_respondent.sum())
        self.chain_numbers = np.arange(self.placement.chains, dtype=np.int32)

    @cached_property
    def shared(self) -> tuple[Model, np.ndarray]:
        """What every chain reads, on the device."""
        tracked = self.tracked if self.settings.streaming else self.tracked[:0]
        return self.placement.share((self.model, tracked), self.rows)

    def most_sweeps(self) -> int:
        """Unless the config says otherwise. Under factors each does ten times the work."""
        return min(self.usual_max_sweeps, 8_000) if self.model.spec.factors else self.usual_max_sweeps

    def usual_warmup(self) -> int:
        raise NotImplementedError

    def begin(self) -> Carry:
        raise NotImplementedError

    def warm_up(self, carry: Carry, done: int) -> tuple[Step[Carry], int]:
        """The next stretch of warm-up, and its length."""
        raise NotImplementedError

    def advance(self, carry: Carry, first: int, count: int) -> Step[Carry]:
        raise NotImplementedError

    @cached_property
    def warmup(self) -> int:
        return self.usual_warmup() if self.config.warmup is None else self.config.warmup

    def warmed_up(self) -> Carry:
        carry, done = self.begin(), 0
        while done < self.warmup:
            step, count = self.warm_up(carry, done)
            carry, done = step.carry, done + count
        return carry

    def first_states(self, meanwhile: Callable[[start.Start], object] | None = None) -> tuple[start.Start, Parameters]:
        """The optimised start, and each chain's first state. `meanwhile` compiles beside it, given a stand-in."""
        guess = start.moments(self.model, self.answers)
        model = self.shared[0] if self.placement.split is None else self.model
        small = self.rows * len(self.model.table.real_group) * self.model.family.work <= _SMALL_TABLE
        jobs: list[Callable] = [lambda: program(start.find_start, (), model, guess, quick_compile=small)]
        if meanwhile is not None:
            jobs.append(lambda: meanwhile(start.stand_in(self.model, guess)))
        with self.watch.stage("compile"):
            find_start = in_threads(lambda job: job(), jobs)[0]
        optimised = jax.device_get(find_start(model, guess))
        states = self.spread(optimised)
        return optimised, states if self.origin is None else start.at_draws(self.model, states, self.origin)

    def spread(self, centre: start.Start) -> Parameters:
        generators = [np.random.default_rng([self.config.seed, chain]) for chain in range(self.placement.chains)]
        return start.spread_out(generators, self.model, centre)
