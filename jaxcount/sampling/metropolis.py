"""The pieces that every Metropolis block shares."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxcount.model.special import settled
from jaxcount.model.variates import uniform

# A steep slope far in a tail would otherwise throw every proposal too far, and the block would stick.
_STEEPEST = 2.5


class Noise(NamedTuple):
    """The randomness of one block: for its proposal, and for its accept step."""

    normal: Array
    log_uniform: Array


NoiseShapes = dict[str, tuple[tuple[int, ...], tuple[int, ...]]]


def draw_noise(key: Array, shapes: NoiseShapes, dtype: Any) -> dict[str, Noise]:
    """Noise for all the blocks from one call of the generator, which is costly to call and to compile."""
    sizes = [[math.prod(pair[which]) for pair in shapes.values()] for which in (0, 1)]
    # Symmetric about zero, and never at either end.
    centred = 2 * uniform(key, (sum(map(sum, sizes)),), dtype) - 1 + jnp.finfo(dtype).eps
    normals = jax.lax.split(math.sqrt(2) * jax.lax.erf_inv(centred[: sum(sizes[0])]), sizes[0])
    uniforms = jax.lax.split(jnp.log(0.5 + 0.5 * centred[sum(sizes[0]) :]), sizes[1])
    return {
        name: Noise(normal.reshape(pair[0]), log_uniform.reshape(pair[1]))
        for (name, pair), normal, log_uniform in zip(shapes.items(), normals, uniforms, strict=True)
    }


class Proposal(NamedTuple):
    """A Langevin step in whitened coordinates: pull × slope + spread × noise.

    pull = 1 − ρ and spread = √(1 − ρ²) is the Crank-Nicolson form, which a normal target always accepts.
    pull = 0 is a random walk.
    """

    pull: Array
    spread: Array

    def step(self, slope: Array, normal: Array) -> Array:
        return self.pull * jnp.clip(slope, -_STEEPEST, _STEEPEST) + self.spread * normal

    def log_reversal(self, step: Array, normal: Array, new_slope: Array) -> Array:
        """Per coordinate, the log density of the way back over that of the way there."""
        back = (step + self.pull * jnp.clip(new_slope, -_STEEPEST, _STEEPEST)) / self.spread
        return 0.5 * (normal * normal - back * back)


def accepts(log_ratio: Array, noise: Noise) -> Array:
    """NaN rejects, and so does an infinite gain, which only overflow gives."""
    return settled((noise.log_uniform < log_ratio) & (log_ratio < jnp.inf))


def choose(accepted: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda after, before: jnp.where(accepted, after, before), new, old)


def covariance_root(precision: Array, free: Array) -> Array:
    """R with R Rᵀ the inverse of the precision among the free coordinates, and zero elsewhere."""
    both = free[..., :, None] & free[..., None, :]
    identity = jnp.broadcast_to(jnp.eye(free.shape[-1], dtype=precision.dtype), precision.shape)
    lower = jnp.linalg.cholesky(jnp.where(both, precision, identity))
    return jnp.where(both, solve_triangular(lower, identity, lower=True).mT, 0)


def unwhiten(root: Array, step: Array) -> Array:
    return (root * step[..., None, :]).sum(-1)


def whiten(root: Array, slope: Array) -> Array:
    return (root * slope[..., :, None]).sum(-2)
