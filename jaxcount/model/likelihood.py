"""The log-likelihood: of single answers, of a table, and its changes and slopes by respondent and by group."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model.answers import Kind
from jaxcount.model.families.base import Family, Terms
from jaxcount.model.special import HIGHEST, log_factorial
from jaxcount.model.table import Table


class Point(NamedTuple):
    """What the likelihood depends on: α, each group's log rate, its dispersion, and ψ."""

    log_degree: Array
    log_rate: Array
    dispersion: Array
    group_effect: Array  # groups × group covariates
    correlation: Array | None = None  # between groups; only a draw of a whole table uses it
    offset: Array | None = None  # respondents × groups: latent cell effects

    def rates(self, covariates: Array) -> Array:
        """Rows × groups; a single row if no group has covariates."""
        log_rate = self.log_rate[None, :]
        if self.group_effect.shape[1]:
            log_rate += jnp.dot(covariates, self.group_effect.T, precision=HIGHEST)
        return jnp.exp(log_rate if self.offset is None else log_rate + self.offset)


CellTerms = tuple[Terms, ...]


def log_prob(
    family: Family,
    low: Array,
    high: Array,
    degree: Array,
    rate: Array,
    dispersion: Array,
    kinds: tuple[Kind, ...] = ("exact", "closed", "open"),
) -> Array:
    """log P(low ≤ Y ≤ high), cell by cell. Naming the only `kinds` that occur saves the work for the others."""
    low, high, degree, rate, dispersion = jnp.broadcast_arrays(low, high, degree, rate, dispersion)
    is_kind = {"exact": low == high, "closed": (low < high) & (high < jnp.inf), "open": (low > 0) & (high == jnp.inf)}
    total = jnp.zeros_like(degree)
    for kind in kinds:
        bottom = jnp.where(is_kind[kind], low, 1)
        top = jnp.where(is_kind[kind], high, 1) if kind == "closed" else bottom
        value = _remainder(family, kind, bottom, top, degree, rate, dispersion)
        if family.first_listed_count is not None:
            value -= degree * rate
            if kind == "exact":
                value += bottom * (jnp.log(degree * rate) + family.per_tie(dispersion)) - log_factorial(bottom)
        total = jnp.where(is_kind[kind], value, total)
    return total


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _remainder(
    family: Family, kind: Kind, low: Array, high: Array, degree: Array, rate: Array, dispersion: Array
) -> Array:
    return family.remainder(kind, low, high, degree, rate, dispersion)


@_remainder.defjvp
def _remainder_jvp(family: Family, kind: Kind, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    _, _, degree, rate, dispersion = primals
    terms = family.terms(kind, *primals)
    change = terms.by_degree / degree * tangents[2] + _by_rate(terms) / rate * tangents[3]
    if family.has_dispersion:
        change += (-terms.by_degree if terms.by_dispersion is None else terms.by_dispersion) / dispersion * tangents[4]
    return terms.value, change


def _by_rate(terms: Terms) -> Array:
    return terms.by_degree if terms.by_rate is None else terms.by_rate


def evaluate_cells(family: Family, table: Table, point: Point) -> CellTerms:
    """The costly part of the likelihood. The functions below reuse it."""
    degree, rates = jnp.exp(point.log_degree), point.rates(table.patterns.covariates)
    evaluated = []
    for cells in table.cells:
        inputs = cells.take_respondents(degree), cells.take_patterns(rates), cells.take_groups(point.dispersion)
        terms = family.terms(cells.kind, cells.low, cells.high, *inputs)
        evaluated.append(jax.tree.map(lambda part, used=cells.used: jnp.where(used, part, 0), terms))
    return tuple(evaluated)


def _exposure(table: Table, point: Point) -> Array:
    """For each respondent, the sum of the rates of the groups that they answered."""
    patterns = table.patterns
    rates = point.rates(patterns.covariates)
    total = jnp.dot(patterns.asked, rates[0], precision=HIGHEST) if len(rates) == 1 else (patterns.asked * rates).sum(1)
    return jnp.where(table.real_respondent, patterns.spread(total), 0)


def _expected(table: Table, point: Point) -> Array:
    """The sum of degree × rate over the answers, by pattern and group; in a single row if patterns share rates."""
    patterns = table.patterns
    degrees, rates = patterns.collect(jnp.exp(point.log_degree)), point.rates(patterns.covariates)
    if len(rates) == 1:
        return jnp.dot(degrees, patterns.asked, precision=HIGHEST) * rates
    return degrees[:, None] * patterns.asked * rates


def _column_sums(values: Array) -> Array:
    """A product is several times faster on a CPU, but adds in one run, which loses digits on a long column."""
    if 1 < len(values) <= 2**15:
        return jnp.dot(jnp.ones(len(values), values.dtype), values, precision=HIGHEST)
    return values.sum(0)


def respondent_slope(table: Table, point: Point, terms: CellTerms) -> Array:
    """The derivative in each α."""
    slope = table.respondent_ties - jnp.exp(point.log_degree) * _exposure(table, point)
    for cells, part in zip(table.cells, terms, strict=True):
        slope += cells.sum_respondents(part.by_degree, len(slope))
    return slope


def group_slope(
    family: Family, table: Table, point: Point, terms: CellTerms
) -> tuple[Array, Array, Array, Array | None]:
    """The derivatives in each group's log rate, log dispersion and ψ, and in any latent effects."""
    expected = _expected(table, point)
    by_rate, by_pattern = table.group_ties - _column_sums(expected), -expected
    by_dispersion = table.group_ties * jax.jvp(family.per_tie, (point.dispersion,), (point.dispersion,))[1]
    for cells, part in zip(table.cells, terms, strict=True):
        summed = cells.sum_groups(_by_rate(part), len(by_rate))
        by_rate += summed
        by_dispersion += -summed if part.by_dispersion is None else cells.sum_groups(part.by_dispersion, len(summed))
        if point.group_effect.size or point.offset is not None:
            by_pattern += cells.sum_patterns(_by_rate(part), expected.shape)
    by_effect = table.covariate_ties
    if by_effect.size:
        by_effect += jnp.dot(by_pattern.T, table.patterns.covariates, precision=HIGHEST)
    return by_rate, by_dispersion, by_effect, None if table.ties is None else table.ties + by_pattern


# Gains subtract old from new before they sum: the difference of two float32 totals is noise.


def respondent_gain(table: Table, old: Point, new: Point, old_terms: CellTerms, new_terms: CellTerms) -> Array:
    """Each respondent's change in log-likelihood when only α moves."""
    gain = _linear_respondent_gain(table, old, new)
    for cells, before, after in zip(table.cells, old_terms, new_terms, strict=True):
        gain += cells.sum_respondents(after.value - before.value, len(gain))
    return gain


def _linear_respondent_gain(table: Table, old: Point, new: Point) -> Array:
    growth = jnp.exp(new.log_degree) - jnp.exp(old.log_degree)
    return table.respondent_ties * (new.log_degree - old.log_degree) - growth * _exposure(table, old)


def group_gain(
    family: Family, table: Table, old: Point, new: Point, old_terms: CellTerms, new_terms: CellTerms
) -> Array:
    """Each group's change in log-likelihood when only the groups move."""
    rate_step, effect_step = new.log_rate - old.log_rate, new.group_effect - old.group_effect
    step = rate_step[None, :]
    if effect_step.shape[1]:
        step += jnp.dot(table.patterns.covariates, effect_step.T, precision=HIGHEST)
    gain = table.group_ties * (rate_step + (family.per_tie(new.dispersion) - family.per_tie(old.dispersion)))
    gain += (table.covariate_ties * effect_step).sum(1) - _column_sums(_expected(table, old) * jnp.expm1(step))
    for cells, before, after in zip(table.cells, old_terms, new_terms, strict=True):
        gain += cells.sum_groups(after.value - before.value, len(gain))
    return gain


def total_gain(
    family: Family, table: Table, old: Point, new: Point, old_terms: CellTerms, new_terms: CellTerms
) -> Array:
    """The change in log-likelihood when everything moves."""
    halfway = old._replace(log_degree=new.log_degree)
    by_group = group_gain(family, table, halfway, new, old_terms, new_terms)
    return _linear_respondent_gain(table, old, new).sum() + by_group.sum()


def _total(family: Family, table: Table, point: Point, terms: CellTerms) -> Array:
    total = (table.respondent_ties * point.log_degree - jnp.exp(point.log_degree) * _exposure(table, point)).sum()
    total += (table.group_ties * (point.log_rate + family.per_tie(point.dispersion))).sum()
    total += (table.covariate_ties * point.group_effect).sum() + table.constant
    if table.ties is not None and point.offset is not None:
        total += (table.ties * point.offset).sum()
    return total + sum(part.value.sum() for part in terms)


def log_likelihood(family: Family, table: Table, point: Point) -> Array:
    """The log-likelihood of the whole table, constants included."""

    @jax.custom_jvp
    def total(table: Table, point: Point) -> Array:
        return _total(family, table, point, evaluate_cells(family, table, point))

    @total.defjvp
    def total_jvp(primals: tuple[Table, Point], tangents: tuple[Table, Point]) -> tuple[Array, Array]:
        table, point = primals
        terms = evaluate_cells(family, table, point)
        by_rate, by_dispersion, by_effect, by_offset = group_slope(family, table, point, terms)
        by_dispersion = by_dispersion / point.dispersion if family.has_dispersion else jnp.zeros_like(by_rate)
        slope = Point(respondent_slope(table, point, terms), by_rate, by_dispersion, by_effect, offset=by_offset)
        change = sum(jax.tree.leaves(jax.tree.map(lambda part, tangent: (part * tangent).sum(), slope, tangents[1])))
        return _total(family, table, point, terms), jnp.asarray(change)

    return total(table, point._replace(correlation=None))
