"""One sweep of the blocked Metropolis-within-Gibbs kernel, for one chain."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model.density import EFFECTS, Model
from jaxcount.sampling import blocks, hamiltonian, hyperparameters, joint
from jaxcount.sampling.metropolis import Noise, NoiseShapes, draw_noise
from jaxcount.sampling.state import Feedback, Options, Secant, State, Tuning, no_feedback, state_at


def noise_shapes(model: Model, random_walk: bool) -> NoiseShapes:
    n, p = model.table.covariates.shape
    k, d = model.free.shape
    shapes: NoiseShapes = {
        "respondents": ((n,), (n,)),
        "groups": ((k, d), (k, d) if random_walk else (k,)),
        "stretch": ((2 + p,), (2 + p,) if random_walk else ()),
        "ridge": ((d - 2,), ()),
        "effects": ((p,), (0,)),
        "means": ((3,), (0,)),
        "scales": ((3,), (3,)),
    }
    if not model.family.independent_cells:
        shapes |= {"together": ((hamiltonian.coordinates(model),), ()), "jitter": ((0,), ())}
    if model.shrinkage:
        steps = hyperparameters.SHRINKAGE_STEPS
        shapes["local"] = ((steps, k, d - 2), (steps, k, d - 2))
        shapes["shared"] = ((steps, d - 2), (steps, d - 2))
    return shapes


def sweep(key: Array, state: State, model: Model, tuning: Tuning, options: Options) -> tuple[State, Feedback]:
    """Update every parameter once. `options` is static."""
    family, random_walk = model.family, options.random_walk
    noise = draw_noise(key, noise_shapes(model, random_walk), state.parameters.groups.dtype)
    feedback = no_feedback(model, state.parameters)

    if tuning.leapfrog is not None:
        p, leapfrog = hamiltonian.move_together(
            noise["together"], noise["jitter"], state.parameters, model, tuning.leapfrog
        )
        state = state_at(model, hamiltonian.trade_degrees(noise["respondents"], p, model))
        feedback = feedback._replace(leapfrog=leapfrog)
    else:
        if family.degrees_vary:
            state, respondents = blocks.move_respondents(noise["respondents"], state, model, tuning)
            feedback = feedback._replace(respondents=respondents)
        if random_walk:
            state, groups, effects = _walk_each_coordinate(noise, state, model, tuning)
            feedback = feedback._replace(stretch_accepted=effects)
        else:
            root = blocks.group_root(model, state.parameters, tuning)
            state, groups = blocks.move_groups(noise["groups"], state, model, tuning, root)
        feedback = feedback._replace(groups=groups)
    if options.stretch:
        state, stretch = joint.move_stretch(noise["stretch"], state, model, tuning, jnp.array(True))
        feedback = feedback._replace(stretch_accepted=stretch)
    if model.free[:, EFFECTS].size:
        state, ridge = joint.move_ridge(noise["ridge"], state, model, tuning)
        feedback = feedback._replace(ridge_accepted=ridge)

    p = state.parameters
    if p.degree_effect.size and family.degrees_vary and not random_walk:
        p = hyperparameters.draw_degree_effects(noise["effects"], p, model)
    p = hyperparameters.draw_means(noise["means"], p, model)
    p = hyperparameters.draw_scales(noise["scales"], p, model, tuning.sigma_persistence)
    if model.shrinkage:
        p = hyperparameters.move_shrinkage(noise["local"], noise["shared"], p, model)
    if family.needs_rescaling:
        p = hyperparameters.recentre(p, model)
    return State(p, state.terms), feedback


def _walk_each_coordinate(
    noise: dict[str, Noise], state: State, model: Model, tuning: Tuning
) -> tuple[State, Secant, Array]:
    """The papers' algorithm: a random walk on each group's rate, dispersion and ψ's in turn, and then on each φ."""
    width = model.free.shape[1]
    precision = jnp.diagonal(tuning.group_precision, axis1=1, axis2=2)
    precision += blocks.shrinkage_precision(state.parameters)
    root = jnp.where(model.free, jax.lax.rsqrt(precision), 0)[:, :, None] * jnp.eye(width)

    def walk_groups(state: State, column: Array) -> tuple[State, Secant]:
        own = Noise(noise["groups"].normal, noise["groups"].log_uniform[:, column])
        state, secant = blocks.move_groups(own, state, model, tuning, root * (jnp.arange(width) == column))
        share = jnp.take(model.free, column, axis=1) / jnp.maximum(model.free.sum(1), 1)
        return state, secant._replace(accepted=secant.accepted * share)

    count = len(noise["stretch"].normal)

    def walk_effect(state: State, column: Array) -> tuple[State, Array]:
        own = Noise(noise["stretch"].normal, noise["stretch"].log_uniform[column])
        state, accepted = joint.move_stretch(own, state, model, tuning, jnp.arange(count) == column)
        return state, accepted / (count - 2)

    state, groups = _summed(walk_groups, state, jnp.arange(width))
    if count == 2:
        return state, groups, jnp.zeros_like(state.parameters.mu_level)
    state, effects = _summed(walk_effect, state, jnp.arange(2, count))
    return state, groups, effects


def _summed(move: Callable[[State, Array], tuple[State, Any]], state: State, columns: Array) -> tuple[State, Any]:
    state, results = jax.lax.scan(move, state, columns)
    return state, jax.tree.map(lambda each: each.sum(0), results)
