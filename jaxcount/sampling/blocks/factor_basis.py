"""Moves of the factors that leave every cell's mean as it is, and so need no pass over the table.

Along these directions only the priors speak, and steps of scores alone or of loadings alone would crawl.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from jaxcount.model.arrays import Array, Scalar, matmul
from jaxcount.model.density import Model, log_prior_change, values_of
from jaxcount.model.terms.degrees import regression
from jaxcount.model.values import Parameters, Values
from jaxcount.model.variates import gamma_over_normal
from jaxcount.sampling.blocks.base import Block
from jaxcount.sampling.metropolis import Noise, NoiseShape, accepts, choose, covariance_root, unwhiten, whiten
from jaxcount.sampling.state import State

Square = Float[Array, "factors factors"]
_SCALE_STEPS = 3


def _rank(model: Model) -> int:
    return model.free("factor_scale").size


def _either(
    noise: Noise, model: Model, old: Parameters, new: Parameters, priors: list[str], rest: Scalar | float = 0.0
) -> Parameters:
    """`priors` and `rest` are the parts of the ratio that the proposal does not cancel."""
    declared = [model.spec.parameter(name) for name in priors]
    log_ratio = log_prior_change(model, declared, values_of(model, old), values_of(model, new)) + rest
    return choose(accepts(log_ratio, noise), new, old)


def _with_loadings(model: Model, old: Parameters, change: Callable[[Array], Array]) -> Parameters:
    """Each group's are changed, and so is their mean. The rates make up for the term's −‖v‖²/2."""
    changed = change(jnp.vstack([old.mean_loading, old.loading]))
    loading = jnp.where(model.table.real_group[:, None], changed[1:], 0)
    growth = ((loading - old.loading) * (loading + old.loading)).sum(1)
    return old.replace(mean_loading=changed[0], loading=loading, log_rate=old.log_rate + growth / 2)


def _shift(noise: Noise, model: Model, old: Parameters) -> Parameters:
    """Every score rises alike, and the rates fall. It is drawn from the scores' prior."""
    real = model.table.real_respondent
    shift = (noise.normal * jnp.sqrt(real.sum()) - matmul(real.astype(model.dtype), old.score)) / real.sum()
    new = old.replace(score=old.score + real[:, None] * shift, log_rate=old.log_rate - matmul(old.loading, shift))
    return _either(noise, model, old, new, ["log_rate"])


def _share_with_degree(noise: Noise, model: Model, old: Parameters, products: Square) -> Parameters:
    """Every group's loadings rise alike, and the α's give way. It is drawn from the priors of both."""
    of_degree, of_mean = jnp.exp(-2 * old.log_sigma_degree), jnp.exp(-2 * old.log_factor_scale)
    root = covariance_root(of_degree * products + jnp.diag(of_mean), model.free("factor_scale"))
    pull = of_degree * matmul(old.log_degree - regression(model, old), old.score) - of_mean * old.mean_loading
    common = unwhiten(root, whiten(root, pull) + noise.normal)
    new = _with_loadings(model, old, lambda rows: rows + common)
    new = new.replace(log_degree=old.log_degree - matmul(old.score, common))
    return _either(noise, model, old, new, ["log_rate"])


def _stretch(noise: Noise, model: Model, old: Parameters, products: Square) -> Parameters:
    """The scores' products get a new Cholesky factor, drawn from their prior by Bartlett's method."""
    table, rank = model.table, _rank(model)
    d = (table.real_respondent.sum() - np.arange(rank)).astype(model.dtype) / 2 - 1 / 3
    before = jnp.linalg.cholesky(products)
    was, excess = jnp.cbrt(jnp.diag(before) ** 2 / (2 * d)) - 1, jnp.diag(noise.normal) * jax.lax.rsqrt(9 * d)
    after = jnp.tril(noise.normal, -1) + jnp.diag(jnp.sqrt(2 * d * (1 + excess) ** 3))
    change = solve_triangular(before.T, after.T)
    new = _with_loadings(model, old, lambda rows: solve_triangular(change, rows.T).T)
    new = new.replace(score=matmul(old.score, change))
    log_jacobian = -(table.real_group.sum() + 1) * jnp.log(jnp.diag(change))
    rest = gamma_over_normal(d, excess) - gamma_over_normal(d, was) + log_jacobian
    return _either(noise, model, old, new, ["log_rate", "mean_loading", "loading"], rest.sum())


@dataclass(frozen=True)
class FactorBasis(Block[None, None, None]):
    """These moves are short, so a momentum still points the same way after them."""

    name = "factor_basis"

    def noise_shape(self, model: Model) -> NoiseShape:
        return NoiseShape((_rank(model) + 2, _rank(model)), (3,))

    def step(self, noise: Noise, state: State, model: Model, tuning: None) -> tuple[State, None]:
        if model.spec.levels.anchored:  # a known share cannot give way
            return state, None
        shifting, sharing, stretching = map(Noise, (*noise.normal[:2], noise.normal[2:]), noise.log_uniform)
        new = _shift(shifting, model, state.parameters)
        products = matmul(new.score.T, new.score)
        if model.spec.degrees.vary:
            new = _share_with_degree(sharing, model, new, products)
        return State(_stretch(stretching, model, new, products), state.cells), None


@dataclass(frozen=True)
class FactorTurn(Block[None, None, None]):
    """A random rotation, which is shorter between factors of unlike scale."""

    name = "factor_turn"

    def noise_shape(self, model: Model) -> NoiseShape:
        return NoiseShape((_rank(model), _rank(model)), ())

    def step(self, noise: Noise, state: State, model: Model, tuning: None) -> tuple[State, None]:
        old, rank, groups = state.parameters, _rank(model), model.table.real_group.sum()
        stiffness = 4 * groups * jnp.sinh(old.log_factor_scale[:, None] - old.log_factor_scale) ** 2 + groups / 4
        half = jnp.tril(noise.normal, -1) * 1.2 * jax.lax.rsqrt(stiffness * max(rank * (rank - 1) / 2, 1))
        identity = jnp.eye(rank, dtype=model.dtype)
        turn = jnp.linalg.solve(identity - half + half.T, identity + half - half.T)  # Cayley's
        new = old | {name: matmul(old[name], turn) for name in ("mean_loading", "loading", "score")}
        return State(_either(noise, model, old, new, ["mean_loading", "loading"]), state.cells), None


@dataclass(frozen=True)
class FactorScales(Block[None, None, None]):
    """Given each factor's loadings: an exact draw of their mean, and random walks on their scale."""

    name = "factor_scales"

    def moves(self, model: Model) -> set[str]:
        return {"factor_scale", "mean_loading"}

    def noise_shape(self, model: Model) -> NoiseShape:
        return NoiseShape((1 + _SCALE_STEPS, _rank(model)), (_SCALE_STEPS, _rank(model)))

    def step(self, noise: Noise, state: State, model: Model, tuning: None) -> tuple[State, None]:
        scale, mean, loading = map(model.spec.parameter, ("factor_scale", "mean_loading", "loading"))
        old, count = state.parameters, model.table.real_group.sum() + 1.0  # the prior of the mean is as one more group
        total = jnp.where(model.table.real_group[:, None], old.loading, 0).sum(0)
        new = old.replace(mean_loading=(total + noise.normal[0] * jnp.exp(old.log_factor_scale) * count**0.5) / count)
        width = 2.4 * jax.lax.rsqrt(2 * count)

        def log_density(log_scale: Array) -> Array:
            values = Values(new, log_factor_scale=log_scale)
            of_loadings = loading.log_prior(model, values).sum(0)
            return scale.log_prior(model, values) + mean.log_prior(model, values) + of_loadings

        def walk(before: Array, own: Noise) -> tuple[Array, None]:
            tried = before + width * own.normal
            return jnp.where(accepts(log_density(tried) - log_density(before), own), tried, before), None

        after, _ = jax.lax.scan(walk, old.log_factor_scale, noise._replace(normal=noise.normal[1:]))
        return State(new.replace(log_factor_scale=after), state.cells), None
