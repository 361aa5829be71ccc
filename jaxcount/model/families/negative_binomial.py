"""The overdispersed model of Zheng, Salganik and Gelman: variance ω times the mean λ."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcount.model import variates
from jaxcount.model.answers import Kind
from jaxcount.model.families.base import Family, Terms
from jaxcount.model.priors import Priors
from jaxcount.model.special import (
    log_factorial,
    log_relative_sum,
    log_rising,
    log_rising_with_slope,
    log_short_rising_with_slope,
    log_tail_factor,
)

# Under this share of the positive answers' probability, one minus the rest has too few digits left.
_FAR_TAIL = 0.03
_SEARCHED_CLUSTERS, _SEARCHED_DISPERSION = 80, 4.5  # beyond these P(0) underflows, or a search gets long


class NegativeBinomial(Family):
    """Dispersion t = log ω. Ties come in clusters at rate ν = degree × rate = λ t/(ω − 1), so that P(0) = exp(−ν).

    For a rare, very overdispersed group the data fix ν but leave a curved ridge in (λ, ω).
    """

    name = "negative_binomial"
    description = "the overdispersed negative binomial model of Zheng, Salganik and Gelman (2006)"
    prior_keys: ClassVar[tuple[str, ...]] = "inverse_overdispersion_a", "inverse_overdispersion_b"
    first_listed_count = 2.0
    last_small_count = 4

    def per_tie(self, dispersion: Array) -> Array:
        return jnp.log(-jnp.expm1(-dispersion) / dispersion)

    def level_shift(self, dispersion: Array) -> Array:
        return dispersion + self.per_tie(dispersion)

    def overdispersion(self, degree: np.ndarray, rate: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        return np.exp(dispersion)

    def guess_dispersion(self, degree: Array, mean: Array, overdispersion: Array) -> Array:
        return jnp.log(overdispersion)

    def log_prior(self, dispersion: Array, priors: Priors) -> Array:
        a, b = priors.inverse_overdispersion_a, priors.inverse_overdispersion_b
        return -a * dispersion + (b - 1) * jnp.log(-jnp.expm1(-dispersion))

    def draw_dispersion(self, key: Array, groups: int, priors: Priors) -> Array:
        return jax.nn.softplus(
            -variates.logit_beta(key, priors.inverse_overdispersion_a, priors.inverse_overdispersion_b, groups)
        )

    def terms(self, kind: Kind, low: Array, high: Array, degree: Array, rate: Array, dispersion: Array) -> Terms:
        if kind in ("closed", "open"):
            return super().terms(kind, low, high, degree, rate, dispersion)
        rising = log_short_rising_with_slope if kind == "small" else log_rising_with_slope
        value, slope = rising(low, dispersion / (degree * rate))
        return Terms(value, -slope)

    def remainder(self, kind: Kind, low: Array, high: Array, degree: Array, rate: Array, dispersion: Array) -> Array:
        clusters = degree * rate
        inverse_shape = dispersion / clusters
        if kind == "exact":
            return log_rising(low, inverse_shape)
        arrival, carry_on = clusters * jnp.exp(self.per_tie(dispersion)), -jnp.expm1(-dispersion)

        def ratio(count: Array) -> Array:
            return (arrival + count * carry_on) / (count + 1)

        at_low = low * jnp.log(arrival) + log_rising(low, inverse_shape) - log_factorial(low)
        if kind == "closed":
            return at_low + log_relative_sum(ratio, low, high, arrival)
        # Measured against P(Y ≥ 1) and not against 1, a long thin tail keeps its digits.
        positive = clusters + jnp.log(-jnp.expm1(-clusters))
        between = jnp.log(arrival) + log_relative_sum(ratio, jnp.ones_like(low), low - 1, arrival)
        tail = jnp.where(low > 1, -jnp.expm1(between - positive), 1)
        far = at_low + log_tail_factor(low, arrival, carry_on)
        return jnp.where(tail > _FAR_TAIL, positive + jnp.log(tail), far)

    def draw(self, key: Array, degree: Array, rate: Array, dispersion: Array) -> Array:
        mixing, counting = variates.split(key)
        log_gamma = variates.log_gamma(mixing, degree * rate / dispersion)
        return variates.poisson(counting, jnp.exp(log_gamma) * jnp.expm1(dispersion))

    def draw_table(self, key: Array, degree: Array, rate: Array, dispersion: Array, correlation: Array | None) -> Array:
        """Group by group, so that one with small answers is done after a few steps of a search."""

        def column(inputs: tuple[Array, Array, Array, Array]) -> Array:
            key, clusters, dispersion, uniform = inputs
            arrival, carry_on = clusters * jnp.exp(self.per_tie(dispersion)), -jnp.expm1(-dispersion)
            short = (clusters.max() < _SEARCHED_CLUSTERS) & (dispersion < _SEARCHED_DISPERSION)
            return jax.lax.cond(
                short,
                lambda: variates.search(uniform, jnp.exp(-clusters), arrival, carry_on),
                lambda: self.draw(key, clusters, jnp.ones_like(dispersion), dispersion),
            )

        clusters = (degree * rate).T
        keys = variates.split(key, len(clusters) + 1)
        uniform = variates.uniform(keys[-1], clusters.shape, clusters.dtype)
        return jax.lax.map(column, (keys[:-1], clusters, dispersion, uniform)).T
