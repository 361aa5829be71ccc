"""The loop round a fake kernel, whose every α is the number of its sweep."""

import numpy as np
import pytest

from jaxcount import core
from jaxcount.common.stopwatch import Stopwatch
from jaxcount.config.schema import SamplerConfig
from jaxcount.runtime.devices import Placement
from jaxcount.sampling.checkpoint import Checkpoint
from jaxcount.sampling.loop import Looks, Visit, sample
from jaxcount.sampling.recording import Chunk, ChunkSettings, packed_width
from jaxcount.sampling.samplers import Sampler, Step

RESPONDENTS, CHAINS, CHUNK, WARMUP = 3, 2, 50, 30


class Counting(Sampler):
    usual_max_sweeps = 2000

    def usual_warmup(self):
        return WARMUP

    def begin(self):
        return np.zeros(())

    def warm_up(self, carry, done):
        return self.advance(carry, done, 10), 10

    def advance(self, carry, first, count):
        assert first == carry and count <= CHUNK
        sweeps = np.broadcast_to(np.arange(first, first + CHUNK, 1.0)[:, None], (CHAINS, CHUNK, RESPONDENTS))
        chunk = Chunk(sweeps, np.zeros((CHAINS, CHUNK, packed_width(self.model))), None)
        last = core.Parameters(log_degree=np.full((CHAINS, RESPONDENTS), first + count - 1.0))
        return Step(carry + count, last, chunk, {"steps": np.array(count)})


def run(draws_needed=lambda samples, last: 1, show=lambda *_: None, checkpoint=None, visit=None, **settings):
    answers, config = core.Answers.from_counts(np.ones((RESPONDENTS, 2))), SamplerConfig(chains=CHAINS, **settings)
    chunks, tracked = ChunkSettings(CHUNK, False, False), np.arange(RESPONDENTS)
    sampler = Counting(core.build_model(answers), answers, config, Placement(config), chunks, tracked, Stopwatch())
    return sample(sampler, draws_needed, show, checkpoint, Looks(200), visit)


def kept(samples):
    return (samples.draws.log_degree[0, :, 0] - WARMUP).tolist()


def test_a_fixed_length_keeps_each_sweep_after_warm_up_once():
    samples = run(lambda samples, last: 9, draws=123)
    assert kept(samples) == list(range(123))
    assert (samples.warmup, samples.sweeps, samples.counts["steps"]) == (WARMUP, 123, 123)


def test_it_runs_on_until_enough_and_no_further():
    looks = []

    def draws_needed(samples, last):
        looks.append(samples.sweeps)
        return 700 / samples.sweeps

    assert run(draws_needed).sweeps == 875
    assert looks == [100, 500, 875]


@pytest.mark.parametrize(("settings", "cap"), [({}, 2000), ({"max_sweeps": 333}, 333)])
def test_it_gives_up_at_the_cap_and_says_that_the_look_is_the_last(settings, cap):
    lasts = []
    assert run(lambda samples, last: lasts.append(last) or 9, **settings).sweeps == cap
    assert lasts[-1] and not any(lasts[:-1])


def test_a_long_run_is_thinned_evenly():
    assert kept(run(lambda samples, last: 9, max_sweeps=9000)) == list(range(0, 9000, 4))


@pytest.mark.parametrize("stop_at", [2, 5, 7])
def test_an_interrupted_run_neither_repeats_nor_skips_a_sweep(tmp_path, stop_at):
    shown = []

    def interrupt(*progress):
        shown.append(progress)
        if len(shown) > stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(show=interrupt, checkpoint=Checkpoint(tmp_path / "saved", "", True), draws=170)
    stopped, shown = shown[-1], []
    resumed = run(
        show=lambda *progress: shown.append(progress), checkpoint=Checkpoint(tmp_path / "saved", "", True), draws=170
    )
    assert shown[1] == stopped and kept(resumed) == list(range(170))


def test_a_visit_sees_the_present_state():
    seen = []
    run(visit=Visit(20, lambda draws, states: seen.append(draws.log_degree[0, 0] - WARMUP)), draws=50)
    assert seen == [19, 39, 49]
