"""Updates that need no pass over the table: the means, scales and regression of the hierarchy."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxcount.model import density
from jaxcount.model.density import EFFECTS, RATE, Model, Parameters, Shrinkage
from jaxcount.model.priors import log_half_t, log_scaled_inverse_chi
from jaxcount.model.special import HIGHEST
from jaxcount.sampling.metropolis import Noise, accepts, covariance_root, unwhiten, whiten

SHRINKAGE_STEPS = 3


def _normal_mean(normal: Array, total: Array, count: Array, log_sd: Array, mean: ArrayLike, sd: ArrayLike) -> Array:
    """An exact draw of the mean of `count` normal values with this total, under a normal prior."""
    each, prior = jnp.exp(-2 * log_sd), jnp.asarray(sd) ** -2
    precision = count * each + prior
    return (total * each + mean * prior) / precision + normal / jnp.sqrt(precision)


def draw_means(noise: Noise, p: Parameters, model: Model) -> Parameters:
    """Exact draws of μ_α, μ_β and μ_φ."""
    table, priors, linked = model.table, model.priors, model.family.needs_rescaling
    if model.family.degrees_vary:
        residual = p.log_degree - density.expected_log_degree(model, p) + p.mu_degree
        total, count = jnp.where(table.real_respondent, residual, 0).sum(), table.real_respondent.sum()
        prior = (priors.mu_degree_mean, priors.mu_degree_sd)
        if linked:
            prior = (priors.mu_level_mean - p.mu_level, priors.mu_level_sd)  # type: ignore[assignment]
        p = p._replace(mu_degree=_normal_mean(noise.normal[0], total, count, p.log_sigma_degree, *prior))
    total = jnp.where(table.real_group, density.levels(model.family, density.point_of(model, p)), 0).sum()
    mean = priors.mu_level_mean - linked * p.mu_degree
    mu_level = _normal_mean(noise.normal[1], total, table.real_group.sum(), p.log_sigma_level, mean, priors.mu_level_sd)
    total, count = jnp.where(model.degree_terms, p.degree_effect, 0).sum(), model.degree_terms.sum()
    mu_effect = _normal_mean(noise.normal[2], total, count, p.log_sigma_effect, 0.0, priors.mu_effect_sd)
    return p._replace(mu_level=mu_level, mu_effect=mu_effect)


def recentre(p: Parameters, model: Model) -> Parameters:
    """Put μ_α back at zero, along the direction that neither the likelihood nor the prior can see."""
    return p._replace(
        log_degree=p.log_degree - p.mu_degree * model.table.real_respondent,
        groups=p.groups.at[:, RATE].add(p.mu_degree * model.table.real_group),
        mu_level=p.mu_level + p.mu_degree,
        mu_degree=jnp.zeros_like(p.mu_degree),
    )


def draw_degree_effects(noise: Noise, p: Parameters, model: Model) -> Parameters:
    """An exact draw of φ: the regression of the α's on the covariates."""
    x = model.table.covariates
    each, prior = jnp.exp(-2 * p.log_sigma_degree), jnp.exp(-2 * p.log_sigma_effect)
    precision = each * jnp.dot(x.T, x, precision=HIGHEST) + prior * jnp.eye(x.shape[1])
    root = covariance_root(precision, model.degree_terms)
    pull = each * jnp.dot(p.log_degree - p.mu_degree, x, precision=HIGHEST) + prior * p.mu_effect
    return p._replace(degree_effect=unwhiten(root, whiten(root, pull) + noise.normal))


def draw_scales(noise: Noise, p: Parameters, model: Model, sigma_persistence: Array) -> Parameters:
    """σ_α, σ_β and σ_φ.

    Each precision is nearly gamma, and the cube root of a gamma variable is nearly normal. A Crank-Nicolson step on
    that root is nearly always accepted, needs no rejection loop, and may overshoot on purpose.
    """
    table, priors = model.table, model.priors
    members = table.real_respondent, table.real_group, model.degree_terms
    residuals = (
        p.log_degree - density.expected_log_degree(model, p),
        density.levels(model.family, density.point_of(model, p)) - p.mu_level,
        p.degree_effect - p.mu_effect,
    )
    squares = jnp.stack([jnp.where(used, part**2, 0).sum() for used, part in zip(members, residuals, strict=True)])
    count = jnp.stack([used.sum() for used in members]).astype(squares.dtype)

    def log_prior(log_sigma: Array) -> Array:
        scales = jnp.stack([priors.sigma_degree_scale, priors.sigma_level_scale, 1.0])
        conjugate = log_scaled_inverse_chi(log_sigma, priors.sigma_effect_df, priors.sigma_effect_scale)
        return jnp.where(jnp.arange(3) == 2, conjugate, log_half_t(log_sigma, priors.sigma_df, scales))

    # The gamma law that the proposal follows; the rest of the target goes into the weights.
    extra_count = jnp.stack([-1.0, -1.0, priors.sigma_effect_df])
    extra_squares = jnp.stack([0.0, 0.0, priors.sigma_effect_df * priors.sigma_effect_scale**2])
    d = jnp.maximum((count + extra_count) / 2, 1) - 1 / 3
    log_centre = 0.5 * jnp.log((squares + extra_squares) / (2 * d))

    def log_weight(excess: Array) -> Array:  # the root is 1 + excess
        log_root = jnp.log1p(excess)
        log_sigma = log_centre - 1.5 * log_root
        gamma_over_normal = d * (3 * log_root - excess * (3 + excess * (excess - 1.5)))
        unmatched = (1.5 * count - 3 * d - 1) * log_root + 0.5 * extra_squares * jnp.exp(-2 * log_sigma)
        return gamma_over_normal + unmatched + log_prior(log_sigma)

    old = jnp.stack([p.log_sigma_degree, p.log_sigma_level, p.log_sigma_effect])
    persistence = jnp.stack([sigma_persistence, 0.0, 0.0])
    excess = jnp.expm1((log_centre - old) / 1.5)
    tried = persistence * excess + noise.normal * jnp.sqrt((1 - persistence**2) / (9 * d))
    accepted = accepts(log_weight(tried) - log_weight(excess), noise)
    new = jnp.where(accepted, log_centre - 1.5 * jnp.log1p(tried), old)
    sigma_degree = new[0] if model.family.degrees_vary else old[0]
    return p._replace(log_sigma_degree=sigma_degree, log_sigma_level=new[1], log_sigma_effect=new[2])


def move_shrinkage(local: Noise, shared: Noise, p: Parameters, model: Model) -> Parameters:
    """Random walks on the horseshoe's scales. They cost little beside a pass over the table, so take several."""
    assert p.shrinkage is not None
    scales, effects, free = p.shrinkage, p.groups[:, EFFECTS], model.free[:, EFFECTS]

    def local_density(scales: Shrinkage) -> Array:
        return density.log_prior_effects(model, effects, scales) + density.log_prior_local_scales(model, scales)

    def shared_density(scales: Shrinkage) -> Array:
        prior = log_half_t(scales.log_shared, 1.0, model.priors.shrinkage_scale)
        return density.log_prior_local_scales(model, scales).sum(0) + prior

    for step in range(SHRINKAGE_STEPS):
        noise = Noise(local.normal[step], local.log_uniform[step])
        tried = scales._replace(log_local=scales.log_local + 1.6 * free * noise.normal)
        accepted = accepts(local_density(tried) - local_density(scales), noise)
        scales = scales._replace(log_local=jnp.where(accepted, tried.log_local, scales.log_local))

        noise = Noise(shared.normal[step], shared.log_uniform[step])
        tried = scales._replace(log_shared=scales.log_shared + 3.4 * noise.normal / jnp.sqrt(1.0 + free.sum(0)))
        accepted = accepts(shared_density(tried) - shared_density(scales), noise)
        scales = scales._replace(log_shared=jnp.where(accepted, tried.log_shared, scales.log_shared))
    return p._replace(shrinkage=scales)
