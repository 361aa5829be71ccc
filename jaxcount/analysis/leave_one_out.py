"""Each answer as the respondent's other answers predict it, with α integrated out.

One α rests on few answers, so importance sampling over its draws fails. Quadrature takes its place.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxcount.model.answers import Answers, Kind
from jaxcount.model.arrays import Array, matmul
from jaxcount.model.families import Family
from jaxcount.model.families.cells import Cell
from jaxcount.model.layout import padded, rounded_up, with_dtype
from jaxcount.model.likelihood import log_prob
from jaxcount.model.predictor import expected_log_degree
from jaxcount.model.special import materialised, sum_nodes
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.runtime.devices import in_threads
from jaxcount.runtime.programs import call

Result = TypeVar("Result")
_NODES, _ROWS = 21, 128
_FLOOR = -1e4  # keeps a total finite, so that one answer's term can be taken out again
_MOSTLY_POISSON = 0.6  # of the answers; a listed one costs about twice as much as one in place


class LeftOut(NamedTuple):
    """Draws × groups × respondents."""

    log_prob: Array
    coarse: Array  # one node holds most of the mass, so the quadrature is rough
    mean: Array | None = None  # of α, given the other answers
    sd: Array | None = None


class _Block(NamedTuple):
    """Some respondents. They are the last axis, so that the arithmetic vectorises."""

    answers: Answers
    listed: tuple[Int[Array, "2 _cells"], ...]  # groups and rows of the costly answers, by kind
    grid: Float[Array, "nodes respondents"] | None  # None if α has no spread
    log_step: Float[Array, "nodes respondents"] | None


class _Given(NamedTuple):
    """What the integral needs of each draw."""

    expected: Float[Array, "*draws respondents"]
    sigma: Float[Array, "*draws"]
    log_rate: Float[Array, "*draws #respondents groups"]
    own: dict[str, Float[Array, "*draws groups 1"]]


def _log_probs(
    family: Family, kinds: tuple[Kind | None, ...], block: _Block, nodes: Array, given: _Given
) -> Float[Array, "groups nodes respondents"]:
    """The first kind is worked out for the whole block; None stands for the Poisson-like part alone."""
    rate, degree = materialised(jnp.exp(given.log_rate.T)), materialised(jnp.exp(nodes))
    rate = jnp.broadcast_to(rate, block.answers.low.shape)
    low, high, rates, own = jax.tree.map(lambda values: values[:, None], (*block.answers, rate, given.own))
    if kinds[0] is None:  # it is linear in α and in the degree, so no node needs a logarithm
        at_one = materialised(family.poisson_part("exact", low, Cell(jnp.ones_like(rates), rates, own)))
        each = jnp.where(low == high, at_one + low * nodes - (degree - 1) * rates, 0)
    else:
        each = jnp.asarray(log_prob(family, low, high, degree, rates, kinds=(kinds[0],), **own))
    each = jnp.where(each > _FLOOR, each, _FLOOR)
    for kind, (group, row) in zip(kinds[1:], block.listed, strict=True):
        assert kind is not None
        low, high, cell_rate = (materialised(values[group, row]) for values in (*block.answers, rate))
        of_cell = {name: materialised(values[group, 0]) for name, values in given.own.items()}
        found = log_prob(family, low, high, materialised(degree[:, row]), cell_rate, kinds=(kind,), **of_cell)
        floored = materialised(jnp.where(found > _FLOOR, found, _FLOOR))
        each = each.at[jnp.where(group < 0, len(rate), group), :, row].set(floored.T, mode="drop")
    return materialised(each)


def _left_out(family: Family, kinds: tuple[Kind | None, ...], moments: bool, block: _Block, given: _Given) -> LeftOut:
    log_weight: Array
    nodes, log_weight = given.expected[None], jnp.zeros_like(given.expected[None])
    if block.grid is not None and block.log_step is not None:
        nodes, log_weight = block.grid, block.log_step - 0.5 * ((block.grid - given.expected) / given.sigma) ** 2
    each = _log_probs(family, kinds, block, nodes, given)
    summed = matmul(jnp.ones(len(each), each.dtype), each.reshape(len(each), -1)).reshape(nodes.shape)
    whole = materialised(log_weight + summed)
    # Written out node by node, since XLA does not vectorise its own reductions on a CPU.
    rest = [whole[node] - each[:, node] for node in range(len(nodes))]
    top = materialised(reduce(jnp.maximum, rest))
    total = materialised(reduce(jnp.add, [jnp.exp(own - top) for own in rest]))
    found = LeftOut(materialised(jax.nn.logsumexp(whole, 0)) - top - jnp.log(total), (total < 1.3) & (len(nodes) > 1))
    if not moments:
        return found
    weight, alpha = materialised(jnp.exp(whole[:, None] - each.swapaxes(0, 1) - top) / total), nodes[:, None]
    mean = sum_nodes(weight * alpha)
    return found._replace(mean=mean, sd=jnp.sqrt(sum_nodes(weight * (alpha - mean) ** 2)))


def _integrate(family: Family, kinds: tuple[Kind | None, ...], moments: bool, block: _Block, given: _Given) -> LeftOut:
    return jax.lax.map(partial(_left_out, family, kinds, moments, block), given)


def _sets(family: Family, answers: Answers) -> tuple[Kind | None, list[tuple[Kind, np.ndarray]]]:
    """The kind that is worked out in place, and the answers that are listed."""
    (plain, is_plain), *costly = [(kind, own & answers.exact) for kind, own in family.exact_sets(answers.low)]
    costly += [(kind, answers.of_kind(kind)) for kind in answers.kinds if kind != "exact"]
    beyond = is_plain & (answers.low >= (family.sparse_threshold or 0))
    if by_poisson := family.sparse_threshold is not None and beyond.mean() < 1 - _MOSTLY_POISSON:
        costly.append((plain, beyond))
    return None if by_poisson else plain, [(kind, own) for kind, own in costly if own.any()]


class Integrator:
    """A grid for each respondent's α: fine where its posterior lies, and widening to where one answer could move it."""

    def __init__(self, problem: Problem, draws: Draws) -> None:
        self.spec, self.answers = problem.spec, problem.survey.answers
        self.x = problem.rows.astype(np.float32)
        self.columns = rounded_up(self.answers.low.shape[1], 8, 8)
        self.centre = draws.log_degree.mean(0)
        self.spread = draws.log_degree.std(0) + 1e-4
        self.reach = 6 * draws.sigma_degree.mean()
        self.blocks = [slice(start, start + _ROWS) for start in range(0, len(self.x), _ROWS)]
        plain, costly = _sets(self.spec.family, self.answers)
        self.kinds, self.costly = (plain, *(kind for kind, _ in costly)), [own for _, own in costly]
        self.lengths = [rounded_up(max(int(own[rows].sum()) for rows in self.blocks), 2, 16) for own in self.costly]

    def map(
        self, work: Callable[[slice, Callable[[Draws], LeftOut]], Result], moments: bool = False, quick: bool = False
    ) -> list[Result]:
        """`work(rows, integrate)` for each block of respondents, over the cores.

        `integrate` takes a batch of draws, and compiles once for each length of batch.
        """

        def of_block(rows: slice) -> Result:
            block, (n, k) = jax.device_put(self._block(rows)), self.answers.low[rows].shape

            def integrate(draws: Draws) -> LeftOut:
                given = self._given(rows, draws)
                found = call(_integrate, (self.spec.family, self.kinds, moments), block, given, quick_compile=quick)
                return jax.tree.map(lambda part: part[:, :k, :n], found)

            return work(rows, integrate)

        return in_threads(of_block, self.blocks)

    def _block(self, rows: slice) -> _Block:
        low, high = self.answers.rows(rows)
        real = padded(np.ones(low.T.shape, bool), self.columns, _ROWS)
        answers = Answers(padded(low.T, *real.shape), np.where(real, padded(high.T, *real.shape), np.inf))
        places = [np.array(np.nonzero(own[rows].T)) for own in self.costly]
        listed = tuple(padded(own + 1, 2, length) - 1 for own, length in zip(places, self.lengths, strict=True))
        if not self.spec.degrees.vary:
            return with_dtype(_Block(answers, listed, None, None), np.float32)
        width = 2.5 * self.spread[rows]
        steps = np.linspace(-1, 1, _NODES)[:, None] * np.arcsinh(np.clip(self.reach / width, 2.4, 9))
        grid, log_step = self.centre[rows] + width * np.sinh(steps), np.log(np.cosh(steps))
        return with_dtype(
            _Block(answers, listed, *(padded(own, _NODES, _ROWS) for own in (grid, log_step))), np.float32
        )

    def _given(self, rows: slice, draws: Draws) -> _Given:
        """A group or a respondent that is padding is like the last one."""
        x, groups = self.x[rows], np.arange(self.columns)
        expected = np.asarray(expected_log_degree(draws, x)).take(np.arange(_ROWS), 1, mode="clip")
        log_rate = np.asarray(self.spec.predictor.log_rate(self.spec.among(draws, rows), x))
        if self.x.shape[1] or self.spec.factors is not None:
            log_rate = log_rate.take(np.arange(_ROWS), 1, mode="clip")
        own: dict[str, Array] = {
            name: np.reshape(values, (len(expected), -1)).take(groups[:, None], 1, mode="clip")
            for name, values in self.spec.family.own_values(draws).items()
        }
        return with_dtype(_Given(expected, draws.sigma_degree, log_rate.take(groups, 2, mode="clip"), own), np.float32)
