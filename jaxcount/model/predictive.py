"""Predictive draws, intervals and p-values. All are pure, so they can be jitted, vmapped and given any statistic."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, Shaped

from jaxcount.model import variates
from jaxcount.model.arrays import Array, Covariates, Key
from jaxcount.model.density import Model, values_of
from jaxcount.model.families import Family
from jaxcount.model.families.cells import Cell
from jaxcount.model.predictor import Point, Predictor, expected_log_degree
from jaxcount.model.values import Draws, Parameters, Values

Draw = TypeVar("Draw")
Data = TypeVar("Data")
Statistic = TypeVar("Statistic")


def cells_at(family: Family, predictor: Predictor, values: Values | Draws, covariates: Covariates) -> Cell:
    """Respondents × groups, before broadcasting, for one state in JAX or NumPy arrays."""
    log_rate = predictor.log_rate(values, covariates)
    xp = log_rate.__array_namespace__()
    return Cell(xp.exp(values.log_degree)[:, None], xp.exp(log_rate), family.own_values(values))


def draw_table(key: Key, family: Family, point: Point, covariates: Covariates) -> Float[Array, "respondents groups"]:
    """A table of counts for the same respondents."""
    cell = cells_at(family, point.predictor, point.values.map(jnp.asarray), covariates)
    degree, rate = jnp.broadcast_arrays(cell.degree, cell.rate)
    return family.draw_table(key, cell.replace(degree=degree, rate=rate), point.values)


def draw_respondents(key: Key, point: Point, covariates: Covariates) -> Point:
    """The point with its respondents replaced by new ones, one for each row of covariates."""
    centre = expected_log_degree(point.values, covariates)
    log_degree = centre + point.values.sigma_degree * jax.random.normal(key, centre.shape, centre.dtype)
    values = point.values.replace(log_degree=log_degree)
    for place, term in enumerate(point.predictor.terms):
        if term.by_respondent:
            values = term.with_new_respondents(jax.random.fold_in(key, place), values)
    return Point(values, point.predictor)


def replicate(
    key: Key, draw: Callable[[Key, Draw], Data], draws: Draw, statistic: Callable[[Data], Statistic] | None = None
) -> Data | Statistic:
    """`statistic(draw(key, one of the draws))` for each of the draws. Only one replicate exists at a time."""

    def one(pair: tuple[Key, Draw]) -> Data | Statistic:
        data = draw(*pair)
        return data if statistic is None else statistic(data)

    leaves = jax.tree.leaves(draws)
    return jax.lax.map(one, (variates.split(key, len(leaves[0])), draws))


def p_value(replicated: Array, observed: Array | float) -> Array:
    """The upper-tail mid-p over the first axis, P(replicate > observed) + ½ P(equal): suspicious near 0 or 1.

    A replicate that is NaN is left out. With none left, or an observed NaN, the result is NaN.
    """
    above = (replicated > observed) + 0.5 * (replicated == observed)
    xp = above.__array_namespace__()
    comparable = ((replicated > observed) | (replicated <= observed)).sum(0)
    return above.sum(0) / xp.where(comparable > 0, comparable, xp.nan)


def count_frequencies(counts: Shaped[Array, "..."], size: int) -> Float[Array, "size"]:
    """The share of the draws that are 0, 1, ... size − 1."""
    return jnp.bincount(jnp.minimum(counts, size).astype(jnp.int32).ravel(), length=size + 1)[:size] / counts.size


def highest_density_interval(
    probability: Float[Array, "*laws counts"], mass: float = 0.95
) -> tuple[Int[Array, "*laws"], Int[Array, "*laws"]]:
    """The ends of the smallest set of counts with this much probability, given P(0), P(1), ... on the last axis."""
    xp = probability.__array_namespace__()
    falling = xp.sort(probability, axis=-1)[..., ::-1]
    needed = (xp.cumsum(falling, axis=-1) < mass).sum(-1, keepdims=True).clip(max=falling.shape[-1] - 1)
    inside = probability >= xp.take_along_axis(falling, needed, axis=-1)
    return inside.argmax(-1), inside.shape[-1] - 1 - inside[..., ::-1].argmax(-1)


def draw_prior(key: Key, model: Model) -> Parameters:
    """One draw from the prior. μ_β is flat by default; it is then held at `mu_level_mean`."""
    declared, parameters = model.spec.parameters, model.zeros()
    for parameter, own_key in zip(declared, variates.split(key, len(declared)), strict=True):
        drawn = parameter.prior.draw(own_key, model.shape(parameter.axes), model, values_of(model, parameters))
        parameters |= {parameter.coordinate: drawn.astype(model.dtype)}
    return parameters
