"""The Poisson-lognormal model with cell effects that are correlated between groups."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcount.model import variates
from jaxcount.model.families.lognormal import Lognormal
from jaxcount.model.families.poisson import Poisson
from jaxcount.model.priors import Priors
from jaxcount.model.special import HIGHEST


class Latent(NamedTuple):
    normal: Array  # respondents × groups, independent under the prior
    factor: Array  # Bartlett's factor of a Wishart matrix, with the logarithm on its diagonal


def _root(factor: Array) -> Array:
    """The Cholesky factor of the correlation matrix."""
    rows = jnp.tril(factor, -1) + jnp.diag(jnp.exp(jnp.diag(factor)))
    return rows * jax.lax.rsqrt((rows * rows).sum(1, keepdims=True))


def _freedom(real_group: Array, priors: Priors) -> Array:
    """Of each diagonal entry's χ² law. These make the correlation matrix LKJ."""
    return 2 * priors.correlation_concentration + jnp.maximum(real_group.sum() - 1 - jnp.arange(len(real_group)), 0)


class Correlated(Lognormal):
    """One cell on its own is lognormal. The table has latent effects, given which it is Poisson."""

    name = "correlated"
    description = "a Poisson-lognormal model with correlated groups (Laga, Bao and Niu 2023)"
    prior_keys = "cell_sd_scale", "correlation_concentration"
    given_latent = Poisson()

    def first_latent(self, respondents: int, real_group: Array, priors: Priors) -> Latent:
        factor = jnp.diag(0.5 * jnp.log(_freedom(real_group, priors)))
        return Latent(jnp.zeros((respondents, len(factor)), factor.dtype), factor)

    def draw_latent(self, key: Array, respondents: int, real_group: Array, priors: Priors) -> Latent:
        first, second = variates.split(key)
        diagonal = 0.5 * (variates.log_gamma(first, _freedom(real_group, priors) / 2) + np.log(2).item())
        normal = jax.random.normal(second, (respondents + len(diagonal), len(diagonal)), diagonal.dtype)
        return Latent(
            normal[:respondents], jnp.where(jnp.eye(len(diagonal), dtype=bool), diagonal, normal[respondents:])
        )

    def log_prior_latent(self, latent: Latent, real_group: Array, priors: Priors) -> Array:
        diagonal = jnp.diag(latent.factor)
        total = (_freedom(real_group, priors) * diagonal - 0.5 * jnp.exp(2 * diagonal) + 0.5 * diagonal**2).sum()
        return total - 0.5 * ((latent.factor**2).sum() + (latent.normal**2).sum())

    def correlation(self, latent: Latent) -> Array:
        root = _root(latent.factor)
        return jnp.dot(root, root.T, precision=HIGHEST)

    def offset(self, latent: Latent, dispersion: Array) -> tuple[Array, Array]:
        """The cell effects, as each group's mean and the rest. Kept apart, their slopes need no sum over the table."""
        mean = self.cell_effect(jnp.zeros_like(dispersion), dispersion)
        mixing = _root(latent.factor).T * jnp.sqrt(dispersion)
        return mean, jnp.dot(latent.normal, mixing, precision=HIGHEST)

    def level_direction(self, latent: Latent, dispersion: Array, real_group: Array) -> Array:
        """The change in a row of `normal` that raises all its cell effects by 1."""
        ones = jnp.where(real_group, jax.lax.rsqrt(dispersion), 0)
        return jnp.where(real_group, jax.scipy.linalg.solve_triangular(_root(latent.factor), ones, lower=True), 0)

    def draw_table(self, key: Array, degree: Array, rate: Array, dispersion: Array, correlation: Array | None) -> Array:
        mixing, counting = variates.split(key)
        normal = jax.random.normal(mixing, degree.shape, degree.dtype)
        if correlation is not None:
            root = jnp.linalg.cholesky(correlation + 1e-5 * jnp.eye(len(correlation), dtype=correlation.dtype))
            normal = jnp.dot(normal, root.T, precision=HIGHEST)
        return variates.poisson(counting, degree * rate * jnp.exp(self.cell_effect(normal, dispersion)))

    def given_others(
        self, latent: Any, degree: np.ndarray, rate: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Each cell's inputs as a lognormal one, given the effects of the others in its row. On the host."""
        n, k = len(degree), dispersion.shape[1]
        factor = latent.factor[:k, :k].astype(float)
        rows = np.tril(factor, -1) + np.diag(np.exp(np.diag(factor)))
        root = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        values, precision = latent.normal[:n, :k] @ root.T, np.linalg.inv(root @ root.T)
        left = dispersion / np.diag(precision)
        effect = np.sqrt(dispersion) * (values - values @ precision / np.diag(precision))
        return degree, rate * np.exp(effect + (self.level_shift(1.0) - 0.5) * (dispersion - left)), left  # type: ignore[arg-type]
