"""The log-likelihood: of single answers, of a table, and its changes and gradients by respondent and by group.

It knows nothing of the terms of the mean. Its gradients are in their sums, and JAX carries them on to the parameters.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jaxcount.model.answers import Kind
from jaxcount.model.arrays import Array, ByCell, ByGroup, ByRespondent, Scalar, matmul
from jaxcount.model.families.base import Family
from jaxcount.model.families.cells import Cell, CellLikelihood
from jaxcount.model.predictor import Point
from jaxcount.model.special import materialised
from jaxcount.model.table import Table

ByPattern = Float[Array, "#patterns groups"]
Evaluated = tuple[CellLikelihood, ...]  # for each of a table's sets of cells


class Inputs(NamedTuple):
    """All that a table's likelihood depends on."""

    log_degree: ByRespondent
    log_rate: ByGroup  # the terms that are the same for everyone
    offset: ByPattern | None  # and the others
    own: dict[str, ByGroup]  # the family's parameters

    @property
    def rates(self) -> ByPattern:
        return jnp.exp(self.log_rate[None, :] if self.offset is None else self.log_rate + self.offset)


def inputs_at(family: Family, table: Table, point: Point) -> Inputs:
    values, predictor = point.values, point.predictor
    log_rate = predictor.by_group(values)
    own = {name: jnp.broadcast_to(value, log_rate.shape) for name, value in family.own_values(values).items()}
    return Inputs(values.log_degree, log_rate, predictor.by_row(values, table.patterns.rows), {**own})


def log_prob(
    family: Family,
    low: ByCell,
    high: ByCell,
    degree: ByCell,
    rate: ByCell,
    dispersion: ByCell,
    kinds: tuple[Kind, ...] = ("exact", "closed", "open"),
    **own: ByCell,
) -> ByCell:
    """log P(low ≤ Y ≤ high), cell by cell. Naming the only `kinds` that occur saves the work for the others.

    Any further parameters of the family are given by name.
    """
    own = {"dispersion": dispersion, **own}
    low, high, degree, rate, *rest = jnp.broadcast_arrays(low, high, degree, rate, *own.values())
    cell = Cell(degree, rate, dict(zip(own, rest, strict=True)))
    is_kind = {"exact": low == high, "closed": (low < high) & (high < jnp.inf), "open": (low > 0) & (high == jnp.inf)}
    is_kind["unrounded"] = is_kind["exact"]
    result = jnp.zeros_like(degree)
    for kind in kinds:
        bottom = jnp.where(is_kind[kind], low, 1)
        top = jnp.where(is_kind[kind], high, 1) if kind == "closed" else bottom
        result = jnp.where(is_kind[kind], family.log_prob(kind, bottom, top, cell), result)
    return result


def evaluate_cells(family: Family, table: Table, inputs: Inputs) -> Evaluated:
    """The costly part of the likelihood. The functions below reuse it."""
    degree, rates = jnp.exp(inputs.log_degree), inputs.rates
    evaluated = []
    for cells in table.cells:
        own = {name: cells.take_groups(values) for name, values in inputs.own.items()}
        cell = Cell(cells.take_respondents(degree), cells.take_patterns(rates), own)
        whole = family.evaluate(cells.kind, cells.low, cells.high, cell)
        if shared := family.shared_names:  # one array compiles faster than many
            rest = {name: own for name, own in whole.by_own.items() if name not in shared}
            whole = whole._replace(by_own=rest, by_shared=jnp.stack([whole.by(name) for name in shared]))
        evaluated.append(jax.tree.map(lambda part, used=cells.used: jnp.where(used, part, 0), whole))
    return tuple(evaluated)


def _exposure(table: Table, inputs: Inputs) -> ByRespondent:
    """For each respondent, the sum of the rates of the groups that they answered."""
    patterns, rates = table.patterns, inputs.rates
    summed = matmul(patterns.asked, rates[0]) if inputs.offset is None else _row_sums(patterns.asked * rates)
    return jnp.where(table.real_respondent, patterns.spread(summed), 0)


def _expected(table: Table, inputs: Inputs) -> ByPattern:
    """The sum of degree × rate over the answers; in a single row if patterns share rates."""
    degrees = table.patterns.collect(jnp.exp(inputs.log_degree))
    if inputs.offset is None:
        return matmul(degrees, table.patterns.asked) * inputs.rates
    return degrees[:, None] * table.patterns.asked * inputs.rates


def _column_sums(values: ByPattern) -> ByGroup:
    """A product is several times faster on a CPU, but adds in one run, which loses digits on a long column."""
    if 1 < len(values) <= 2**15:
        return matmul(jnp.ones(len(values), values.dtype), values)
    return values.sum(0)


def _row_sums(values: ByPattern) -> Float[Array, "patterns"]:
    return matmul(values, jnp.ones(values.shape[1], values.dtype))


def degree_gradient(table: Table, inputs: Inputs, evaluated: Evaluated) -> ByRespondent:
    gradient = table.respondent_ties - jnp.exp(inputs.log_degree) * _exposure(table, inputs)
    for cells, part in zip(table.cells, evaluated, strict=True):
        gradient += cells.sum_respondents(part.by_degree, len(gradient))
    return gradient


def offset_gradient(table: Table, inputs: Inputs, evaluated: Evaluated) -> ByPattern | None:
    if inputs.offset is None or table.pattern_ties is None:
        return None
    gradient = table.pattern_ties - _expected(table, inputs)
    for cells, part in zip(table.cells, evaluated, strict=True):
        gradient += cells.sum_patterns(part.by("rate"), gradient.shape)
    return gradient


def group_gradient(family: Family, table: Table, inputs: Inputs, evaluated: Evaluated) -> Inputs:
    """In every input but α."""
    by_rate = table.group_ties - _column_sums(_expected(table, inputs))
    dispersion = inputs.own["dispersion"]
    by_log = {name: jnp.zeros_like(by_rate) for name in inputs.own}
    by_log["dispersion"] = table.group_ties * jax.jvp(family.log_per_count, (dispersion,), (dispersion,))[1]
    for cells, part in zip(table.cells, evaluated, strict=True):
        summed = cells.sum_groups(part.by("rate"), len(by_rate))
        by_rate += summed
        for name, derivative in part.by_own.items():
            by_log[name] += -summed if derivative is None else cells.sum_groups(derivative, len(summed))
        if part.by_shared is not None:
            sums = jax.vmap(partial(cells.sum_groups, size=len(summed)))(materialised(part.by_shared))
            by_log |= {name: by_log[name] + own for name, own in zip(family.shared_names, sums, strict=True)}
    by_own: dict[str, Array] = {name: jnp.zeros_like(by_rate) for name in inputs.own}
    by_own |= {name: by_log[name] / inputs.own[name] for name in family.own_names}
    return Inputs(jnp.zeros_like(inputs.log_degree), by_rate, offset_gradient(table, inputs, evaluated), by_own)


# Changes subtract old from new before they sum: the difference of two float32 totals is noise.


def change_by_respondent(
    table: Table, old: Inputs, new: Inputs, before: Evaluated, after: Evaluated, rates_move: bool
) -> ByRespondent:
    """When only the respondents' parameters move: α, and with `rates_move` some that the rates depend on."""
    if rates_move:  # then each respondent is a pattern
        assert old.offset is not None and new.offset is not None and table.pattern_ties is not None
        by_cell = table.pattern_ties * (new.offset - old.offset) - (_expected(table, new) - _expected(table, old))
        change = table.respondent_ties * (new.log_degree - old.log_degree) + _row_sums(by_cell)
    else:
        change = _linear_change_by_respondent(table, old, new)
    for cells, first, second in zip(table.cells, before, after, strict=True):
        change += cells.sum_respondents(second.value - first.value, len(change))
    return change


def _linear_change_by_respondent(table: Table, old: Inputs, new: Inputs) -> ByRespondent:
    growth = jnp.exp(new.log_degree) - jnp.exp(old.log_degree)
    return table.respondent_ties * (new.log_degree - old.log_degree) - growth * _exposure(table, old)


def change_by_group(
    family: Family, table: Table, old: Inputs, new: Inputs, before: Evaluated, after: Evaluated
) -> ByGroup:
    """When α stays as it is."""
    step = new.log_rate - old.log_rate
    per_count = family.log_per_count(new.own["dispersion"]) - family.log_per_count(old.own["dispersion"])
    change = table.group_ties * (step + per_count)
    if old.offset is None or new.offset is None or table.pattern_ties is None:
        change -= _expected(table, old)[0] * jnp.expm1(step)
    else:
        offset_step = new.offset - old.offset
        if table.patterns.of_respondent is None:  # single cells are small enough to subtract, and expm1 is slow
            growth = _expected(table, new) - _expected(table, old)
        else:
            growth = _expected(table, old) * jnp.expm1(step + offset_step)
        change += _column_sums(table.pattern_ties * offset_step - growth)
    for cells, first, second in zip(table.cells, before, after, strict=True):
        change += cells.sum_groups(second.value - first.value, len(change))
    return change


def total_change(family: Family, table: Table, old: Inputs, new: Inputs, before: Evaluated, after: Evaluated) -> Scalar:
    """When everything moves."""
    by_group = change_by_group(family, table, old._replace(log_degree=new.log_degree), new, before, after)
    return _linear_change_by_respondent(table, old, new).sum() + by_group.sum()


def _sum(family: Family, table: Table, inputs: Inputs, evaluated: Evaluated) -> Scalar:
    by_respondent = table.respondent_ties * inputs.log_degree - jnp.exp(inputs.log_degree) * _exposure(table, inputs)
    by_group = table.group_ties * (inputs.log_rate + family.log_per_count(inputs.own["dispersion"]))
    result = by_respondent.sum() + by_group.sum() + table.constant
    if inputs.offset is not None and table.pattern_ties is not None:
        result += (table.pattern_ties * inputs.offset).sum()
    return result + sum(part.value.sum() for part in evaluated)


def total(family: Family, table: Table, inputs: Inputs) -> Scalar:
    """With the gradients above in place of JAX's own, which cannot pass through the loops of a range."""

    @jax.custom_jvp
    def value(table: Table, inputs: Inputs) -> Scalar:
        return _sum(family, table, inputs, evaluate_cells(family, table, inputs))

    @value.defjvp
    def value_jvp(primals: tuple[Table, Inputs], tangents: tuple[Table, Inputs]) -> tuple[Scalar, Scalar]:
        table, inputs = primals
        evaluated = evaluate_cells(family, table, inputs)
        gradient = group_gradient(family, table, inputs, evaluated)
        gradient = gradient._replace(log_degree=degree_gradient(table, inputs, evaluated))
        products = jax.tree.map(lambda part, tangent: (part * tangent).sum(), gradient, tangents[1])
        return _sum(family, table, inputs, evaluated), jnp.asarray(sum(jax.tree.leaves(products)))

    return value(table, inputs)


def log_likelihood(family: Family, table: Table, point: Point) -> Scalar:
    """Of the whole table, constants included."""
    return total(family, table, inputs_at(family, table, point))
