"""Predictive draws, intervals and p-values. All are pure, so they can be jitted, vmapped and given any statistic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model import density, variates
from jaxcount.model.density import DISPERSION, EFFECTS, RATE, Model, Parameters, Shrinkage
from jaxcount.model.families import Family
from jaxcount.model.likelihood import Point
from jaxcount.model.special import HIGHEST, settled


class Population(NamedTuple):
    """What new respondents' α's are drawn from."""

    mu_degree: Array
    degree_effect: Array
    sigma_degree: Array


def draw_table(key: Array, family: Family, point: Point, covariates: Array) -> Array:
    """A table of counts for the same respondents."""
    degree, rate = jnp.broadcast_arrays(jnp.exp(point.log_degree)[:, None], point.rates(covariates))
    return family.draw_table(key, degree, rate, point.dispersion, point.correlation)


def draw_respondents(key: Array, point: Point, population: Population, covariates: Array) -> Point:
    """The point with its respondents replaced by new ones, one for each row of covariates."""
    centre = population.mu_degree + jnp.dot(covariates, population.degree_effect, precision=HIGHEST)
    return point._replace(
        log_degree=centre + population.sigma_degree * jax.random.normal(key, centre.shape, centre.dtype)
    )


def replicate(
    key: Array, draw: Callable[[Array, Any], Any], draws: Any, statistic: Callable[[Any], Any] | None = None
) -> Any:
    """`statistic(draw(key, one of the draws))` for each of the draws. Only one replicate exists at a time."""

    def one(pair: tuple[Array, Any]) -> Any:
        data = draw(*pair)
        return data if statistic is None else statistic(data)

    leaves = jax.tree.leaves(draws)
    return jax.lax.map(one, (variates.split(key, len(leaves[0])), draws))


def p_value(replicated: Any, observed: Any) -> Any:
    """The upper-tail mid-p over the first axis, P(replicate > observed) + ½ P(equal): suspicious near 0 or 1.

    A replicate that is NaN is left out. With none left, or an observed NaN, the result is NaN.
    """
    above = (replicated > observed) + 0.5 * (replicated == observed)
    xp, comparable = above.__array_namespace__(), ((replicated > observed) | (replicated <= observed)).sum(0)
    return above.sum(0) / xp.where(comparable > 0, comparable, xp.nan)


def count_frequencies(counts: Array, size: int) -> Array:
    """The share of the draws that are 0, 1, ... size − 1."""
    return jnp.bincount(jnp.minimum(counts, size).astype(jnp.int32).ravel(), length=size + 1)[:size] / counts.size


def highest_density_interval(probability: Any, mass: float = 0.95) -> tuple[Any, Any]:
    """The ends of the smallest set of counts with this much probability, given P(0), P(1), ... on the last axis."""
    xp = probability.__array_namespace__()
    falling = xp.sort(probability, axis=-1)[..., ::-1]
    needed = (xp.cumsum(falling, axis=-1) < mass).sum(-1, keepdims=True).clip(max=falling.shape[-1] - 1)
    inside = probability >= xp.take_along_axis(falling, needed, axis=-1)
    return inside.argmax(-1), inside.shape[-1] - 1 - inside[..., ::-1].argmax(-1)


def draw_prior(key: Array, model: Model) -> Parameters:
    """One draw from the prior. μ_β is flat by default; it is then held at `mu_level_mean`."""
    priors, table, family = model.priors, model.table, model.family
    keys, dtype = iter(variates.split(key, 16)), table.covariates.dtype

    def normal(*shape: int) -> Array:
        return settled(jax.random.normal(next(keys), shape, dtype))

    def log_inverse_chi(df: Any, *shape: int) -> Array:
        return -0.5 * (variates.log_gamma(next(keys), jnp.full(shape, df / 2, dtype)) - jnp.log(df / 2))

    def log_half_cauchy(*shape: int) -> Array:
        return jnp.log(jnp.abs(jax.random.cauchy(next(keys), shape, dtype)))

    (n, count), (k, width) = table.covariates.shape, model.free.shape
    scales = jnp.log(jnp.abs(normal(2))) + log_inverse_chi(priors.sigma_df, 2)
    means = normal(3)
    shrinkage = None
    if model.shrinkage:
        shared = jnp.log(priors.shrinkage_scale) + log_half_cauchy(width - 2)
        shrinkage = Shrinkage(shared + log_half_cauchy(k, width - 2), shared)
    p = Parameters(
        log_degree=jnp.zeros(n, dtype),
        groups=jnp.zeros((k, width), dtype),
        degree_effect=jnp.zeros(count, dtype),
        mu_degree=(priors.mu_degree_mean + priors.mu_degree_sd * means[0]) * (not family.needs_rescaling),
        mu_level=priors.mu_level_mean + jnp.nan_to_num(priors.mu_level_sd, posinf=0) * means[1],
        mu_effect=priors.mu_effect_sd * means[2],
        log_sigma_degree=scales[0] + jnp.log(priors.sigma_degree_scale),
        log_sigma_level=scales[1] + jnp.log(priors.sigma_level_scale),
        log_sigma_effect=jnp.log(priors.sigma_effect_scale) + log_inverse_chi(priors.sigma_effect_df),
        shrinkage=shrinkage,
        latent=None
        if family.independent_cells
        else model.latent_family.draw_latent(next(keys), n, table.real_group, priors),
    )
    p = p._replace(degree_effect=p.mu_effect + jnp.exp(p.log_sigma_effect) * normal(count))
    spread = jnp.exp(p.log_sigma_degree) * family.degrees_vary
    groups = p.groups
    if family.has_dispersion:
        groups = groups.at[:, DISPERSION].set(
            density.coordinate_of(model, family.draw_dispersion(next(keys), k, priors))
        )
    shift = family.level_shift(density.dispersion_at(model, groups[:, DISPERSION])[0])
    groups = groups.at[:, RATE].set(p.mu_level + jnp.exp(p.log_sigma_level) * normal(k) - shift)
    groups = groups.at[:, EFFECTS].set(normal(k, width - 2) * jax.lax.rsqrt(density.effect_precision(model, shrinkage)))
    return p._replace(log_degree=density.expected_log_degree(model, p) + spread * normal(n), groups=groups)
