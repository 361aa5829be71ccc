"""Work on lists of single cells, in batches of one shape so that a few small programs serve every survey."""

from collections.abc import Callable, Hashable

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.model.answers import Answers, Kind
from jaxcount.model.arrays import Array, ByCell
from jaxcount.model.families import Family
from jaxcount.model.families.cells import Cell
from jaxcount.model.likelihood import log_prob
from jaxcount.model.variates import make_key
from jaxcount.runtime.devices import in_threads
from jaxcount.runtime.programs import program

_BATCH = 16_384
_SEARCH_STEP, _FURTHEST = 16, 20_000


def stacked(cells: list[Cell]) -> Cell:
    return jax.tree.map(lambda *draws: np.array(draws), *cells)


def _in_batches(
    function: Callable[..., Array], static: tuple[Hashable, ...], *arrays: np.ndarray | Cell, quick: bool = False
) -> np.ndarray:
    """`function(*static, batch number, *batch)` over flat arrays of one length."""
    flat = jax.tree.map(lambda values: np.asarray(values, np.float32), arrays)
    length = len(jax.tree.leaves(flat)[0])
    if not length:
        return np.zeros(0, np.float32)

    def batch(start: int) -> tuple:
        parts = jax.tree.map(lambda values: values[start : start + _BATCH], flat)
        if (short := start + _BATCH - length) > 0:
            parts = jax.tree.map(lambda values: np.pad(values, (0, short), "edge"), parts)
        return np.int32(start // _BATCH), *parts

    compiled = program(function, static, *batch(0), quick_compile=quick)
    return np.concatenate(in_threads(lambda start: np.asarray(compiled(*batch(start))), range(0, length, _BATCH)))[
        :length
    ]


def _log_prob(family: Family, kind: Kind, _: Array, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
    return log_prob(family, low, high, cell.degree, cell.rate, kinds=(kind,), **cell.own)


def cell_log_prob(
    family: Family, low: ByCell | float, high: ByCell | float, cell: Cell, quick: bool = False
) -> np.ndarray:
    """log P(low ≤ Y ≤ high), with everything broadcast together. `quick` suits a caller with few cells in all."""
    shape = np.broadcast_shapes(*map(np.shape, jax.tree.leaves((low, high, cell))))
    bottom, top, cell = jax.tree.map(lambda values: np.broadcast_to(values, shape).ravel(), (low, high, cell))
    answers, result = Answers(bottom, top), np.zeros(len(bottom), np.float32)
    sets = [(kind, answers.exact & own) for kind, own in family.exact_sets(bottom)]
    for kind, among in (*sets, ("closed", answers.of_kind("closed")), ("open", answers.of_kind("open"))):
        chosen = np.flatnonzero(among)
        if kind in ("closed", "open"):  # the longest sum in a batch sets the work for all of it
            chosen = chosen[np.argsort((bottom if kind == "open" else top - bottom)[chosen], kind="stable")]
        result[chosen] = _in_batches(_log_prob, (family, kind), *answers.rows(chosen), cell.at(chosen), quick=quick)
    return result.reshape(shape)


def _draw(family: Family, batch: Array, seed: ByCell, cell: Cell) -> ByCell:
    return family.draw(jax.random.fold_in(make_key(seed[0].astype(jnp.int32)), batch), cell)


def draw_within(family: Family, answers: Answers, inputs: Cell, generator: np.random.Generator) -> np.ndarray:
    """For a flat list of cells, a count from the model given that it lies in the answer's range."""
    counts = answers.low.copy()
    missing = np.flatnonzero(~answers.answered)
    seed = np.full(len(missing), generator.integers(2**24))
    counts[missing] = _in_batches(_draw, (family,), seed, inputs.at(missing))

    pending = np.flatnonzero(answers.answered & ~answers.exact)
    log_mass = cell_log_prob(family, *answers.rows(pending), inputs.at(pending))
    left = 0.9999 * generator.random(len(pending))  # rounding must not leave a search unfinished
    while len(pending):
        tried = counts[pending, None] + np.arange(_SEARCH_STEP, dtype=np.float32)
        log_share = cell_log_prob(family, tried, tried, inputs.at((pending, None))) - log_mass[:, None]
        reached = np.cumsum(np.exp(log_share), axis=1)
        steps = (reached < left[:, None]).sum(1)
        counts[pending] = np.minimum(counts[pending] + steps, answers.high[pending])
        going = (steps == _SEARCH_STEP) & (counts[pending] < np.minimum(answers.high[pending], _FURTHEST))
        pending, log_mass, left = pending[going], log_mass[going], (left - reached[:, -1])[going]
    return counts


def completed(family: Family, answers: Answers, inputs: Cell, generator: np.random.Generator) -> np.ndarray:
    """The table with every missing or ranged answer replaced by a draw."""
    counts, gaps = answers.low.copy(), ~answers.exact
    counts[gaps] = draw_within(family, answers.rows(gaps), inputs.at(gaps), generator)
    return counts
