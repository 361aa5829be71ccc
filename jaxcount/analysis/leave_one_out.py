"""Each answer as the respondent's other answers predict it, with α integrated out.

One α rests on few answers, so importance sampling over its draws fails. Quadrature takes its place.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxcount.model.answers import Answers, Kind
from jaxcount.model.arrays import Array
from jaxcount.model.families import Family
from jaxcount.model.layout import padded, rounded_up
from jaxcount.model.likelihood import log_prob
from jaxcount.model.predictor import expected_log_degree
from jaxcount.model.values import Draws
from jaxcount.problem.problem import Problem
from jaxcount.runtime.devices import in_threads
from jaxcount.runtime.programs import program

Result = TypeVar("Result")
_NODES, _ROWS = 21, 256
_FLOOR = -1e4  # keeps a total finite, so that one answer's term can be taken out again


class LeftOut(NamedTuple):
    """Respondents × groups."""

    log_prob: np.ndarray
    mean: np.ndarray  # of α, given the other answers
    sd: np.ndarray
    coarse: np.ndarray  # one node holds most of the mass, so the quadrature is rough


def _integrate(
    family: Family,
    kinds: tuple[Kind, ...],
    answers: Answers,
    listed: tuple[Int[Array, "2 _cells"], ...],
    nodes: Float[Array, "nodes respondents"],
    log_weight: Float[Array, "nodes respondents"],
    rate: Float[Array, "groups respondents"],
    own: dict[str, Float[Array, "groups 1"]],
) -> tuple[Array, ...]:
    """The fields of `LeftOut`, transposed: the longest axis is last.

    The first kind is worked out for the whole block. The others are costly, so each has a list of groups and rows.
    """
    alpha = nodes[:, None, :]
    each = log_prob(family, answers.low, answers.high, jnp.exp(alpha), rate, kinds=kinds[:1], **own)
    for kind, (group, row) in zip(kinds[1:], listed, strict=True):
        low, high, cell_rate = (values[group, row] for values in (answers.low, answers.high, rate))
        of_cell = {name: values[group, 0] for name, values in own.items()}
        found = log_prob(family, low, high, jnp.exp(nodes[:, row]), cell_rate, kinds=(kind,), **of_cell)
        each = jnp.asarray(each).at[:, jnp.where(group < 0, len(rate), group), row].set(found, mode="drop")
    each = jnp.where(each > _FLOOR, each, _FLOOR)
    whole = log_weight + each.sum(1)
    rest = whole[:, None, :] - each
    top = rest.max(0)
    weight = jnp.exp(rest - top)
    total = weight.sum(0)
    mean = (weight * alpha).sum(0) / total
    sd = jnp.sqrt((weight * (alpha - mean) ** 2).sum(0) / total)
    return jax.nn.logsumexp(whole, 0) - top - jnp.log(total), mean, sd, (total < 1.3) & (len(nodes) > 1)


class Integrator:
    """A grid for each respondent's α: fine where its posterior lies, and widening to where one answer could move it."""

    def __init__(self, problem: Problem, draws: Draws) -> None:
        self.spec, self.answers = problem.spec, problem.survey.answers
        self.x = problem.rows.astype(np.float32)
        self.columns = rounded_up(self.answers.low.shape[1], 8, 8)
        self.centre = draws.log_degree.mean(0)
        self.spread = draws.log_degree.std(0) + 1e-4
        self.padded_groups = np.arange(self.columns)[:, None]
        self.example = self._own_values(draws.at(0))
        self.reach = 6 * draws.sigma_degree.mean()
        (plain, _), *costly = self.spec.family.exact_sets(self.answers.low)
        costly = [(kind, own & self.answers.exact) for kind, own in costly]
        costly += [(kind, self.answers.of_kind(kind)) for kind in self.answers.kinds if kind != "exact"]
        self.costly = [own for _, own in costly if own.any()]
        self.kinds = (plain, *(kind for kind, own in costly if own.any()))
        self.lengths = [rounded_up(max(int(own[rows].sum()) for rows in self.blocks()), 1, 16) for own in self.costly]

    def _listed(self, rows: slice) -> tuple[np.ndarray, ...]:
        """Padded with −1."""
        places = [np.array(np.nonzero(own[rows].T), np.int32) for own in self.costly]
        return tuple(padded(own + 1, 2, length) - 1 for own, length in zip(places, self.lengths, strict=True))

    def _own_values(self, draw: Draws) -> dict[str, np.ndarray]:
        """As columns. A group that is padding takes the last one's."""
        own = self.spec.family.own_values(draw)
        return {name: np.asarray(own[name], np.float32).take(self.padded_groups, mode="clip") for name in own}

    def blocks(self) -> list[slice]:
        return [slice(start, start + _ROWS) for start in range(0, len(self.x), _ROWS)]

    def map(self, work: Callable[[slice, Callable[[Draws], LeftOut]], Result]) -> list[Result]:
        """`work(rows, integrate)` for each block of respondents, over the cores; `integrate` takes one draw."""
        count = _NODES if self.spec.degrees.vary else 1
        cells, nodes = np.zeros((self.columns, _ROWS), np.float32), np.zeros((count, _ROWS), np.float32)
        example = Answers(cells, cells), self._listed(slice(0)), nodes, nodes, cells, self.example
        compiled = program(_integrate, (self.spec.family, self.kinds), *example)
        return in_threads(lambda rows: work(rows, self._for_block(compiled, rows)), self.blocks())

    def _for_block(self, compiled: Callable[..., tuple[Array, ...]], rows: slice) -> Callable[[Draws], LeftOut]:
        low, high = self.answers.rows(rows)
        (n, k), x = low.shape, self.x[rows]

        def fill(values: np.ndarray, first: int) -> np.ndarray:
            return padded(np.asarray(values, np.float32), first, _ROWS)

        absent = 1 - fill(np.ones((k, n)), self.columns)
        answers = Answers(
            fill(low.T, self.columns), np.where(absent, np.inf, fill(high.T, self.columns)).astype(np.float32)
        )
        width = 2.5 * self.spread[rows]
        extent = np.arcsinh(np.clip(self.reach / width, 2.4, 9))
        steps = np.linspace(-1, 1, _NODES)[:, None] * extent
        grid, log_step = self.centre[rows] + width * np.sinh(steps), np.log(np.cosh(steps))

        spec, predictor, listed = self.spec, self.spec.predictor, self._listed(rows)

        def integrate(draw: Draws) -> LeftOut:
            expected = np.asarray(expected_log_degree(draw, x))
            nodes, log_weight = expected[None, :], np.zeros((1, n))
            if self.spec.degrees.vary:
                nodes, log_weight = grid, log_step - 0.5 * ((grid - expected) / draw.sigma_degree) ** 2
            rate = np.exp(predictor.log_rate(draw if spec.factors is None else spec.among(draw, rows), x)).T
            inputs = (
                fill(nodes, len(nodes)),
                fill(log_weight, len(nodes)),
                fill(np.broadcast_to(rate, (k, n)), self.columns) + absent / 1000,
            )
            return LeftOut(
                *(np.asarray(part)[:k, :n].T for part in compiled(answers, listed, *inputs, self._own_values(draw)))
            )

        return integrate
