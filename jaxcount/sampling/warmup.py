"""Adapting the blocks between windows of warm-up, on the host, from the infos of all chains together."""

from typing import NamedTuple

import numpy as np

from jaxcount.model.density import Model
from jaxcount.model.layout import with_dtype
from jaxcount.model.parts import GROUP
from jaxcount.sampling.blocks.base import Curvature
from jaxcount.sampling.columns import INTERCEPT, Columns
from jaxcount.sampling.gibbs import Infos, Options, Tuning, blocks_for
from jaxcount.sampling.start import Start

# Under this share of the information about σ, it needs the non-centred move: as guessed at the start, and as learned.
# The second is lower, since a change of mind costs a compilation.
_WEAK_AT_START, _WEAK_ANSWERS = 0.3, 0.2


class Adaptation(NamedTuple):
    """What warm-up has learned. Its structure never changes, so that a checkpoint can be read back into it."""

    curvature: Curvature
    blocks: dict[str, object]  # for every block that may come to be used
    random_walk: bool
    noncentred: bool

    @property
    def options(self) -> Options:
        return Options(bool(self.random_walk), bool(self.noncentred))


def usual_length(model: Model, random_walk: bool) -> int:
    """More for larger blocks, and for larger surveys, whose start lies more standard errors from the posterior."""
    columns = Columns(model, GROUP)
    further = columns.width - (INTERCEPT + 1) - ("dispersion" in columns.names)
    sweeps = 75 + int(0.15 * np.sum(model.table.real_respondent) ** 0.5)
    sweeps += 25 + 10 * further if further else 0
    sweeps += max(block.extra_warmup for block in blocks_for(model, Options(random_walk, noncentred=True)))
    return 5 * sweeps if random_walk else sweeps


def windows(sweeps: int) -> list[int]:
    """Lengths of the windows: short at first, when each teaches the most."""
    lengths: list[int] = []
    while (left := sweeps - sum(lengths)) > 0:
        length = min(5 * (len(lengths) + 1), 50)
        lengths.append(left if left < 1.5 * length else length)
    return lengths


def _needs_noncentred(model: Model, curvature: Curvature, random_walk: bool, weak: float) -> bool:
    if random_walk or model.spec.has_cell_effects:
        return False
    return not model.spec.degrees.vary or curvature.share_seen(model) < weak


def first_adaptation(start: Start, model: Model, random_walk: bool) -> Adaptation:
    curvature = Curvature(
        np.asarray(start.respondent_information, float),
        np.asarray(start.group_precision, float),
        float(np.exp(start.parameters.log_sigma_degree)),
    )
    blocks = {
        block.name: block.init(model, start) for block in blocks_for(model, Options(random_walk, noncentred=True))
    }
    return Adaptation(curvature, blocks, random_walk, _needs_noncentred(model, curvature, random_walk, _WEAK_AT_START))


def adapt(adaptation: Adaptation, model: Model, infos: Infos, sigma_degree: float) -> Adaptation:
    """Take in one window's infos, as means per sweep and chain."""
    options, blocks = adaptation.options, dict(adaptation.blocks)
    curvature = adaptation.curvature._replace(sigma_degree=sigma_degree)
    for block in blocks_for(model, options):
        blocks[block.name], curvature = block.adapt(blocks[block.name], infos[block.name], model, curvature)
    noncentred = options.noncentred or _needs_noncentred(model, curvature, options.random_walk, _WEAK_ANSWERS)
    return Adaptation(curvature, blocks, options.random_walk, noncentred)


def tuning_for(adaptation: Adaptation, model: Model) -> Tuning:
    tuning = {
        block.name: block.tuning(adaptation.blocks[block.name], model, adaptation.curvature)
        for block in blocks_for(model, adaptation.options)
    }
    return with_dtype(tuning, model.dtype)
