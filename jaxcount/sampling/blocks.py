"""The two large blocks. Given the groups the respondents are independent, and the other way round."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxcount.model import density, likelihood
from jaxcount.model.density import DISPERSION, EFFECTS, RATE, Model, Parameters, point_of
from jaxcount.model.special import settled
from jaxcount.sampling.metropolis import Noise, accepts, choose, covariance_root, unwhiten, whiten
from jaxcount.sampling.state import Secant, State, Tuning, state_at


def move_respondents(noise: Noise, state: State, model: Model, tuning: Tuning) -> tuple[State, Secant]:
    """Propose every α at once, and accept respondent by respondent."""
    table, old = model.table, state.parameters
    centre, prior_precision = density.expected_log_degree(model, old), jnp.exp(-2 * old.log_sigma_degree)
    precision = jnp.maximum(tuning.respondent_information + prior_precision, 0.3 * prior_precision)
    scale = jnp.where(table.real_respondent, jax.lax.rsqrt(precision), 0)

    def slopes(state: State) -> tuple[Array, Array, Array]:
        """In the moving coordinate: less the normal prior's part, whitened in full, and the log of dα."""
        alpha = state.parameters.log_degree
        slope = likelihood.respondent_slope(table, point_of(model, state.parameters), state.terms)
        prior = prior_precision * (centre - alpha)
        if table.floor is None:
            return slope, scale * (slope + prior), jnp.zeros(())
        pace = 1 - table.floor * jnp.exp(-alpha)
        whole = (slope + prior) * pace + 1 - pace
        return whole - prior_precision * (centre - density.above_floor(table, alpha)), scale * whole, jnp.log(pace)

    slope, white, log_pace = slopes(state)
    step = settled(tuning.respondents.step(white, noise.normal))
    new = old._replace(log_degree=density.with_floor(table, density.above_floor(table, old.log_degree) + scale * step))
    tried = state_at(model, new)
    new_slope, new_white, new_log_pace = slopes(tried)

    gain = likelihood.respondent_gain(table, point_of(model, old), point_of(model, new), state.terms, tried.terms)
    gain += (
        density.log_prior_respondents(model, new)
        - density.log_prior_respondents(model, old)
        + (new_log_pace - log_pace)
    )
    accepted = accepts(gain + tuning.respondents.log_reversal(step, noise.normal, new_white), noise)

    log_degree = settled(jnp.where(accepted, new.log_degree, old.log_degree))
    terms = tuple(
        choose(cells.take_respondents(accepted), after, before)
        for cells, after, before in zip(table.cells, tried.terms, state.terms, strict=True)
    )
    moved = jnp.where(accepted, scale * step, 0)
    secant = Secant(jnp.where(accepted, (slope - new_slope) * moved, 0), moved * moved, accepted.astype(moved.dtype))
    return State(old._replace(log_degree=log_degree), terms), secant


def group_root(model: Model, parameters: Parameters, tuning: Tuning) -> Array:
    """What whitens each group's block. A shrinkage prior changes it from sweep to sweep."""
    if parameters.shrinkage is None:
        return tuning.group_root
    extra = shrinkage_precision(parameters)
    return covariance_root(tuning.group_precision + extra[:, :, None] * jnp.eye(extra.shape[1]), model.free)


def shrinkage_precision(parameters: Parameters) -> Array:
    extra = jnp.zeros_like(parameters.groups)
    if parameters.shrinkage is None:
        return extra
    return extra.at[:, EFFECTS].set(jnp.exp(-2 * parameters.shrinkage.log_local))


def group_slopes(model: Model, state: State, shear: Array) -> tuple[Array, Array]:
    """Each group's log prior, and the slope of the log-density in its sheared block."""
    parameters = state.parameters
    point = point_of(model, parameters)
    by_rate, by_dispersion, by_effect, _ = likelihood.group_slope(model.family, model.table, point, state.terms)
    pace = density.dispersion_at(model, parameters.groups[:, DISPERSION])[1]
    prior, pull_back = jax.vjp(
        lambda groups: density.log_prior_groups(model, parameters._replace(groups=groups)), parameters.groups
    )
    by_prior = pull_back(jnp.ones_like(prior))[0]
    by_rate += by_prior[:, RATE]
    by_coordinate = (by_dispersion - shear * point.dispersion * by_rate) * pace + by_prior[:, DISPERSION]
    return prior, jnp.where(model.free, jnp.column_stack([by_rate, by_coordinate, by_effect + by_prior[:, EFFECTS]]), 0)


def move_groups(noise: Noise, state: State, model: Model, tuning: Tuning, root: Array) -> tuple[State, Secant]:
    """Propose every group's rate, dispersion and ψ at once, and accept group by group.

    The step is in log rate + shear × dispersion. Large answers pin that sum, and leave a narrow ridge that would be
    curved in the dispersion's own coordinate. A shear keeps volumes, so it needs no Jacobian.
    """
    table, old = model.table, state.parameters
    prior, slope = group_slopes(model, state, tuning.shear)
    normal = jnp.where(model.free, noise.normal, 0)
    step = tuning.groups.step(whiten(root, slope), normal)
    offset = settled(unwhiten(root, step))
    unsheared = old._replace(groups=old.groups + offset)
    growth = point_of(model, unsheared).dispersion - point_of(model, old).dispersion
    along_rate = jnp.arange(offset.shape[1]) == RATE
    new = old._replace(groups=settled(unsheared.groups - jnp.outer(tuning.shear * growth, along_rate)))
    tried = state_at(model, new)
    new_prior, new_slope = group_slopes(model, tried, tuning.shear)

    points = point_of(model, old), point_of(model, new)
    gain = likelihood.group_gain(model.family, table, *points, state.terms, tried.terms) + (new_prior - prior)
    accepted = accepts(gain + tuning.groups.log_reversal(step, normal, whiten(root, new_slope)).sum(1), noise)

    groups = settled(jnp.where(accepted[:, None], new.groups, old.groups))
    terms = tuple(
        choose(cells.take_groups(accepted), after, before)
        for cells, after, before in zip(table.cells, tried.terms, state.terms, strict=True)
    )
    moved = jnp.where(accepted[:, None], offset, 0)
    bend = jnp.where(accepted[:, None], slope - new_slope - shrinkage_precision(old) * moved, 0)
    secant = Secant(
        bend[:, :, None] * moved[:, None, :],
        moved[:, :, None] * moved[:, None, :],
        accepted.astype(moved.dtype),
        jnp.where(accepted, growth * offset[:, DISPERSION], 0),
    )
    return State(old._replace(groups=groups), terms), secant
