"""The model as a whole: its parameters, their prior, and the log-density that both samplers target."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass

from jaxcount.model.answers import Answers
from jaxcount.model.families import FAMILIES, Correlated, Family
from jaxcount.model.layout import lay_out, padded, with_dtype
from jaxcount.model.likelihood import Point, log_likelihood
from jaxcount.model.priors import Priors, log_half_t, log_normal, log_scaled_inverse_chi
from jaxcount.model.special import HIGHEST
from jaxcount.model.table import Table

RATE, DISPERSION, EFFECTS = 0, 1, slice(2, None)  # the columns of a group's block


class Shrinkage(NamedTuple):
    """The scales of a regularised horseshoe prior on ψ."""

    log_local: Array  # groups × covariates: ψ's own scale, which is half-Cauchy with its covariate's scale
    log_shared: Array  # covariates


class Parameters(NamedTuple):
    """One state of the model, in coordinates that range over the whole real line."""

    log_degree: Array  # α, per respondent
    groups: Array  # a row per group: log rate, the coordinate of its dispersion, ψ
    degree_effect: Array  # φ
    mu_degree: Array  # held at 0 if the family needs rescaling
    mu_level: Array
    mu_effect: Array
    log_sigma_degree: Array
    log_sigma_level: Array
    log_sigma_effect: Array
    shrinkage: Shrinkage | None = None
    latent: Any = None  # whatever further state a family has


@register_dataclass
@dataclass(frozen=True)
class Model:
    """A table with the choices made for it. Terms are switched on by masks, so variants share one program."""

    table: Table
    priors: Priors
    degree_terms: Array  # which covariates have a φ
    free: Array  # which entries of the groups' blocks are parameters
    known_level: Array  # the log share of each group whose rate is not free
    family: Family = field(metadata={"static": True})
    shrinkage: bool = field(metadata={"static": True})

    @property
    def cell_family(self) -> Family:
        """Of an answer given every parameter, latent ones included."""
        return self.family.given_latent or self.family

    @property
    def latent_family(self) -> Correlated:
        """The family, where `Parameters.latent` is set."""
        assert isinstance(self.family, Correlated)
        return self.family


def build_model(
    answers: Answers,
    family: str | Family = "negative_binomial",
    *,
    covariates: np.ndarray | None = None,
    degree_terms: np.ndarray | None = None,
    group_terms: np.ndarray | None = None,
    known_shares: np.ndarray | None = None,
    priors: Priors | None = None,
    shrinkage: bool = False,
    dense: bool = False,
    round_shapes: bool = False,
    dtype: Any = np.float32,
) -> Model:
    """A model of these answers.

    `covariates` is respondents × columns, centred. `degree_terms` (columns; default all) and `group_terms`
    (groups × columns; default none) say which effects exist. `known_shares` (NaN if unknown) fixes the scale of a
    family that needs no rescaling.
    """
    family = FAMILIES[family] if isinstance(family, str) else family
    n, k = answers.low.shape
    covariates = np.zeros((n, 0)) if covariates is None else np.asarray(covariates, float)
    table = lay_out(
        family,
        answers,
        covariates,
        group_covariates=group_terms is not None,
        dense=dense,
        round_shapes=round_shapes,
        dtype=dtype,
    )
    known = np.full(k, np.nan) if known_shares is None or family.needs_rescaling else np.log(known_shares)
    effects = np.zeros((k, 0), bool) if group_terms is None else group_terms
    free = np.column_stack([np.isnan(known), np.full(k, family.has_dispersion), effects])
    in_degree = np.ones(covariates.shape[1], bool) if degree_terms is None else degree_terms
    columns = len(table.real_group)
    choices = Priors(*map(float, priors or Priors())), in_degree, padded(free, columns)
    settings, in_degree, free, level = with_dtype((*choices, padded(np.nan_to_num(known), columns)), dtype)
    return Model(table, settings, in_degree, free, level, family, shrinkage and effects.shape[1] > 0)


def dispersion_at(model: Model, coordinate: Array) -> tuple[Array, Array]:
    """A group's dispersion, and the derivative of its logarithm in the coordinate.

    The map is linear for a dispersion that is clearly above zero, and falls like a normal tail towards zero. So a
    posterior piled up against zero becomes nearly normal, where a logarithm would leave a long left tail.
    """
    if not model.family.has_dispersion:
        return jnp.zeros_like(coordinate), jnp.ones_like(coordinate)
    hypotenuse = jnp.sqrt(coordinate**2 + 4)
    below = (hypotenuse - coordinate) / 2  # a smooth max(−coordinate, 0)
    bent = coordinate - below**2 / 2
    softplus = jnp.maximum(bent, 0) + jnp.log1p(jnp.exp(-jnp.abs(bent)))
    pace = (1 + below**2 / hypotenuse) * jnp.exp(bent - softplus) / softplus
    linear = _width(model) * softplus
    # Bending upwards shortens the long right tail of a group with few positive answers.
    return linear * (1 + 1.25 * linear), pace * (1 + 2.5 * linear) / (1 + 1.25 * linear)


def _width(model: Model) -> Array:
    return model.family.boundary_width(model.table.answered, model.table.positive)


def coordinate_of(model: Model, dispersion: Array) -> Array:
    """The inverse of `dispersion_at`."""

    def newton(_: Array, coordinate: Array) -> Array:
        found, pace = dispersion_at(model, coordinate)
        return coordinate + jnp.log(dispersion / found) / pace

    return jax.lax.fori_loop(0, 24, newton, jnp.full_like(dispersion, -1))


def point_of(model: Model, parameters: Parameters) -> Point:
    groups = parameters.groups
    log_rate = groups[:, RATE]
    if not model.family.needs_rescaling:
        log_rate = jnp.where(model.free[:, RATE], log_rate, model.known_level)
    effects = jnp.where(model.free[:, EFFECTS], groups[:, EFFECTS], 0)
    correlation = None if parameters.latent is None else model.latent_family.correlation(parameters.latent)
    return Point(parameters.log_degree, log_rate, dispersion_at(model, groups[:, DISPERSION])[0], effects, correlation)


def cell_point(model: Model, parameters: Parameters) -> Point:
    """The point at which `model.cell_family` is evaluated."""
    point = point_of(model, parameters)
    if parameters.latent is None:
        return point
    mean, offset = model.latent_family.offset(parameters.latent, point.dispersion)
    return Point(point.log_degree, point.log_rate + mean, jnp.zeros_like(mean), point.group_effect, offset=offset)


def above_floor(table: Table, log_degree: Array) -> Array:
    """The log of how far each degree exceeds its bound. Samplers move this, so that they never meet the bound."""
    return log_degree if table.floor is None else log_degree + jnp.log1p(-table.floor * jnp.exp(-log_degree))


def with_floor(table: Table, above: Array) -> Array:
    return above if table.floor is None else jnp.log(jnp.exp(above) + table.floor)


def levels(family: Family, point: Point) -> Array:
    """β: the log mean answer of a respondent with α = 0 and average covariates."""
    return point.log_rate + family.level_shift(point.dispersion)


def expected_log_degree(model: Model, parameters: Parameters) -> Array:
    effects = jnp.where(model.degree_terms, parameters.degree_effect, 0)
    return parameters.mu_degree + jnp.dot(model.table.covariates, effects, precision=HIGHEST)


def effect_precision(model: Model, shrinkage: Shrinkage | None) -> Array:
    """The prior precision of each ψ."""
    widest = jnp.broadcast_to(model.priors.group_effect_sd**-2, model.free[:, EFFECTS].shape)
    return widest if shrinkage is None else widest + jnp.exp(-2 * shrinkage.log_local)


def log_prior_respondents(model: Model, parameters: Parameters) -> Array:
    """Per respondent."""
    if not model.family.degrees_vary:
        return jnp.zeros_like(parameters.log_degree)
    density = log_normal(parameters.log_degree, expected_log_degree(model, parameters), parameters.log_sigma_degree)
    return jnp.where(model.table.real_respondent, density, 0)


def log_prior_effects(model: Model, effects: Array, shrinkage: Shrinkage | None) -> Array:
    """Per ψ."""
    density = log_normal(effects, 0, -0.5 * jnp.log(effect_precision(model, shrinkage)))
    return jnp.where(model.free[:, EFFECTS], density, 0)


def log_prior_groups(model: Model, parameters: Parameters) -> Array:
    """Per group."""
    point = point_of(model, parameters)
    density = log_normal(levels(model.family, point), parameters.mu_level, parameters.log_sigma_level)
    if model.family.has_dispersion:
        pace = dispersion_at(model, parameters.groups[:, DISPERSION])[1]
        density += model.family.log_prior(point.dispersion, model.priors) + jnp.log(point.dispersion * pace)
    density += log_prior_effects(model, point.group_effect, parameters.shrinkage).sum(1)
    return jnp.where(model.table.real_group, density, 0)


def log_prior_local_scales(model: Model, shrinkage: Shrinkage) -> Array:
    """Per ψ."""
    density = log_half_t(shrinkage.log_local - shrinkage.log_shared, 1.0, 1.0)
    return jnp.where(model.free[:, EFFECTS], density, 0)


def log_prior_shared(model: Model, parameters: Parameters) -> Array:
    """Of φ and the hyperparameters."""
    priors, p = model.priors, parameters
    if model.family.needs_rescaling:  # only the sum of the two means is identified
        total = -0.5 * ((p.mu_level + p.mu_degree - priors.mu_level_mean) / priors.mu_level_sd) ** 2
    else:
        total = -0.5 * ((p.mu_level - priors.mu_level_mean) / priors.mu_level_sd) ** 2
        total -= 0.5 * ((p.mu_degree - priors.mu_degree_mean) / priors.mu_degree_sd) ** 2
    total += log_half_t(p.log_sigma_degree, priors.sigma_df, priors.sigma_degree_scale)
    total += log_half_t(p.log_sigma_level, priors.sigma_df, priors.sigma_level_scale)
    total += jnp.where(model.degree_terms, log_normal(p.degree_effect, p.mu_effect, p.log_sigma_effect), 0).sum()
    total -= 0.5 * (p.mu_effect / priors.mu_effect_sd) ** 2
    total += log_scaled_inverse_chi(p.log_sigma_effect, priors.sigma_effect_df, priors.sigma_effect_scale)
    if p.shrinkage is not None:
        total += log_prior_local_scales(model, p.shrinkage).sum()
        total += log_half_t(p.shrinkage.log_shared, 1.0, priors.shrinkage_scale).sum()
    return total


def log_prior(model: Model, parameters: Parameters) -> Array:
    parts = log_prior_respondents(model, parameters).sum() + log_prior_groups(model, parameters).sum()
    if parameters.latent is not None:
        parts += model.latent_family.log_prior_latent(parameters.latent, model.table.real_group, model.priors)
    return parts + log_prior_shared(model, parameters)


def log_density(model: Model, parameters: Parameters) -> Array:
    """The log posterior density, up to a constant, Jacobians included."""
    return log_likelihood(model.cell_family, model.table, cell_point(model, parameters)) + log_prior(model, parameters)
