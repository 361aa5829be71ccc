"""The block for a family with latent cell effects.

Given such effects the other parameters can hardly move, and the other way round. So they all move together, along a
Hamiltonian trajectory.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxcount.model import density
from jaxcount.model.density import Model, Parameters
from jaxcount.sampling.metropolis import Noise, accepts, choose

_LENGTH, _MOST_STEPS, _ACCEPTANCE = 6.0, 300, 0.8
# The few group parameters are several times freer than their curvature says, since the cell effects give way.
_GROUP_FREEDOM = 2.2


class Position(NamedTuple):
    log_degree: Any
    groups: Any
    log_sigma_degree: Any
    latent: Any


class Leapfrog(NamedTuple):
    curvature: Position  # the mean squared slope of each coordinate
    step: Any


class LeapfrogFeedback(NamedTuple):
    squared_slope: Position
    accepted: Any


def position_of(p: Parameters) -> Position:
    return Position(*(getattr(p, name) for name in Position._fields))


def coordinates(model: Model) -> int:
    n, k = len(model.table.real_respondent), len(model.free)
    return n + model.free.size + 1 + n * k + k * k


def _scales(model: Model, tuning: Leapfrog) -> Position:
    scale = jax.tree.map(jax.lax.rsqrt, tuning.curvature)
    real = model.table.real_group
    cells, factor = scale.latent
    latent = type(scale.latent)(
        cells * real * model.table.real_respondent[:, None], _GROUP_FREEDOM * jnp.tril(factor) * real[:, None]
    )
    return Position(
        scale.log_degree * model.table.real_respondent,
        _GROUP_FREEDOM * scale.groups * model.free,
        scale.log_sigma_degree,
        latent,
    )


def move_together(
    noise: Noise, jitter: Noise, p: Parameters, model: Model, tuning: Leapfrog
) -> tuple[Parameters, LeapfrogFeedback]:
    density_and_slope = jax.value_and_grad(
        lambda position: density.log_density(model, p._replace(**position._asdict()))
    )
    first, scale = position_of(p), _scales(model, tuning)
    leaves, structure = jax.tree.flatten(first)
    pieces = jax.lax.split(noise.normal, [leaf.size for leaf in leaves])
    momentum = jax.tree.unflatten(
        structure, [piece.reshape(leaf.shape) for piece, leaf in zip(pieces, leaves, strict=True)]
    )
    # A step that varies gets a chain out of the stiff corners that a fixed one would be rejected in.
    step = tuning.step * (0.6 + 0.6 * jnp.exp(jitter.log_uniform))
    steps = jnp.clip(jnp.ceil(_LENGTH / tuning.step), 2, _MOST_STEPS).astype(jnp.int32)

    def leap(index: Array, carry: tuple) -> tuple:
        """Round 0 only evaluates the start, so that the density is compiled once."""
        position, momentum, start, _ = carry
        position = jax.tree.map(lambda x, s, m: x + (index > 0) * step * s * m, position, scale, momentum)
        value, slope = density_and_slope(position)
        kick = jnp.where((index == 0) | (index == steps), step / 2, step)
        momentum = jax.tree.map(lambda m, s, g: m + kick * s * g, momentum, scale, slope)
        return position, momentum, jax.lax.cond(index == 0, lambda: (value, slope), lambda: start), value

    zero = jnp.zeros_like(p.mu_level)
    last, final, (before, slope), after = jax.lax.fori_loop(0, steps + 1, leap, (first, momentum, (zero, first), zero))
    kinetic = sum(jax.tree.leaves(jax.tree.map(lambda a, b: ((a - b) * (a + b)).sum() / 2, momentum, final)))
    gain = after - before + kinetic
    moved = choose(accepts(gain, noise), last, first)
    return p._replace(**moved._asdict()), LeapfrogFeedback(
        jax.tree.map(jnp.square, slope), jnp.nan_to_num(jnp.exp(jnp.minimum(gain, 0)))
    )


def trade_degrees(noise: Noise, p: Parameters, model: Model) -> Parameters:
    """An exact draw along the direction that raises α and lowers all of a respondent's cell effects alike."""
    dispersion = density.point_of(model, p).dispersion
    direction = model.latent_family.level_direction(p.latent, dispersion, model.table.real_group)
    prior = jnp.exp(-2 * p.log_sigma_degree)
    precision = prior + (direction**2).sum()
    pull = (p.latent.normal * direction).sum(1) - prior * (p.log_degree - density.expected_log_degree(model, p))
    shift = jnp.where(model.table.real_respondent, pull / precision + noise.normal * jax.lax.rsqrt(precision), 0)
    return p._replace(
        log_degree=p.log_degree + shift, latent=p.latent._replace(normal=p.latent.normal - shift[:, None] * direction)
    )


def first_leapfrog(model: Model, p: Parameters, information: np.ndarray, precision: np.ndarray) -> Leapfrog:
    groups = 4 * np.diagonal(precision, axis1=1, axis2=2)
    cells = 1 + np.asarray(model.table.ties)
    latent = type(p.latent)(cells, np.ones(p.latent.factor.shape) + cells.sum(0)[:, None] / len(groups))
    return Leapfrog(
        Position(cells.sum(1) + information, groups, np.array(2.0 * len(information)), latent), np.array(0.05)
    )


def learn_leapfrog(known: Leapfrog, feedback: LeapfrogFeedback) -> Leapfrog:
    def blend(old: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """While a chain drifts its slopes are large, so the curvature may grow only so fast. No prior is flatter than
        1."""
        return np.maximum(0.3 * old + 0.7 * np.minimum(np.nan_to_num(seen, nan=1), 6 * old), 1)

    step = known.step * np.exp(
        np.clip(1.2 * (feedback.accepted - _ACCEPTANCE), -1, 0.25) * (1 + (feedback.accepted > 0.95))
    )
    return Leapfrog(jax.tree.map(blend, known.curvature, feedback.squared_slope), np.minimum(step, 0.5))
