"""Special functions that stay accurate in float32, where differences of log-gamma functions do not."""

import math
from collections.abc import Callable
from functools import cache, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model.arrays import Array, ByCell

# Terms of a range summed between two rescalings. More could overflow float32.
_TERMS_PER_RESCALE = 4


def materialised(values: Array) -> jax.Array:
    """Work these out once. XLA would copy their arithmetic into every use, even into a lookup made for each cell."""
    if np.shape(values)[-1:] == (1,):  # a loop over a single column does not vectorise
        return materialised(jnp.squeeze(values, -1))[..., None]
    return jax.lax.optimization_barrier(values)


def sum_nodes(values: Float[Array, "nodes *cells"]) -> Float[Array, "*cells"]:
    """The sum over a short first axis, written out. On a CPU, XLA vectorises this but not its own reduction."""
    return materialised(reduce(jnp.add, jnp.unstack(values)))


@cache
def _stirling_polynomial(degree: int) -> tuple[float, ...]:
    """Coefficients, highest first, of z × (log Γ(z) less Stirling's formula) in 1/z, fitted for z ≥ 1.

    Stirling's own series diverges near 1, and starting from 2 would cost every cell one more logarithm.
    """

    def exact(inverse: np.ndarray) -> np.ndarray:
        z = 1 / inverse
        steps = sum((z + j + 0.5) * np.log1p(1 / (z + j)) - 1 for j in range(40))
        series = [np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], x**-2) / x for x in (z, z + 40)]
        return z * np.where(z > 15, series[0], series[1] + steps)

    fitted = np.polynomial.Chebyshev.interpolate(exact, degree, domain=[0, 1])
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def _stirling(inverse: ByCell) -> tuple[ByCell, ByCell]:
    """log Γ(z) less Stirling's formula, from 1/z; and its derivative in 1/z."""
    coefficients = _stirling_polynomial(5 if inverse.dtype == jnp.float32 else 14)
    error = derivative = jnp.zeros_like(inverse)
    for power, coefficient in zip(range(len(coefficients), 0, -1), coefficients, strict=True):
        error, derivative = (error + coefficient) * inverse, derivative * inverse + power * coefficient
    return error, derivative


@jax.custom_jvp
def stirling_error(inverse: ByCell) -> ByCell:
    return _stirling(inverse)[0]


stirling_error.defjvps(lambda tangent, _, inverse: tangent * _stirling(inverse)[1])


def _log_ratio(growth: ByCell) -> ByCell:
    """log(g)/(g − 1) for g ≥ 1. Dividing by the rounded g's own excess over 1 cancels the rounding."""
    growth = jnp.maximum(growth, 1 + jnp.finfo(growth.dtype).eps)
    return jnp.log(growth) / (growth - 1)


@jax.custom_jvp
def log1p(x: ByCell) -> ByCell:
    """For x ≥ 0, at a third of the cost of the library's."""
    return x * _log_ratio(1 + x)


log1p.defjvps(lambda tangent, _, x: tangent * (1 / (1 + x)))


def log_factorial(count: ByCell) -> ByCell:
    """log count!, several times cheaper than the library's log-gamma."""
    above = count + 1
    series = (above - 0.5) * jnp.log(above) - above + 0.5 * math.log(2 * math.pi) + stirling_error(1 / above)
    return jnp.where(count > 1, series, 0)


def log_rising_and_derivative(count: ByCell, inverse_shape: ByCell) -> tuple[ByCell, ByCell]:
    """Σ log(1 + j/ξ) over j < count, and its derivative in log(1/ξ).

    This is log Γ(ξ + count) − log Γ(ξ) − count log ξ, written in 1/ξ so that the Poisson limit is an ordinary point.
    """
    w, steps = inverse_shape, jnp.maximum(count - 1, 0)
    first, last = 1 + w, 1 + (steps + 1) * w
    over_first, over_last = 1 / first, 1 / last
    span = steps * over_first * _log_ratio(last * over_first)  # ξ log((ξ + count)/(ξ + 1))
    near, far = _stirling(w * over_first), _stirling(w * over_last)
    value = (last - 0.5 * w) * span + steps * (jnp.log(first) - 1) + (far[0] - near[0])
    digammas = (0.5 + far[1] * w * over_last) * over_last - (0.5 + near[1] * w * over_first) * over_first
    return value, steps - span + digammas


def log_short_rising_and_derivative(count: ByCell, inverse_shape: ByCell) -> tuple[ByCell, ByCell]:
    """The same for counts from 2 to 4, whose product is a cubic."""
    w = inverse_shape
    square, cube = jnp.where(count > 3, 11, 2 * (count - 2)) * w * w, jnp.where(count > 3, 6, 0) * w * w * w
    linear = 0.5 * count * (count - 1) * w
    product = 1 + (linear + square + cube)
    return jnp.log(product), (linear + 2 * square + 3 * cube) / product


@jax.custom_jvp
def log_rising(count: ByCell, inverse_shape: ByCell) -> ByCell:
    return log_rising_and_derivative(count, inverse_shape)[0]


@log_rising.defjvp
def _log_rising_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    value, derivative = log_rising_and_derivative(*primals)
    return value, jnp.where(primals[1] > 0, derivative / primals[1], 0) * tangents[1]


def log_relative_sum(ratio: Callable[[ByCell], ByCell], start: ByCell, stop: ByCell, like: ByCell) -> ByCell:
    """log Σ P(y)/P(start) over start ≤ y ≤ stop, where ratio(y) = P(y + 1)/P(y)."""

    def add_terms(block: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        log_total, term = carry
        total = jnp.ones_like(term)
        for offset in range(_TERMS_PER_RESCALE):
            count = start + (block * _TERMS_PER_RESCALE + offset)
            term = jnp.where(count < stop, term * ratio(count), 0)
            total += term
        return log_total + jnp.log(total), term / total

    blocks = jnp.ceil(jnp.max(stop - start) / _TERMS_PER_RESCALE).astype(jnp.int32)
    return jax.lax.fori_loop(0, blocks, add_terms, (jnp.zeros_like(like), jnp.ones_like(like)))[0]


def log_tail_factor(count: ByCell, arrival: ByCell, growth: ByCell) -> ByCell:
    """log P(Y ≥ count)/P(count) for a law with P(y + 1)/P(y) = (arrival + y growth)/(y + 1).

    The continued fraction of the incomplete beta function, cut at a depth that serves tails under about 5%.
    """
    depth = 12 if arrival.dtype == jnp.float32 else 40

    def fold(step: Array, rest: Array) -> Array:
        m = jnp.asarray(depth - 1 - step, rest.dtype)
        even = (m + 1) * (arrival - (m + 1) * growth) / ((count + 2 * m + 1) * (count + 2 * m + 2))
        odd = (count + m) * (arrival + (count + m) * growth) / ((count + 2 * m) * (count + 2 * m + 1))
        return 1 - odd * rest / (rest + even)

    return -jnp.log(jax.lax.fori_loop(0, depth, fold, jnp.ones_like(arrival)))
