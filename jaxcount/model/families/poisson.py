"""The two null models: no overdispersion, and no variation in degree either."""

import math

import jax.numpy as jnp
from jax import Array

from jaxcount.model import variates
from jaxcount.model.families.negative_binomial import NegativeBinomial


class Poisson(NegativeBinomial):
    """The negative binomial with its dispersion held at zero."""

    name = "poisson"
    description = "a Poisson model with lognormal degrees"
    prior_keys = ()
    has_dispersion = False
    first_listed_count = math.inf

    def per_tie(self, dispersion: Array) -> Array:
        return jnp.zeros_like(dispersion)

    def draw(self, key: Array, degree: Array, rate: Array, dispersion: Array) -> Array:
        return variates.poisson(key, degree * rate)


class ErdosRenyi(Poisson):
    """Everyone with the same covariates has the same degree."""

    name = "erdos_renyi"
    description = "a Poisson model with no individual variation in degree"
    degrees_vary = False
