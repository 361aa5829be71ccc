"""Heaping: a respondent may round the true count to the nearest 5, 10, 50 or 100, halves up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model import variates
from jaxcount.model.answers import Kind
from jaxcount.model.arrays import Array, ByCell, Key
from jaxcount.model.families.cells import Cell, CellLikelihood, differentiated
from jaxcount.model.families.wrapper import Wrapper
from jaxcount.model.parts import Axes, Axis, ModelData, Parameter
from jaxcount.model.priors import FirstOf
from jaxcount.model.special import materialised, sum_nodes
from jaxcount.model.values import Draws, Values

_AT_ONCE = 10  # true counts: all that can give a multiple of 10
Stack = Float[Array, "..."]  # log-probabilities and then their derivatives: one array compiles faster than many
_NEVER = 1e-20  # stands for a chance of 0, since derivatives are kept by logarithm


class Rounding(NamedTuple):
    """True counts from `first` to `last` have one chance of going to the nearest `step`, if to no larger one."""

    step: int
    first: int
    last: float = np.inf

    @property
    def name(self) -> str:
        return f"to_{self.step}_from_{self.first}"

    def covers(self, count: ByCell) -> ByCell:
        return (self.first <= count) & (count <= self.last)


#: By step, from the largest. No count goes to 0.
ROUNDINGS = (
    Rounding(100, 78),
    Rounding(50, 38),
    Rounding(10, 8, 17),
    Rounding(10, 18),
    Rounding(5, 3, 7),
    Rounding(5, 8, 17),
    Rounding(5, 18),
)
_FIRSTS = {own.step: min(other.first for other in ROUNDINGS if other.step == own.step) for own in ROUNDINGS}
_RULE = Axis.of("rule", (rule.name for rule in ROUNDINGS))
_CHOICES = [2 + sum(step < rule.step for step in _FIRSTS) for rule in ROUNDINGS]  # this step, the smaller, and none
_CHANCES = Parameter("rounding_chance", (_RULE,), FirstOf(_CHOICES), start=0.2, simulated=(0.1, 0.4), shared=True)


def _by_rule(values: Values | Draws) -> dict[str, Array]:
    return {name: values.rounding_chance[..., place] for place, name in enumerate(_RULE.labels)}


def _multiple_under(count: ByCell, step: int) -> ByCell:
    """The half keeps a whole number clear of the rounding in a division."""
    return step * count.__array_namespace__().floor((count + 0.5) / step)


def _outcomes(count: ByCell, own: dict[str, ByCell]) -> Iterator[tuple[ByCell, ByCell]]:
    """Each answer that a true count can give, with its probability."""
    xp = count.__array_namespace__()
    left = xp.ones_like(count)
    for step in _FIRSTS:
        chance = xp.zeros_like(count)
        for rule in (rule for rule in ROUNDINGS if rule.step == step):
            chance = xp.where(rule.covers(count), own[rule.name], chance)
        yield _multiple_under(count + step // 2, step), left * chance
        left = left * (1 - chance)
    yield count, left


def _chance_within(
    low: ByCell, high: ByCell, count: ByCell, own: dict[str, ByCell]
) -> tuple[ByCell, dict[str, ByCell]]:
    """That this true count gives an answer in the range; and the derivatives of its log in those of the rules' own."""
    within = [jnp.where((low <= answer) & (answer <= high), chance, 0) for answer, chance in _outcomes(count, own)]
    total = reduce(jnp.add, within)
    derivatives: dict[str, ByCell] = {}
    for rule in ROUNDINGS:
        place, odds = list(_FIRSTS).index(rule.step), own[rule.name] / (1 - own[rule.name])
        change = within[place] - odds * reduce(jnp.add, within[place + 1 :])
        derivatives[rule.name] = jnp.where(rule.covers(count), change / total, 0)
    return total, derivatives


def _always_reaching(low: ByCell) -> ByCell:
    """The true count from which no answer is under `low`."""
    sure = low
    for step, first in _FIRSTS.items():
        least = _multiple_under(low + step - 1, step) - step // 2
        sure = jnp.maximum(sure, jnp.where(least > first, least, 0))
    return sure


@dataclass(frozen=True)
class Heaped(Wrapper):
    """The base family is the law of the true count. The chances of rounding are the same in every group."""

    groups: tuple[bool, ...] | None = None  # in which answers are rounded; by default all
    held: bool = False  # no derivatives in the chances are wanted

    added = (_CHANCES,)

    @property
    def shared_names(self) -> tuple[str, ...]:
        return () if self.held else _RULE.labels

    @property
    def holding_shared(self) -> "Heaped":
        return replace(self, held=True)

    @property
    def name(self) -> str:
        return f"heaped {self.base.name}"

    @property
    def description(self) -> str:
        return (
            f"{self.base.description}, in which a count may be rounded to the nearest 5, 10, 50 or 100 with "
            "probabilities that are estimated"
        )

    @property
    def sparse_threshold(self) -> float | None:
        return None if (threshold := self.base.sparse_threshold) is None else min(threshold, _FIRSTS[5])

    def log_per_count(self, dispersion: ByCell) -> ByCell:
        return self.base.log_per_count(dispersion)

    def overdispersion(self, cell: Cell) -> ByCell:
        """Of the true counts."""
        return self.base.overdispersion(cell)

    def own_values(self, values: Values | Draws) -> dict[str, Array]:
        own = self.base.own_values(values)
        dispersion = own["dispersion"]
        xp, rounded = dispersion.__array_namespace__(), np.ones(dispersion.shape[-1], bool)
        if self.groups is not None:
            rounded[: len(self.groups)] = self.groups
        return own | {name: xp.where(rounded, chance[..., None], _NEVER) for name, chance in _by_rule(values).items()}

    def true_range(self, low: ByCell, high: ByCell) -> tuple[ByCell, ByCell]:
        xp, least, most = low.__array_namespace__(), low, high
        for step, first in _FIRSTS.items():
            start = xp.maximum(_multiple_under(low + step - 1, step) - step // 2, first)
            stop = _multiple_under(high, step) + (step - 1) // 2
            least = xp.where(start <= stop, xp.minimum(least, start), least)
            most = xp.where(start <= stop, xp.maximum(most, stop), most)
        return least, most

    def exact_sets(self, low: np.ndarray) -> list[tuple[Kind, np.ndarray]]:
        whole = low.astype(np.int32)
        five, fifty = ((whole % step == 0) & (whole > 0) for step in (5, 50))
        return [("unrounded", ~five), ("exact", five & ~fifty), ("exact", fifty)]

    def remainder(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> ByCell:
        return self.evaluate(kind, low, high, cell).value

    @partial(jax.jit, static_argnums=(0, 1))  # so that a sweep traces it once
    def evaluate(self, kind: Kind, low: ByCell, high: ByCell, cell: Cell) -> CellLikelihood:
        """A sum over the true counts that can give the answer."""
        shape = jnp.broadcast_shapes(*map(jnp.shape, (low, high, *cell.named().values())))
        low, high = jnp.broadcast_to(low, shape), jnp.broadcast_to(high, shape)

        top = {"closed": high, "open": jnp.full_like(low, jnp.inf)}.get(kind, low)

        def term(base_kind: Kind, count: ByCell, last: ByCell) -> CellLikelihood:
            """Of true counts that are of this kind, and that count only up to `last`."""

            def log_prob(cell: Cell) -> ByCell:
                if count is low:
                    return self.base.safe_remainder(base_kind, low, low, cell)
                return self.base.log_prob(base_kind, count, count, cell) - self.poisson_part(kind, low, cell)

            true = jax.tree.map(materialised, differentiated(log_prob, cell, self.base.inputs, loops=False))
            chance, by_rule = _chance_within(low, top, count, cell.own)
            value = jnp.where((chance > 0) & (count <= last), true.value + jnp.log(chance), -jnp.inf)
            return true._replace(value=value, by_own=true.by_own | {name: by_rule[name] for name in self.shared_names})

        if kind in ("zero", "unrounded"):
            return term("zero" if kind == "zero" else "exact", low, low)

        first, last = self.true_range(low, top)
        total = None
        if kind == "open":
            last = _always_reaching(low) - 1
            total = term(kind, last + 1, top)

        def block(number: Array | int) -> CellLikelihood:
            offsets = jnp.arange(_AT_ONCE, dtype=first.dtype).reshape(-1, *[1] * len(shape))
            return term("exact", first + (_AT_ONCE * number + offsets), last)

        def add(number: Array, total: Stack) -> Stack:
            return _summed(total, _stacked(block(number)))

        leaves, structure = jax.tree.flatten(jax.eval_shape(block, 0))
        start = jnp.full((len(leaves), *shape), -jnp.inf, first.dtype) if total is None else _stacked(total)
        blocks = jnp.ceil(jnp.max(last - first + 1) / _AT_ONCE).astype(jnp.int32)
        return jax.tree.unflatten(structure, jnp.unstack(jax.lax.fori_loop(0, blocks, add, start)))

    def distort(self, key: Key, counts: ByCell, cell: Cell) -> ByCell:
        left, answers = variates.uniform(key, counts.shape, counts.dtype), counts
        for answer, chance in _outcomes(counts, cell.own):
            answers = jnp.where((left >= 0) & (left < chance), answer, answers)
            left -= chance
        return answers

    @property
    def reported(self) -> dict[str, Axes]:
        return self.base.reported | {"rounding": (_RULE,)}

    def report(self, draws: Draws) -> dict[str, np.ndarray]:
        """For each rule, the probability that its first count is rounded so."""
        found = []
        for rule in ROUNDINGS:
            chances = [chance for _, chance in _outcomes(np.array(rule.first, np.float32), _by_rule(draws))]
            found.append(chances[list(_FIRSTS).index(rule.step)])
        return self.base.report(draws) | {"rounding": np.stack(found, -1)}

    def information(self, data: ModelData) -> dict[str, Array]:
        answers = [sum(rule.covers(cells.low).sum() for cells in data.table.cells) for rule in ROUNDINGS]
        return {_CHANCES.coordinate: 1 + 0.25 * np.array(answers)}


def _stacked(evaluated: CellLikelihood) -> Stack:
    return materialised(jnp.stack(jax.tree.leaves(evaluated)))


def _summed(total: Stack, terms: Stack) -> Stack:
    """With the probabilities along the second axis of `terms` added. One of 0 may have any derivative."""
    each = materialised(jnp.concatenate([total[None], terms.swapaxes(0, 1)]))
    top = materialised(reduce(jnp.maximum, jnp.unstack(each[:, 0])))
    weights = materialised(jnp.where(each[:, :1] > -jnp.inf, jnp.exp(each[:, :1] - top), 0))
    whole = sum_nodes(weights[:, 0])
    weighted = sum_nodes(jnp.where(weights > 0, weights * each, 0))
    return jnp.divide(weighted, jnp.maximum(whole, 1)).at[0].set(top + jnp.log(whole))
