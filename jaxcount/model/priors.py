"""The settings of the priors, and the densities that they are built from."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class Priors(NamedTuple):
    """Numbers, not code: changing one compiles nothing. docs/model.md says what each means."""

    mu_level_mean: float = 0.0
    mu_level_sd: float = math.inf
    sigma_degree_scale: float = 2.5
    sigma_level_scale: float = 2.5
    sigma_df: float = 3.0
    inverse_overdispersion_a: float = 1.0
    inverse_overdispersion_b: float = 1.0
    mu_effect_sd: float = 2.0
    sigma_effect_df: float = 2.0
    sigma_effect_scale: float = 0.25
    group_effect_sd: float = 2.0
    shrinkage_scale: float = 0.1
    cell_sd_scale: float = 2.5
    correlation_concentration: float = 2.0
    barrier_a: float = 1.0
    barrier_b: float = 1.0
    mu_degree_mean: float = 5.5
    mu_degree_sd: float = 2.0


def log_normal(value: Array, mean: ArrayLike, log_sd: Array) -> Array:
    return -0.5 * jnp.square((value - mean) * jnp.exp(-log_sd)) - log_sd


def log_half_t(log_value: Array, df: ArrayLike, scale: ArrayLike) -> Array:
    """The density of the logarithm of a half-t variable."""
    return log_value - 0.5 * (1 + df) * jnp.logaddexp(0, 2 * (log_value - jnp.log(scale)) - jnp.log(df))


def log_scaled_inverse_chi(log_value: Array, df: ArrayLike, scale: ArrayLike) -> Array:
    """The density of log σ when σ² is scaled inverse χ²."""
    return -log_value * df - 0.5 * df * jnp.square(scale * jnp.exp(-log_value))
