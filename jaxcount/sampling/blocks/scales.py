"""σ_α, σ_β and σ_φ.

Each precision is nearly gamma, and the cube root of a gamma variable is nearly normal. A Crank-Nicolson step on that
root is nearly always accepted, needs no rejection loop, and may be over-relaxed.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxcount.model.arrays import Array, Scalar
from jaxcount.model.density import Model, values_of
from jaxcount.model.priors import log_half_t, log_scaled_inverse_chi
from jaxcount.model.terms.degrees import regression
from jaxcount.model.variates import gamma_over_normal
from jaxcount.sampling.blocks.base import Block, Curvature
from jaxcount.sampling.metropolis import Noise, NoiseShape, accepts
from jaxcount.sampling.state import State

Three = Float[Array, "3"]


@dataclass(frozen=True)
class Scales(Block[None, Scalar, None]):
    """Its tuning is the correlation between successive draws of σ_α, given the α's."""

    over_relaxed: bool = True
    name = "scales"

    def moves(self, model: Model) -> set[str]:
        return {"sigma_degree", "sigma_level", "sigma_effect"}

    def noise_shape(self, model: Model) -> NoiseShape:
        return NoiseShape((3,), (3,))

    def tuning(self, learned: None, model: Model, curvature: Curvature) -> Scalar:
        # Draws of σ lag by about the share of its information that is not seen. Overshoot by as much.
        lag = min(1.1 - curvature.share_seen(model), 0.45)
        return np.array(-lag / (1 - lag) if self.over_relaxed else 0.0)

    def step(self, noise: Noise, state: State, model: Model, tuning: Scalar) -> tuple[State, None]:
        table, priors, old = model.table, model.priors, state.parameters
        members = table.real_respondent, table.real_group, model.free("degree_effect")
        residuals = (
            old.log_degree - regression(model, old),
            values_of(model, old).level - old.mu_level,
            old.degree_effect - old.mu_effect,
        )
        squares = jnp.stack([jnp.where(used, part**2, 0).sum() for used, part in zip(members, residuals, strict=True)])
        count = jnp.stack([used.sum() for used in members]).astype(squares.dtype)

        def log_prior(log_sigma: Three) -> Three:
            """The three declared priors in one pass."""
            scales = jnp.stack([priors.sigma_degree_scale, priors.sigma_level_scale, 1.0])
            conjugate = log_scaled_inverse_chi(log_sigma, priors.sigma_effect_df, priors.sigma_effect_scale)
            return jnp.where(jnp.arange(3) == 2, conjugate, log_half_t(log_sigma, priors.sigma_df, scales))

        # The gamma law that the proposal follows; the rest of the target goes into the weights.
        extra_count = jnp.stack([-1.0, -1.0, priors.sigma_effect_df])
        extra_squares = jnp.stack([0.0, 0.0, priors.sigma_effect_df * priors.sigma_effect_scale**2])
        d = jnp.maximum((count + extra_count) / 2, 1) - 1 / 3
        log_centre = 0.5 * jnp.log((squares + extra_squares) / (2 * d))

        def log_weight(excess: Three) -> Three:  # the root is 1 + excess
            log_root = jnp.log1p(excess)
            log_sigma = log_centre - 1.5 * log_root
            unmatched = (1.5 * count - 3 * d - 1) * log_root + 0.5 * extra_squares * jnp.exp(-2 * log_sigma)
            return gamma_over_normal(d, excess) + unmatched + log_prior(log_sigma)

        before = jnp.stack([old.log_sigma_degree, old.log_sigma_level, old.log_sigma_effect])
        correlation = jnp.stack([tuning, 0.0, 0.0])
        excess = jnp.expm1((log_centre - before) / 1.5)
        tried = correlation * excess + noise.normal * jnp.sqrt((1 - correlation**2) / (9 * d))
        accepted = accepts(log_weight(tried) - log_weight(excess), noise)
        after = jnp.where(accepted, log_centre - 1.5 * jnp.log1p(tried), before)
        log_sigma_degree = jnp.where(model.free("sigma_degree"), after[0], before[0])
        new = old.replace(log_sigma_degree=log_sigma_degree, log_sigma_level=after[1], log_sigma_effect=after[2])
        return State(new, state.cells), None
