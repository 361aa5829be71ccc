"""Moves of many blocks together, along the directions in which separate moves would crawl."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model import density, likelihood
from jaxcount.model.density import EFFECTS, RATE, Model, Parameters, cell_point
from jaxcount.model.special import HIGHEST
from jaxcount.sampling.metropolis import Noise, Proposal, accepts, choose, covariance_root, unwhiten, whiten
from jaxcount.sampling.state import State, Tuning, state_at


def _move_along(
    noise: Noise,
    state: State,
    model: Model,
    proposal: Proposal,
    root: Array,
    moved_by: Callable[[Array], Parameters],
    prior_gain: Callable[[Parameters], Array],
    likelihood_slope: Callable[[State], Array],
) -> tuple[State, Array]:
    """One Metropolis step on the offset of a translation `moved_by`."""
    prior_and_slope = jax.value_and_grad(lambda offset: prior_gain(moved_by(offset)))
    slope = likelihood_slope(state) + prior_and_slope(jnp.zeros_like(noise.normal))[1]
    step = proposal.step(whiten(root, slope), noise.normal)
    offset = unwhiten(root, step)
    tried = state_at(model, moved_by(offset))
    gain, new_slope = prior_and_slope(offset)
    new_slope += likelihood_slope(tried)
    points = cell_point(model, state.parameters), cell_point(model, tried.parameters)
    gain += likelihood.total_gain(model.cell_family, model.table, *points, state.terms, tried.terms)
    reversal = jnp.where(root.any(0), proposal.log_reversal(step, noise.normal, whiten(root, new_slope)), 0)
    accepted = accepts(gain + reversal.sum(), noise)
    return choose(accepted, tried, state), accepted.astype(gain.dtype)


def _respondent_slope(model: Model, state: State) -> Array:
    return likelihood.respondent_slope(model.table, cell_point(model, state.parameters), state.terms)


def move_ridge(noise: Noise, state: State, model: Model, tuning: Tuning) -> tuple[State, Array]:
    """Trade a covariate's effect on the degree against its effect on every group that has one.

    Only the groups without that effect, and the priors, resist.
    """
    old, x = state.parameters, model.table.covariates
    in_group, in_degree = model.free[:, EFFECTS], model.degree_terms

    def moved_by(offset: Array) -> Parameters:
        return old._replace(
            log_degree=old.log_degree + jnp.dot(x, offset, precision=HIGHEST),
            degree_effect=old.degree_effect + in_degree * offset,
            groups=old.groups.at[:, EFFECTS].add(in_group * -offset),
        )

    def prior_gain(new: Parameters) -> Array:
        parts = density.log_prior_respondents, density.log_prior_groups, density.log_prior_shared
        return jnp.asarray(sum((part(model, new) - part(model, old)).sum() for part in parts))

    def likelihood_slope(state: State) -> Array:
        point = cell_point(model, state.parameters)
        by_effect = likelihood.group_slope(model.cell_family, model.table, point, state.terms)[2]
        if model.family.needs_rescaling:
            return jnp.where(in_group, 0, by_effect).sum(0)
        return jnp.dot(_respondent_slope(model, state), x, precision=HIGHEST) - jnp.where(in_group, by_effect, 0).sum(0)

    gram = jnp.dot(x.T, x, precision=HIGHEST)
    left_out = (~in_group & model.table.real_group[:, None]).astype(x.dtype)
    information = tuning.group_precision[:, RATE, RATE] / model.table.real_respondent.sum()
    resistance = jnp.dot(left_out.T * information, left_out, precision=HIGHEST)
    resistance += jnp.outer(~in_degree, ~in_degree) * jnp.exp(-2 * old.log_sigma_degree)
    from_priors = (in_group * density.effect_precision(model, old.shrinkage)).sum(0)
    from_priors += in_degree * jnp.exp(-2 * old.log_sigma_effect)
    movable = in_group.any(0) & (in_degree | model.family.degrees_vary)
    root = covariance_root(gram * resistance + jnp.diag(from_priors), movable)
    return _move_along(noise, state, model, tuning.ridge, root, moved_by, prior_gain, likelihood_slope)


def move_stretch(noise: Noise, state: State, model: Model, tuning: Tuning, chosen: Array) -> tuple[State, Array]:
    """Move the chosen ones of σ, μ and φ, and carry every α along at its standardised residual.

    When answers say little about single respondents, σ and φ given the α's can hardly move. Here σ may pass through
    zero, which flips every residual.
    """
    old, real = state.parameters, model.table.real_respondent
    sigma = jnp.exp(old.log_sigma_degree)
    residual = jnp.where(real, old.log_degree - density.expected_log_degree(model, old), 0) / sigma
    directions = jnp.column_stack([residual, real, model.table.covariates])

    def moved_by(offset: Array) -> Parameters:
        return old._replace(
            log_degree=old.log_degree + jnp.dot(directions, offset, precision=HIGHEST),
            log_sigma_degree=jnp.log(jnp.abs(sigma + offset[0])),
            mu_degree=old.mu_degree + offset[1],
            degree_effect=old.degree_effect + offset[2:],
        )

    def prior_gain(new: Parameters) -> Array:
        jacobian = new.log_sigma_degree - old.log_sigma_degree  # the density is of log σ, and the step is in σ
        return density.log_prior_shared(model, new) - density.log_prior_shared(model, old) - jacobian

    def likelihood_slope(state: State) -> Array:
        return jnp.dot(_respondent_slope(model, state), directions, precision=HIGHEST)

    priors = model.priors
    mean_sd = priors.mu_level_sd if model.family.needs_rescaling else priors.mu_degree_sd
    effects = jnp.full(old.degree_effect.shape, jnp.exp(-2 * old.log_sigma_effect))
    from_priors = jnp.concatenate([jnp.stack([priors.sigma_degree_scale**-2, mean_sd**-2]), effects])
    precision = jnp.dot(directions.T * jnp.maximum(tuning.respondent_information, 0), directions, precision=HIGHEST)
    free = jnp.concatenate([jnp.array([model.family.degrees_vary, True]), model.degree_terms]) & chosen
    root = covariance_root(precision + jnp.diag(from_priors), free)
    return _move_along(noise, state, model, tuning.stretch, root, moved_by, prior_gain, likelihood_slope)
