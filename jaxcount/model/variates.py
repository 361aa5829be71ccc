"""Random variates for whole tables at once.

`jax.random.gamma` loops over elements and underflows at small shapes; `jax.random.poisson` has the wrong variance
at large rates and spends most of its time on them when nearly all are small.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcount.model.arrays import Array, ByCell, Key
from jaxcount.model.special import materialised, stirling_error

_SEARCHED_RATE, _STEPS_AT_ONCE = 10.0, 8


def make_key(seed: int | Array, sharded: bool = False) -> Key:
    """A Philox key, four times as fast on a CPU as JAX's default. JAX 0.10 can shard only the default."""
    return jax.random.key(seed, impl="threefry2x32" if sharded else "philox4x32")


def split(key: Key, count: int = 2) -> Key:
    """JAX's own, worked out once. Copies of the generator in every use would be most of what gets compiled."""
    return materialised(jax.random.split(key, count))


def uniform(key: Key, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
    return materialised(jax.random.uniform(key, shape, dtype))


def gamma_over_normal(d: ByCell, excess: ByCell) -> ByCell:
    """The log ratio of two densities: that in which d (1 + excess)³ is Gamma(d + 1/3), and N(0, 1/(9d))."""
    return d * (3 * jnp.log1p(excess) - excess * (3 + excess * (excess - 1.5)))


def log_gamma(key: Key, shape: ByCell) -> ByCell:
    """Logarithms of Gamma(shape, 1) draws, by Marsaglia and Tsang's method."""
    boost, key = split(key)
    d = shape + 2 / 3
    c = jax.lax.rsqrt(9 * d)

    def attempt(carry: tuple[Key, jax.Array, jax.Array]) -> tuple[Key, jax.Array, jax.Array]:
        key, value, done = carry
        key, normal, deciding = split(key, 3)
        x = materialised(jax.random.normal(normal, shape.shape, shape.dtype))
        e = c * x
        log_cube = 3 * jnp.log1p(e)
        bound = x * x / 2 + d * (log_cube - e * (3 + e * (3 + e)))
        good = jnp.log(uniform(deciding, shape.shape, shape.dtype)) < bound
        return key, jnp.where(good & ~done, log_cube, value), done | good

    start = (key, jnp.zeros_like(shape), ~jnp.isfinite(shape))
    log_cube = jax.lax.while_loop(lambda carry: ~carry[2].all(), attempt, start)[1]
    return jnp.log(d) + log_cube - jax.random.exponential(boost, shape.shape, shape.dtype) / shape


def logit_beta(key: Key, a: Array | float, b: Array | float, *shape: int) -> Array:
    """Log odds of Beta(a, b) draws."""
    first, second = log_gamma(key, jnp.stack(jnp.broadcast_arrays(a, b, jnp.zeros(shape, jnp.result_type(a)))[:2]))
    return first - second


def search(quantile: ByCell, at_zero: ByCell, arrival: ByCell, growth: ByCell | float) -> ByCell:
    """Invert the distribution function of a law with P(y + 1)/P(y) = (arrival + y growth)/(y + 1)."""

    def unfinished(carry: tuple) -> Array:
        step, _, term, left = carry
        # Rounding can leave a little over once the terms have died away.
        return ((left > 0) & ((term > 1e-10) | (arrival + step * growth > step + 1))).any()

    def advance(carry: tuple) -> tuple:
        step, count, term, left = carry
        for offset in range(_STEPS_AT_ONCE):
            count += left > 0
            term *= (arrival + (step + offset) * growth) * (1 / (step + (offset + 1)))
            left -= term
        return step + _STEPS_AT_ONCE, count, term, left

    left = quantile * (1 - 8 * jnp.finfo(quantile.dtype).eps) - at_zero
    return jax.lax.while_loop(unfinished, advance, (jnp.zeros((), left.dtype), jnp.zeros_like(left), at_zero, left))[1]


def poisson(key: Key, rate: ByCell) -> ByCell:
    """Poisson draws, as floats: by searching the distribution function, or by Hörmann's rejection for large rates."""
    searching, key = split(key)
    small = jnp.where(rate < _SEARCHED_RATE, rate, 0)
    count = search(uniform(searching, rate.shape, rate.dtype), jnp.exp(-small), small, 0.0)

    b = 0.931 + 2.53 * jnp.sqrt(rate)
    a = -0.059 + 0.02483 * b

    def attempt(carry: tuple[Key, jax.Array, jax.Array]) -> tuple[Key, jax.Array, jax.Array]:
        key, count, done = carry
        key, drawing = split(key)
        u, v = uniform(drawing, (2, *rate.shape), rate.dtype)
        edge = 0.5 - jnp.abs(u - 0.5)
        tried = jnp.floor((2 * a / edge + b) * (u - 0.5) + rate + 0.43)
        above = tried + 1
        log_mass = above - rate - tried * jnp.log1p((above - rate) / rate) - 0.5 * jnp.log(2 * jnp.pi * above)
        envelope = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
        good = (tried >= 0) & (edge > 0) & (jnp.log(envelope) <= log_mass - stirling_error(1 / above))
        good |= (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return key, jnp.where(good & ~done, tried, count), done | good

    finite = jnp.isfinite(rate)
    start = (key, jnp.where(finite, count, rate), ~finite | (rate < _SEARCHED_RATE))
    return jax.lax.while_loop(lambda carry: ~carry[2].all(), attempt, start)[1]
